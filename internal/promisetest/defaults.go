package promisetest

import (
	"context"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/storetest"
)

// A lone caller meets one limit, under the default algorithm. It keeps the true
// time of all that it has been let spend.
type lone struct {
	*world
	limiter       *weir.Limiter
	category      string
	count, period int64
	spent         [][2]int64 // times and costs
}

func (w *world) drawLone() *lone {
	limit := weir.Limit{Count: rapid.SampledFrom([]int{1, 2, 10, 60, 1000}).Draw(w.T, "count"), Period: rapid.SampledFrom(periods).Draw(w.T, "period")}
	c := &lone{world: w, category: storetest.Name(), count: int64(limit.Count), period: limit.Period.Milliseconds()}
	var err error
	c.limiter, err = weir.New(weir.Options{Store: w.store, Now: w.clock.Now, Policy: weir.Policy{Categories: map[string]weir.Category{c.category: {Limit: limit.String()}}}})
	if err != nil {
		w.Fatal(err)
	}
	return c
}

func (c *lone) spend(cost int64) weir.Decision {
	d, _ := c.limiter.Decide(context.Background(), weir.Request{Person: "u1", Category: c.category, Cost: int(cost)})
	if d.Allowed {
		c.spent = append(c.spent, [2]int64{c.clock.Load(), cost})
	}
	return d
}

// inLast returns what was spent in the span that ends now.
func (c *lone) inLast(span int64) (total int64) {
	for _, charge := range c.spent {
		if c.clock.Load()-charge[0] < span {
			total += charge[1]
		}
	}
	return total
}

func withinTheLimitIsNeverRefused(w *world) {
	c := w.drawLone()
	for range 30 {
		w.clock.Add(storetest.DrawPause(w.T, w.clock.Load(), c.period, 0))
		room := c.count - c.inLast(c.period)
		if room == 0 {
			continue
		}
		cost := rapid.OneOf(rapid.Just(room), rapid.Int64Range(1, room)).Draw(w.T, "cost")
		if d := c.spend(cost); !d.Allowed {
			w.Fatalf("a cost of %d was refused, with room for %d: %+v", cost, room, d)
		}
	}
}

// greedGetsTheCount takes all that it can, as soon as it can, after some ordinary traffic.
func greedGetsTheCount(w *world) {
	c := w.drawLone()
	for range 4 {
		w.clock.Add(storetest.DrawPause(w.T, w.clock.Load(), c.period, 0))
		c.spend(rapid.Int64Range(1, c.count).Draw(w.T, "cost"))
	}
	for end := w.clock.Load() + 5*c.period; w.clock.Load() < end; {
		d := c.spend(1)
		if d.Remaining > 0 {
			c.spend(int64(d.Remaining))
		}
		if passed := c.inLast(c.period * 7 / 8); passed > c.count {
			w.Fatalf("%d passed in seven eighths of a period", passed)
		}
		w.clock.Add(int64(c.spend(1).RetryAfter / time.Millisecond))
	}
	w.clock.Add(-1) // to just before its next turn
	if passed := c.inLast(3 * c.period); passed != 3*c.count {
		w.Fatalf("%d passed in three periods", passed)
	}
}
