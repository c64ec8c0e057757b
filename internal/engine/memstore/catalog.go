package memstore

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// An account is all that is kept under one budget's stored name.
type account struct {
	name     string
	uncapped bool // as in a [store.Budget]
	digest   [2]uint64
	held     atomic.Int64 // entries, without the one that newcomers share
	stuckAt  int64        // when there was last no room to be made for it; belongs to Store.room
}

// overflowDigest stands for the key that a budget's newcomers share when there
// is no room for their own.
var overflowDigest [2]uint64

func (a *account) overflowKey() key { return a.key(overflowDigest[0], overflowDigest[1]) }

func (a *account) key(first, second uint64) key {
	return key{a.digest[0] ^ first, max(uint8((a.digest[1]^second)>>56), tombstone+1)}
}

// limits are a [store.Budget] made ready for one Store. Budgets that are alike
// share them, so reloading a policy adds nothing.
type limits struct {
	account *account
	tier    string
	rules   []algorithm.Rule
	marks   [algorithm.MaxRules]uint32
	inline  bool // all of its state fits in an entry
	lasting bool // it has a period of an hour or more, or has the stubs of tickets
}

// limitsOf is for an item that [Store.open] has seen.
func limitsOf(it *store.Item) *limits { return it.Budget.Cache.Load().(*limits) }

func sameState(a, b *algorithm.Rule) bool { return a.Kind == b.Kind && a.Period == b.Period }

// A mark is what a cell remembers of the policy: the rule that it was last
// charged under, and the limits that its key was last judged by.
type mark struct {
	rule   algorithm.Rule
	limits *limits
}

// A catalog numbers marks, so that cells can refer to them in a few bits. It
// grows only with the policy.
type catalog struct {
	mu       sync.Mutex
	accounts map[string]*account
	limits   map[limitsName]*limits
	markIDs  map[mark]uint32
	// marks is appended to under mu, and read without it. Mark 0 is an unused cell's.
	marks atomic.Pointer[[]mark]
}

type limitsName struct {
	account, tier string
	rules         [algorithm.MaxRules]algorithm.Rule
}

func (c *catalog) init() {
	c.accounts, c.limits, c.markIDs = map[string]*account{}, map[limitsName]*limits{}, map[mark]uint32{}
	c.marks.Store(&[]mark{{}})
}

func (c *catalog) mark(id uint32) *mark { return &(*c.marks.Load())[id] }

func (c *catalog) markIDLocked(m mark) uint32 {
	if _, known := c.markIDs[m]; !known {
		longer := append(*c.marks.Load(), m)
		c.marks.Store(&longer)
		c.markIDs[m] = uint32(len(longer) - 1)
	}
	return c.markIDs[m]
}

// withLimits returns the mark that has id's rule and other limits. It leaves
// half of the numbers to new limits, and past that returns id.
func (c *catalog) withLimits(id uint32, l *limits) uint32 {
	m := *c.mark(id)
	if m.limits == l {
		return id
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.markIDs) > maxMark/2 {
		return id
	}
	return c.markIDLocked(mark{m.rule, l})
}

// bind makes b ready for this Store, at its first use.
func (s *Store) bind(b *store.Budget) error {
	l, err := s.limitsNamed(b.StoredName()+" "+string(b.Per), b.Uncapped, b.Tier, b.Rules)
	if err == nil {
		b.Cache.Store(l)
	}
	return err
}

func (s *Store) limitsNamed(accountName string, uncapped bool, tier string, rules []algorithm.Rule) (*limits, error) {
	name := limitsName{account: accountName, tier: tier}
	for i, r := range rules {
		r.Zone = nil // no state depends on it, and each reload has another
		name.rules[i] = r
	}
	c := &s.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.limits[name]; l != nil {
		return l, nil
	}
	if len(c.markIDs)+len(c.limits)+len(rules) >= maxMark {
		return nil, errors.New("weir: this limiter has used two million different limits, which is the most: make a new one")
	}
	if c.accounts[accountName] == nil {
		a := &account{name: accountName, uncapped: uncapped, stuckAt: longAgo}
		a.digest[0], a.digest[1] = (&secret{s.secret[1], s.secret[0]}).sum([]byte(accountName))
		c.accounts[accountName] = a
	}
	l := &limits{account: c.accounts[accountName], tier: tier, rules: slices.Clone(name.rules[:len(rules)])}
	l.inline = len(rules) <= maxInline && rules[0].Kind != algorithm.Log && rules[0].Kind != algorithm.InFlight
	for i, r := range l.rules {
		l.lasting = l.lasting || r.Period >= algorithm.Hour || uncapped && r.Kind == algorithm.InFlight
		l.marks[i] = c.markIDLocked(mark{r, l})
	}
	c.limits[name] = l
	return l, nil
}
