package logs

import (
	"errors"
	"slices"
)

// A format is one syntax of lines, such as combined or CSV. Its parser only cuts text
// into named values, and its dialect says what those mean.
type format struct {
	dialect
	isTable bool
	// fits reports whether a line is in the format. It is nil for one with a header.
	fits func(text string, opts *settings) bool
	// rename, if set, replaces some of the names, by what the file's columns hold.
	rename func(sample) spellings
	// check, if set, refuses a file that the format would misread.
	check     func(src *source) error
	newParser func(src *source, r *recordReader) parser
}

// A style says how far a format's values can be taken as they stand.
type style uint8

const (
	typed    style = iota // they may have been through a spreadsheet or a person's hands
	logged                // they are as a server wrote them, with "-" for none
	verbatim              // they are weir's own, so "-" is a name like any other
)

// formats puts the particular before the general, since the first wins a tie.
var formats = []*format{
	w3cFormat, combinedFormat("combined"), envoyFormat, albFormat, elbFormat, haproxyFormat, combinedFormat("common"),
	jsonFormat, ltsvFormat, logfmtFormat, csvFormat, tsvFormat,
}

// Formats lists the values of Options.Format.
func Formats() (names []string) {
	for _, f := range formats {
		names = append(names, f.name)
	}
	for _, d := range dialects {
		if d.name != "" && !slices.Contains(names, d.name) {
			names = append(names, d.name)
		}
	}
	return names
}

// A line is one line of a log, with what the envelopes around it said.
type line struct {
	number int    // in the file, from 1
	text   string // not blank, and without its ending
	spaces int32  // how many were trimmed from the end of text
	copies int32  // how many more times it was written

	time    string  // when a collector received it
	service string  // the container or program that wrote it
	export  *record // the record of a log store's export whose message it is
}

// A parser takes a file's lines one by one, and adds their requests to an output.
type parser struct {
	// parse returns errNoRequest, or else why the line is broken.
	parse func(l line) error
	// end, if set, deals with the lines that are still held.
	end func()
}

func (p parser) finish() {
	if p.end != nil {
		p.end()
	}
}

// errNoRequest is a parser's answer to a sound line about something else.
var errNoRequest = errors.New("not a request")

// A foreignLine is the error for a line that is not in the format at all, as
// opposed to one that is, and has a bad value.
type foreignLine string

func (f foreignLine) Error() string { return string(f) }
