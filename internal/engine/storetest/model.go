package storetest

import (
	"math/big"
	"slices"
	"sort"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// A Model is a store written to be plainly right. It keeps every charge, works
// each answer out from the beginning in big integers, and finds waits by
// search. It borrows only types from package algorithm.
//
// Time must not go back. The zero Model is empty, and is for one goroutine.
type Model struct{ ledgers map[account]ledger }

type account struct {
	category  string
	trial     bool
	principal store.Principal
	kind      algorithm.Kind
	period    int64
}

// A ledger is an account's charges, oldest first.
type ledger []charge

type charge struct {
	at, cost int64
	count    int64 // in force then
}

func accountOf(p store.Principal, b *store.Budget, r algorithm.Rule) account {
	return account{b.Category, b.Trial, p, r.Kind, r.Period}
}

// Decide answers q at the time now. It leaves Seq at zero.
func (m *Model) Decide(q store.Query, now int64) store.Answer {
	a := store.Answer{Time: now}
	if q.Live != nil {
		a.Live = m.decide(q, q.Live, now)
	}
	if q.Trial != nil {
		a.Trial = m.decide(q, q.Trial, now)
	}
	return a
}

// Reset forgets what p has spent under the budgets' rules.
func (m *Model) Reset(p store.Principal, budgets []*store.Budget) {
	for _, b := range budgets {
		for _, r := range b.Rules {
			delete(m.ledgers, accountOf(p, b, r))
		}
	}
}

func (m *Model) decide(q store.Query, b *store.Budget, now int64) algorithm.Verdict {
	of := func(r algorithm.Rule) ledger { return m.ledgers[accountOf(q.Principal, b, r)] }
	some := func(f func(algorithm.Rule) bool) bool { return slices.ContainsFunc(b.Rules, f) }
	for i, r := range b.Rules {
		if r.Count == 0 {
			return algorithm.Verdict{Result: algorithm.Closed, Rule: uint8(i), Reset: r.Period}
		}
	}

	v := algorithm.Verdict{Result: algorithm.Pass, Remaining: algorithm.MaxCount}
	switch {
	case some(func(r algorithm.Rule) bool { return q.Cost > r.Capacity }):
		v.Result = algorithm.TooMuch
	case some(func(r algorithm.Rule) bool { return q.Cost > of(r).remaining(r, now) }):
		v.Result = algorithm.Wait
	case !q.Peek:
		if m.ledgers == nil {
			m.ledgers = map[account]ledger{}
		}
		for _, r := range b.Rules {
			m.ledgers[accountOf(q.Principal, b, r)] = append(of(r), charge{now, q.Cost, r.Count})
		}
	}

	for _, r := range b.Rules {
		v.Remaining = min(v.Remaining, of(r).remaining(r, now))
	}
	for i, r := range b.Rules {
		var reset int64
		switch {
		case v.Result == algorithm.Wait:
			reset = of(r).wait(r, q.Cost, now)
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

func (l ledger) remaining(r algorithm.Rule, now int64) int64 {
	return max(r.Capacity-l.used(r, now), 0)
}

func (l ledger) used(r algorithm.Rule, now int64) int64 {
	switch r.Kind {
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
	case r.Kind == algorithm.Log && used > 0:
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
