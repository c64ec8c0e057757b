package envoy

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

const (
	// maxDescriptors fit in one query.
	maxDescriptors = 200
	// maxLimits bounds the different limits that calls and files have given, which the stores remember.
	maxLimits = 200_000
)

// A check is one descriptor of a call, under the rules of envoyproxy/ratelimit's files.
type check struct {
	rule *envoyconf.Rule // nil if it meets none
	key  []byte
	hits int64 // negative for a refund

	over      bool
	remaining uint32
	reset     time.Duration // in whole seconds
}

func (c *check) limited() bool { return c.rule != nil && c.rule.Unit != 0 }

// matchRules returns a check for each of a call's descriptors.
func matchRules(domain *envoyconf.Node, call *rls.RateLimitRequest) ([]check, error) {
	if len(call.GetDescriptors()) > maxDescriptors {
		return nil, errors.New("a call can have at most 200 descriptors")
	}
	checks := make([]check, len(call.GetDescriptors()))
	var replaced []string
	for i, d := range call.GetDescriptors() {
		c, entries := &checks[i], make([]byte, 0, 128)
		add := func(key, value string, _ bool) {
			for _, text := range [...]string{key, value} {
				entries = append(binary.AppendUvarint(entries, uint64(len(text))), text...)
			}
		}
		if limit := d.GetLimit(); limit == nil {
			c.rule = envoyconf.Match(domain, d.GetEntries(), add)
		} else if c.rule = ruleOf(call.GetDomain(), limit); c.rule.Unit <= 0 || c.rule.Unit > algorithm.MaxPeriod*time.Millisecond {
			return nil, errors.New("a descriptor's limit needs a unit, and a period of at most 366 days")
		} else {
			for _, e := range d.GetEntries() {
				add(e.GetKey(), e.GetValue(), false)
			}
		}
		if c.rule == nil {
			continue
		}
		replaced = append(replaced, c.rule.Replaces...)
		c.key = store.AppendPrincipal(nil, call.GetDomain(), string(binary.AppendUvarint(entries, uint64(c.rule.Unit))), netip.Addr{})
		if c.hits = int64(max(call.GetHitsAddend(), 1)); d.GetHitsAddend() != nil {
			c.hits = int64(min(d.GetHitsAddend().GetValue(), algorithm.MaxQuota))
		}
		if d.GetIsNegativeHits() {
			c.hits = -c.hits
		}
	}
	for i := range checks {
		if c := &checks[i]; c.limited() && slices.Contains(replaced, c.rule.Name) {
			c.rule = nil
		}
	}
	return checks, nil
}

// ruleOf returns the rule that a descriptor brings with it, which has no Index.
func ruleOf(domain string, limit *descriptors.RateLimitDescriptor_RateLimitOverride) *envoyconf.Rule {
	unit := envoyconf.Units[strings.ToLower(limit.GetUnit().String())]
	multiple := min(time.Duration(max(limit.GetUnitMultiplier().GetValue(), 1)), 2*algorithm.MaxPeriod*time.Millisecond/max(unit, time.Second))
	return &envoyconf.Rule{Index: -1, Path: domain + " (override)", Count: limit.GetRequestsPerUnit(), Unit: unit * multiple}
}

// A counter turns checks into the engine's items. Each is a window that is aligned
// to the Unix epoch, and all share one stored name, as a count belongs to the
// descriptor and not to the rule that it meets.
type counter struct {
	stores       *stores.Stores
	allOrNothing bool

	mu      sync.RWMutex
	budgets map[algorithm.Rule]*store.Budget
}

// budgetOf returns the budget that a rule's items are in.
//
// The service charges every hit, and calls a count over once it is above the limit.
// A budget has only what remains, which stops at 0, so it is given room for one more:
// a count is then over just when nothing remains.
func (n *counter) budgetOf(r *envoyconf.Rule) (*store.Budget, error) {
	rule, common := algorithm.Rule{Kind: algorithm.Quota, Count: int64(r.Count) + 1, Period: r.Unit.Milliseconds()}, store.Principal
	if n.allOrNothing {
		rule.Count, common = int64(r.Count), store.Application // which is the domain
	}
	rule.Capacity = rule.Count
	n.mu.RLock()
	b := n.budgets[rule]
	n.mu.RUnlock()
	if b != nil {
		return b, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.budgets) >= maxLimits {
		return nil, errors.New("calls have brought 200,000 different limits, which is the most")
	}
	n.budgets[rule] = &store.Budget{Name: "/envoy", Per: store.Principal, Common: common, Rules: []algorithm.Rule{rule}}
	return n.budgets[rule], nil
}

// The groups of a call's items. In all or nothing, a rule in shadow or in quota_mode has
// one of its own from those between, so that it stops no other when it is over.
const (
	groupRefusing      = 0
	groupAlwaysCharged = 31
)

// item returns a check's.
func (n *counter) item(c *check, index int) (store.Item, error) {
	budget, err := n.budgetOf(c.rule)
	if !n.allOrNothing || c.hits < 0 {
		return store.Item{Budget: budget, Cost: c.hits, Group: groupAlwaysCharged}, err
	}
	it := store.Item{Budget: budget, Cost: max(c.hits, 1), Peek: c.hits == 0, Group: groupRefusing}
	if c.rule.Shadow || c.rule.QuotaMode {
		it.Group = uint8(1 + index%(groupAlwaysCharged-1))
	}
	it.Needs = 1<<groupRefusing | 1<<it.Group
	return it, err
}

// count charges the checks and sets their results.
func (n *counter) count(ctx context.Context, checks []check) error {
	// The checks go in as few queries as can be. One that repeats a key is counted
	// after the first, or with it if they stand or fall together.
	type place struct{ query, item int }
	var (
		queries []*store.Query
		places  = make([]place, len(checks))
		apart   = !n.allOrNothing && n.stores.Slotted()
	)
	for i := range checks {
		c := &checks[i]
		if !c.limited() {
			continue
		}
		it, err := n.item(c, i)
		if err != nil {
			return err
		}
		at, twin := place{}, -1
		for j := range i {
			if checks[j].limited() && bytes.Equal(checks[j].key, c.key) {
				at.query, twin = places[j].query+1, j
			}
		}
		if twin >= 0 && n.allOrNothing {
			if had := &queries[places[twin].query].Items[places[twin].item]; had.Budget == it.Budget && had.Needs == it.Needs && !had.Peek && !it.Peek {
				had.Cost, places[i] = had.Cost+it.Cost, places[twin]
				continue
			}
		}
		if apart || at.query == len(queries) {
			at.query, queries = len(queries), append(queries, new(store.Query))
		}
		at.item = len(queries[at.query].Items)
		queries[at.query].Add(c.key, it)
		places[i] = at
	}
	for _, q := range queries {
		q.Now = n.stores.Now()
		q.ChargedAt = q.Now // a refund goes to the window that is open
		if err := n.stores.Decide(ctx, q); err != nil {
			return err
		}
	}
	for i := range checks {
		c := &checks[i]
		if !c.limited() {
			continue
		}
		v := queries[places[i].query].Items[places[i].item].Verdict
		c.reset = (time.Duration(v.Reset)*time.Millisecond + time.Second - 1).Truncate(time.Second)
		if n.allOrNothing {
			c.over, c.remaining = v.Fails() && c.hits >= 0, uint32(v.Remaining)
		} else {
			c.over, c.remaining = v.Remaining == 0 && c.hits >= 0, uint32(max(v.Remaining-1, 0))
		}
	}
	return nil
}
