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
	"unicode/utf8"

	unicodetext "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/table"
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
	text, err := decode(r)
	if err != nil {
		return nil, err
	}
	l := &List{lines: map[string][2]int{}}
	if startsAsJSON.MatchString(text) {
		l.readJSON(text)
	} else {
		l.readTable(text)
	}
	if len(l.faults)+len(l.Edits) == 0 {
		return nil, errors.New("the file lists no application")
	}
	if len(l.faults) > 0 {
		return nil, errors.Join(l.faults...)
	}
	return l, nil
}

var startsAsJSON = regexp.MustCompile(`^\s*(\{|\[\s*[{\]])`)

// plain gives lines one ending, and drops the byte-order marks of joined files.
var plain = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "")

func decode(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicodetext.BOMOverride(transform.Nop)), maxBytes+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxBytes:
		return "", fmt.Errorf("the file is over %d MiB: split it", maxBytes>>20)
	case !utf8.Valid(data) || slices.Contains(data[:min(len(data), 8)], 0): // as in a workbook, or UTF-16 with no mark
		return "", errors.New(`the file is not UTF-8 text: save it as "CSV UTF-8"`)
	}
	return plain.Replace(string(data)), nil
}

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
		field, ok := fields[table.Fold(text)]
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

// blank covers the spaces of no width, which come with text that was pasted.
func blank(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\u2060' }

func recordOf(columns []int, cells []string) (r record) {
	for i, field := range columns {
		if field >= 0 && i < len(cells) {
			r[field] = strings.TrimFunc(cells[i], blank)
		}
	}
	return r
}

// add takes one application, and reports whether to read on.
func (l *List) add(line int, r record) bool {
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
	if first, seen := l.lines[e.ID]; seen {
		return reflect.DeepEqual(l.Edits[first[1]], e) || l.fail(line, "%q is on line %d too, with other values", e.ID, first[0])
	}
	l.lines[e.ID] = [2]int{line, len(l.Edits)}
	l.Edits = append(l.Edits, e)
	return true
}
