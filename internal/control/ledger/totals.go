package ledger

import (
	"context"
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

// selection returns that of the sums that are asked for, not split.
func (q Question) selection(limit int) selection {
	want := selection{budget: q.Budget, span: q.Span, after: q.After, limit: limit}
	if q.Key == Everyone {
		want.keys = []string{""}
	} else if q.Key != "" {
		want.keys = []string{q.Key}
	}
	return want
}

// Totals returns a page of them, and what the next page comes after, if there is one.
func (l *Ledger) Totals(ctx context.Context, q Question) (all []Total, next string, err error) {
	keys := q.Size
	if q.By == ByDay {
		keys = max(q.Size/q.Span.Days(), 1)
	}
	sums, err := l.sums(ctx, q.selection(keys+1))
	if len(sums) > keys {
		sums, next = sums[:keys], sums[keys-1].bound()
	}
	limiter, byKey := l.node.Limiter(), map[string]Total{}
	for _, s := range sums {
		byKey[s.key] = newTotal(limiter, &s)
	}
	if err == nil && q.By != "" && len(sums) > 0 {
		split := q.selection(0)
		split.upTo, split.by = sums[len(sums)-1].bound(), q.By
		sums, err = l.sums(ctx, split)
	}
	if err != nil {
		return nil, "", err
	}
	for _, s := range sums {
		total, onPage := byKey[s.key]
		if !onPage { // its first request has only just been added
			total = newTotal(limiter, &s)
		}
		total.setAmounts(&s, q.By)
		if total.has(q.Search) {
			all = append(all, total)
		}
	}
	return all, next, nil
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

func newTotal(limiter *weir.Limiter, s *sum) Total {
	key, latest := readKey(s.key, s.caller)
	t := Total{Budget: s.budget, Period: s.span.Name, Key: key.String(), Parts: partsOf(key), Stored: s.key}
	t.setAmounts(s, "")
	for _, quota := range limiter.Quotas(s.budget, key, latest) { // by rising period
		if s.span.Unit == 0 || s.span.Unit == quota.Limit.Period {
			t.Quota = new(int64(quota.Limit.Count))
		}
	}
	if s.used == 0 && s.earlierQuota.Valid {
		t.Quota = new(s.earlierQuota.Int64) // its caller's tier was not kept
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
	if !key.StandIn {
		return database.KeyParts(key)
	}
	parts := database.KeyParts(weir.Key{Values: key.Values})
	parts["principal"] = weir.Principal{Application: key.Application, Person: key.Person, Address: key.Address}.String()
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
