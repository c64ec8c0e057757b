package redisstore

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/periodic"
)

// On a Cluster a budget's home is the parts that its keys are placed by. A new
// policy can give it another, and its keys then move to other slots, where no
// script can see what they had spent.
//
// So the nodes note in Redis which homes are in use, and for how long keys may
// be left in them. While a budget has several, each decision first looks at its
// key in the others, and raises its own to the most that any has spent. Nodes on
// the old policy do the same, so a fleet can change over one node at a time.

// shareHomesEvery is how soon other nodes learn of a new home.
const shareHomesEvery = time.Second

// A budgetID is a budget's stored name and what its keys are made of.
type budgetID struct {
	name string
	per  store.Parts
}

type home struct {
	budgetID
	common store.Parts
}

func (h home) String() string { return h.name + " " + string(h.per) + " " + string(h.common) }

// homes is what this node knows of them.
type homes struct {
	loaded chan struct{} // closed after the first attempt to read them

	mu    sync.Mutex
	until map[budgetID]map[store.Parts]int64 // on Redis's clock
	used  map[home]int64                     // since they were last shared, with how long keys last
}

func newHomes() *homes {
	return &homes{loaded: make(chan struct{}), until: map[budgetID]map[store.Parts]int64{}, used: map[home]int64{}}
}

// awaitLoad gives a node that has just started a moment to learn of them.
func (h *homes) awaitLoad(ctx context.Context, most time.Duration) {
	select {
	case <-h.loaded:
		return
	default:
	}
	select {
	case <-h.loaded:
	case <-ctx.Done():
	case <-time.After(most):
	}
}

// use notes that b's home is in use, and returns the others that may have keys.
func (h *homes) use(b *store.Budget, now int64) (others []store.Parts) {
	id, lasts := budgetID{b.StoredName(), b.Per}, 10*shareHomesEvery.Milliseconds()
	for _, r := range b.Rules {
		lasts = max(lasts, 2*r.Period*max(r.Capacity/max(r.Count, 1), 1))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for common, until := range h.until[id] {
		if common != b.Common && until > now {
			others = append(others, common)
		}
	}
	// A principal's own slot is the home that needs no note, so that a policy
	// without named budgets stores nothing but its counts. A budget with no
	// notes may therefore have keys there.
	if id.per == store.Principal && len(others) == 0 {
		if b.Common == store.Principal {
			return nil
		}
		if h.until[id][b.Common] <= now {
			others = append(others, store.Principal)
			h.used[home{id, store.Principal}] = lasts
			h.noteLocked(home{id, store.Principal}, now+lasts)
		}
	}
	h.used[home{id, b.Common}] = max(h.used[home{id, b.Common}], lasts)
	h.noteLocked(home{id, b.Common}, now+lasts)
	return others
}

func (h *homes) noteLocked(at home, until int64) {
	if h.until[at.budgetID] == nil {
		h.until[at.budgetID] = map[store.Parts]int64{}
	}
	h.until[at.budgetID][at.common] = max(h.until[at.budgetID][at.common], until)
}

// followHomes shares homes with the other nodes until ctx ends, if Redis has slots.
func (s *Store) followHomes(ctx context.Context) {
	select {
	case <-s.becameSlotted:
	case <-ctx.Done():
		return
	}
	markLoaded := sync.OnceFunc(func() { close(s.homes.loaded) })
	for range periodic.Ticks(ctx, shareHomesEvery) {
		s.shareHomes(ctx)
		markLoaded()
	}
}

func (s *Store) shareHomes(ctx context.Context) {
	h := s.homes
	h.mu.Lock()
	used, lengths := h.used, map[string]int64{}
	h.used = map[home]int64{}
	h.mu.Unlock()
	for at, lasts := range used {
		lengths[at.String()] = lasts
	}

	noted, err := backend{s}.Note(ctx, "homes", lengths)

	h.mu.Lock()
	defer h.mu.Unlock()
	for name, until := range noted {
		if words := strings.Split(name, " "); len(words) == 3 {
			h.noteLocked(home{budgetID{words[0], store.Parts(words[1])}, store.Parts(words[2])}, until)
		}
	}
	for at, lasts := range used {
		if err != nil {
			h.used[at] = max(h.used[at], lasts)
		}
	}
}

// elsewhere returns a peek at each of d's keys in each other home that it has.
// Places in flight do not move.
func (s *Store) elsewhere(ctx context.Context, d *decision) (peeks []*decision) {
	s.homes.awaitLoad(ctx, s.timeout)
	q, now := d.query, s.redisNow()
	for i := range q.Items {
		it := &q.Items[i]
		if it.Budget.Rules[0].Kind == algorithm.InFlight {
			continue
		}
		for _, common := range s.homes.use(it.Budget, now) {
			there := &store.Query{Peek: true}
			there.Add(q.Key(it), store.Item{Budget: it.Budget, Cost: 1})
			if peek := s.newPlacedDecision(there, common, nil); peek.keys[0] != d.keys[i] {
				peeks = append(peeks, peek)
			}
		}
	}
	return peeks
}

// carryOver raises each of d's keys to what it has spent in its other homes. One
// that does not answer is left out, and so fails nobody who no longer lives there.
func (s *Store) carryOver(ctx context.Context, d *decision) {
	for _, peek := range s.elsewhere(ctx, d) {
		if s.submit(ctx, peek) != nil || peek.found[0] == "" {
			continue
		}
		here := &store.Query{Event: peek.query.Event}
		it := &peek.query.Items[0]
		here.Add(peek.query.Key(it), store.Item{Budget: it.Budget})
		_ = s.submit(ctx, s.newPlacedDecision(here, it.Budget.Common, peek.query.States)) // d will meet the same fault
	}
}
