// Package database opens SQLite or PostgreSQL, behind the same SQL, and keeps
// its schema up to date.
package database

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const timeout = 15 * time.Second // of one query or transaction

// A DB is safe for concurrent use.
type DB struct {
	sql        *sql.DB
	postgres   bool
	address    string // with no password
	migrated   atomic.Bool
	unwritable atomic.Bool // a write has failed for want of a disk
	// writers queues this process's transactions. SQLite takes one at a time, and
	// would have the others poll. In PostgreSQL, those that wait for a lock must
	// leave connections for readers.
	writers chan struct{}
}

// Kind returns "PostgreSQL" or "SQLite".
func (db *DB) Kind() string {
	if db.postgres {
		return "PostgreSQL"
	}
	return "SQLite"
}

// AddressDigest tells the database from others without asking it, and shows nothing of its address.
func (db *DB) AddressDigest() string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(db.address))) }

// Ready reports whether the database has ever answered.
func (db *DB) Ready() bool { return db.migrated.Load() }

// CheckWrites returns why the database takes no writes, though it may still be
// read, or nil. It tries one only if one has failed for that.
func (db *DB) CheckWrites(ctx context.Context) error {
	if !db.unwritable.Load() {
		return nil
	}
	// It takes new pages, where changing a row could succeed on a disk with no room.
	err := db.Write(ctx, func(ctx context.Context, tx *Tx) error {
		return tx.Exec(ctx, `INSERT INTO weir_saved_parts (id, part, data) VALUES ('', 0, $1) ON CONFLICT (id, part) DO UPDATE SET data = $1`, []byte(strings.Repeat(rand.Text(), 2500)))
	})
	if err == nil {
		db.unwritable.Store(false)
	}
	return err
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

// One returns what read makes of a query's only row, or nil if it has none.
func One[T any](ctx context.Context, q Querier, read func(Scan, *T) error, query string, args ...any) (*T, error) {
	found, err := All(ctx, q, read, query, args...)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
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
	return withDiskCause(each(rows, err, row))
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
	err := withDiskCause(db.transact(ctx, change))
	if errors.Is(err, errDisk) {
		db.unwritable.Store(true)
	}
	return err
}

// Exec runs one statement in a transaction of its own.
func (db *DB) Exec(ctx context.Context, query string, args ...any) error {
	return db.Write(ctx, func(ctx context.Context, tx *Tx) error { return tx.Exec(ctx, query, args...) })
}

// postgresSettings hold whatever the server's defaults are. Who has waited for a
// lock must see what its holder wrote, and a node that vanishes while it holds
// one must not stop the others until TCP gives up on it.
var postgresSettings = fmt.Sprint(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
	SET LOCAL idle_in_transaction_session_timeout = `, timeout.Milliseconds())

func (db *DB) transact(ctx context.Context, change func(context.Context, *Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case db.writers <- struct{}{}:
		defer func() { <-db.writers }()
	case <-ctx.Done():
		return fmt.Errorf("waiting to write: %w", ctx.Err())
	}
	tx, err := db.sql.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // nothing to undo after a commit
	if db.postgres {
		if _, err := tx.ExecContext(ctx, postgresSettings); err != nil {
			return err
		}
	}
	if err := change(ctx, &Tx{tx, db.postgres}); err != nil {
		return err
	}
	return tx.Commit()
}

// A Tx is a transaction.
type Tx struct {
	sql      *sql.Tx
	postgres bool
}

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

// Insert adds rows in their order, many to a statement. No two may have the same key.
func (tx *Tx) Insert(ctx context.Context, into string, rows [][]any, onConflict string) error {
	const perStatement = 50
	for some := range slices.Chunk(rows, perStatement) {
		args := slices.Concat(some...)
		marks := slices.Repeat([]string{"?"}, len(args)) // SQLite takes quadratic time over numbered ones
		if tx.postgres {
			for i := range marks {
				marks[i] = "$" + strconv.Itoa(i+1)
			}
		}
		var tuples []string
		for row := range slices.Chunk(marks, len(some[0])) {
			tuples = append(tuples, "("+strings.Join(row, ", ")+")")
		}
		if err := tx.Exec(ctx, `INSERT INTO `+into+` VALUES `+strings.Join(tuples, ", ")+` `+onConflict, args...); err != nil {
			return err
		}
	}
	return nil
}

// Lock holds a lock, which a number names, until the transaction ends. In SQLite
// the transaction is itself the lock.
func (tx *Tx) Lock(ctx context.Context, lock int64) error {
	return tx.lock(ctx, `SELECT pg_advisory_xact_lock($1)`, lock)
}

// LockShared is Lock for those who only need to keep out one who calls that.
func (tx *Tx) LockShared(ctx context.Context, lock int64) error {
	return tx.lock(ctx, `SELECT pg_advisory_xact_lock_shared($1)`, lock)
}

func (tx *Tx) lock(ctx context.Context, statement string, lock int64) error {
	if !tx.postgres {
		return nil
	}
	return tx.Exec(ctx, statement, lock)
}
