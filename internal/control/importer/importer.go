// Package importer reads a list of applications from CSV or JSON Lines, as
// people and spreadsheets save them.
package importer

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/encoding"
	unicodetext "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/control/registry"
)

const (
	maxBytes  = 256 << 20 // over two million usual rows
	maxFaults = 20
)

// A List is the applications in a file, each once, in order.
type List struct {
	Edits []registry.Edit
	// Ignored names the columns that mean nothing to weir.
	Ignored []string

	lines  map[string][2]int // by id: the line, and the index in Edits
	faults []error
}

// Read reads a whole file, or reports its faults with their lines. An empty
// cell leaves its field as it is, so that importing again undoes nothing.
func Read(r io.Reader) (*List, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicodetext.BOMOverride(encoding.UTF8Validator)), maxBytes+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, errors.New(`the file is not UTF-8: save it as "CSV UTF-8"`)
	case err != nil:
		return nil, err
	case len(data) > maxBytes:
		return nil, fmt.Errorf("the file is over %d MiB: split it", maxBytes>>20)
	}

	l := &List{lines: map[string][2]int{}}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if startsAsJSON.MatchString(text) {
		l.readJSON(text)
	} else {
		l.readTable(text)
	}
	if len(l.faults) == 0 && len(l.Edits) == 0 {
		return nil, errors.New("the file lists no application")
	}
	return l, errors.Join(l.faults...)
}

var startsAsJSON = regexp.MustCompile(`^\s*(\[\s*)?\{`)

// fail notes a fault, and reports whether to read on.
func (l *List) fail(line int, format string, args ...any) bool {
	l.faults = append(l.faults, fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...)))
	return len(l.faults) < maxFaults
}

// A record holds a value for each field.
type record [4]string

const (
	id = iota
	name
	owner
	tier
)

var fields = map[string]int{
	"id": id, "applicationid": id, "appid": id, "clientid": id, "application": id, "app": id,
	"name": name, "applicationname": name, "appname": name, "clientname": name, "displayname": name,
	"owner": owner, "ownerid": owner,
	"tier": tier,
}

// columns returns the field of each name, or -1, whatever its case and spacing.
func (l *List) columns(names []string) ([]int, error) {
	var (
		all   = make([]int, len(names))
		taken record
	)
	for i, text := range names {
		field, ok := fields[fold(text)]
		switch {
		case !ok:
			all[i] = -1
			l.ignore(strings.TrimSpace(text))
		case taken[field] != "":
			return nil, fmt.Errorf("%.40q and %.40q name the same field: remove or rename one", taken[field], text)
		default:
			all[i], taken[field] = field, text
		}
	}
	return all, nil
}

func (l *List) ignore(column string) {
	if column != "" && len(l.Ignored) < maxFaults && !slices.Contains(l.Ignored, column) {
		l.Ignored = append(l.Ignored, column)
	}
}

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// mangled matches what a spreadsheet makes of a long number, or of a formula.
var mangled = regexp.MustCompile(`^(\d[.,]\d+[Ee]\+\d+|#[A-Z/0]+[!?]|#N/A)$`)

// add takes a row's cells, and reports whether to read on.
func (l *List) add(line int, columns []int, cells []string) bool {
	var r record
	for i, field := range columns {
		if field >= 0 && i < len(cells) {
			r[field] = strings.TrimSpace(cells[i])
		}
	}
	given := func(s string) *string {
		if s == "" {
			return nil
		}
		return &s
	}
	e := registry.Edit{ID: r[id], Name: given(strings.Join(strings.Fields(r[name]), " ")), Owner: given(r[owner]), Tier: given(r[tier])}
	if err := e.Check(); err != nil {
		return l.fail(line, "%v", err)
	}
	for _, value := range []string{r[id], r[owner], r[tier]} {
		if mangled.MatchString(value) {
			return l.fail(line, "a spreadsheet has changed a value to %s: format the column as text, and export it again", value)
		}
	}
	if first, seen := l.lines[e.ID]; seen {
		return reflect.DeepEqual(l.Edits[first[1]], e) || l.fail(line, "%q is on line %d too, with other values", e.ID, first[0])
	}
	l.lines[e.ID] = [2]int{line, len(l.Edits)}
	l.Edits = append(l.Edits, e)
	return true
}
