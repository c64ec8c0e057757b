package config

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

const (
	maxFaults = 50  // more than anyone mends in one go
	maxQuoted = 60  // characters of the user's text that a message repeats
	maxReason = 600 // characters in a message, whatever wrote it
)

// An Error is one fault in a policy file.
type Error struct {
	File  string
	Line  int    // zero when the fault is the whole file's
	Field string // such as routes[2].match; may be empty
	Err   error  // what is wrong, and the fix
}

func (e *Error) Error() string { return located(e.File, e.Line, e.Field, e.Err.Error()) }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// located formats a message as compilers do, so that editors can jump to it.
func located(file string, line int, field, message string) string {
	if line > 0 {
		file += ":" + strconv.Itoa(line)
	}
	parts := []string{file, field, clip(message, maxReason)}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// A decoder turns a document into a File, and collects every fault on the way.
type decoder struct {
	path   string
	faults []*Error
	more   bool // faults were dropped
}

// failf records a fault in v, unless v already has one: what follows from a
// fault is not news.
func (d *decoder) failf(v *value, format string, args ...any) {
	if v.faulty {
		return
	}
	v.faulty = true
	d.add(v.line, v.field(), fmt.Errorf(format, args...))
}

func (d *decoder) add(line int, field string, err error) {
	if d.full() {
		d.more = true
		return
	}
	d.faults = append(d.faults, &Error{File: d.path, Line: line, Field: field, Err: err})
}

func (d *decoder) full() bool { return len(d.faults) >= maxFaults }

func (d *decoder) err() error {
	slices.SortStableFunc(d.faults, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	var errs []error
	for _, e := range d.faults {
		errs = append(errs, e)
	}
	if d.more {
		errs = append(errs, &Error{File: d.path, Err: fmt.Errorf("stopped after %d errors", maxFaults)})
	}
	return errors.Join(errs...)
}

func clip(s string, characters int) string {
	for i := range s {
		if characters--; characters < 0 {
			return s[:i] + "..."
		}
	}
	return s
}

func quote(s string) string { return strconv.Quote(clip(s, maxQuoted)) }

// plain returns a name as it is, or quoted if it could be misread in a path.
func plain(name string) string {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' }
	if name == "" || len(name) > maxQuoted || strings.ContainsFunc(name, odd) {
		return quote(name)
	}
	return name
}

// nearest returns the choice that word is most likely a misspelling of, or "".
func nearest(word string, choices []string) string {
	if len(word) > maxQuoted {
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

// didYouMean returns a clause to end a message with, or "".
func didYouMean(word string, choices []string) string {
	if near := nearest(word, choices); near != "" {
		return "; did you mean " + quote(near) + "?"
	}
	return ""
}

// choose finds word among choices, in any letter case.
func choose[T ~string](word string, choices []T) (T, error) {
	names := make([]string, len(choices))
	for i, c := range choices {
		if strings.EqualFold(word, string(c)) {
			return c, nil
		}
		names[i] = string(c)
	}
	return "", fmt.Errorf("%s is not one of %s%s", quote(word), strings.Join(names, ", "), didYouMean(word, names))
}
