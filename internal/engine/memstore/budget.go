package memstore

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// A Budget is a [store.Budget] made ready for one Store.
type Budget struct {
	rules  []algorithm.Rule
	marks  [algorithm.MaxRules]uint32
	hash   hash
	inline bool // all of its state fits in an entry
	id     uint32
}

// has reports whether one of b's rules shares its state with r.
func (b *Budget) has(r *algorithm.Rule) bool {
	return slices.ContainsFunc(b.rules, func(own algorithm.Rule) bool { return own.Kind == r.Kind && own.Period == r.Period })
}

// Only returns b with rule i alone, for peeking.
func (b *Budget) Only(i int) *Budget { return &Budget{rules: b.rules[i : i+1], hash: b.hash, id: b.id} }

// A mark is what a cell remembers of the policy: the rule that it was last
// charged under, and the budget that its principal was last judged by.
type mark struct {
	rule   algorithm.Rule
	budget uint32
}

// A catalog numbers marks and budgets, so that cells can refer to them in a few
// bits. It grows only with the policy. Its lists are appended to under mu and
// read without it.
type catalog struct {
	mu        sync.Mutex
	markIDs   map[mark]uint32
	budgetIDs map[budgetName]uint32
	marks     atomic.Pointer[[]mark] // mark 0 is an unused cell's
	budgets   atomic.Pointer[[]*atomic.Pointer[Budget]]
}

type budgetName struct {
	hash hash
	tier string
}

func (c *catalog) init() {
	c.markIDs = map[mark]uint32{}
	c.budgetIDs = map[budgetName]uint32{}
	c.marks.Store(&[]mark{{}})
	c.budgets.Store(new([]*atomic.Pointer[Budget]))
}

func (c *catalog) mark(id uint32) *mark { return &(*c.marks.Load())[id] }

// budget returns the newest Budget that was bound under id's name.
func (c *catalog) budget(id uint32) *Budget { return (*c.budgets.Load())[id].Load() }

// remark returns the mark with id's rule and another budget. It leaves half of
// the numbers to Bind.
func (c *catalog) remark(id, budget uint32) uint32 {
	m := *c.mark(id)
	if id == 0 || m.budget == budget {
		return id
	}
	m.budget = budget
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.markIDs) > maxMark/2 {
		return id
	}
	return intern(c.markIDs, &c.marks, m, m)
}

// Bind makes b ready for Decide. From now on, a full Store weighs the
// principals of that category and tier against b's counts.
func (s *Store) Bind(b *store.Budget) (*Budget, error) {
	c := &s.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.markIDs)+len(b.Rules) > maxMark {
		return nil, errors.New("this limiter has been given two million different limits, which is the most: make a new one")
	}

	bound := &Budget{rules: b.Rules, hash: s.seeds.budget(b), inline: len(b.Rules) <= maxInline && b.Rules[0].Kind != algorithm.Log}
	bound.id = intern(c.budgetIDs, &c.budgets, budgetName{bound.hash, b.Tier}, new(atomic.Pointer[Budget]))
	for i, r := range b.Rules {
		m := mark{r, bound.id}
		bound.marks[i] = intern(c.markIDs, &c.marks, m, m)
	}
	(*c.budgets.Load())[bound.id].Store(bound)
	return bound, nil
}

// intern returns name's index in list, appending value if the name is new.
func intern[K comparable, V any](ids map[K]uint32, list *atomic.Pointer[[]V], name K, value V) uint32 {
	if id, ok := ids[name]; ok {
		return id
	}
	longer := append(*list.Load(), value)
	list.Store(&longer)
	ids[name] = uint32(len(longer) - 1)
	return ids[name]
}
