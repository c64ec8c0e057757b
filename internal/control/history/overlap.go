package history

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

// An Overlap is another budget in shadow that would have refused requests which
// a Watch may have met. Limits in shadow are charged as if all of them were
// enforced, so the Watch did not count those. Enforced alone, it would.
type Overlap struct {
	Category string `json:"category"`
	Budget   string `json:"budget,omitempty"`
	Requests int64  `json:"requests"` // at most
}

// objectionsKey names the series of the requests that a budget's present limits have objected to, in either mode.
func objectionsKey(b *weir.BudgetInfo) key {
	return key{SeriesOf(b), "objections " + limitsDigest(b, false)}
}

// Overlaps returns those of a review, among the policy's budgets.
func (h *History) Overlaps(ctx context.Context, r Review, budgets []weir.BudgetInfo) (all []Overlap, err error) {
	for i := range budgets {
		other := &budgets[i]
		if r.Requests == 0 || other.Mode != weir.Shadow || !r.comesAfter(other) {
			continue
		}
		// What it refused while it was enforced will reach the watch from now on too.
		hidden, err := h.countsSince(ctx, objectionsKey(other), r.First)
		if err == nil && hidden.WouldRefuse > 0 && r.Of.Kind == weir.CategoryBudget {
			var inCategory Counts
			inCategory, err = h.countsSince(ctx, key{category: r.Category}, r.First)
			hidden.WouldRefuse = min(hidden.WouldRefuse, inCategory.WouldRefuse)
		}
		if err != nil {
			return nil, err
		}
		if category, budget := SplitSeries(SeriesOf(other)); hidden.Total() > 0 {
			all = append(all, Overlap{category, budget, hidden.Total()})
		}
	}
	return all, nil
}

// countsSince adds up a series' objections, from the start of an hour.
func (h *History) countsSince(ctx context.Context, k key, since time.Time) (c Counts, err error) {
	err = h.db.Each(ctx, database.Into(&c.Refused, &c.WouldRefuse), `SELECT CAST(COALESCE(SUM(refused), 0) AS BIGINT), CAST(COALESCE(SUM(would_refuse), 0) AS BIGINT)
		FROM weir_counts WHERE step = $1 AND at >= $2 AND category = $3 AND watch = $4`,
		time.Hour.Milliseconds(), since.Truncate(time.Hour).UnixMilli(), k.category, k.watch)
	return c, err
}
