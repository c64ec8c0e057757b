package history

import (
	"context"
	"fmt"
	"strings"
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

	stored []string // the watches that its rows have
}

// Review returns w's Review.
func (h *History) Review(ctx context.Context, w Watch) (Review, error) {
	return h.review(ctx, Review{Watch: w, stored: []string{w.key().watch}})
}

// Earlier returns what w's limits have seen under other conditions, and under
// an older weir, which did not note those. It is no evidence of what they would do now.
func (h *History) Earlier(ctx context.Context, w Watch) (Review, error) {
	const most = 100 // sets of conditions, which bounds a query's arguments
	stored, err := database.All(ctx, h.db, func(scan database.Scan, watch *string) error { return scan(watch) },
		`SELECT watch FROM weir_counts WHERE step = $1 AND category = $2 AND watch LIKE $3 AND watch <> $4 GROUP BY watch ORDER BY MAX(at) DESC LIMIT $5`,
		time.Hour.Milliseconds(), w.series, w.own+"%", w.key().watch, most)
	if err != nil || len(stored) == 0 {
		return Review{Watch: w}, err
	}
	return h.review(ctx, Review{Watch: w, stored: stored})
}

// rows returns the condition that selects r's, with arguments that are numbered from first.
func (r Review) rows(first int) (where string, args []any) {
	args = []any{r.series}
	var marks []string
	for _, watch := range r.stored {
		marks, args = append(marks, fmt.Sprint("$", first+len(args))), append(args, watch)
	}
	return fmt.Sprint(`category = $`, first, ` AND watch IN (`, strings.Join(marks, ", "), `)`), args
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
	if len(r.stored) == 0 {
		return Refusals{}, nil
	}
	where, args := r.rows(1)
	return h.refusals(ctx, page, size, where, args...)
}
