package history

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// A Review is all that has been seen of one Watch, under its present limits and conditions.
type Review struct {
	Watch
	// First and Last are the minutes of its first and latest requests.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Hours is the number of clock hours in which it saw a request.
	Hours       int64 `json:"hours"`
	Requests    int64 `json:"requests"`
	WouldRefuse int64 `json:"would_refuse"`
	// Principals counts those that are listed. After a flood there were more.
	Principals int64     `json:"principals"`
	Most       []Refusal `json:"most"`
	Timeline   *Timeline `json:"timeline,omitempty"`

	earlier bool
}

// rows returns the condition that selects r's, with arguments that are numbered from first.
func (r Review) rows(first int) (where string, args []any) {
	if !r.earlier {
		return fmt.Sprintf(`category = $%d AND watch = $%d`, first, first+1), []any{r.series, r.key().watch}
	}
	// Finding the watches among the hours spares a search of all the minutes.
	return fmt.Sprintf(`category = $%d AND watch IN (SELECT watch FROM weir_counts WHERE step = $%d AND category = $%[1]d AND watch LIKE $%[3]d AND watch <> $%d)`,
		first, first+1, first+2, first+3), []any{r.series, time.Hour.Milliseconds(), r.own + "%", r.key().watch}
}

// Review returns w's Review.
func (h *History) Review(ctx context.Context, w Watch) (Review, error) {
	return h.review(ctx, Review{Watch: w})
}

// Earlier returns what w's limits have seen under other conditions, and under
// an older weir, which did not note those. It is no evidence of what they would do now.
func (h *History) Earlier(ctx context.Context, w Watch) (Review, error) {
	return h.review(ctx, Review{Watch: w, earlier: true})
}

func (h *History) review(ctx context.Context, r Review) (Review, error) {
	where, args := r.rows(3)
	counts := ` FROM weir_counts WHERE ` + where + ` AND step = `
	err := h.db.Each(ctx, database.Into(database.Time(&r.First), database.Time(&r.Last), &r.Hours, &r.Requests, &r.WouldRefuse),
		`SELECT (SELECT MIN(at)`+counts+`$1), (SELECT MAX(at)`+counts+`$1),
			COUNT(DISTINCT at), CAST(COALESCE(SUM(allowed + would_refuse), 0) AS BIGINT), CAST(COALESCE(SUM(would_refuse), 0) AS BIGINT)`+counts+`$2`,
		append([]any{time.Minute.Milliseconds(), time.Hour.Milliseconds()}, args...)...)
	if err != nil {
		return r, err
	}
	affected, err := h.Affected(ctx, r, 1, shownPrincipals)
	r.Most, r.Principals = affected.Items, affected.Place.Total
	if err != nil || r.Requests == 0 {
		return r, err
	}
	where, args = r.rows(4)
	timelines, err := h.timelines(ctx, Last(max(time.Since(r.First)*21/20+time.Minute, time.Hour)), where, args...)
	r.Timeline = timelines[r.series]
	return r, err
}

// Affected returns a page of those whom a review would have refused.
func (h *History) Affected(ctx context.Context, r Review, page, size int) (Refusals, error) {
	where, args := r.rows(1)
	return h.refusals(ctx, page, size, where, args...)
}
