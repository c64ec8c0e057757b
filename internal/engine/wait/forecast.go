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

// putBehind fails an item that has others of some cost ahead in its line.
func (r *request) putBehind(ctx context.Context, item int, ahead int64) {
	it := &r.all.Items[item]
	v := &it.Verdict
	switch {
	case v.Result > algorithm.Wait:
		return
	case isForecast(it):
		v.Rule, v.Reset = r.forecast(ctx, it, ahead+it.Cost)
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
