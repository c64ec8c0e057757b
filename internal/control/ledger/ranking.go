package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir/weir"
)

// maxRanked is how many keys a Ranking keeps. It is also how many it reads at a time.
const maxRanked = 10_000

// A Ranking has the keys of one span. While that is a quota's open period, the nearest
// to their quota come first. Otherwise those that have used most do.
type Ranking struct {
	// Top are the first of so many Keys, which have Used so much together.
	Top        []Ranked
	Keys, Used int64
	// Large is set if the span has more keys than Top can, wanted or not. It is then slow to rank.
	Large bool
}

// A Ranked is a key's total, and where it stands.
type Ranked struct {
	Total
	// Spent is what it has been served in the period of its Quota that is Open. That
	// is the ranking's span, unless its month starts on another day. Both are zero if
	// the span is over, or the key has no quota for it.
	Spent int64
	Open  Span
}

func (r *Ranked) share() float64 {
	if r.Open == (Span{}) {
		return -1
	}
	return float64(r.Spent) / (float64(*r.Quota) + 1e-9)
}

// Rank reads every key of a question's budget and span, and ranks those that it asks for.
func (l *Ledger) Rank(ctx context.Context, q Question) (r Ranking, err error) {
	limiter, now := l.node.Limiter(), l.now()
	isOpen, want := q.Span.Unit != 0 && q.Span == PeriodAt(q.Span.Unit, now), q.selection(maxRanked)
	want.after = ""
	if isOpen {
		want.span = widestSpan(limiter, []time.Duration{q.Span.Unit}, now)
	}
	for {
		sums, err := l.sums(ctx, want)
		if err != nil || len(sums) == 0 {
			return r, err
		}
		rows, err := l.ranked(ctx, limiter, want, sums, q.Span, isOpen)
		if err != nil {
			return r, err
		}
		for _, row := range rows {
			if row.Used+row.Spent > 0 && row.has(q.Search) {
				r.Top, r.Keys, r.Used = append(r.Top, row), r.Keys+1, r.Used+row.Used
			}
		}
		slices.SortFunc(r.Top, func(a, b Ranked) int {
			return cmp.Or(cmp.Compare(b.share(), a.share()), cmp.Compare(b.Used, a.Used), cmp.Compare(a.Stored, b.Stored))
		})
		r.Top = r.Top[:min(len(r.Top), maxRanked)]
		if len(sums) < maxRanked {
			return r, nil
		}
		want.after, r.Large = sums[len(sums)-1].key, true
	}
}

// ranked returns a row for each of the sums of a page, which is over span or over more than that.
func (l *Ledger) ranked(ctx context.Context, limiter *weir.Limiter, page selection, sums []sum, span Span, isOpen bool) (rows map[string]Ranked, err error) {
	inSpan := sums
	if page.span != span {
		page.span, page.upTo, page.limit = span, sums[len(sums)-1].bound(), 0
		if inSpan, err = l.sums(ctx, page); err != nil {
			return nil, err
		}
	}
	rows = map[string]Ranked{}
	for _, s := range inSpan {
		rows[s.key] = Ranked{Total: newTotal(limiter, &s)}
	}
	if !isOpen {
		return rows, nil
	}
	standings, err := l.standings(ctx, limiter, sums, l.now(), span.Unit)
	for _, s := range standings {
		row, found := rows[s.sum.key]
		if !found {
			row.Total = newTotal(limiter, &sum{budget: s.sum.budget, span: span, key: s.sum.key, caller: s.sum.caller})
		}
		row.Quota, row.Spent, row.Open = new(int64(s.Limit.Count)), max(s.sum.used+s.sum.earlier, 0), s.sum.span
		rows[s.sum.key] = row
	}
	return rows, err
}
