package logs

import (
	"io"
	"slices"
	"strings"
)

// A format is one layout of log. It sets lines or stream, not both.
type format struct {
	name string // as given to --format

	// recognise reports whether a file is in this format. The first format
	// that says yes reads the file: text formats are asked first, then
	// structuredFormats in order. It is nil for a format that must be named.
	recognise func(src *source) bool

	// lines prepares to read a file with one record a line. Chunks of the file
	// are parsed in parallel, each by a parser of its own from newParser.
	lines func(src *source) (newParser func() lineParser, err error)

	// stream reads a whole file, from its start, on one goroutine. It calls
	// out.flush after each record, and returns flush's and r's errors.
	stream func(src *source, r io.Reader, out *output) error
}

// A lineParser parses one line, which is not blank and has no line ending. If
// it returns an error, the line is broken and the error is the reason.
type lineParser func(line string, out *output) error

// A source is a file about to be read: decompressed, and without a byte order
// mark. Errors that a format returns are given the file's name by the caller.
type source struct {
	path string
	opts *Options // Zone is not nil

	head  string   // the first headSize bytes, so it may end inside a line
	lines []string // the lines of head that are not blank; the last may be cut short

	// hint, if a format sets it before reading or from stream, is added to
	// the error for a file with no usable request.
	hint string
}

// An output collects what one chunk or one stream holds.
type output struct {
	opts *Options

	requests         []Request
	skipped, ignored int
	broken           []Broken
	notes            []string
	services         map[string]int
	lineCount        int   // lines in the chunk
	err              error // see fail

	deliver func(*output) error // set for a stream
}

func (o *output) add(r Request) { o.requests = append(o.requests, r) }

// ignore counts a sound record that is no request.
func (o *output) ignore() { o.ignored++ }

// skip counts a broken record of a stream. Lines count from 1.
func (o *output) skip(line int, reason, text string) {
	o.skipped++
	if len(o.broken) < maxBroken {
		o.broken = append(o.broken, Broken{Line: line, Reason: reason, Text: excerpt(text)})
	}
}

// note adds a sentence to Summary.Notes, once however often it is called.
func (o *output) note(text string) {
	if len(o.notes) < maxNotes && !slices.Contains(o.notes, text) {
		o.notes = append(o.notes, text)
	}
}

// fail ends the whole read with err. It is how a lineParser reports what is
// worse than a broken line.
func (o *output) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// service reports whether a request of the named service is wanted, and counts
// it as ignored if not. Read fails, listing the services, if it saw several
// and Options.Service is empty, or if it saw some but not Options.Service.
func (o *output) service(name string) bool {
	if name != "" {
		o.countService(name, 1)
	}
	if o.opts.Service != "" && name != o.opts.Service {
		o.ignore()
		return false
	}
	return true
}

func (o *output) countService(name string, n int) {
	if o.services == nil {
		o.services = map[string]int{}
	}
	if _, known := o.services[name]; known || len(o.services) < maxServices {
		o.services[strings.Clone(name)] += n
	}
}

// flush hands on a stream's requests once there are enough for a batch.
func (o *output) flush() error {
	if o.deliver == nil || o.err == nil && len(o.requests)+o.skipped+o.ignored < batchSize {
		return nil
	}
	return o.deliver(o)
}

func (o *output) reset() {
	*o = output{opts: o.opts, requests: o.requests[:0], deliver: o.deliver}
}
