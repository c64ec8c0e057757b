package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// The bounds of messages.
const (
	MaxFaults = 50  // more than anyone mends in one go
	MaxQuoted = 60  // characters of the user's text that a message repeats
	maxReason = 600 // characters in a message, whatever wrote it
)

// An Error is one fault in a file.
type Error struct {
	File  string
	Line  int    // zero when the fault is the whole file's
	Field string // such as routes[2].match; may be empty
	Err   error  // what is wrong, and the fix
}

func (e *Error) Error() string { return Located(e.File, e.Line, e.Field, e.Err.Error()) }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// Located formats a message as compilers do, so that editors can jump to it.
func Located(file string, line int, field, message string) string {
	if line > 0 {
		file += ":" + strconv.Itoa(line)
	}
	parts := []string{file, field, Clip(message, maxReason)}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// A Decoder reads one file, and collects every fault on the way.
type Decoder struct {
	Path string
	// IfEmpty and IfNotFields say what the file should hold, when it does not.
	IfEmpty, IfNotFields string
	// ExplainUnknown, if set, may say which of the known fields an unknown one
	// was meant to be, and give a message in place of the usual.
	ExplainUnknown func(name string, known []string) (meant, message string)
	// KeepTypes lets values say what YAML takes them for, at a cost in memory.
	KeepTypes bool

	faults []*Error
	More   bool // faults were dropped
}

// Failf records a fault in v, unless v already has one: what follows from a
// fault is not news.
func (d *Decoder) Failf(v *Value, format string, args ...any) {
	if v.Faulty {
		return
	}
	v.Faulty = true
	d.Add(v.Line, v.Field(), fmt.Errorf(format, args...))
}

// Add records a fault that belongs to no one value.
func (d *Decoder) Add(line int, field string, err error) {
	if d.Full() {
		d.More = true
		return
	}
	d.faults = append(d.faults, &Error{File: d.Path, Line: line, Field: field, Err: err})
}

// Full reports whether further faults will be dropped.
func (d *Decoder) Full() bool { return len(d.faults) >= MaxFaults }

// Err joins one [*Error] for each fault, in the order of their lines.
func (d *Decoder) Err() error {
	slices.SortStableFunc(d.faults, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	var errs []error
	for _, e := range d.faults {
		errs = append(errs, e)
	}
	if d.More {
		errs = append(errs, &Error{File: d.Path, Err: fmt.Errorf("stopped after %d errors", MaxFaults)})
	}
	return errors.Join(errs...)
}

// Clip cuts s to a number of characters.
func Clip(s string, characters int) string {
	for i := range s {
		characters--
		if characters < 0 {
			return s[:i] + "..."
		}
	}
	return s
}

// Quote makes the start of a user's text safe to repeat in a message.
func Quote(s string) string { return strconv.Quote(Clip(s, MaxQuoted)) }

// plain returns a name as it is, or quoted if it could be misread in a path.
func plain(name string) string {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' }
	if name == "" || len(name) > MaxQuoted || strings.ContainsFunc(name, odd) {
		return Quote(name)
	}
	return name
}

// Nearest returns the choice that word is most likely a misspelling of, or "".
func Nearest(word string, choices []string) string {
	if len(word) > MaxQuoted {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", max(3, len(word)/3+1)
	for _, c := range choices {
		if len(c) > len(word)+least {
			continue
		}
		if n := levenshtein.ComputeDistance(word, strings.ToLower(c)); n < least && n < len(c) {
			best, least = c, n
		}
	}
	return best
}

// DidYouMean returns a clause to end a message with, or "".
func DidYouMean(word string, choices []string) string {
	if near := Nearest(word, choices); near != "" {
		return "; did you mean " + Quote(near) + "?"
	}
	return ""
}

// Choose finds word among choices, in any letter case.
func Choose[T ~string](word string, choices []T) (T, error) {
	names := make([]string, len(choices))
	for i, c := range choices {
		if strings.EqualFold(word, string(c)) {
			return c, nil
		}
		names[i] = string(c)
	}
	return "", fmt.Errorf("%s is not one of %s%s", Quote(word), strings.Join(names, ", "), DidYouMean(word, names))
}
