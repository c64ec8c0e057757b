package algorithm

import "slices"

// Places in flight are kept in an [Entries], in no order: each entry has the
// end of a lease and the name of its place. There, soonest is no later than the
// end of any lease, so the list is only searched for lapsed ones after that.
// The places whose names are not known lapse together, at unnamedEnd.

func (s *State) advancePlaces(now int64) int64 {
	if now >= s.At || s.Entries != nil && now >= s.Entries.unnamedEnd {
		s.Part = 0
	}
	if e := s.Entries; e != nil && now >= e.soonest {
		e.list = slices.DeleteFunc(e.list, func(place entry) bool { return now >= place.at })
		e.soonest = s.At
		for _, place := range e.list {
			e.soonest = min(e.soonest, place.at)
		}
	}
	s.Used = int64(s.Entries.Len())
	return s.Used + s.Part
}

func (s *State) indexOf(place uint64) int {
	if s.Entries == nil {
		return -1
	}
	return slices.IndexFunc(s.Entries.list, func(held entry) bool { return held.total == int64(place) })
}

func (s *State) places(yield func(end, name int64) bool) {
	for i := range s.Entries.Len() {
		if place := s.Entries.list[i]; !yield(place.at, place.total) {
			return
		}
	}
}

// OtherPlaces returns a state with so many places whose names are not known, which lapse at end.
func OtherPlaces(n, end int64) State { return State{At: end, Part: n} }

// Take takes the event's place, whether or not there is room.
func (s *State) Take(e *Event) { s.movePlace(true, e) }

// Holds reports whether an advanced state is known to have a place.
func (s *State) Holds(place uint64) bool { return s.indexOf(place) >= 0 }

// movePlace takes or renews the event's place, or else gives it back.
func (s *State) movePlace(take bool, e *Event) {
	if i := s.indexOf(e.Place); i >= 0 {
		s.Entries.list = slices.Delete(s.Entries.list, i, i+1)
	} else if !take { // it may be among those whose names are not known
		s.Part = max(s.Part-1, 0)
	}
	if take {
		if s.Entries == nil {
			s.Entries = &Entries{unnamedEnd: s.At}
		}
		end := e.Now + e.Lease
		if len(s.Entries.list) == 0 || end < s.Entries.soonest {
			s.Entries.soonest = end
		}
		s.At, s.Entries.list = max(s.At, end), append(s.Entries.list, entry{end, int64(e.Place)})
	}
}
