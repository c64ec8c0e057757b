package demand

import (
	"slices"
	"sync"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
)

// The Span that requests go to is put aside to be thinned once it has this much.
const (
	openEntries   = maxEntries
	openCallers   = 10_000
	openNameBytes = 4 << 20
)

// A Recorder gathers one node's demand. It is safe for concurrent use, and no request waits for its thinning.
type Recorder struct {
	mu         sync.Mutex
	open, full *Span // full is nil unless one waits to be thinned
	retries    retries
	// works has a bit for each endpoint that has answered, by its hash.
	works [1 << 12]uint64

	thinning sync.Mutex
	kept     *Span
}

// NewRecorder returns one that is empty.
func NewRecorder() *Recorder {
	return &Recorder{open: new(Span), kept: new(Span)}
}

// Record reads a request's. Addresses of IPv6 are counted by a prefix of that length.
func (r *Recorder) Record(record *weir.Record, ipv6Prefix int) {
	d, at := &record.Decision, record.Time.UnixMilli()
	address := record.Request.Address.Unmap()
	if address.Is6() {
		network, _ := address.Prefix(ipv6Prefix) // the policy has checked it
		address = network.Addr()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.makeRoomLocked()
	s := r.open
	// Each caller is counted once for the request, however many of its budgets it is the key of.
	met := make([]*Caller, 0, 4)
	meet := func(key weir.Key) *Caller {
		if i := slices.IndexFunc(met, func(c *Caller) bool { return c.Key == key }); i >= 0 {
			return met[i]
		}
		met = append(met, s.caller(key))
		return met[len(met)-1]
	}

	requests := 0
	if record.Kind == weir.Requested {
		principal, atEdge := meet(keyOf(d.Principal)), (*Caller)(nil)
		if address.IsValid() {
			atEdge = meet(weir.Key{Address: address})
		}
		if r.isRetry(record, principal, atEdge) {
			return
		}
		requests, s.Requests, principal.Own = 1, s.Requests+1, principal.Own+1
		if atEdge != nil {
			s.add(atEdge, Series{Budget: Edge}, 1, Entry{at, 1})
		}
		if d.Category != "" && (d.Allowed || d.By == weir.ByLimit || d.By == weir.ByStore) && !record.Request.Preflight {
			s.add(principal, Series{d.Category, d.Tier}, 1, Entry{at, d.Cost})
		}
	}
	for i := range record.Budgets {
		b := &record.Budgets[i]
		if b.Kind != weir.NamedBudget || b.Limit == 0 && requests > 0 {
			continue
		}
		cost := b.Cost
		if cost == 0 && d.Outcome != weir.Allowed {
			cost = d.Cost // which it asked for, and was not charged
		}
		if series := (Series{b.Budget, d.Tier}); cost > 0 {
			s.add(meet(b.Key), series, requests, Entry{at, cost})
		} else {
			s.add(meet(b.Key), series, requests)
		}
	}
	for _, c := range met {
		c.Requests += uint32(requests)
	}
}

func keyOf(who weir.Principal) weir.Key {
	return weir.Key{Application: who.Application, Person: who.Person, Address: who.Address}
}

// Answered notes the status that a request got from the API. That is how a scanner is told from a customer.
func (r *Recorder) Answered(who weir.Principal, method, path string, status int) {
	endpoint := endpoints.Hash(method, path)
	word, bit := endpoint>>38%uint64(len(r.works)), uint64(1)<<(endpoint>>32%64)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.makeRoomLocked()
	if endpoints.Answered(status) {
		r.works[word] |= bit
	}
	r.open.caller(keyOf(who)).AddAnswer(status, uint32(endpoint>>32), r.works[word]&bit != 0)
}

func (r *Recorder) makeRoomLocked() {
	if s := r.open; s.entries < openEntries && len(s.Callers) < openCallers && s.nameBytes < openNameBytes {
		return
	}
	if r.full != nil { // thinning has fallen behind
		r.open = &Span{Requests: r.open.Requests, Thinned: true}
		return
	}
	r.open, r.full = &Span{byHash: make(map[uint64]*Caller, len(r.open.Callers))}, r.open
	go func() {
		r.thinning.Lock()
		defer r.thinning.Unlock()
		r.keep(&r.full, nil)
	}()
}

// keep moves a Span of the Recorder's to those that are kept, and leaves next in its place. It needs the thinning lock.
func (r *Recorder) keep(span **Span, next *Span) {
	r.mu.Lock()
	taken := *span
	*span = next
	r.mu.Unlock()
	if taken != nil {
		r.kept.Merge(taken)
		r.kept.Thin()
	}
}

// Take returns the demand since the last call, with a Span for each hour that it lies in.
func (r *Recorder) Take() []*Span {
	r.thinning.Lock()
	defer r.thinning.Unlock()
	r.keep(&r.full, nil)
	r.keep(&r.open, new(Span))
	if r.kept.entries == 0 {
		return nil // any counts wait for the next request, which gives them a time
	}
	taken := r.kept
	r.kept = new(Span)
	return taken.byHour()
}
