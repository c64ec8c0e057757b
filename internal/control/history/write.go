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

	// A write adds at most principalsPerWrite to a list, and principalsPerList
	// of them are kept.
	principalsPerWrite = 100
	principalsPerList  = 500
	maxPendingLists    = 256 // of maxTracked principals each
	// Catching up after an outage takes many transactions of a few thousand
	// rows, since one of any length could time out for ever.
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
	lists   map[slot]refusals
	callers []Caller // only once it is taken to be written
}

func newBatch() batch { return batch{minutes: map[slot]Counts{}, lists: map[slot]refusals{}} }

func (b batch) addCounts(s slot, c Counts) (dropped int64) {
	if _, ok := b.minutes[s]; !ok && len(b.minutes) >= maxPending {
		return c.Total()
	}
	b.minutes[s] = b.minutes[s].Plus(c)
	return 0
}

func (b batch) addRefusals(s slot, r refusals) {
	room := maxPendingLists
	if s.watch == byMinute {
		room /= 2 // in a long outage, the longer periods matter more
	}
	if len(r) == 0 || b.lists[s] == nil && len(b.lists) >= room {
		return
	}
	if b.lists[s] == nil {
		b.lists[s] = refusals{}
	}
	for who, t := range r {
		b.lists[s].add(who, t)
	}
}

// take moves up to n entries of m to a new map.
func take[K comparable, V any](m map[K]V, n int) map[K]V {
	taken := map[K]V{}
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
// old. After an error, the rest is still there for the next call.
func (h *History) Write(ctx context.Context) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	for more := true; more; {
		if h.unconfirmed == nil {
			h.unconfirmed, more = h.nextBatch()
			h.batches++
		}
		if h.unconfirmed == nil {
			break
		}
		if err := h.db.Write(ctx, h.addOnce); err != nil {
			return err
		}
		for s := range h.unconfirmed.lists {
			h.untrimmed[s] = true
		}
		h.unconfirmed = nil
	}
	return h.tidy(ctx)
}

// nextBatch returns nil if nothing waits, and reports whether the batch is full.
func (h *History) nextBatch() (b *batch, full bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b = &batch{take(h.pending.minutes, minutesPerWrite), take(h.pending.lists, listsPerWrite), h.recent.take()}
	if len(b.minutes)+len(b.lists)+len(b.callers) == 0 {
		return nil, false
	}
	return b, len(h.pending.minutes)+len(h.pending.lists) > 0
}

// addOnce adds the unconfirmed batch, unless an earlier attempt did and only the
// answer to its commit was lost.
func (h *History) addOnce(ctx context.Context, tx *database.Tx) error {
	var isNew bool
	err := tx.Each(ctx, func(database.Scan) error { isNew = true; return nil },
		`INSERT INTO weir_batches (writer, batch, at) VALUES ($1, $2, $3)
		ON CONFLICT (writer) DO UPDATE SET batch = $2, at = $3 WHERE weir_batches.batch < $2 RETURNING batch`, h.writer, h.batches, time.Now().UnixMilli())
	if err != nil || !isNew {
		return err
	}
	// Each of these takes its rows in one order, so that nodes do not deadlock on them.
	if err := writeCounts(ctx, tx, h.unconfirmed.minutes); err != nil {
		return err
	}
	if err := writeLists(ctx, tx, h.unconfirmed.lists); err != nil {
		return err
	}
	return h.writeCallers(ctx, tx, h.unconfirmed.callers)
}

func writeCounts(ctx context.Context, tx *database.Tx, minutes map[slot]Counts) error {
	var rows [][]any
	for _, step := range []int64{time.Minute.Milliseconds(), time.Hour.Milliseconds()} {
		sums := map[slot]Counts{}
		for s, c := range minutes {
			s.at -= s.at % step
			sums[s] = sums[s].Plus(c)
		}
		for _, s := range slices.SortedFunc(maps.Keys(sums), compareSlots) {
			rows = append(rows, []any{step, s.category, s.watch, s.at, sums[s].Allowed, sums[s].Refused, sums[s].WouldRefuse})
		}
	}
	return tx.Insert(ctx, `weir_counts (step, category, watch, at, allowed, refused, would_refuse)`, rows,
		`ON CONFLICT (step, category, watch, at) DO UPDATE SET allowed = weir_counts.allowed + excluded.allowed,
			refused = weir_counts.refused + excluded.refused, would_refuse = weir_counts.would_refuse + excluded.would_refuse`)
}

func writeLists(ctx context.Context, tx *database.Tx, lists map[slot]refusals) error {
	var rows [][]any
	for _, s := range slices.SortedFunc(maps.Keys(lists), compareSlots) {
		lists[s].keepMost(principalsPerWrite)
		most := map[string]tally{}
		for who, t := range lists[s] {
			most[who.stored()] = t
		}
		for _, principal := range slices.Sorted(maps.Keys(most)) {
			rows = append(rows, []any{s.category, s.watch, s.at, principal, most[principal].n, most[principal].last})
		}
	}
	return tx.Insert(ctx, `weir_refusals (category, watch, day, principal, requests, last_at)`, rows,
		`ON CONFLICT (category, watch, day, principal) DO UPDATE SET requests = weir_refusals.requests + excluded.requests,
			last_at = CASE WHEN weir_refusals.last_at > excluded.last_at THEN weir_refusals.last_at ELSE excluded.last_at END`)
}
