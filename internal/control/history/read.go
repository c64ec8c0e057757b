package history

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

// A Timeline is counts in equal steps, the last of which is still running.
type Timeline struct {
	Start       time.Time `json:"start"`
	StepSeconds int64     `json:"step_seconds"`
	Steps       []Counts  `json:"steps"`
	Total       Counts    `json:"total"`
}

// steps are the lengths that a Timeline's may have. It takes the first that
// makes at most maxSteps.
var steps = []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour, day, 7 * day}

const maxSteps = 120

// layOut returns where a Timeline of the last span starts, and its steps.
func layOut(span time.Duration) (start time.Time, step time.Duration, n int64) {
	for _, step = range steps {
		if span <= maxSteps*step {
			break
		}
	}
	n = max(1, int64((span+step-1)/step))
	return time.Now().UTC().Truncate(step).Add(-time.Duration(n-1) * step), step, n
}

// timelines returns a Timeline of the last span for each category in the rows
// that where selects.
func (h *History) timelines(ctx context.Context, span time.Duration, where string, args ...any) (map[string]*Timeline, error) {
	start, step, n := layOut(span)
	stored := time.Minute
	if step >= time.Hour {
		stored = time.Hour
	}
	all := map[string]*Timeline{}
	err := h.db.Each(ctx, func(scan database.Scan) error {
		var (
			category string
			i        int64
			c        Counts
		)
		if err := scan(&category, &i, &c.Allowed, &c.Refused, &c.WouldRefuse); err != nil {
			return err
		}
		if all[category] == nil {
			all[category] = &Timeline{Start: start, StepSeconds: int64(step.Seconds()), Steps: make([]Counts, n)}
		}
		t := all[category]
		i = min(i, n-1) // another node's clock may be ahead
		t.Steps[i], t.Total = t.Steps[i].plus(c), t.Total.plus(c)
		return nil
	}, `SELECT category, (at - $1) / $2, CAST(SUM(allowed) AS BIGINT), CAST(SUM(refused) AS BIGINT), CAST(SUM(would_refuse) AS BIGINT)
		FROM weir_counts WHERE step = $3 AND at >= $1 AND `+where+` GROUP BY 1, 2`,
		append([]any{start.UnixMilli(), step.Milliseconds(), stored.Milliseconds()}, args...)...)
	return all, err
}

// Traffic returns the outcomes in the last span, for each series that had
// requests: see [SeriesOf]. Those with no category are under "", and those that the edge
// refused under [Edge] alone.
func (h *History) Traffic(ctx context.Context, span time.Duration) (map[string]*Timeline, error) {
	return h.timelines(ctx, span, `watch = ''`)
}

// A Refusal is how often a principal was refused in a category, or a key in a
// named budget, or would have been.
type Refusal struct {
	Principal weir.Principal `json:"principal"`
	Category  string         `json:"category"`
	Budget    string         `json:"budget,omitempty"`
	Key       string         `json:"key,omitempty"` // of a named budget
	Parts     weir.Key       `json:"-"`
	Requests  int64          `json:"requests"`
	Last      time.Time      `json:"last"`
}

const shownPrincipals = 20

func (h *History) refusals(ctx context.Context, where string, args ...any) ([]Refusal, error) {
	return database.All(ctx, h.db, func(scan database.Scan, r *Refusal) error {
		var principal string
		err := scan(&principal, &r.Category, &r.Requests, database.Time(&r.Last))
		key := database.ParseKey(principal)
		r.Principal = weir.Principal{Application: key.Application, Person: key.Person, Address: key.Address}
		if r.Category, r.Budget = SplitSeries(r.Category); r.Budget != "" {
			r.Key, r.Parts = key.String(), key
		}
		return err
	}, `SELECT principal, category, CAST(SUM(requests) AS BIGINT), MAX(last_at) FROM weir_refusals WHERE `+where+` GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT $1`,
		append([]any{shownPrincipals}, args...)...)
}

// MostRefusedByDay returns who was refused most in the days, in UTC, that the last span touches.
func (h *History) MostRefusedByDay(ctx context.Context, span time.Duration) ([]Refusal, error) {
	return h.refusals(ctx, `watch = '' AND day >= $2`, time.Now().Add(-span).Truncate(day).UnixMilli())
}

// MostRefused returns who was refused most in the last span, and when exactly
// that began: with its Timeline, or at the start of the hour or the day if no
// finer lists are kept for that long.
func (h *History) MostRefused(ctx context.Context, span time.Duration) (most []Refusal, since time.Time, err error) {
	since, _, _ = layOut(span)
	finest := byMinute
	if span >= hoursKept {
		since = since.Truncate(day)
	} else if span >= minutesKept {
		since, finest = since.Truncate(time.Hour), byHour
	}
	midnight := since.Add(day - time.Millisecond).Truncate(day)
	most, err = h.refusals(ctx, `watch = $2 AND day >= $3 AND day < $4 OR watch = '' AND day >= $4`, finest, since.UnixMilli(), midnight.UnixMilli())
	return most, since, err
}

// A Review is all that has been seen of one Watch, under its present limits.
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
}

// Review returns w's Review.
func (h *History) Review(ctx context.Context, w Watch) (r Review, err error) {
	k := w.key()
	r.Watch = w
	const counts = ` FROM weir_counts WHERE category = $1 AND watch = $2 AND step = `
	err = h.db.Each(ctx, database.Into(database.Time(&r.First), database.Time(&r.Last), &r.Principals, &r.Hours, &r.Requests, &r.WouldRefuse),
		`SELECT (SELECT MIN(at)`+counts+`$3), (SELECT MAX(at)`+counts+`$3),
			(SELECT COUNT(DISTINCT principal) FROM weir_refusals WHERE category = $1 AND watch = $2),
			COUNT(*), CAST(COALESCE(SUM(allowed + would_refuse), 0) AS BIGINT), CAST(COALESCE(SUM(would_refuse), 0) AS BIGINT)`+counts+`$4`,
		k.category, k.watch, time.Minute.Milliseconds(), time.Hour.Milliseconds())
	if err != nil {
		return r, err
	}
	if r.Most, err = h.refusals(ctx, `category = $2 AND watch = $3`, k.category, k.watch); err != nil || r.Requests == 0 {
		return r, err
	}
	timelines, err := h.timelines(ctx, max(time.Since(r.First)*21/20+time.Minute, time.Hour), `category = $4 AND watch = $5`, k.category, k.watch)
	r.Timeline = timelines[k.category]
	return r, err
}
