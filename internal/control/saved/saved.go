// Package saved keeps the budgets of a node that has no Redis in the database,
// so that a restart forgives nothing. No request waits for it.
//
// A run of a node saves a whole snapshot, and then only what changes. When the
// changes outweigh the snapshot, and when the node stops, it saves a new one.
package saved

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/periodic"
)

const (
	// saveEvery leaves a write three seconds, of the five that a crash may lose.
	saveEvery = 2 * time.Second
	// Changes are let grow to this many bytes, however small the snapshot.
	leastChanges = 1 << 20
	// keep is longer than any period.
	keep = 740 * 24 * time.Hour
)

// A Saver saves and restores one node's stores.
type Saver struct {
	db     *database.DB
	log    *slog.Logger
	node   string
	stores []*memstore.Store

	id, predecessor string
	rows            int64
	// behind is set while the database lacks something that is not among the next changes.
	behind                     bool
	snapshotBytes, changeBytes int
}

// Restore gives stores that have decided nothing what was last saved under the
// node's name. Failing that, it takes over from a node that has stopped or, in
// SQLite, from any: a container's name changes when it is replaced. Whatever goes
// wrong is logged, and the stores go on with what could be read.
func Restore(ctx context.Context, db *database.DB, node string, stores []*memstore.Store, log *slog.Logger) *Saver {
	s := &Saver{db: db, log: log, node: node, stores: stores, id: rand.Text()}
	began := time.Now()
	if err := s.restore(ctx); err != nil {
		log.Warn("saved budgets could not be restored, so some start afresh", "error", err)
	} else if s.predecessor != "" {
		log.Info("budgets restored", "took", time.Since(began).Round(time.Millisecond).String())
	}
	s.snapshot(memstore.Changed) // from here on, the stores note changes
	s.behind = s.predecessor != ""
	return s
}

func (s *Saver) restore(ctx context.Context) error {
	if !s.db.Ready() {
		return errors.New("the database is unavailable")
	}
	least := 1
	if s.db.Kind() == "SQLite" {
		least = 0
	}
	err := s.db.Each(ctx, database.Into(&s.predecessor),
		`SELECT id FROM weir_saved WHERE node = $1 OR stopped >= $2 ORDER BY node = $1 DESC, saved_at DESC LIMIT 1`, s.node, least)
	if err != nil || s.predecessor == "" {
		return err
	}
	var data []byte
	err = s.db.Each(ctx, func(scan database.Scan) error {
		var row []byte
		err := scan(&row)
		data = append(data, row...)
		return err
	}, `SELECT data FROM weir_saved_parts WHERE id = $1 ORDER BY part`, s.predecessor)
	if err == nil && len(data) == 0 {
		return errors.New("they are missing")
	}
	for len(data) > 0 && err == nil {
		var snapshots []*memstore.Snapshot
		snapshots, data, err = decode(data)
		for i := range min(len(snapshots), len(s.stores)) {
			err = cmp.Or(err, s.stores[i].Load(snapshots[i]))
		}
	}
	return err
}

func (s *Saver) snapshot(extent memstore.Extent) (all []*memstore.Snapshot, empty bool) {
	for _, store := range s.stores {
		all = append(all, store.Snapshot(extent))
	}
	return all, !slices.ContainsFunc(all, func(one *memstore.Snapshot) bool { return len(one.Entries) > 0 })
}

// Run saves until ctx ends, and then saves everything. Let it end after the last request.
func (s *Saver) Run(ctx context.Context) {
	periodic.Run(ctx, saveEvery, s.Save, s.log, "budgets are not being saved, so a restart would forgive what is spent meanwhile")
	if err := s.Stop(context.WithoutCancel(ctx)); err != nil {
		s.log.Error("budgets not saved, so the next start goes on from an earlier time", "error", err)
	}
}

// Save saves what has changed of the limits whose period is an hour or more.
func (s *Saver) Save(ctx context.Context) error {
	changes, empty := s.snapshot(memstore.Changed)
	switch {
	case empty && !s.behind:
		return nil
	case s.behind || s.rows == 0 || s.changeBytes > max(s.snapshotBytes, leastChanges):
		return s.replace(ctx, memstore.Lasting)
	}
	data, mine := encode(changes), false
	err := s.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		err := tx.Each(ctx, func(database.Scan) error { mine = true; return nil }, `UPDATE weir_saved SET saved_at = $2 WHERE id = $1 RETURNING id`, s.id, time.Now().UnixMilli())
		if err != nil || !mine {
			return err
		}
		return s.insert(ctx, tx, data)
	})
	s.behind, s.changeBytes = err != nil, s.changeBytes+len(data)
	if err == nil && !mine {
		return s.replace(ctx, memstore.Lasting) // a node that has since started took this one for gone
	}
	return err
}

// Stop saves every budget, and marks them as free for another node to take over.
func (s *Saver) Stop(ctx context.Context) error { return s.replace(ctx, memstore.All) }

// replace saves a whole snapshot in place of all that was saved before.
func (s *Saver) replace(ctx context.Context, extent memstore.Extent) error {
	err := s.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		now, stopped := time.Now(), 0
		if extent == memstore.All {
			stopped = 1
		}
		const old = ` FROM weir_saved WHERE id IN ($1, $2) OR saved_at < $3`
		args := []any{s.id, s.predecessor, now.Add(-keep).UnixMilli()}
		if err := tx.Exec(ctx, `DELETE FROM weir_saved_parts WHERE id IN (SELECT id`+old+`)`, args...); err != nil {
			return err
		}
		if err := tx.Exec(ctx, `DELETE`+old, args...); err != nil {
			return err
		}
		// Only now is it worth the work, since the database has answered.
		snapshots, empty := s.snapshot(extent)
		s.rows, s.changeBytes = 0, 0
		if empty {
			return nil
		}
		data := encode(snapshots)
		s.snapshotBytes = len(data)
		if err := tx.Exec(ctx, `INSERT INTO weir_saved (id, node, stopped, saved_at) VALUES ($1, $2, $3, $4)`, s.id, s.node, stopped, now.UnixMilli()); err != nil {
			return err
		}
		return s.insert(ctx, tx, data)
	})
	s.behind = err != nil
	if err == nil {
		s.predecessor = ""
	}
	return err
}

func (s *Saver) insert(ctx context.Context, tx *database.Tx, data []byte) error {
	for row := range slices.Chunk(data, rowBytes) {
		s.rows++
		if err := tx.Exec(ctx, `INSERT INTO weir_saved_parts (id, part, data) VALUES ($1, $2, $3)`, s.id, s.rows, row); err != nil {
			return err
		}
	}
	return nil
}
