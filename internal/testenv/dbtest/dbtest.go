//go:build unix

// Package dbtest runs the same tests on SQLite and on a real PostgreSQL.
package dbtest

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/pgtest"
)

// A Suite is a package's tests, by name. They share one server, which is slow to start.
type Suite struct {
	// Both run on each kind of database, and get the name of an empty one.
	Both map[string]func(t *testing.T, name string)
	// Postgres run one at a time, and may stop the server.
	Postgres map[string]func(t *testing.T, server *pgtest.Server)
}

// Run runs the suite as subtests of t.
func (s Suite) Run(t *testing.T) {
	both := func(t *testing.T, empty func(*testing.T) string) {
		for _, name := range slices.Sorted(maps.Keys(s.Both)) {
			t.Run(name, func(t *testing.T) { s.Both[name](t, empty(t)) })
		}
	}
	t.Run("SQLite", func(t *testing.T) {
		t.Parallel()
		both(t, func(t *testing.T) string { return filepath.Join(t.TempDir(), "weir.db") })
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		t.Parallel()
		server := pgtest.Start(t)
		both(t, func(*testing.T) string { return server.Database() })
		for _, name := range slices.Sorted(maps.Keys(s.Postgres)) {
			t.Run(name, func(t *testing.T) { s.Postgres[name](t, server) })
			server.Restart()
		}
	})
}

// Open opens a database until the test ends.
func Open(t testing.TB, name string) *database.DB {
	t.Helper()
	db, err := database.Open(t.Context(), name)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Exec commits a statement.
func Exec(t testing.TB, db *database.DB, query string, args ...any) {
	t.Helper()
	if err := db.Exec(t.Context(), query, args...); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
}

// Int returns the number that a query gives.
func Int(t testing.TB, db *database.DB, query string, args ...any) (n int64) {
	t.Helper()
	if err := db.Each(t.Context(), database.Into(&n), query, args...); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return n
}
