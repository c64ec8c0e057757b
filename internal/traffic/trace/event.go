package trace

import (
	"time"

	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/spill"
)

// An Event is one request of a Trace.
type Event struct {
	Time int64 // Unix milliseconds
	Keys
	// Shape and Agent are 0 without Options.Describe.
	Shape, Agent uint32
	Order
	Ending

	own *ownPath // set with Options.KeepPaths
}

type ownPath struct{ method, host, path string }

// Keys number a request's parts, for those who work something out once for each.
// Requests with the same number have the same part.
type Keys struct {
	Identity uint32 // the Name of its application, person and tier
	Address  uint32 // the Name of its address
	Values   uint32
	Target   uint32 // all that chooses a category and a cost, and the path's part in keys
}

// An Order is a request's place in the store, and at the edge of the node that decided it.
type Order struct {
	Seq      uint32 // among the budgets' decisions of its millisecond
	Node     uint32
	EdgeTime int64
	EdgeSeq  uint32
}

// An Ending is how a request finished. What its log does not say is zero.
type Ending struct {
	Status      int
	Duration    time.Duration // to the microsecond
	HasDuration bool
	// Settled is sorted by budget.
	Settled []logs.Settlement
	// EndSeq orders the end among the decisions and ends of its millisecond.
	EndSeq uint32
	// Unseen is set if weir decided the request through a front end that does not
	// see how requests end.
	Unseen bool
	// Unserved is set if weir answered in the API's place.
	Unserved bool
	// AddedCost is set if this is no request, but a cost for the settled budgets.
	AddedCost bool
}

// Failed reports whether the request was refused on its merits: with a 4xx status
// other than those for a caller who was slow, too quick or gone.
func Failed(status int) bool {
	return status/100 == 4 && status != 408 && status != 429 && status != 460 && status != 499
}

// The first number of an encoded Event says which of its rarer parts follow.
const (
	withDuration = 1 << iota
	withValues
	withOrder
	withSettled
	withPath
	isUnseen
	isUnserved
	isAddedCost
)

func flag(set bool, bit uint64) uint64 {
	if set {
		return bit
	}
	return 0
}

// appendTo appends all of e but its time and Seq, in about 10 bytes.
func (e *Event) appendTo(b []byte) []byte {
	flags := flag(e.HasDuration, withDuration) | flag(e.Values != 0, withValues) | flag(e.Order != Order{Seq: e.Seq, EdgeTime: e.Time} || e.EndSeq != 0, withOrder) |
		flag(len(e.Settled) > 0, withSettled) | flag(e.own != nil, withPath) | flag(e.Unseen, isUnseen) | flag(e.Unserved, isUnserved) | flag(e.AddedCost, isAddedCost)
	b = spill.Append(b, flags, uint64(e.Identity), uint64(e.Address), uint64(e.Target), uint64(e.Shape), uint64(e.Agent), uint64(e.Status))
	if flags&withDuration != 0 {
		b = spill.Append(b, uint64(e.Duration.Microseconds()))
	}
	if flags&withValues != 0 {
		b = spill.Append(b, uint64(e.Values))
	}
	if flags&withOrder != 0 {
		b = spill.Append(b, uint64(e.Node), uint64(e.Time-e.EdgeTime), uint64(e.EdgeSeq), uint64(e.EndSeq))
	}
	if flags&withSettled != 0 {
		b = spill.Append(b, uint64(len(e.Settled)))
		for _, s := range e.Settled {
			b = spill.Append(spill.AppendText(b, s.Budget), uint64(s.Cost))
		}
	}
	if flags&withPath != 0 {
		b = spill.AppendText(spill.AppendText(spill.AppendText(b, e.own.method), e.own.host), e.own.path)
	}
	return b
}

// read is the reverse of appendTo.
func (e *Event) read(r *spill.Record) {
	e.Time = r.Major
	flags := r.Uint()
	e.Identity, e.Address, e.Target, e.Shape, e.Agent, e.Values = r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32(), 0
	e.Order = Order{Seq: r.Minor, EdgeTime: e.Time}
	e.Status, e.Duration, e.EndSeq = int(r.Uint()), 0, 0
	e.HasDuration, e.AddedCost = flags&withDuration != 0, flags&isAddedCost != 0
	e.Unseen, e.Unserved = flags&isUnseen != 0, flags&isUnserved != 0
	if e.HasDuration {
		e.Duration = time.Duration(r.Uint()) * time.Microsecond
	}
	if flags&withValues != 0 {
		e.Values = r.Uint32()
	}
	if flags&withOrder != 0 {
		e.Order, e.EndSeq = Order{r.Minor, r.Uint32(), e.Time - int64(r.Uint()), r.Uint32()}, r.Uint32()
	}
	e.Settled = nil
	if flags&withSettled != 0 {
		for range r.Uint() {
			e.Settled = append(e.Settled, logs.Settlement{Budget: string(r.Bytes()), Cost: int64(r.Uint())})
		}
	}
	if flags&withPath != 0 {
		e.own = &ownPath{string(r.Bytes()), string(r.Bytes()), string(r.Bytes())}
	}
}
