package storetest

import (
	"math"
	"math/big"
	"slices"
	"sort"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// A Model is a store written to be plainly right. It keeps every charge, works
// each answer out from the beginning in big integers, and finds waits by
// search. It borrows only types, and the calendar, from package algorithm.
//
// Time must not go back. The zero Model is empty, and is for one goroutine.
type Model struct{ ledgers map[account]ledger }

type account struct {
	name, key string
	trial     bool
	per       store.Parts
	kind      algorithm.Kind
	period    int64
}

// A ledger is an account's charges. A refund is a negative one.
type ledger []charge

type charge struct {
	at, cost int64
	count    int64 // in force then
	place    uint64
	lease    int64
}

func accountOf(key string, b *store.Budget, r algorithm.Rule) account {
	return account{b.Name, key, b.Trial, b.Per, r.Kind, r.Period}
}

// Expected answers q at q.Now, and returns a verdict for each item. It leaves q as it is.
func (m *Model) Expected(q *store.Query) (all []algorithm.Verdict) {
	var failed store.Groups
	for _, it := range q.Items {
		if m.Verdict(it.Budget, string(q.Key(&it)), it.Cost, q.Event, false).Result != algorithm.Pass {
			failed |= 1 << it.Group
		}
	}
	for _, it := range q.Items {
		all = append(all, m.Verdict(it.Budget, string(q.Key(&it)), it.Cost, q.Event, !q.Peek && it.Needs&failed == 0))
	}
	return all
}

// Reset forgets what the items' keys have spent under their rules.
func (m *Model) Reset(q *store.Query) {
	for i := range q.Items {
		for _, r := range q.Items[i].Budget.Rules {
			delete(m.ledgers, accountOf(string(q.Key(&q.Items[i])), q.Items[i].Budget, r))
		}
	}
}

// Verdict judges a cost to one key, and with charging set charges it, whether or not it fits.
func (m *Model) Verdict(b *store.Budget, key string, cost int64, e algorithm.Event, charging bool) algorithm.Verdict {
	now := e.Now
	of := func(r algorithm.Rule) ledger { return m.ledgers[accountOf(key, b, r)] }
	some := func(f func(algorithm.Rule) bool) bool { return slices.ContainsFunc(b.Rules, f) }
	for i, r := range b.Rules {
		if v := (algorithm.Verdict{Result: algorithm.Closed, Rule: uint8(i), Reset: r.Period}); r.Count == 0 {
			if r.Kind == algorithm.Quota {
				v.Reset = r.WindowEnd(now) - now
			}
			return v
		}
	}

	v := algorithm.Verdict{Result: algorithm.Pass, Remaining: algorithm.MaxQuota, Charged: charging && cost != 0}
	switch {
	case some(func(r algorithm.Rule) bool { return cost > r.Capacity }):
		v.Result = algorithm.TooMuch
	case some(func(r algorithm.Rule) bool { return cost > of(r).remaining(r, now) }),
		some(func(r algorithm.Rule) bool {
			return r.Kind == algorithm.InFlight && cost < 0 && !of(r).places(now)[e.Place]
		}):
		v.Result = algorithm.Wait
		for _, r := range b.Rules {
			v.Debt = max(v.Debt, int32(min(max(of(r).used(r, now)-r.Capacity, 0), math.MaxInt32)))
		}
	}
	if m.ledgers == nil {
		m.ledgers = map[account]ledger{}
	}
	for _, r := range b.Rules {
		if v.Charged {
			m.ledgers[accountOf(key, b, r)] = of(r).with(r, cost, e)
		}
		v.Remaining = min(v.Remaining, of(r).remaining(r, now))
	}
	for i, r := range b.Rules {
		var reset int64
		switch {
		case r.Kind == algorithm.InFlight:
			reset = r.Period
		case v.Result == algorithm.Wait:
			reset = of(r).wait(r, cost, now)
		case of(r).remaining(r, now) > v.Remaining:
			continue
		case v.Remaining == 0:
			reset = of(r).wait(r, 1, now)
		default:
			reset = of(r).turn(r, now)
		}
		if reset >= v.Reset { // a tie goes to the longer period
			v.Rule, v.Reset = uint8(i), reset
		}
	}
	return v
}

// with returns the ledger with a charge or a refund added.
func (l ledger) with(r algorithm.Rule, cost int64, e algorithm.Event) ledger {
	if cost > 0 || r.Kind == algorithm.InFlight {
		return append(l, charge{e.Now, cost, r.Count, e.Place, e.Lease})
	}
	// A refund is at most what is between from and to, and is dated as the charge was.
	at, from, to := e.ChargedAt, int64(0), int64(0)
	switch r.Kind {
	case algorithm.Bucket:
		if e.Now-at >= r.Period {
			cost = 0
		}
		return append(l, charge{at: e.Now, cost: cost, count: r.Count})
	case algorithm.Window:
		from = slotStart(r, at)
		to = from + r.Period/8
	case algorithm.Counter:
		from = at / r.Period * r.Period
		to = from + r.Period
	case algorithm.Quota:
		from, to = l.quotaStart(r, at), r.WindowEnd(at)
	case algorithm.Fixed:
		if start, open := l.window(r.Period, e.Now); open && at >= start {
			from, to = start, start+r.Period
			if -cost >= l.since(start) {
				return nil // a window in which nothing is spent was never opened
			}
		}
	default:
		for _, c := range l {
			if e.Now-e.ChargedAt < r.Period && c.at >= e.ChargedAt && l.since(c.at) > l.since(c.at+1) && (to == 0 || c.at < at) {
				at, from, to = c.at, c.at, c.at+1
			}
		}
	}
	cost = max(cost, l.since(to)-l.since(from))
	if cost == 0 {
		return l
	}
	return append(l, charge{at: at, cost: cost})
}

// quotaStart returns the time of the first charge in the window that t is in, or t.
func (l ledger) quotaStart(r algorithm.Rule, t int64) int64 {
	for _, c := range l {
		if c.at < t && r.WindowEnd(c.at) == r.WindowEnd(t) {
			t = c.at
		}
	}
	return t
}

// places returns those that are held.
func (l ledger) places(now int64) map[uint64]bool {
	held := map[uint64]bool{}
	for _, c := range l {
		held[c.place] = true
		if c.cost < 0 || now >= c.at+c.lease {
			delete(held, c.place)
		}
	}
	return held
}

func (l ledger) remaining(r algorithm.Rule, now int64) int64 {
	return max(r.Capacity-l.used(r, now), 0)
}

func (l ledger) used(r algorithm.Rule, now int64) int64 {
	switch r.Kind {
	case algorithm.Window:
		var total int64
		for _, c := range l {
			if now < slotStart(r, c.at)+r.Period {
				total += c.cost
			}
		}
		return total
	case algorithm.Counter:
		start := now / r.Period * r.Period
		weighed := product(l.since(start-r.Period)-l.since(start), r.Period-(now-start))
		return weighed.Div(weighed, big.NewInt(r.Period)).Int64() + l.since(start)
	case algorithm.Fixed:
		if start, open := l.window(r.Period, now); open {
			return l.since(start)
		}
		return 0
	case algorithm.Log:
		return l.since(now - r.Period + 1)
	case algorithm.Quota:
		return l.since(l.quotaStart(r, now))
	case algorithm.InFlight:
		return int64(len(l.places(now)))
	default:
		spent := new(big.Int) // in Period-ths of a token
		for i, c := range l {
			until := now
			if i+1 < len(l) {
				until = l[i+1].at
			}
			spent.Add(spent, product(c.cost, r.Period))
			if spent.Sub(spent, product(until-c.at, c.count)).Sign() < 0 {
				spent.SetInt64(0)
			}
		}
		// A token that is partly spent cannot be taken.
		return spent.Div(spent.Add(spent, big.NewInt(r.Period-1)), big.NewInt(r.Period)).Int64()
	}
}

func slotStart(r algorithm.Rule, t int64) int64 { return t / (r.Period / 8) * (r.Period / 8) }

// since returns the cost of the charges made at or after t.
func (l ledger) since(t int64) (total int64) {
	for _, c := range l {
		if c.at >= t {
			total += c.cost
		}
	}
	return total
}

// window returns when the latest fixed window opened, and whether it is still open.
func (l ledger) window(period, now int64) (start int64, open bool) {
	for i, c := range l {
		if i == 0 || c.at >= start+period {
			start = c.at
		}
	}
	return start, len(l) > 0 && now < start+period
}

func (l ledger) wait(r algorithm.Rule, cost, now int64) int64 {
	return earliest(func(d int64) bool { return l.remaining(r, now+d) >= cost })
}

// turn returns the time until the window turns, the oldest entry expires or the bucket is full.
func (l ledger) turn(r algorithm.Rule, now int64) int64 {
	switch used := l.used(r, now); {
	case r.Kind == algorithm.Counter:
		return earliest(func(d int64) bool { return (now+d)/r.Period > now/r.Period })
	case r.Kind == algorithm.Quota:
		return r.WindowEnd(now) - now
	case (r.Kind == algorithm.Log || r.Kind == algorithm.Window) && used > 0:
		return earliest(func(d int64) bool { return l.used(r, now+d) < used })
	default:
		return earliest(func(d int64) bool { return l.used(r, now+d) == 0 })
	}
}

// earliest returns the shortest delay after which done holds.
func earliest(done func(delay int64) bool) int64 {
	if done(0) {
		return 0
	}
	return int64(sort.Search(3*algorithm.MaxPeriod, func(d int) bool { return done(int64(d)) }))
}

func product(a, b int64) *big.Int { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }
