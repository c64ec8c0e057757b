package memstore

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// A Budget is a [store.Budget] made ready for one Store.
type Budget struct {
	rules   []algorithm.Rule
	ruleIDs [algorithm.MaxRules]uint32
	key     key
	id      uint32
}

// A catalog numbers the rules and budgets that a Store has been given, so that
// entries can refer to them without pointers. It grows only with the policy.
// Its lists are appended to under mu and read without it.
type catalog struct {
	mu        sync.Mutex
	ruleIDs   map[algorithm.Rule]uint32
	budgetIDs map[budgetName]uint32
	rules     atomic.Pointer[[]algorithm.Rule] // rule 0 marks an unused cell
	budgets   atomic.Pointer[[]*atomic.Pointer[Budget]]
}

type budgetName struct {
	key  key
	tier string
}

func (c *catalog) init() {
	c.ruleIDs = map[algorithm.Rule]uint32{}
	c.budgetIDs = map[budgetName]uint32{}
	c.rules.Store(&[]algorithm.Rule{{}})
	c.budgets.Store(new([]*atomic.Pointer[Budget]))
}

func (c *catalog) rule(id uint32) *algorithm.Rule { return &(*c.rules.Load())[id] }

// budget returns the newest Budget that was bound under id's name.
func (c *catalog) budget(id uint32) *Budget { return (*c.budgets.Load())[id].Load() }

// Bind makes b ready for Decide. From now on, a full Store weighs the
// principals of that category and tier against b's counts.
func (s *Store) Bind(b *store.Budget) *Budget {
	c := &s.catalog
	c.mu.Lock()
	defer c.mu.Unlock()

	bound := &Budget{rules: b.Rules, key: s.seeds.budget(b)}
	for i, r := range b.Rules {
		bound.ruleIDs[i] = intern(c.ruleIDs, &c.rules, r, r)
	}
	bound.id = intern(c.budgetIDs, &c.budgets, budgetName{bound.key, b.Tier}, new(atomic.Pointer[Budget]))
	(*c.budgets.Load())[bound.id].Store(bound)
	return bound
}

// intern returns name's index in list, appending value if the name is new.
func intern[K comparable, V any](ids map[K]uint32, list *atomic.Pointer[[]V], name K, value V) uint32 {
	id, ok := ids[name]
	if !ok {
		old := *list.Load()
		id = uint32(len(old))
		ids[name] = id
		old = append(old, value)
		list.Store(&old)
	}
	return id
}
