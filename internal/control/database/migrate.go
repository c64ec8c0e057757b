package database

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"
)

// Migrations are applied in order of name, and weir_migrations lists those that
// have been. One that has been released never changes. A new one only adds, so
// that an older weir can still use the database: during an upgrade, and after it
// is rolled back. One that could not would have to put its number in weir_schema,
// which says how many migrations a weir must know to open the database.
// What follows "-- SQLite:" on a line is for that database alone.
//
//go:embed migrations/*.sql
var migrations embed.FS

// ErrNewer means that a later version of weir has made the database unfit for this one.
var ErrNewer = errors.New("the database is newer than this weir, and was left untouched: upgrade weir")

// migrationLock is "weir" in ASCII.
const migrationLock = 0x77656972

// migrate applies the missing migrations, all or none, once per process.
func (db *DB) migrate(ctx context.Context) error {
	if db.migrated.Load() {
		return nil
	}
	err := db.transact(ctx, applyMigrations)
	if err == nil && !db.postgres {
		err = db.useWAL(ctx)
	}
	if err == nil {
		db.migrated.Store(true)
	}
	return withDiskCause(err)
}

func applyMigrations(ctx context.Context, tx *Tx) error {
	// Nodes start together.
	if err := tx.Lock(ctx, migrationLock); err != nil {
		return err
	}
	if err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS weir_schema (version BIGINT PRIMARY KEY); CREATE TABLE IF NOT EXISTS weir_migrations (number BIGINT PRIMARY KEY)`); err != nil {
		return err
	}
	var needed, applied int
	if err := tx.Each(ctx, Into(&needed), `SELECT COALESCE(MAX(version), 0) FROM weir_schema`); err != nil {
		return err
	}
	names, _ := fs.Glob(migrations, "migrations/*.sql") // the pattern is valid
	if needed > len(names) {
		return fmt.Errorf("%w (its schema is version %d, and this weir knows %d)", ErrNewer, needed, len(names))
	}
	if err := tx.Each(ctx, Into(&applied), `SELECT COALESCE(MAX(number), 0) FROM weir_migrations`); err != nil {
		return err
	}
	for n := max(needed, applied); n < len(names); n++ {
		text, _ := migrations.ReadFile(names[n]) // it was just listed
		if !tx.postgres {
			text = bytes.ReplaceAll(text, []byte("-- SQLite:"), nil)
		}
		if err := tx.Exec(ctx, string(text)); err != nil {
			return fmt.Errorf("%s: %w", names[n], err)
		}
		if err := tx.Exec(ctx, `INSERT INTO weir_migrations VALUES ($1)`, n+1); err != nil {
			return err
		}
	}
	if needed == 0 {
		return tx.Exec(ctx, `INSERT INTO weir_schema VALUES (1)`)
	}
	return nil
}

// useWAL lets SQLite be read while it is written. The change ignores the busy
// timeout, and another process may be making it too.
func (db *DB) useWAL(ctx context.Context) (err error) {
	for range 100 {
		_, err = db.sql.ExecContext(ctx, `PRAGMA journal_mode = wal`)
		if err == nil || ctx.Err() != nil || errors.Is(withDiskCause(err), errDisk) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return err
}
