// Package database opens SQLite or PostgreSQL, behind the same SQL, and keeps
// its schema up to date.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver
)

const (
	// Memory names a database that ends with the process.
	Memory = ":memory:"

	timeout  = 15 * time.Second // of one query or transaction
	maxConns = 8
)

// A DB is safe for concurrent use.
type DB struct {
	sql      *sql.DB
	postgres bool
	migrated atomic.Bool
	// writer queues this process's writers to SQLite, which takes one at a time
	// and would have the others poll.
	writer chan struct{}
}

// Open opens a postgres:// URL, or else a SQLite file, which it creates if need
// be. A PostgreSQL that cannot be reached is no error: every use tries again.
func Open(ctx context.Context, name string) (*DB, error) {
	db := &DB{writer: make(chan struct{}, 1)}
	var err error
	switch scheme, _, isURL := strings.Cut(name, "://"); {
	case scheme == "postgres" || scheme == "postgresql":
		db.postgres = true
		db.sql, err = openPostgres(name)
	case isURL || strings.Contains(name, "password="):
		err = errors.New("want a file's name, a postgres:// URL or off")
	default:
		db.sql, err = openSQLite(name)
	}
	if err != nil {
		return nil, err
	}
	if err := db.migrate(ctx); err != nil && !db.unreachable(err) {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func openPostgres(name string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(name)
	if err != nil {
		return nil, err // pgx leaves the password out
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 3 * time.Second
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(maxConns)
	db.SetMaxIdleConns(maxConns)
	db.SetConnMaxIdleTime(time.Minute)
	return db, nil
}

func openSQLite(name string) (*sql.DB, error) {
	conns := 1 // each connection to Memory is another database
	if name != Memory {
		// SQLite would let everyone read the file.
		f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := f.Close(); err != nil {
			return nil, err
		}
		conns, name = maxConns, (&url.URL{Path: filepath.ToSlash(filepath.Clean(name))}).EscapedPath()
	}
	// With synchronous(full), a commit that has returned survives a power cut.
	db, err := sql.Open("sqlite", "file:"+name+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=synchronous(full)")
	if err == nil {
		db.SetMaxOpenConns(conns)
		db.SetMaxIdleConns(conns)
	}
	return db, err
}

// unreachable reports whether waiting may mend err, as it would not a wrong
// password or a newer schema.
func (db *DB) unreachable(err error) bool {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return strings.HasPrefix(answer.Code, "57") || strings.HasPrefix(answer.Code, "53") // restarting, or out of connections
	}
	return db.postgres && !errors.Is(err, ErrNewer)
}

// Kind returns "PostgreSQL" or "SQLite".
func (db *DB) Kind() string {
	if db.postgres {
		return "PostgreSQL"
	}
	return "SQLite"
}

// Close closes the database.
func (db *DB) Close() error { return db.sql.Close() }

// Scan reads the columns of one row.
type Scan func(dest ...any) error

// A Querier is a DB or a Tx.
type Querier interface {
	// Each calls row for every row of a query.
	Each(ctx context.Context, row func(Scan) error, query string, args ...any) error
}

// All returns what read makes of each row of a query. The list is never nil.
func All[T any](ctx context.Context, q Querier, read func(Scan, *T) error, query string, args ...any) ([]T, error) {
	all := []T{}
	err := q.Each(ctx, func(scan Scan) error {
		var v T
		err := read(scan, &v)
		all = append(all, v)
		return err
	}, query, args...)
	return all, err
}

// Into returns a function for Each that scans into dest.
func Into(dest ...any) func(Scan) error { return func(scan Scan) error { return scan(dest...) } }

// Each implements [Querier].
func (db *DB) Each(ctx context.Context, row func(Scan) error, query string, args ...any) error {
	if err := db.migrate(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rows, err := db.sql.QueryContext(ctx, query, args...)
	return each(rows, err, row)
}

func each(rows *sql.Rows, err error, row func(Scan) error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := row(rows.Scan); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Write runs change in a transaction, which commits if it returns nil.
func (db *DB) Write(ctx context.Context, change func(context.Context, *Tx) error) error {
	if err := db.migrate(ctx); err != nil {
		return err
	}
	return db.transact(ctx, change)
}

func (db *DB) transact(ctx context.Context, change func(context.Context, *Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if !db.postgres {
		select {
		case db.writer <- struct{}{}:
			defer func() { <-db.writer }()
		case <-ctx.Done():
			return fmt.Errorf("waiting to write: %w", ctx.Err())
		}
	}
	tx, err := db.sql.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // nothing to undo after a commit
	if err := change(ctx, &Tx{tx}); err != nil {
		return err
	}
	return tx.Commit()
}

// A Tx is a transaction.
type Tx struct{ sql *sql.Tx }

// Exec runs a statement.
func (tx *Tx) Exec(ctx context.Context, query string, args ...any) error {
	_, err := tx.sql.ExecContext(ctx, query, args...)
	return err
}

// Each implements [Querier].
func (tx *Tx) Each(ctx context.Context, row func(Scan) error, query string, args ...any) error {
	rows, err := tx.sql.QueryContext(ctx, query, args...)
	return each(rows, err, row)
}
