package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/engine/algorithm"
)

const (
	// maxPendingTotals is about 100 MB of keys that wait for a database that is down.
	maxPendingTotals = 500_000
	totalsPerWrite   = 5000
	// maxKeysPerPeriod are kept of one budget: those that spent most.
	maxKeysPerPeriod = 1_000_000
	// Totals of a day or more are bills, so they are kept at least this long after their period.
	keepTotals = 400 * day
	// maxKeyText is within the 2,700 bytes that PostgreSQL indexes.
	maxKeyText = 2400
)

// A totalOf names one key's total for one period of a quota.
type totalOf struct {
	budget string
	unit   time.Duration
	end    int64
	key    weir.Key
}

type total struct {
	used, quota int64
	zone        *time.Location
}

// addToTotals adds a request's final costs to the periods in which it began.
func (h *History) addToTotals(r *weir.Record) {
	for i := range r.Budgets {
		b := &r.Budgets[i]
		for _, quota := range b.Quotas {
			calendar := algorithm.Rule{Period: quota.Period.Milliseconds(), Zone: r.Time.Location()}
			of := totalOf{b.Budget, quota.Period, calendar.WindowEnd(r.Time.UnixMilli()), b.Key}
			h.addToTotal(of, total{int64(b.Cost), int64(quota.Count), calendar.Zone})
		}
	}
}

func (h *History) addToTotal(of totalOf, more total) {
	h.totalsMu.Lock()
	defer h.totalsMu.Unlock()
	had, known := h.totals[of]
	if !known && len(h.totals) >= maxPendingTotals {
		h.dropped.Add(1)
		return
	}
	more.used += had.used
	h.totals[of] = more
}

// PeriodAt names the period of a quota that t is in, by t's own zone.
func PeriodAt(unit time.Duration, t time.Time) string {
	switch unit {
	case time.Hour:
		return t.Format("2006-01-02T15Z07:00") // daylight saving can repeat an hour
	case day:
		return t.Format(time.DateOnly)
	case 7 * day:
		year, week := t.ISOWeek()
		return fmt.Sprintf("%d-W%02d", year, week)
	case 30 * day:
		return t.Format("2006-01")
	default:
		return t.Format("2006")
	}
}

// storedKey is a key's [Query], or its start and a digest if that is too long.
func storedKey(key weir.Key) string {
	text := Query(key)
	if len(text) <= maxKeyText {
		return text
	}
	start := text[:maxKeyText/2]
	if i := strings.LastIndexAny(start, "%&"); i >= len(start)-80 {
		start = start[:i]
	}
	return fmt.Sprintf("%s...%.16x", start, sha256.Sum256([]byte(text)))
}

// writeTotals takes rows in one order, so that nodes do not deadlock on them.
func (h *History) writeTotals(ctx context.Context, tx *database.Tx, totals map[totalOf]total) error {
	rows := map[[3]string][3]int64{} // two ends can share a name, after a change of zone
	for of, t := range totals {
		keep, end := h.keep, time.UnixMilli(of.end).In(t.zone)
		if of.unit >= day {
			keep = max(keep, keepTotals)
		}
		name := [3]string{of.budget, PeriodAt(of.unit, end.Add(-time.Millisecond)), storedKey(of.key)}
		rows[name] = [3]int64{rows[name][0] + t.used, t.quota, end.Add(keep).UnixMilli()}
	}
	var sorted [][]any
	for _, name := range slices.SortedFunc(maps.Keys(rows), func(a, b [3]string) int { return slices.Compare(a[:], b[:]) }) {
		sorted = append(sorted, []any{name[0], name[1], name[2], rows[name][0], rows[name][1], rows[name][2]})
	}
	return insert(ctx, tx, `weir_usage (budget, period, key, used, quota, keep_to)`, sorted,
		`ON CONFLICT (budget, period, key) DO UPDATE SET used = weir_usage.used + excluded.used, quota = excluded.quota`)
}

// expireTotals removes those that are too old, and the least of a period that has too many.
func (h *History) expireTotals(ctx context.Context, now time.Time) error {
	type period struct {
		budget, name string
		keepTo       int64
	}
	periods, err := database.All(ctx, h.db, func(scan database.Scan, p *period) error { return scan(&p.budget, &p.name, &p.keepTo) },
		`SELECT budget, period, MAX(keep_to) FROM weir_usage GROUP BY 1, 2 HAVING MAX(keep_to) < $1 OR COUNT(*) > $2`, now.UnixMilli(), maxKeysPerPeriod)
	for _, p := range periods {
		err = cmp.Or(err, h.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
			const ofPeriod = ` FROM weir_usage WHERE budget = $1 AND period = $2 `
			if p.keepTo < now.UnixMilli() {
				return tx.Exec(ctx, `DELETE`+ofPeriod, p.budget, p.name)
			}
			h.log.Warn("a period has too many keys, so the totals of those that spent least are removed", "budget", p.budget, "period", p.name, "kept", maxKeysPerPeriod)
			return tx.Exec(ctx, `DELETE`+ofPeriod+`AND key IN (SELECT key`+ofPeriod+`ORDER BY used DESC, key LIMIT $3 OFFSET $3)`, p.budget, p.name, maxKeysPerPeriod)
		}))
	}
	return err
}

// A Total is what one key has spent in one period of a quota, over the whole fleet.
type Total struct {
	Budget string `json:"budget"`
	Period string `json:"period"`
	Key    string `json:"key"`
	// Parts has the key's, by their names in the budget's "per".
	Parts map[string]string `json:"parts"`
	Used  int64             `json:"used"`
	// Quota is the count that was in force at the key's latest charge.
	Quota int64 `json:"quota"`
	// Stored is the key as a URL's query, by which totals are in order.
	Stored string `json:"-"`
}

func (h *History) readTotals(ctx context.Context, rest string, args ...any) ([]Total, error) {
	return database.All(ctx, h.db, func(scan database.Scan, t *Total) error {
		err := scan(&t.Budget, &t.Period, &t.Stored, &t.Used, &t.Quota)
		key := fromQuery(t.Stored)
		t.Key, t.Parts = key.String(), partsOf(key)
		t.Used = max(t.Used, 0) // a refund can be written before its charge
		return err
	}, `SELECT budget, period, key, used, quota FROM weir_usage WHERE budget = $1 AND period = $2 `+rest, args...)
}

// partsOf has a stand-in as a part of its own, so that nobody takes it for the one that is missing.
func partsOf(key weir.Key) map[string]string {
	parts := map[string]string{}
	if key.StandIn {
		parts["principal"] = weir.Principal{Application: key.Application, Person: key.Person, Address: key.Address}.String()
		key = weir.Key{Values: key.Values}
	}
	query, _ := url.ParseQuery(Query(key)) // it has just been written
	for name := range query {
		parts[name] = query.Get(name)
	}
	return parts
}

// Totals returns up to n of a period's, from the start or else after the one with that Stored.
func (h *History) Totals(ctx context.Context, budget, period, after string, n int) ([]Total, error) {
	if after == "" { // which is also the key of a budget per everyone
		return h.readTotals(ctx, `ORDER BY key LIMIT $3`, budget, period, n)
	}
	return h.readTotals(ctx, `AND key > $3 ORDER BY key LIMIT $4`, budget, period, after, n)
}

// NearestQuota returns the n of a period's totals that are the largest share of their quota.
func (h *History) NearestQuota(ctx context.Context, budget, period string, n int) ([]Total, error) {
	return h.readTotals(ctx, `ORDER BY CAST(used AS DOUBLE PRECISION) / (quota + 1e-9) DESC, key LIMIT $3`, budget, period, n)
}

// CountTotals returns how many keys have a total in a period.
func (h *History) CountTotals(ctx context.Context, budget, period string) (n int64, err error) {
	err = h.db.Each(ctx, database.Into(&n), `SELECT COUNT(*) FROM weir_usage WHERE budget = $1 AND period = $2`, budget, period)
	return n, err
}
