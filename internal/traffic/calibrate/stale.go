package calibrate

import "fmt"

const (
	// A limit is too tight once ordinary callers spend this share of it.
	tightShare = 0.8
	// It is too loose at over this many times what they have needed, in this many days.
	looseFactor = 10
	looseDays   = 7
)

// findStale says why the policy's limit no longer fits, if the traffic is enough to tell.
func (s *subject) findStale() {
	if s.Basis != Measured && s.Basis != Rough || s.Sampled {
		return
	}
	if s.InForce != nil && s.InForce.OrdinaryRefused > 0 {
		s.Stale = &Stale{Tight, fmt.Sprintf("%s is too little for %d of the ordinary callers' requests.", s.Current, s.InForce.OrdinaryRefused)}
		return
	}
	for _, l := range s.had {
		p := s.traffic.periodOf(l)
		switch peak := s.ordinaryPeak(p).peak; {
		case float64(peak) >= tightShare*float64(max(l.Count, l.Burst)):
			s.Stale = &Stale{Tight, fmt.Sprintf("Ordinary callers have reached %d of %v.", peak, l)}
			return
		case l.Count > looseFactor*max(peak, s.leastCount) && s.run.Days >= looseDays && !s.run.lacksPeaksOf(p):
			s.Stale = &Stale{Loose, fmt.Sprintf("Ordinary callers have needed no more than %d of %v.", peak, l)}
		}
	}
}
