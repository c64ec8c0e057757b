package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Memory names a database that ends with the process.
const Memory = ":memory:"

const (
	maxConns       = 8
	connectTimeout = 3 * time.Second
)

// notAFile matches other ways to name a server, and a mistyped URL. As a file,
// each would part a node from its fleet, and could put a password on show.
var notAFile = regexp.MustCompile(`(?i)://|^\W*postgres(ql)?:|:[^/\\]*@|\b(host|dbname|password)\s*=`)

// IsPostgres reports whether Open takes name for a PostgreSQL URL.
func IsPostgres(name string) bool {
	return strings.HasPrefix(name, "postgres://") || strings.HasPrefix(name, "postgresql://")
}

// Open opens a postgres:// URL, or else a SQLite file, which it creates if need
// be. A PostgreSQL that cannot be reached is no error, nor is a full disk: every
// use tries again.
func Open(ctx context.Context, name string) (*DB, error) {
	db := &DB{postgres: IsPostgres(name)}
	var err error
	switch {
	case db.postgres:
		db.writers = make(chan struct{}, maxConns/2)
		db.sql, db.address, err = openPostgres(name)
	case name == "" || notAFile.MatchString(name):
		err = errors.New("want a file's name, a postgres:// URL or off")
	default:
		db.writers = make(chan struct{}, 1)
		db.address = filepath.Base(name) // its folder may be mounted elsewhere next time
		db.sql, err = openSQLite(name)
	}
	if err != nil {
		return nil, err
	}
	if db.postgres {
		// A pooler takes connections while its server is down, and has their queries wait.
		brief, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		err = db.sql.PingContext(brief)
	}
	if err == nil {
		err = db.migrate(ctx)
	}
	if err != nil && !db.unreachable(err) {
		if db.postgres {
			err = withFix(err)
		} else {
			err = fmt.Errorf("%s: %w", name, err)
		}
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// fixes are for the refusals that a first start meets, by SQLSTATE.
var fixes = map[string]string{
	"3D000": "create it, with weir's user as its owner: createdb --owner USER NAME",
	"28000": "check the URL's user, and the server's pg_hba.conf",
	"28P01": "check the URL's user, and the password in PGPASSWORD",
	"42501": "weir creates its own tables, so make its user the owner: ALTER DATABASE name OWNER TO user",
}

// withFix reduces a known refusal to the server's words and what to do. pgx
// lists its attempt with TLS first, whose failure reads as the cause.
func withFix(err error) error {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && fixes[answer.Code] != "" {
		return fmt.Errorf("%w\n%s", answer, fixes[answer.Code])
	}
	return err
}

func openPostgres(name string) (_ *sql.DB, address string, err error) {
	// Otherwise part of the password is taken for the host or the database,
	// which errors name.
	_, rest, _ := strings.Cut(name, "://")
	if last := strings.LastIndexByte(rest, '@'); last >= 0 && strings.ContainsAny(rest[:last], "@/?") {
		return nil, "", errors.New("the URL is ambiguous: in a user, a password or a parameter, write @ as %40, / as %2F and ? as %3F")
	}
	config, err := pgx.ParseConfig(name)
	if broken, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		// pgx hides a password only where it can tell how far that reaches.
		if strings.Contains(rest, "password=") {
			return nil, "", errors.New("cannot parse the URL: to be told why, move its password to PGPASSWORD")
		}
		broken.ConnString = "postgres://..."
	}
	if err != nil {
		return nil, "", err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// Behind PgBouncer each transaction can have another connection, which lacks the
	// statements that were prepared, or has others of the same names.
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(maxConns)
	db.SetMaxIdleConns(maxConns)
	db.SetConnMaxIdleTime(time.Minute)
	return db, fmt.Sprintln(config.Host, config.Port, config.Database, config.User, config.RuntimeParams["search_path"]), nil
}

func openSQLite(name string) (*sql.DB, error) {
	conns := 1 // each connection to Memory is another database
	if name != Memory {
		path, err := filepath.Abs(name)
		if err == nil {
			err = create(path)
		}
		if err != nil {
			return nil, err
		}
		conns, name = maxConns, (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	}
	// With synchronous(full), a commit that has returned survives a power cut.
	db, err := sql.Open("sqlite", "file:"+name+"?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=synchronous(full)")
	if err == nil {
		db.SetMaxOpenConns(conns)
		db.SetMaxIdleConns(conns)
	}
	return db, err
}

// create makes a missing file, which SQLite would let everyone read. It never
// opens one that exists: closing that would drop this process's locks on it.
func create(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case err == nil:
		return f.Close()
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no folder %s: create it", filepath.Dir(path))
	case !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.ENOSPC):
		return err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: name a file in it", path)
	}
	return nil
}

// unreachable reports whether waiting may mend err, as it would not a wrong
// password or a newer schema.
func (db *DB) unreachable(err error) bool {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.Contains([]string{"08", "53", "57"}, answer.Code[:min(len(answer.Code), 2)]) // a pooler's own failure, out of room, restarting
	}
	return errors.Is(err, errDisk) || db.postgres && !errors.Is(err, ErrNewer)
}

var errDisk = errors.New("the disk is full, or failing")

// withDiskCause names the cause of an error whose own words are only a code.
func withDiskCause(err error) error {
	const class = 0xff // of an extended code
	lite, isLite := errors.AsType[*sqlite.Error](err)
	answer, isAnswer := errors.AsType[*pgconn.PgError](err)
	if isLite && (lite.Code()&class == sqlite3.SQLITE_FULL || lite.Code()&class == sqlite3.SQLITE_IOERR) || isAnswer && answer.Code == "53100" {
		return fmt.Errorf("%w: %w", errDisk, err)
	}
	return err
}
