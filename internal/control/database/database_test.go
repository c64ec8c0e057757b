//go:build unix

package database_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/testenv/pgtest"
)

func TestDatabase(t *testing.T) {
	dbtest.Suite{
		Both: map[string]func(*testing.T, string){
			"nodes start together":           nodesStartTogether,
			"opening again keeps the data":   openingAgain,
			"a newer schema is left alone":   newerSchema,
			"a failed migration leaves none": failedMigration,
			"a failed write leaves nothing":  failedWrite,
			"version 1 opens whole":          version1,
		},
		Postgres: map[string]func(*testing.T, *pgtest.Server){
			"starts while it is down":       startsWhileDown,
			"a refusal stops the start":     refusalStopsTheStart,
			"the server's defaults":         serverDefaults,
			"waiting writers spare readers": waitingWriters,
		},
	}.Run(t)
}

// raw opens a database without migrating it.
func raw(t *testing.T, name string, statements ...string) *sql.DB {
	t.Helper()
	driver := "sqlite"
	if strings.HasPrefix(name, "postgres://") {
		driver = "pgx"
	}
	db, err := sql.Open(driver, name)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	for _, s := range statements {
		_, err := db.Exec(s)
		check(t, err)
	}
	return db
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused returns the text of the error that Open must give.
func refused(t *testing.T, name, want string) string {
	t.Helper()
	db, err := database.Open(t.Context(), name)
	if err == nil {
		_ = db.Close()
		t.Errorf("%q opened", name)
		return ""
	}
	if !strings.Contains(err.Error(), want) {
		t.Errorf("%q: got %q, want %q in it", name, err, want)
	}
	return err.Error()
}

func increment(ctx context.Context, tx *database.Tx) error {
	return tx.Exec(ctx, `UPDATE weir_state SET revision = revision + 1`)
}

const revision = `SELECT SUM(revision) FROM weir_state`

func nodesStartTogether(t *testing.T, name string) {
	const nodes = 8
	var all sync.WaitGroup
	for range nodes {
		all.Go(func() {
			db, err := database.Open(t.Context(), name)
			if err == nil {
				err = errors.Join(db.Write(t.Context(), increment), db.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got := dbtest.Int(t, dbtest.Open(t, name), revision); got != nodes {
		t.Errorf("%d writes, want %d", got, nodes)
	}
}

func openingAgain(t *testing.T, name string) {
	for want := range int64(3) {
		db := dbtest.Open(t, name)
		if got := dbtest.Int(t, db, revision); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
		check(t, errors.Join(db.Write(t.Context(), increment), db.Close()))
	}
}

func hasTable(db *sql.DB, table string) bool {
	_, err := db.Exec(`SELECT 1 FROM ` + table)
	return err == nil
}

const schema999 = `CREATE TABLE weir_schema (version BIGINT PRIMARY KEY); INSERT INTO weir_schema VALUES (999)`

func newerSchema(t *testing.T, name string) {
	db := raw(t, name, schema999)
	before, _ := os.ReadFile(name) // a URL gives nothing, both times
	refused(t, name, "upgrade weir (its schema is version 999")
	if after, _ := os.ReadFile(name); !bytes.Equal(before, after) || hasTable(db, "weir_state") {
		t.Error("the database was changed")
	}
}

func failedMigration(t *testing.T, name string) {
	db := raw(t, name, `CREATE TABLE weir_audit (other TEXT)`)
	refused(t, name, "weir_audit")
	if hasTable(db, "weir_state") || hasTable(db, "weir_schema") || !hasTable(db, "weir_audit") {
		t.Error("part of the migration stayed")
	}
}

func failedWrite(t *testing.T, name string) {
	db := dbtest.Open(t, name)
	for range 10 { // more than there are connections
		ctx, cancel := context.WithCancel(t.Context())
		for _, end := range []func() error{func() error { return os.ErrInvalid }, func() error { cancel(); return nil }} {
			err := db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
				check(t, increment(ctx, tx))
				return end()
			})
			if err == nil {
				t.Fatal("the write succeeded")
			}
		}
		cancel()
	}
	check(t, db.Write(t.Context(), increment))
	if got := dbtest.Int(t, db, revision); got != 1 {
		t.Errorf("%d writes stayed, want 1", got)
	}
}

func TestMemoryOutlastsCancelledWrites(t *testing.T) { failedWrite(t, database.Memory) }

func withPassword(url string) string { return strings.Replace(url, "weir@", "weir:hunter2@", 1) }

func startsWhileDown(t *testing.T, server *pgtest.Server) {
	name, newer := withPassword(server.Database()), server.Database()
	raw(t, newer, schema999)
	server.Stop()
	db, old := dbtest.Open(t, name), dbtest.Open(t, newer)
	var log strings.Builder
	registry.New(t.Context(), db, slog.New(slog.NewTextHandler(&log, nil)))
	if !strings.Contains(log.String(), "connection refused") || strings.Contains(log.String(), "hunter2") {
		t.Errorf("want the cause and no password in the log: %s", &log)
	}

	server.Restart()
	check(t, db.Write(t.Context(), increment))
	if err := old.Write(t.Context(), increment); !errors.Is(err, database.ErrNewer) {
		t.Errorf("a newer schema that is found late: got %v", err)
	}
}

func refusalStopsTheStart(t *testing.T, server *pgtest.Server) {
	owned := server.Database()
	raw(t, owned, `CREATE ROLE guest LOGIN`, `REVOKE CREATE ON SCHEMA public FROM PUBLIC`)
	for name, want := range map[string]string{
		owned + "&user=guest": "OWNER TO",
		"postgres://weir:hunter2@" + server.Addr + "/missing":               `database "missing" does not exist (SQLSTATE 3D000)` + "\ncreate it",
		"postgresql://nobody@" + server.Addr + "/postgres?password=hunter2": `role "nobody" does not exist`,
	} {
		if got := refused(t, name, want); strings.Contains(got, "hunter2") || strings.Contains(got, "TLS") {
			t.Errorf("the password, or the attempt with TLS, is in %q", got)
		}
	}
}

func serverDefaults(t *testing.T, server *pgtest.Server) {
	name := server.Database() + "&default_transaction_isolation=serializable"
	nodesStartTogether(t, name)

	var idle string
	check(t, dbtest.Open(t, name).Write(t.Context(), func(ctx context.Context, tx *database.Tx) error {
		return tx.Each(ctx, database.Into(&idle), `SHOW idle_in_transaction_session_timeout`)
	}))
	if idle != "15s" {
		t.Errorf("a node that vanished would hold its locks for %q", idle)
	}
}

func waitingWriters(t *testing.T, server *pgtest.Server) {
	const writers = 20
	name := server.Database()
	db, other := dbtest.Open(t, name), dbtest.Open(t, name)
	var all sync.WaitGroup
	defer all.Wait()
	check(t, other.Write(t.Context(), func(ctx context.Context, tx *database.Tx) error {
		check(t, increment(ctx, tx))
		for range writers {
			all.Go(func() {
				if err := db.Write(t.Context(), increment); err != nil {
					t.Error(err)
				}
			})
		}
		testenv.Eventually(t, "writers to wait for the lock", func() bool {
			return dbtest.Int(t, other, `SELECT COUNT(*) FROM pg_locks WHERE NOT granted`) >= 4
		})
		if got := dbtest.Int(t, db, revision); got != 0 {
			t.Errorf("read %d before any commit", got)
		}
		return nil
	}))
}

func TestFilesThatCannotBeOpened(t *testing.T) {
	dir := t.TempDir()
	policy, text := filepath.Join(dir, "policy.yaml"), "version: 1\n"
	check(t, os.WriteFile(policy, []byte(text), 0o600))
	refused(t, policy, policy+": file is not a database")
	refused(t, dir, dir+" is a folder")
	refused(t, filepath.Join(dir, "a", "weir.db"), "there is no folder "+filepath.Join(dir, "a"))
	after, _ := os.ReadFile(policy)
	if files, _ := os.ReadDir(dir); string(after) != text || len(files) != 1 {
		t.Errorf("left %v, and %q in the file", files, after)
	}
}

func TestOddFileNames(t *testing.T) {
	for _, name := range []string{"a b.db", "a?mode=ro", "a#b", "100%", "%41", "a&b=c", "ünï 名", `it's "x"`, "file:a", "a@b", "./:memory:"} {
		t.Chdir(t.TempDir())
		openingAgain(t, name)
		info, err := os.Stat(name)
		check(t, err)
		if files, _ := os.ReadDir("."); len(files) != 1 || info.Size() == 0 || info.Mode().Perm() != 0o600 {
			t.Errorf("%q: made %v, and it has %d bytes and mode %v", name, files, info.Size(), info.Mode())
		}
	}
}

func TestBadURLsKeepThePasswordSecret(t *testing.T) {
	t.Chdir(t.TempDir())
	const kinds, ambiguous = "a postgres:// URL or off", "write @ as %40"
	for name, want := range map[string]string{
		"":                                         kinds,
		"mysql://u:hunter2@ADDR/db":                kinds,
		"postgres:/u:hunter2@ADDR/db":              kinds,
		`"postgres://u:hunter2@ADDR/db"`:           kinds,
		"u:hunter2@ADDR":                           kinds,
		"user=u password = hunter2":                kinds,
		"host=127.0.0.1 dbname=weir":               kinds,
		"postgres://ADDR/hunter2@ADDR/db":          ambiguous,
		"postgres://u:p@ADDR?hunter2@ADDR/db":      ambiguous,
		"postgres://u:hunter2%zz@ADDR/db":          "cannot parse",
		"postgres://u:hunter2@127.0.0.1:port/db":   "invalid port",
		"postgres://u:hunter2@ADDR/db?sslmode=yes": "sslmode is invalid",
		"postgres://u@ADDR/db?password=p&hunter2":  "PGPASSWORD",
	} {
		if got := refused(t, strings.ReplaceAll(name, "ADDR", testenv.FreeAddr(t)), want); strings.Contains(got, "hunter2") {
			t.Errorf("the password is in %q", got)
		}
	}
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("made %v", files)
	}
}
