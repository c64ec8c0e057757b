package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/internal/periodic"
)

const (
	restoreEvery = time.Second
	// watchEvery is how soon a new policy or override is noticed.
	watchEvery = 20 * time.Millisecond
	// A sweep looks at one page of keys, and rests this long, until it finds that counts have
	// been lost. So each of 4,000 keys is looked at within 5 seconds, even if it sends nothing.
	keysPerPage = 2000
	leastRest   = 1900 * time.Millisecond
	// restFactor holds sweeping to a tenth of the time, where a store evicts all that is restored.
	restFactor = 10
	// maxActive bounds the keys that wait to be looked at. Addresses get a tenth of it.
	maxActive = 100_000
)

// A restorer holds the store's quotas to the ledger. It looks at each key that has just been
// served, and sweeps through the rest. Apart from noteActive, one goroutine uses it.
type restorer struct {
	*Ledger
	restored atomic.Int64

	mu     sync.Mutex
	active map[budgetKey]string // each one's caller

	lastRound time.Time
	limiter   *weir.Limiter     // the one in force then
	cursors   map[string]string // by budget, the key that its sweep goes on after
	restUntil time.Time
	swept     bool // once, through every key
	resets    auditedResets
}

func (r *restorer) noteActive(budget, key, caller string) {
	room := maxActive
	if strings.HasPrefix(key, "address=") {
		room /= 10
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.active) < room {
		r.active[budgetKey{budget, key}] = caller
	}
}

// run makes each round that is due until ctx ends, and closes first after the first.
func (r *restorer) run(ctx context.Context, first chan<- struct{}) {
	// The first round needs to know of other databases. Whoever adds each second reports a failure.
	_ = r.Flush(ctx)
	_ = r.compareDatabases(ctx)
	err := r.round(ctx)
	close(first)
	periodic.Run(ctx, watchEvery, func(ctx context.Context) error {
		if r.due() {
			err = r.round(ctx)
		}
		return err // a failure stands until the next round
	}, r.Logger, "quotas are not being checked against the ledger")
}

// due reports whether it is time for a round. A new policy or override can give a key
// another period, in which it has no count until it is restored, so that does not wait.
func (r *restorer) due() bool {
	return time.Since(r.lastRound) >= restoreEvery || r.limiter != r.node.Limiter()
}

// round looks at the keys that have been served since the last, and sweeps if that is due.
func (r *restorer) round(ctx context.Context) error {
	before, began := r.restored.Load(), time.Now()
	r.lastRound = began
	if limiter := r.node.Limiter(); limiter != r.limiter {
		r.limiter, r.restUntil = limiter, time.Time{}
		_ = r.Flush(ctx) // whoever adds each second reports a failure
	}
	err := r.checkActive(ctx)
	if err == nil && began.After(r.restUntil) {
		err = r.sweep(ctx)
		r.restUntil = began.Add(leastRest)
		if err == nil {
			r.restUntil = began.Add(max(leastRest, restFactor*time.Since(began)))
		}
	}
	if quotas := r.restored.Load() - before; quotas > 0 {
		r.Logger.Info("quotas restored from the ledger", "quotas", quotas, "took", time.Since(began).Round(time.Millisecond).String())
	}
	return err
}

// restorable returns the budgets that have quotas, and whose ledger is all in this database.
func (r *restorer) restorable(ctx context.Context, limiter *weir.Limiter) (all []weir.BudgetInfo, err error) {
	for _, b := range Metered(limiter) {
		if len(b.QuotaPeriods) == 0 || b.Mode == weir.Off {
			continue
		}
		// Another database may have a reset that this one lacks.
		err := r.CheckWhole(ctx, b.Name, widestSpan(limiter, b.QuotaPeriods, r.now()))
		if _, partial := errors.AsType[*PartialError](err); partial {
			continue
		}
		if err != nil {
			return nil, err
		}
		all = append(all, b)
	}
	return all, nil
}

func (r *restorer) checkActive(ctx context.Context) error {
	r.mu.Lock()
	active := r.active
	r.active = map[budgetKey]string{}
	r.mu.Unlock()
	if len(active) == 0 {
		return nil
	}
	limiter := r.node.Limiter()
	budgets, err := r.restorable(ctx, limiter)
	for _, b := range budgets {
		var keys []sum
		for of, caller := range active {
			if of.budget == b.Name {
				keys = append(keys, sum{budget: of.budget, key: of.key, caller: caller})
			}
		}
		_, errOfBudget := r.restore(ctx, limiter, keys, r.now(), r.OnQuota)
		err = errors.Join(err, errOfBudget)
	}
	if err != nil {
		for of, caller := range active {
			r.noteActive(of.budget, of.key, caller)
		}
	}
	return err
}

// sweep goes on through each budget's keys for as long as it finds lost counts, and at most once
// round. The first goes all the way. It leaves a full memory alone, where each would push out another.
func (r *restorer) sweep(ctx context.Context) error {
	limiter, counts := r.node.Limiter(), r.node.Stores()
	budgets, err := r.restorable(ctx, limiter)
	if err != nil {
		return err
	}
	for _, b := range budgets {
		for ends := 0; counts.Shared() || !counts.Local.NearlyFull(); {
			startedAtFirst := r.cursors[b.Name] == ""
			lost, err := r.sweepPage(ctx, limiter, &b)
			if err == nil {
				err = r.checkActive(ctx) // they must not wait for a long sweep
			}
			if err != nil {
				return err
			}
			if startedAtFirst {
				ends = 1
			}
			if r.cursors[b.Name] == "" {
				ends++
			}
			if ends == 2 || !lost && r.swept {
				break
			}
		}
	}
	r.swept = true
	return nil
}

func (r *restorer) sweepPage(ctx context.Context, limiter *weir.Limiter, b *weir.BudgetInfo) (lost bool, err error) {
	now := r.now()
	page, err := r.sums(ctx, selection{budget: b.Name, span: widestSpan(limiter, b.QuotaPeriods, now), after: r.cursors[b.Name], limit: keysPerPage})
	if err == nil {
		lost, err = r.restore(ctx, limiter, page, now, nil)
	}
	if err != nil {
		return false, err
	}
	r.cursors[b.Name] = ""
	if len(page) == keysPerPage {
		r.cursors[b.Name] = page[len(page)-1].key
	}
	return lost, nil
}

// restore holds some keys to the ledger, and reports whether any count had been lost. Their sums
// must have been read since readAt, so that the store can tell if a reset has overtaken them.
// tell may be nil.
func (r *restorer) restore(ctx context.Context, limiter *weir.Limiter, keys []sum, readAt time.Time, tell func(QuotaUse)) (lost bool, err error) {
	standings, err := r.standings(ctx, limiter, keys, readAt, 0)
	if err != nil {
		return false, err
	}
	var (
		floors []store.Floor
		of     []*sum // by floor
	)
	if slices.ContainsFunc(standings, func(s standing) bool { return s.sum.earlier != 0 }) {
		if err := r.resets.follow(ctx, r.DB, readAt.Location()); err != nil {
			return false, err
		}
	}
	for i := range standings {
		s := &standings[i]
		if s.sum.earlier != 0 && r.resets.include(s.sum.budget, s.key, s.sum.span.Since) {
			s.sum.earlier = 0
		}
		s.Floor.Total = s.sum.unreset + s.sum.earlier
		s.Floor.Least = min(s.sum.counted+s.sum.earlier, s.Floor.Total)
		if tell != nil {
			tell(QuotaUse{s.sum.budget, s.key, s.Limit, s.Floor.Total, time.UnixMilli(s.Floor.Budget.Rules[0].WindowEnd(readAt.UnixMilli()))})
		}
		if s.Floor.Least > 0 {
			floors, of = append(floors, s.Floor), append(of, &s.sum)
		}
	}
	err = r.node.Stores().Restore(ctx, floors, readAt.UnixMilli())
	for i, f := range floors {
		switch f.Outcome {
		case store.Restored:
			r.restored.Add(1)
			lost = true
		case store.Unchecked:
			r.noteActive(of[i].budget, of[i].key, of[i].caller)
		}
	}
	if errors.Is(err, stores.ErrUnavailable) {
		return lost, nil // an outage is logged where it is found
	}
	return lost, err
}
