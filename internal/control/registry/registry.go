// Package registry keeps applications, their verification and API keys,
// moderators, overrides, and the audit trail of every change to them.
package registry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
)

// A Registry is safe for concurrent use. Tier and KeyHolder answer from a
// snapshot in memory, and every other method from the database.
type Registry struct {
	db  *database.DB
	log *slog.Logger

	snapshot   atomic.Pointer[snapshot]
	failing    atomic.Bool
	refreshing sync.Mutex

	// These belong to refreshing. The overrides are by the revision that added them.
	overrides        map[int64]weir.Override
	overridesChanged bool
	unread           bool // the latest load failed
	applyOverrides   func([]weir.Override)
	overrideCount    atomic.Int64
}

// New returns a Registry with a snapshot loaded, if the database answers. Call
// Follow to keep it current.
func New(ctx context.Context, db *database.DB, log *slog.Logger) *Registry {
	r := &Registry{db: db, log: log}
	r.snapshot.Store(emptySnapshot)
	r.refresh(ctx)
	return r
}

// The faults of a caller. Any other error is the database's.
var (
	ErrInvalid  = errors.New("invalid")
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
)

type fault struct {
	kind error
	text string
}

func (f fault) Error() string { return f.text }
func (f fault) Unwrap() error { return f.kind }

// Faultf returns an error of one of the kinds above, whose text is for the caller.
func Faultf(kind error, format string, args ...any) error {
	return fault{kind, Readable(fmt.Sprintf(format, args...))}
}

var escape = regexp.MustCompile(`\\\\|\\u[0-9a-f]{4}`)

// Readable undoes Go's quoting of what belongs in people's names: wide and
// unbreakable spaces, and the two joiners that Persian and emoji need.
func Readable(quoted string) string {
	return escape.ReplaceAllStringFunc(quoted, func(escaped string) string {
		r, _, _, _ := strconv.UnquoteChar(escaped, '"') // 0 for half a surrogate pair
		if unicode.Is(unicode.Zs, r) || unicode.Is(unicode.Join_Control, r) {
			return string(r)
		}
		return escaped
	})
}

// The most characters in a field.
const (
	maxWord  = 256  // an id, name, owner or tier
	maxProse = 2000 // a note or reason
)

// checkWord accepts one line of text.
func checkWord(field, s string) error {
	if strings.ContainsAny(s, "\r\n\t") {
		return Faultf(ErrInvalid, "%s has a line break or a tab", field)
	}
	return checkText(field, s, maxWord)
}

func checkText(field, s string, most int) error {
	switch {
	case !utf8.ValidString(s):
		return Faultf(ErrInvalid, "%s is not UTF-8", field)
	case utf8.RuneCountInString(s) > most:
		return Faultf(ErrInvalid, "%s has more than %d characters", field, most)
	case strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\r\n\t", r) }):
		return Faultf(ErrInvalid, "%s has a control character", field)
	}
	return nil
}

// checkID accepts what can name something in a URL's path.
func checkID(field, s string) error {
	switch {
	case s == "":
		return Faultf(ErrInvalid, "%s is empty", field)
	case s == "." || s == ".." || s == "/":
		return Faultf(ErrInvalid, "%s cannot be %q", field, s)
	case s != strings.TrimSpace(s):
		return Faultf(ErrInvalid, "%s starts or ends with a space", field)
	}
	return checkWord(field, s)
}
