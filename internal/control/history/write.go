package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/database"
)

const (
	day = 24 * time.Hour

	// A write adds at most principalsPerWrite of a series, and principalsPerDay
	// of them are kept.
	principalsPerWrite = 100
	principalsPerDay   = 500
	maxPendingLists    = 256 // of maxTracked principals each
	// Catching up after an outage takes many transactions of at most 3,000
	// statements, since one of any length could time out for ever.
	minutesPerWrite = 500
	listsPerWrite   = 20
)

// A slot is one minute, hour or day of a series.
type slot struct {
	key
	at int64
}

func compareSlots(a, b slot) int {
	return cmp.Or(cmp.Compare(a.at, b.at), strings.Compare(a.category, b.category), strings.Compare(a.watch, b.watch))
}

// A batch is what has yet to be written.
type batch struct {
	minutes map[slot]Counts
	days    map[slot]refusals
}

func newBatch() batch { return batch{map[slot]Counts{}, map[slot]refusals{}} }

func (b batch) addCounts(s slot, c Counts) (dropped int64) {
	if _, ok := b.minutes[s]; !ok && len(b.minutes) >= maxPending {
		return c.Total()
	}
	b.minutes[s] = b.minutes[s].plus(c)
	return 0
}

func (b batch) addRefusals(s slot, r refusals) {
	if len(r) == 0 || b.days[s] == nil && len(b.days) >= maxPendingLists {
		return
	}
	if b.days[s] == nil {
		b.days[s] = refusals{}
	}
	for who, t := range r {
		b.days[s].add(who, t)
	}
}

// take moves up to n entries of m to a new map.
func take[V any](m map[slot]V, n int) map[slot]V {
	taken := map[slot]V{}
	for s, v := range m {
		if len(taken) == n {
			break
		}
		taken[s] = v
		delete(m, s)
	}
	return taken
}

// Write adds what has been collected to the database, and removes what is too
// old. After an error, the rest is still there for the next call. So a commit
// whose answer is lost is counted twice.
func (h *History) Write(ctx context.Context) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	for more := true; more; {
		h.mu.Lock()
		b := batch{take(h.pending.minutes, minutesPerWrite), take(h.pending.days, listsPerWrite)}
		more = len(h.pending.minutes)+len(h.pending.days) > 0
		h.mu.Unlock()
		if len(b.minutes)+len(b.days) == 0 {
			break
		}
		if err := h.db.Write(ctx, b.write); err != nil {
			h.putBack(b)
			return err
		}
		for s := range b.days {
			h.untrimmed[s] = true
		}
	}
	return h.tidy(ctx)
}

func (h *History) putBack(b batch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s, c := range b.minutes {
		h.dropped.Add(h.pending.addCounts(s, c))
	}
	for s, r := range b.days {
		h.pending.addRefusals(s, r)
	}
}

// write takes rows in one order, so that nodes do not deadlock on them.
func (b batch) write(ctx context.Context, tx *database.Tx) error {
	for _, step := range []int64{time.Minute.Milliseconds(), time.Hour.Milliseconds()} {
		sums := map[slot]Counts{}
		for s, c := range b.minutes {
			s.at -= s.at % step
			sums[s] = sums[s].plus(c)
		}
		for _, s := range slices.SortedFunc(maps.Keys(sums), compareSlots) {
			c := sums[s]
			err := tx.Exec(ctx, `INSERT INTO weir_counts (step, category, watch, at, allowed, refused, would_refuse) VALUES ($1, $2, $3, $4, $5, $6, $7)
				ON CONFLICT (step, category, watch, at) DO UPDATE
				SET allowed = weir_counts.allowed + $5, refused = weir_counts.refused + $6, would_refuse = weir_counts.would_refuse + $7`,
				step, s.category, s.watch, s.at, c.Allowed, c.Refused, c.WouldRefuse)
			if err != nil {
				return err
			}
		}
	}
	for _, s := range slices.SortedFunc(maps.Keys(b.days), compareSlots) {
		most := b.days[s].most(principalsPerWrite)
		for _, principal := range slices.Sorted(maps.Keys(most)) {
			err := tx.Exec(ctx, `INSERT INTO weir_refusals (category, watch, day, principal, requests, last_at) VALUES ($1, $2, $3, $4, $5, $6)
				ON CONFLICT (category, watch, day, principal) DO UPDATE SET requests = weir_refusals.requests + $5,
					last_at = CASE WHEN weir_refusals.last_at > $6 THEN weir_refusals.last_at ELSE $6 END`,
				s.category, s.watch, s.at, principal, most[principal].n, most[principal].last)
			if err != nil {
				return err
			}
		}
	}
	return nil
}
