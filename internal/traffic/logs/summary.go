package logs

import (
	"fmt"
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
	Notes    []string
}

// A File is one input of Read. An empty one has no Format.
type File struct {
	Path, Format      string
	Requests, Skipped int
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
	return printable(s)
}

// excerpt returns a copy of the start of a line.
func excerpt(line string) string {
	const most = 160
	if len(line) > most {
		return strings.ToValidUTF8(line[:most], "") + "..."
	}
	return strings.Clone(line)
}

// printable replaces whatever a terminal might act on.
func printable(s string) string {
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
