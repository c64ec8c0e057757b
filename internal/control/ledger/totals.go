package ledger

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

// What totals can be split by.
const (
	ByDay   = "day"
	ByModel = "model"
)

// A Total is what one key was served, over the whole fleet.
type Total struct {
	Budget string `json:"budget"`
	Period string `json:"period"`
	Day    string `json:"day,omitempty"`
	Key    string `json:"key"`
	// Parts has the key's, by their names in the budget's "per".
	Parts map[string]string `json:"parts"`
	Used  int64             `json:"used"`
	// Quota is the count that is in force now, or nil if the key has none for such a period.
	Quota *int64 `json:"quota"`
	// Tokens is nil unless a language model's were read, or the totals are by model.
	*weir.Tokens
	// Stored is the key as a URL's query, by which totals are in order.
	Stored string `json:"-"`
}

// A Question asks for a page of totals.
type Question struct {
	Budget string
	Span   Span
	// By is ByDay, ByModel or empty.
	By string
	// After is the next that the previous page came with, or empty.
	After string
	// Size is about how many totals a page has. A key's are all on one.
	Size int
}

// Totals returns a page of them, and what the next page comes after, if there is one.
func (l *Ledger) Totals(ctx context.Context, q Question) (all []Total, next string, err error) {
	from, err := l.sourceOf(ctx, q.Budget, q.Span)
	if err != nil {
		return nil, "", err
	}
	keys := q.Size
	if first, last := q.Span.dates(); q.By == ByDay {
		keys = max(q.Size/int(1+last.Sub(first)/(24*time.Hour)), 1)
	}
	sums, err := l.sums(ctx, from, selection{after: q.After, limit: keys + 1})
	if err != nil {
		return nil, "", err
	}
	if len(sums) > keys {
		sums, next = sums[:keys], sums[keys-1].key
	}
	limiter, byKey := l.node.Limiter(), map[string]Total{}
	for _, s := range sums {
		total := newTotal(limiter, from, &s)
		all, byKey[s.key] = append(all, total), total
	}
	if q.By == "" || len(sums) == 0 {
		return all, next, nil
	}

	sums, err = l.sums(ctx, from, selection{after: q.After, upTo: sums[len(sums)-1].key, by: q.By})
	all = nil
	for _, s := range sums {
		total, onPage := byKey[s.key]
		if !onPage { // its first request has only just been added
			total = newTotal(limiter, from, &s)
		}
		total.setAmounts(&s, q.By)
		all = append(all, total)
	}
	return all, next, err
}

func newTotal(limiter *weir.Limiter, from source, s *sum) Total {
	key, latest := readKey(s.key, s.caller)
	t := Total{Budget: from.budget, Period: from.span.Name, Key: key.String(), Parts: partsOf(key), Stored: s.key}
	t.setAmounts(s, "")
	for _, quota := range limiter.Quotas(from.budget, key, latest) { // by rising period
		if from.span.Unit == 0 || from.span.Unit == quota.Limit.Period {
			t.Quota = new(int64(quota.Limit.Count))
		}
	}
	if s.used == 0 && s.earlier != 0 && len(from.earlier) == 1 && from.earlier[0] == from.span {
		t.Quota = &s.earlierQuota // its caller's tier was not kept
	}
	return t
}

func (t *Total) setAmounts(s *sum, by string) {
	t.Used = max(s.used+s.earlier, 0) // a correction can be added before what it corrects
	t.Tokens = nil
	if s.tokens.Total() != 0 || by == ByModel {
		t.Tokens = new(s.tokens)
	}
	switch by {
	case ByDay:
		t.Day = s.group
	case ByModel:
		t.Model = s.group
	}
}

// partsOf has a stand-in as a part of its own, so that nobody takes it for the one that is missing.
func partsOf(key weir.Key) map[string]string {
	parts := map[string]string{}
	if key.StandIn {
		parts["principal"] = weir.Principal{Application: key.Application, Person: key.Person, Address: key.Address}.String()
		key = weir.Key{Values: key.Values}
	}
	query, _ := url.ParseQuery(database.KeyQuery(key)) // it has just been written
	for name := range query {
		parts[name] = query.Get(name)
	}
	return parts
}

// maxRanked is how many of the keys that have used most are looked at for the nearest to their quota.
const maxRanked = 10_000

// NearestQuota returns the n totals that are the largest share of their quota of a unit, and
// how many keys there are, up to 10,000. A key whose month starts on another day has its own.
func (l *Ledger) NearestQuota(ctx context.Context, budget string, unit time.Duration, n int) (nearest []Total, keys int, err error) {
	limiter, now := l.node.Limiter(), l.now()
	from, err := l.sourceOf(ctx, budget, widestSpan(limiter, []time.Duration{unit}, now))
	if err != nil {
		return nil, 0, err
	}
	sums, err := l.sums(ctx, from, selection{limit: maxRanked, mostUsed: true})
	if err != nil {
		return nil, 0, err
	}
	standings, err := l.standings(ctx, limiter, from, sums, now)
	for _, s := range standings {
		if s.Limit.Period == unit {
			total := newTotal(limiter, source{budget: budget, span: s.span}, &s.sum)
			total.Quota = new(int64(s.Limit.Count))
			nearest = append(nearest, total)
		}
	}
	share := func(t Total) float64 { return float64(t.Used) / (float64(*t.Quota) + 1e-9) }
	slices.SortFunc(nearest, func(a, b Total) int { return cmp.Or(cmp.Compare(share(b), share(a)), cmp.Compare(a.Stored, b.Stored)) })
	return nearest[:min(n, len(nearest))], len(nearest), err
}

// LatestCaller returns whom a key's latest request of this month or the last was from, if it had one.
func (l *Ledger) LatestCaller(ctx context.Context, budget string, key weir.Key) (who weir.Identity, found bool, err error) {
	stored, now := storedKey(key), l.now()
	err = l.DB.Each(ctx, func(scan database.Scan) error {
		var caller string
		err := scan(&caller)
		_, who = readKey(stored, caller)
		found = true
		return err
	}, `SELECT caller FROM weir_ledger WHERE budget = $1 AND period IN ($2, $3) AND key = $4 ORDER BY day DESC LIMIT 1`,
		budget, now.Format(monthLayout), now.AddDate(0, 0, -now.Day()).Format(monthLayout), stored)
	return who, found, err
}
