package calibrate

import (
	"time"

	"github.com/weir/weir/internal/traffic/spill"
)

// A request is what calibration needs of one, under one key.
type request struct {
	time      int64
	principal uint32
	// asked is what had to fit as it began, or 0 if it is only a cost that was added.
	// cost is what that came to.
	asked, cost int
	duration    int64 // milliseconds, where they matter
}

// Beside its time, a request is stored as these numbers, each of which is 0 for
// the usual request: one that is its key's own, costs 1 and takes no time.
const (
	colPrincipal = iota
	colCost
	colAsked
	colDuration
	columns
)

func (r *request) columns(key uint32) [columns]uint32 {
	cost, asked := uint32(min(r.cost, maxCount)), uint32(min(r.asked, maxCount))
	return [columns]uint32{r.principal ^ key, cost ^ 1, asked ^ cost, uint32(r.duration)}
}

// A stretch is some of one key's requests, in time order. The key was idle for so long
// before and after that every algorithm starts afresh, so each can be replayed alone.
type stretch struct {
	key   uint32
	times []int64
	more  [columns][]uint32 // nil for one that is 0 throughout the traffic
}

func (s *stretch) column(col, i int) uint32 {
	if s.more[col] == nil {
		return 0
	}
	return s.more[col][i]
}

func (s *stretch) principal(i int) uint32 { return s.column(colPrincipal, i) ^ s.key }
func (s *stretch) cost(i int) int         { return int(s.column(colCost, i) ^ 1) }
func (s *stretch) asked(i int) int        { return int(s.column(colAsked, i)) ^ s.cost(i) }
func (s *stretch) end(i int) int64        { return s.times[i] + int64(s.column(colDuration, i)) }

// slice shares s's memory.
func (s *stretch) slice(from, to int) stretch {
	part := stretch{key: s.key, times: s.times[from:to]}
	for col, values := range s.more {
		if values != nil {
			part.more[col] = values[from:to]
		}
	}
	return part
}

// keepOnly removes the other requests.
func (s *stretch) keepOnly(keep func(i int) bool) {
	n := 0
	for i := range s.times {
		if keep(i) {
			s.times[n] = s.times[i]
			for _, values := range s.more {
				if values != nil {
					values[n] = values[i]
				}
			}
			n++
		}
	}
	*s = s.slice(0, n)
}

// scan tells what had been spent in the true period up to each request, and when the
// first request of that period came. With a length of 0 it tells how many were in flight.
func (s *stretch) scan(length time.Duration, visit func(i, spent int, since int64)) {
	if length == 0 {
		open := spill.Heap[int64]{Less: func(a, b *int64) bool { return *a < *b }}
		for i, at := range s.times {
			for len(open.Items) > 0 && open.Items[0] <= at {
				open.Pop()
			}
			if s.asked(i) > 0 {
				open.Push(s.end(i))
			}
			visit(i, len(open.Items), at)
		}
		return
	}
	spent, first, millis := 0, 0, length.Milliseconds()
	for i, at := range s.times {
		for spent += s.cost(i); at-s.times[first] >= millis; first++ {
			spent -= s.cost(first)
		}
		visit(i, spent, s.times[first])
	}
}

func (s *stretch) peak(length time.Duration) (peak int) {
	if length == 0 || s.more[colCost] != nil {
		s.scan(length, func(_, spent int, _ int64) { peak = max(peak, spent) })
		return peak
	}
	// Where all cost 1, the peak grows only if a request is within the period of the one that far before it.
	for i, at := range s.times {
		if at-s.times[i-peak] < length.Milliseconds() {
			peak++
		}
	}
	return peak
}

// appendTo appends the requests. Each time is the difference from the one before.
func (s *stretch) appendTo(b []byte) []byte {
	last := s.times[0]
	for _, at := range s.times {
		b, last = spill.Append(b, uint64(at-last)), at
	}
	for _, values := range s.more {
		for _, v := range values {
			b = spill.Append(b, uint64(v))
		}
	}
	return b
}

// read is the reverse of appendTo, for a stretch that has the right length.
func (s *stretch) read(r *spill.Reader, first int64) {
	for i := range s.times {
		first += int64(r.Uint())
		s.times[i] = first
	}
	for _, values := range s.more {
		for i := range values {
			values[i] = r.Uint32()
		}
	}
}
