package wait

import (
	"context"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

// isForecast reports whether it can be told when an item will pass. That is not so where
// it depends on how others finish.
func isForecast(it *store.Item) bool {
	g := plan.GroupOf(it)
	return g.CountsRequests && g.Kind == policy.PerPeriod
}

// putBehind fails an item that has others ahead in its line.
func (r *request) putBehind(ctx context.Context, item int) {
	it := &r.all.Items[item]
	v := &it.Verdict
	switch {
	case v.Result > algorithm.Wait:
		return
	case isForecast(it):
		v.Rule, v.Reset = r.forecastBehind(ctx, it)
	case v.Result == algorithm.Wait && r.awaits[item] == byTime:
		return // it has at least that long to wait
	case v.Result != algorithm.Wait && r.sharesLineWithRate(it):
		return // which says for how long
	default:
		v.Reset = time.Second.Milliseconds()
	}
	v.Result, v.Remaining, r.awaits[item] = algorithm.Wait, 0, byLine
}

func (r *request) sharesLineWithRate(it *store.Item) bool {
	for i := range r.all.Items {
		if other := &r.all.Items[i]; other.Group == it.Group && isForecast(other) {
			return true
		}
	}
	return false
}

// maxForecasts bounds the round trips of a request that comes as its line is moving.
const maxForecasts = 3

// forecastBehind is forecast for an item and those ahead of it. One of them who passes meanwhile
// could be counted both in the line and in the store, so it then starts again. It may be
// too early, but is never too late, which would refuse a request that has time to pass.
func (r *request) forecastBehind(ctx context.Context, it *store.Item) (rule uint8, wait int64) {
	name := plan.LineOf(&r.all, it)
	for range maxForecasts {
		_, before := r.spot.Ahead(name)
		rule, wait = r.forecast(ctx, it, before+it.Cost)
		_, after := r.spot.Ahead(name)
		if after >= before {
			return rule, wait
		}
	}
	return rule, 1
}

// forecast returns the milliseconds until requests of a total cost have all passed, one after
// another, and the rule that takes longest. The store says when one capacity's worth or less
// would fit. Each further one takes as long as the rule does to refill.
func (r *request) forecast(ctx context.Context, it *store.Item, total int64) (rule uint8, wait int64) {
	peek := store.Query{Keys: r.all.Keys, Peek: true}
	peek.Now = r.stores.Clock.Now()
	later := make([]int64, len(it.Budget.Rules))
	for i, limit := range it.Budget.Rules {
		rounds := (total - 1) / limit.Capacity
		first := total - rounds*limit.Capacity
		later[i] = rounds * limit.Period
		if limit.Kind == algorithm.Bucket {
			first = min(total, limit.Capacity)
			later[i] = int64(float64(total-first) * float64(limit.Period) / float64(limit.Count))
		}
		peek.Items = append(peek.Items, store.Item{Budget: it.Budget.Only(i), Key: it.Key, Cost: first, Overflowed: it.Overflowed})
	}
	_ = r.stores.Decide(ctx, &peek) // with no answer, the forecast is only too early
	for i := range peek.Items {
		if v := &peek.Items[i].Verdict; v.Result == algorithm.Wait {
			later[i] += v.Reset
		}
		if later[i] >= wait {
			rule, wait = uint8(i), later[i]
		}
	}
	return rule, max(wait, 1)
}
