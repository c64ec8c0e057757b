package replay

import (
	"cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/spill"
	"github.com/weir/weir/internal/traffic/trace"
)

// edges replays each node's edge in the order that it met its requests, which a
// decision log records apart from the budgets' order. The two differ by little, so
// it reads a little ahead of the player, and keeps only the answers in between.
type edges struct {
	player *player
	nodes  map[uint32]*weir.Limiter

	ahead func() (*trace.Event, bool)
	read  int   // how many events ahead has given
	time  int64 // the last one's
	lead  int64 // see trace.Trace.EdgeOrder

	waiting spill.Heap[arrival]
	answers map[int]weir.Decision // by event
}

// An arrival is a request's place in the order of its node's edge.
type arrival struct {
	time               int64
	event              int
	seq, node, address uint32
}

func arrivesBefore(a, b *arrival) bool {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.seq, b.seq), cmp.Compare(a.event, b.event)) < 0
}

// answer returns what the edge made of e, the trace's event i.
func (s *edges) answer(i int, e *trace.Event) weir.Decision {
	// Nothing later than this can have reached an edge before e did.
	for s.read <= i || s.time <= e.EdgeTime+s.lead {
		next, more := s.ahead()
		if !more {
			break
		}
		if !next.AddedCost {
			s.waiting.Push(arrival{next.EdgeTime, s.read, next.EdgeSeq, next.Node, next.Address})
		}
		s.read, s.time = s.read+1, next.Time
		if s.read%checkEvery == 0 {
			s.player.reserve()
		}
	}
	for len(s.waiting.Items) > 0 && s.waiting.Items[0].time <= e.EdgeTime {
		a := s.waiting.Pop()
		s.answers[a.event] = s.decide(a)
		if len(s.answers)%checkEvery == 0 {
			s.player.reserve()
		}
	}
	d := s.answers[i]
	delete(s.answers, i)
	return d
}

// decide returns the part of an edge's Decision that Decide builds on.
func (s *edges) decide(a arrival) weir.Decision {
	if s.nodes[a.node] == nil {
		s.nodes[a.node], _ = s.player.newLimiter() // it has made one of this policy before
	}
	s.player.timeline.Now = a.time
	d := s.nodes[a.node].DecideEdge(weir.Request{Address: s.player.trace.Name(a.address).Address})
	return weir.Decision{
		Allowed: d.Allowed, Outcome: d.Outcome, By: d.By, Checks: d.Checks,
		Limit: d.Limit, Remaining: d.Remaining, Reset: d.Reset, RetryAfter: d.RetryAfter,
	}
}
