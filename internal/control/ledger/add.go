package ledger

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

const (
	// entriesAtOnce keeps a transaction, and a write to the journal, well within its time.
	entriesAtOnce = 5000
	// leastBatchKeys is how far failures shrink a transaction, and how much each success grows it.
	leastBatchKeys = 100
	// linesAtOnce is for lines that repeat a few keys, and so add up to few rows.
	linesAtOnce = 10 * entriesAtOnce
	// resetLock keeps a reset from missing what another node is adding at that moment.
	resetLock = 0x776569726c
)

// Flush adds to the database all that this node has recorded so far, and what ended runs have left in its folder.
func (l *Ledger) Flush(ctx context.Context) error {
	select {
	case l.adding <- struct{}{}:
		defer func() { <-l.adding }()
	case <-ctx.Done():
		return ctx.Err()
	}
	l.save(false)
	if err := l.learnID(ctx); err != nil {
		return err
	}
	errOfFolder := l.journal.takeOver()
	for _, s := range l.journal.waiting() {
		complete := s.complete.Load() // before its size is read
		if err := l.addSegment(ctx, s); err != nil {
			return err
		}
		if complete {
			l.journal.remove(s)
		}
	}
	return cmp.Or(l.addPastDisk(ctx), l.expire(ctx), errOfFolder)
}

// addPastDisk adds what the journal has not taken.
func (l *Ledger) addPastDisk(ctx context.Context) error {
	l.journal.saving.Lock()
	more := !l.journal.failedAt.IsZero() || !l.journal.worthTrying(false)
	l.journal.saving.Unlock()
	for more || l.unconfirmed != nil {
		if l.unconfirmed == nil {
			var entries []*entry
			entries, more = l.tally.take(entriesAtOnce)
			if entries == nil {
				break
			}
			lines := encode(entries)
			l.unconfirmed = &segment{name: rand.Text(), data: bytes.NewReader(lines), entries: entries}
			l.unconfirmed.size.Store(int64(len(lines)))
		}
		if err := l.addSegment(ctx, l.unconfirmed); err != nil {
			return err
		}
		name := l.unconfirmed.name
		l.unconfirmed = nil
		// Nobody can offer it again, and such rows would otherwise come once a second.
		if err := l.DB.Exec(ctx, `DELETE FROM weir_ledger_files WHERE name = $1`, name); err != nil {
			return err
		}
	}
	return nil
}

// addSegment adds what the database lacks of s.
func (l *Ledger) addSegment(ctx context.Context, s *segment) error {
	size := s.size.Load()
	if s.added.Load() == size {
		return nil
	}
	// The database's word counts: the answer to a commit may have been lost.
	var from int64
	if err := l.DB.Each(ctx, database.Into(&from), `SELECT added FROM weir_ledger_files WHERE name = $1`, s.nameInDatabase()); err != nil {
		return err
	}
	lines := bufio.NewReader(io.NewSectionReader(s.data, from, max(size-from, 0)))
	for from < size {
		b, err := readBatch(lines, l.batchKeys)
		if err != nil {
			return err
		}
		if b.bytes == 0 {
			return errors.New(s.name + " has been cut short while in use")
		}
		err = l.DB.Write(ctx, func(ctx context.Context, tx *database.Tx) error { return l.addBatch(ctx, tx, s, from, b) })
		if err != nil {
			// A database that is too slow for this many would otherwise never get past them.
			l.batchKeys = max(l.batchKeys/2, leastBatchKeys)
			return err
		}
		l.batchKeys = min(l.batchKeys+leastBatchKeys, entriesAtOnce)
		l.reportDamage(s, b)
		for _, e := range b.entries {
			l.restorer.noteActive(e.Budget, e.Key, e.Caller)
			l.fleet.noteServed(e.Budget, e.Began)
		}
		from += b.bytes
		s.added.Store(from)
	}
	s.added.Store(size)
	return nil
}

// A batch is as many lines as one transaction adds.
type batch struct {
	entries []*entry
	bytes   int64
	// damaged counts the lines that cannot be read. torn is set if the file ends in part of one.
	damaged int64
	torn    bool
}

func readBatch(lines *bufio.Reader, mostKeys int) (b batch, err error) {
	keys := map[string]bool{}
	for len(keys) < mostKeys && len(b.entries) < linesAtOnce {
		line, err := lines.ReadBytes('\n')
		b.bytes += int64(len(line))
		if errors.Is(err, io.EOF) {
			b.torn = len(line) > 0
			break
		}
		if err != nil {
			return b, err
		}
		if e, err := decode(line); err == nil {
			b.entries, keys[e.Key] = append(b.entries, e), true
		} else {
			b.damaged++
		}
	}
	return b, nil
}

func (l *Ledger) reportDamage(s *segment, b batch) {
	if b.torn {
		l.torn.Add(1)
		l.Logger.Warn("a crash has torn the last record of a file of the ledger, so that record is lost; all before it are kept", "file", s.name)
	}
	if b.damaged > 0 {
		l.tally.lostRequests.Add(b.damaged)
		l.Logger.Error("records in a file of the ledger are damaged, and are lost; the rest are kept", "file", s.name, "records", b.damaged)
	}
}

var errAddedMeanwhile = errors.New("another node is adding the same file")

// addBatch adds the lines of s from an offset, if that is how far the database has it.
func (l *Ledger) addBatch(ctx context.Context, tx *database.Tx, s *segment, from int64, b batch) error {
	if err := tx.LockShared(ctx, resetLock); err != nil {
		return err
	}
	var added int64
	err := tx.Each(ctx, database.Into(&added), `INSERT INTO weir_ledger_files (name, added, at) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET added = $2, at = $3 WHERE weir_ledger_files.added = $4 RETURNING added`,
		s.nameInDatabase(), from+b.bytes, time.Now().UnixMilli(), from)
	if err != nil || added == 0 {
		return cmp.Or(err, errAddedMeanwhile)
	}
	if len(b.entries) == 0 {
		return nil
	}
	resets, err := resetsSince(ctx, tx, slices.MinFunc(b.entries, func(x, y *entry) int { return x.Began.Compare(y.Began) }).Began)
	if err != nil {
		return err
	}
	rows, periods := l.sumRows(b.entries, resets)
	err = tx.Insert(ctx, `weir_ledger_periods (budget, period, keep_to)`, periods, `ON CONFLICT DO NOTHING`)
	if err != nil {
		return err
	}
	return tx.Insert(ctx, `weir_ledger (budget, period, key, day, model, used, unreset, counted, input, cached, output, estimated, caller)`, rows,
		`ON CONFLICT (budget, period, key, day, model) DO UPDATE SET caller = excluded.caller,
			used = weir_ledger.used + excluded.used, unreset = weir_ledger.unreset + excluded.unreset, counted = weir_ledger.counted + excluded.counted,
			input = weir_ledger.input + excluded.input, cached = weir_ledger.cached + excluded.cached,
			output = weir_ledger.output + excluded.output, estimated = weir_ledger.estimated + excluded.estimated`)
}

// sumRows returns the rows of weir_ledger and of weir_ledger_periods that entries add.
// They are sorted, so that nodes do not deadlock on them.
func (l *Ledger) sumRows(entries []*entry, resets map[budgetKey]int64) (rows, periods [][]any) {
	type rowName [5]string // the primary key
	sums, keepTo := map[rowName]*sum{}, map[[2]string]int64{}
	add := func(e *entry, period string, keep time.Time) {
		name := rowName{e.Budget, period, e.Key, e.Began.Format(time.DateOnly), e.Tokens.Model}
		s := sums[name]
		if s == nil {
			s = new(sum)
			sums[name], keepTo[[2]string{e.Budget, period}] = s, keep.UnixMilli()
		}
		s.caller = e.Caller
		s.used += e.Cost
		addTokens(&s.tokens, e.Tokens)
		if e.Began.UnixMilli() > resets[budgetKey{e.Budget, e.Key}] {
			s.unreset += e.Cost
			s.counted += e.Counted
		}
	}
	for _, e := range entries {
		add(e, e.Began.Format(monthLayout), time.Date(e.Began.Year()+1, time.January, 1, 0, 0, 0, 0, time.UTC).Add(keepAfterYear))
		if e.Hourly {
			add(e, e.Began.Format(hourLayout), e.Began.Add(time.Hour+l.KeepHours))
		}
	}
	for _, n := range slices.SortedFunc(maps.Keys(sums), func(a, b rowName) int { return slices.Compare(a[:], b[:]) }) {
		s := sums[n]
		rows = append(rows, []any{n[0], n[1], n[2], n[3], n[4], s.used, s.unreset, s.counted, s.tokens.Input, s.tokens.Cached, s.tokens.Output, s.tokens.Estimated, s.caller})
	}
	for _, n := range slices.SortedFunc(maps.Keys(keepTo), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		periods = append(periods, []any{n[0], n[1], keepTo[n]})
	}
	return rows, periods
}

// A budgetKey is a budget's name and a stored key.
type budgetKey struct{ budget, key string }

func resetsSince(ctx context.Context, tx *database.Tx, since time.Time) (map[budgetKey]int64, error) {
	all := map[budgetKey]int64{}
	return all, tx.Each(ctx, func(scan database.Scan) error {
		var (
			of budgetKey
			at int64
		)
		err := scan(&of.budget, &of.key, &at)
		all[of] = at
		return err
	}, `SELECT budget, key, at FROM weir_ledger_resets WHERE at >= $1`, since.UnixMilli())
}

// Reset keeps what some keys, by budget, have been served so far from being restored to
// their quotas. It stays in their totals. Reset the store once tx has committed.
func (l *Ledger) Reset(ctx context.Context, tx *database.Tx, keys map[string]weir.Key) error {
	l.save(false) // so that no entry has requests from both sides of it
	if err := tx.Lock(ctx, resetLock); err != nil {
		return err
	}
	now := l.now()
	for _, b := range Metered(l.node.Limiter()) {
		key, ok := keys[b.Name]
		if !ok {
			continue
		}
		err := cmp.Or(
			tx.Exec(ctx, `INSERT INTO weir_ledger_resets (budget, key, at) VALUES ($1, $2, $3) ON CONFLICT (budget, key) DO UPDATE SET at = $3`,
				b.Name, storedKey(key), now.UnixMilli()),
			tx.Exec(ctx, `UPDATE weir_ledger SET unreset = 0, counted = 0
				WHERE budget = $1 AND period IN (SELECT period FROM weir_ledger_periods WHERE budget = $1) AND key = $2`, b.Name, storedKey(key)))
		if err != nil {
			return err
		}
		l.fleet.noteServed(b.Name, now) // another database would not know of the reset
	}
	return nil
}
