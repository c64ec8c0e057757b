package history

import (
	"context"
	"strings"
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

// A Period is the time from Since until now, in steps.
type Period struct {
	Since time.Time
	step  time.Duration
	n     int64
	// finest is the kind of list that has who was refused before its first midnight.
	finest string
}

// Last returns the Period of the last span.
func Last(span time.Duration) Period {
	var step time.Duration
	for _, step = range steps {
		if span <= maxSteps*step {
			break
		}
	}
	n := max(1, int64((span+step-1)/step))
	return Period{Since: time.Now().UTC().Truncate(step).Add(-time.Duration(n-1) * step), step: step, n: n}
}

// Listed is Last, begun at the start of the hour or the day if no finer lists of
// who was refused are kept for that long. Its lists then add up to its totals.
func Listed(span time.Duration) Period {
	p, grain := Last(span), time.Minute
	p.finest = byMinute
	if span >= hoursKept {
		grain = day
	} else if span >= minutesKept {
		grain, p.finest = time.Hour, byHour
	}
	since := p.Since.Truncate(grain)
	p.Since, p.n = since, p.n+int64(p.Since.Sub(since)/p.step)
	return p
}

// timelines returns a Timeline of a period for each category in the rows
// that where selects.
func (h *History) timelines(ctx context.Context, p Period, where string, args ...any) (map[string]*Timeline, error) {
	start, step, n := p.Since, p.step, p.n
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
		t.Steps[i], t.Total = t.Steps[i].Plus(c), t.Total.Plus(c)
		return nil
	}, `SELECT category, (at - $1) / $2, CAST(SUM(allowed) AS BIGINT), CAST(SUM(refused) AS BIGINT), CAST(SUM(would_refuse) AS BIGINT)
		FROM weir_counts WHERE step = $3 AND at >= $1 AND `+where+` GROUP BY 1, 2`,
		append([]any{start.UnixMilli(), step.Milliseconds(), stored.Milliseconds()}, args...)...)
	return all, err
}

// Traffic returns the outcomes in a period, for each series that had
// requests: see [SeriesOf]. Those with no category are under "", and those that the edge
// refused under [Edge] alone.
func (h *History) Traffic(ctx context.Context, p Period) (map[string]*Timeline, error) {
	return h.timelines(ctx, p, `watch = ''`)
}

// A Refusal is how often a principal was refused in a category, or a key in a
// named budget, or would have been.
type Refusal struct {
	Principal weir.Principal `json:"principal"`
	Category  string         `json:"category"`
	Budget    string         `json:"budget,omitempty"`
	Key       string         `json:"key,omitempty"` // of a named budget
	Parts     weir.Key       `json:"-"`
	// By is the [weir.Cause] of refusals that were not by a limit, such as a block's.
	By       string    `json:"by,omitempty"`
	Requests int64     `json:"requests"`
	Last     time.Time `json:"last"`
}

// Refusals are one page of a list of them, the most refused first.
type Refusals = database.Page[Refusal]

// shownPrincipals is how many the API lists.
const shownPrincipals = 20

func (h *History) refusals(ctx context.Context, page, size int, where string, args ...any) (Refusals, error) {
	return database.Numbered(ctx, h.db, scanRefusal, page, size,
		`SELECT principal, category, CAST(SUM(requests) AS BIGINT), MAX(last_at) FROM weir_refusals WHERE `+where+` GROUP BY 1, 2`, `3 DESC, 1, 2`, args...)
}

func scanRefusal(scan database.Scan, r *Refusal) error {
	var principal string
	err := scan(&principal, &r.Category, &r.Requests, database.Time(&r.Last))
	key := database.ParseKey(principal)
	r.Principal = weir.Principal{Application: key.Application, Person: key.Person, Address: key.Address}
	_, r.By, _ = strings.Cut(principal, "&by=")
	r.Category, r.Budget = SplitSeries(r.Category)
	if r.Budget != "" {
		r.Key, r.Parts = key.String(), key
	}
	return err
}

// MostRefusedByDay returns who was refused most in the days, in UTC, that the last span touches.
func (h *History) MostRefusedByDay(ctx context.Context, span time.Duration) ([]Refusal, error) {
	list, err := h.refusals(ctx, 1, shownPrincipals, `watch = '' AND day >= $1`, time.Now().Add(-span).Truncate(day).UnixMilli())
	return list.Items, err
}

// Refused returns a page of who was refused in a period that [Listed] gave.
func (h *History) Refused(ctx context.Context, p Period, page, size int) (Refusals, error) {
	midnight := p.Since.Add(day - time.Millisecond).Truncate(day)
	return h.refusals(ctx, page, size, `watch = $1 AND day >= $2 AND day < $3 OR watch = '' AND day >= $3`, p.finest, p.Since.UnixMilli(), midnight.UnixMilli())
}
