package ledger

import (
	"context"
	"net/url"
	"slices"
	"strings"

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
	// Search, if set, leaves out the keys that do not have it. A page may then be empty.
	Search string
	// Key, if set, is the only one that is wanted: its Stored, or Everyone.
	Key string
	// Size is about how many totals a page has. A key's are all on one.
	Size int
}

// Everyone stands for the one key of a budget per everyone, whose Stored is empty.
const Everyone = "everyone"

// keys lists the Stored of those that are wanted, or is nil for all.
func (q Question) keys() []string {
	switch q.Key {
	case "":
		return nil
	case Everyone:
		return []string{""}
	}
	return []string{q.Key}
}

// Totals returns a page of them, and what the next page comes after, if there is one.
func (l *Ledger) Totals(ctx context.Context, q Question) (all []Total, next string, err error) {
	from, err := l.sourceOf(ctx, q.Budget, q.Span)
	if err != nil {
		return nil, "", err
	}
	keys := q.Size
	if q.By == ByDay {
		keys = max(q.Size/q.Span.Days(), 1)
	}
	want := selection{after: q.After, keys: q.keys(), limit: keys + 1}
	sums, err := l.sums(ctx, from, want)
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
	unwanted := func(t Total) bool { return !t.has(q.Search) }
	if q.By == "" || len(sums) == 0 {
		return slices.DeleteFunc(all, unwanted), next, nil
	}

	sums, err = l.sums(ctx, from, selection{after: q.After, upTo: sums[len(sums)-1].key, keys: want.keys, by: q.By})
	all = nil
	for _, s := range sums {
		total, onPage := byKey[s.key]
		if !onPage { // its first request has only just been added
			total = newTotal(limiter, from, &s)
		}
		total.setAmounts(&s, q.By)
		all = append(all, total)
	}
	return slices.DeleteFunc(all, unwanted), next, err
}

// has reports whether the key has every word of a search, in any letter case and with any accents.
func (t *Total) has(search string) bool {
	if search == "" {
		return true
	}
	key := t.Key
	for _, text := range t.Parts {
		key += " " + text // Key has escapes where these do not
	}
	key = database.Fold(strings.ReplaceAll(key, `"`, ""))
	for word := range strings.FieldsSeq(database.Fold(strings.ReplaceAll(search, `"`, ""))) {
		if word != "/" && !strings.Contains(key, word) { // pages write a pair with a slash
			return false
		}
	}
	return true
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

// Budgets returns the names of those that the ledger has anything of, in order.
func (l *Ledger) Budgets(ctx context.Context) ([]string, error) {
	return database.All(ctx, l.DB, func(scan database.Scan, name *string) error { return scan(name) }, `SELECT DISTINCT budget FROM weir_ledger_periods ORDER BY budget`)
}
