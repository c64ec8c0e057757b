package envoy

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

// maxLimits bounds the different limits that calls and files have given, which the stores remember.
const maxLimits = 200_000

// A counter turns checks into the engine's items. Each is a window that is aligned
// to the Unix epoch, and all share one stored name, as a count belongs to the
// descriptor and not to the rule that it meets.
type counter struct {
	stores *stores.Stores
	opts   Options

	mu      sync.Mutex
	budgets map[algorithm.Rule]*store.Budget
}

// A charge is the item of one check.
type charge struct {
	check *check
	item  store.Item
	at    int64 // when the store judged it
}

// count charges the checks and sets their results.
func (n *counter) count(ctx context.Context, checks []check) error {
	charges := make([]charge, 0, len(checks))
	for i := range checks {
		c := &checks[i]
		if !c.limited() {
			continue
		}
		it, err := n.item(c)
		if err != nil {
			return err
		}
		charges = append(charges, charge{check: c, item: it})
	}
	if n.opts.AllOrNothing {
		dependOnTheOthers(charges)
	}
	if err := n.ask(ctx, charges); err != nil {
		return err
	}
	for i := range charges {
		ch := &charges[i]
		ch.check.over = ch.isOver()
	}
	if !n.opts.AllOrNothing || !slices.ContainsFunc(checks, func(c check) bool { return c.over }) {
		return nil
	}
	return n.correct(ctx, charges, len(refusers(checks)) > 0)
}

// item returns a check's. Its budget is one of two, which share their counts.
//
// The service calls a count over once it is above the limit. A budget tells only what
// remains, which stops at 0, so it is usually given room for one more: a count is then
// over just when nothing remains. But hits on which others depend must fail as soon
// as they do not fit, so theirs holds exactly the limit.
func (n *counter) item(c *check) (store.Item, error) {
	room := int64(1)
	if n.opts.AllOrNothing && c.hits > 0 {
		room = 0
	}
	budget, err := n.budgetOf(c.rule, room)
	it := store.Item{Budget: budget, Cost: c.hits, Group: groupStopsNothing}
	if c.hits == 0 {
		it.Cost = 1
		it.Peek = true
	}
	return it, err
}

// room is how much more than the rule's limit the item's budget holds.
func (ch *charge) room() int64 { return ch.item.Budget.Rules[0].Count - int64(ch.check.rule.Count) }

func (ch *charge) isOver() bool {
	switch {
	case ch.check.hits < 0:
		return false
	case ch.room() == 0:
		return ch.item.Verdict.Fails()
	default:
		return ch.item.Verdict.Remaining == 0
	}
}

// budgetOf returns the budget that holds a rule's limit and so much more.
func (n *counter) budgetOf(r *envoyconf.Rule, room int64) (*store.Budget, error) {
	count := int64(r.Count) + room
	rule := algorithm.Rule{Kind: algorithm.Quota, Count: count, Capacity: count, Period: r.Unit.Milliseconds()}
	n.mu.Lock()
	defer n.mu.Unlock()
	b := n.budgets[rule]
	if b != nil {
		return b, nil
	}
	if len(n.budgets) >= maxLimits {
		return nil, errors.New("calls have brought 200,000 different limits, which is the most")
	}
	b = &store.Budget{Name: "/envoy", Per: store.Principal, Common: store.Principal, Rules: []algorithm.Rule{rule}}
	if n.opts.AllOrNothing {
		b.Common = store.Application // which is the domain
	}
	n.budgets[rule] = b
	return b, nil
}

// groupStopsNothing is the last of a query's groups. No item needs it.
const groupStopsNothing = 31

// dependOnTheOthers has each item charged unless another one refuses the call. An item
// does not need its own group, so the one that goes over is charged, as in the service.
func dependOnTheOthers(charges []charge) {
	var refusing store.Groups
	for i := range charges {
		c := charges[i].check
		if c.hits >= 0 && !c.rule.OwnShadow && !c.rule.QuotaMode {
			charges[i].item.Group = uint8(i % groupStopsNothing)
			refusing |= 1 << charges[i].item.Group
		}
	}
	for i := range charges {
		if it := &charges[i].item; it.Cost > 0 {
			it.Needs = refusing &^ (1 << it.Group)
		}
	}
}

// correct leaves a call charged to the keys that are over and, unless it is refused, to the rest.
// One query has done that already, unless two descriptors are over, a key is repeated,
// a limit is 0, rules in quota_mode refuse the call, or descriptors have had to share groups.
func (n *counter) correct(ctx context.Context, charges []charge, refused bool) error {
	var corrections []charge
	for _, ch := range charges {
		c := ch.check
		keyIsOver := slices.ContainsFunc(charges, func(other charge) bool { return other.check.over && bytes.Equal(other.check.key, c.key) })
		owed := keyIsOver || !refused
		if c.hits <= 0 || owed == ch.item.Verdict.Charged {
			continue
		}
		budget, err := n.budgetOf(c.rule, 1)
		if err != nil {
			return err
		}
		ch.item = store.Item{Budget: budget, Cost: c.hits, Group: groupStopsNothing}
		if !owed {
			ch.item.Cost = -c.hits
		}
		corrections = append(corrections, ch)
	}
	return n.ask(ctx, corrections)
}

// ask has the stores judge the charges, in as few queries as can be, and sets what
// remains of each check. A charge that repeats a key is judged after the earlier one.
func (n *counter) ask(ctx context.Context, charges []charge) error {
	type place struct{ query, item int }
	var (
		queries []*store.Query
		places  = make([]place, len(charges))
		apart   = !n.opts.AllOrNothing && n.stores.Slotted()
	)
	for i, ch := range charges {
		var at place
		for j := range i {
			if bytes.Equal(charges[j].check.key, ch.check.key) {
				at.query = places[j].query + 1
			}
		}
		if apart || at.query == len(queries) {
			at.query = len(queries)
			queries = append(queries, new(store.Query))
		}
		q := queries[at.query]
		at.item = len(q.Items)
		places[i] = at
		q.Add(ch.check.key, ch.item)
		q.ChargedAt = max(q.ChargedAt, ch.at)
	}
	for _, q := range queries {
		q.Now = n.stores.Now()
		if q.ChargedAt == 0 {
			q.ChargedAt = q.Now // negative hits go to the window that is open
		}
		if err := n.stores.Decide(ctx, q); err != nil {
			return err
		}
	}
	for i := range charges {
		ch := &charges[i]
		q := queries[places[i].query]
		v := q.Items[places[i].item].Verdict
		ch.item.Verdict = v
		ch.at = q.Now
		ch.check.remaining = uint32(max(v.Remaining-ch.room(), 0))
		ch.check.reset = (time.Duration(v.Reset)*time.Millisecond + time.Second - 1).Truncate(time.Second)
	}
	return nil
}
