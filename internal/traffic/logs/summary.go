package logs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// A Summary says what Read found.
type Summary struct {
	Requests int
	Skipped  int // broken lines
	Ignored  int // sound records that are no request: other loggers, inner spans, other services
	Files    []File
	Broken   []Broken // the first few
	Layouts  []Layout // how the files were understood

	// Notes are about what was put right or left out, and Warnings about what may
	// still make the results wrong. Each is a sentence or two.
	Notes, Warnings []string

	// services counts requests by service. hops is set if each service is known
	// to record the requests that pass through it, so that they must not be added up.
	services map[string]int
	hops     bool
}

// A Layout is one way in which some files were read.
type Layout struct {
	Format    string
	Envelopes []string // from the outside in
	// Columns has the columns that each field was taken from, best first. Its
	// keys are as in --field. A field that no request had is left out.
	Columns map[string][]string
	Names   string // a list of all the columns that there are, for a message

	File            string // the first
	Files, Requests int
}

// The most of each that a Summary keeps.
const (
	maxBroken   = 5
	maxNotes    = 20
	maxLayouts  = 100
	maxServices = 200
)

// addOnce adds an item that is not in a list, unless the list is full.
func addOnce[T comparable](list []T, item T, most int) []T {
	if len(list) < most && !slices.Contains(list, item) {
		return append(list, item)
	}
	return list
}

func (s *Summary) note(text string) { s.Notes = addOnce(s.Notes, text, maxNotes) }
func (s *Summary) warn(text string) { s.Warnings = addOnce(s.Warnings, text, maxNotes) }

func (s *Summary) countService(name string, n int) {
	if s.services == nil {
		s.services = map[string]int{}
	}
	if s.services[name] > 0 || len(s.services) < maxServices {
		s.services[strings.Clone(name)] += n
	}
}

func (s *Summary) listServices() string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(s.services)) {
		list = append(list, fmt.Sprintf("%s (%d)", Printable(excerpt(name)), s.services[name]))
	}
	return strings.Join(list, ", ")
}

// add adds a chunk's Summary to its file's, or a file's to that of all.
func (s *Summary) add(other *Summary) {
	s.Requests += other.Requests
	s.Skipped += other.Skipped
	s.Ignored += other.Ignored
	s.Files = append(s.Files, other.Files...)
	s.Broken = append(s.Broken, other.Broken[:min(len(other.Broken), maxBroken-len(s.Broken))]...)
	s.hops = s.hops || other.hops
	for _, text := range other.Notes {
		s.note(text)
	}
	for _, text := range other.Warnings {
		s.warn(text)
	}
	for name, n := range other.services {
		s.countService(name, n)
	}
	for _, l := range other.Layouts {
		i := slices.IndexFunc(s.Layouts, func(known Layout) bool {
			return known.Format == l.Format && slices.Equal(known.Envelopes, l.Envelopes) && maps.EqualFunc(known.Columns, l.Columns, slices.Equal)
		})
		if i >= 0 {
			s.Layouts[i].Files += l.Files
			s.Layouts[i].Requests += l.Requests
		} else if len(s.Layouts) < maxLayouts {
			s.Layouts = append(s.Layouts, l)
		}
	}
}

// IsDecisionLog reports whether the columns have weir's own meanings.
func (l *Layout) IsDecisionLog() bool { return l.Format == decisionFormat }

// Source names the files and their format. It is safe to print on a terminal.
func (l *Layout) Source() string {
	text := Printable(l.File)
	if l.Files > 1 {
		text += fmt.Sprintf(" and %d more", l.Files-1)
	}
	text += " as " + l.Format
	for _, name := range slices.Backward(l.Envelopes) {
		text += ", inside " + name
	}
	return text
}

// Column returns the best column of a field as --field would take it, or "".
func (l *Layout) Column(field string) string {
	if len(l.Columns[field]) == 0 {
		return ""
	}
	return quoteName(l.Columns[field][0])
}

// Fields lists the column of each field, then the main fields that have none.
func (l *Layout) Fields() string {
	var found, absent []string
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(l.Columns)), func(field string) bool { return slices.Contains(mainFields, field) })
	for _, field := range slices.Concat(mainFields, others) {
		var names []string
		for _, name := range l.Columns[field] {
			names = append(names, quoteName(name))
		}
		if names != nil {
			found = append(found, Printable(field)+"="+strings.Join(names, "|"))
		} else if field != "time" { // which a date alone may give
			absent = append(absent, field)
		}
	}
	if absent == nil {
		return strings.Join(found, " ")
	}
	return strings.Join(found, " ") + "; no " + strings.Join(absent, ", ")
}

var mainFields = []string{"time", "person", "application", "address", "method", "path", "status", "duration", "user_agent"}

// quoteName puts a name in quotes if a shell would split it or act on it.
func quoteName(name string) string {
	name = Printable(excerpt(name))
	if strings.ContainsAny(name, " \"'`$&;|<>()*?!\\") {
		return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	return name
}

// A File is one input of Read. One that is empty or was left out has no Format.
type File struct {
	Path, Format string
}

// Broken is a line that was skipped.
type Broken struct {
	Path   string
	Line   int
	Reason string
	Text   string // the start of the line
}

// String is safe to print on a terminal.
func (b Broken) String() string {
	s := fmt.Sprintf("%s:%d: %s", b.Path, b.Line, b.Reason)
	if b.Text != "" {
		s += ": " + b.Text
	}
	return Printable(s)
}

// excerpt returns a copy of the start of a line.
func excerpt(line string) string {
	const most = 160
	if len(line) > most {
		return strings.ToValidUTF8(line[:most], "") + "..."
	}
	return strings.Clone(line)
}

// Printable replaces whatever a terminal might act on.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return ' '
		case unicode.IsPrint(r):
			return r
		}
		return unicode.ReplacementChar
	}, s)
}
