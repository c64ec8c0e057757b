package logs

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/table"
)

const (
	// maxEnvelopes is how many may be around one line. A log store's export of
	// grep's output over Kubernetes' files has four.
	maxEnvelopes = 6
	voters       = 20  // lines that choose an envelope or a format
	surveyed     = 500 // records that show what a file's columns hold
)

// A source is the start of a file's text, or of what an envelope holds.
type source struct {
	opts     *settings
	lines    []line
	requests []line // some of those that mention a request, from all over
	header   table.Header
	document bool // it is JSON whose objects are not one to a line
}

func newSource(opts *settings, lines []line) *source {
	// Services may write different formats, so --service picks the lines to judge by.
	if wanted := func(l line) bool { return l.service == opts.Service }; opts.Service != "" && slices.ContainsFunc(lines, wanted) {
		lines = slices.DeleteFunc(lines, func(l line) bool { return !wanted(l) })
	}
	src := &source{opts: opts, lines: lines}
	requests := slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return !mentionsRequest(l.text) })
	for i := range min(voters, len(requests)) {
		src.requests = append(src.requests, requests[max(i, i*len(requests)/voters)])
	}
	first := src.first(table.MaxTitleLines)
	src.header = findHeader(first, opts)
	src.document = documentPattern.MatchString(strings.Join(first[:min(len(first), 2)], "\n"))
	return src
}

// first returns the text of up to n lines.
func (s *source) first(n int) (texts []string) {
	for _, l := range s.lines[:min(n, len(s.lines))] {
		texts = append(texts, l.text)
	}
	return texts
}

// anyLine reports whether the text of some line passes a test.
func (s *source) anyLine(test func(text string) bool) bool {
	return slices.ContainsFunc(s.lines, func(l line) bool { return test(l.text) })
}

// try gives the first records to a parser, whose reader is r.
func (s *source) try(p parser, r *recordReader) {
	r.trial = true
	for i := 0; i < len(s.lines) && r.records < surveyed; i++ {
		_ = p.parse(s.lines[i]) // broken lines are counted when the file is read
	}
	p.finish()
}

// errorLinePattern is how nginx and Apache start a line of their error logs.
var errorLinePattern = regexp.MustCompile(`^(\d{4}/\d\d/\d\d [\d:]{8}|\[\w{3} \w{3} [ \d]\d [\d:.]+ \d{4}\]) \[[\w:]+\] `)

// mentionsRequest reports whether a line may be the record of a request.
func mentionsRequest(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		if isHTTPMethod(word) {
			return strings.Contains(text, "/") && !errorLinePattern.MatchString(text)
		}
	}
	return false
}

// format returns the one of some formats that the text is in as it stands, or nil. A header
// tells, or else the most lines. Those that mention a request count before a program's others.
func (s *source) format(among []*format) *format {
	for _, f := range among {
		if f == w3cFormat && s.anyLine(isW3CHeader) || f == jsonFormat && s.document || f == s.tableFormat() && s.header.Known >= 2 && namesColumns(s.header.Cells, s.opts) {
			return f
		}
	}
	for _, lines := range [][]line{s.requests, s.lines[:min(len(s.lines), voters)], s.lines} {
		var best *format
		most := 0
		for _, f := range among {
			if n := count(lines, func(l line) bool { return f.fits != nil && f.fits(l.text, s.opts) }); n > most {
				best, most = f, n
			}
			if most == len(lines) {
				break
			}
		}
		if best != nil {
			return best
		}
	}
	return nil
}

// A reading is the way to read a file: some envelopes, and the format in them.
// Records of that format may be envelopes too, if they have a message.
type reading struct {
	envelopes []*envelope // from the outside in
	src       *source     // what they hold
	format    *format
	*schema
	messages *reading // how the records' messages are read, if they have any
	wrapped  bool     // the lines come out of an envelope or a message

	readers []*recordReader // of the parsers made so far
}

// detect chooses how to read a file, by its start. It returns nil if it finds no format.
func detect(src *source) *reading {
	opts := src.opts
	among := formats
	if opts.named != nil && opts.named.style == logged {
		among = append([]*format{opts.named}, jsonFormat, ltsvFormat, logfmtFormat, csvFormat, tsvFormat)
	}
	how := unwrap(src, among).describe(among, "", 0)
	if opts.named == nil {
		return how
	}
	// The format that is named may be that of an export's messages.
	name := cmp.Or(opts.Format, opts.named.name)
	for inner := how; inner != nil; inner = inner.messages {
		if inner.name == name && (inner == how || how.isExport) {
			return how
		}
	}
	return unwrap(src, []*format{opts.named}).describe(among, name, 0)
}

// guess is for a file in which detect finds nothing. Almost any text passes for a table.
func guess(src *source) *reading {
	f := src.opts.named
	if f == nil && (src.header.Known > 0 || src.header.Regular) {
		f = src.tableFormat()
	}
	if f == nil {
		return nil
	}
	return (&reading{src: src, format: f}).describe(formats, src.opts.Format, 0)
}

// unwrap takes envelopes off for as long as it finds one, and returns the innermost
// text that is in one of the formats, or nil.
func unwrap(src *source, among []*format) (found *reading) {
	var around []*envelope
	for {
		if f := src.format(among); f != nil && (found == nil || found.yieldsTo(f, src)) {
			found = &reading{envelopes: around, src: src, format: f, wrapped: around != nil}
		}
		afterTime := len(around) > 0 && around[len(around)-1].name == timeEnvelope && (found == nil || found.format.style != logged)
		e := src.envelope(afterTime)
		if e == nil || len(around) == maxEnvelopes {
			return found
		}
		around = append(around, e)
		src = e.unwrapAll(src)
	}
}

// yieldsTo reports whether what was found gives way to a format further in. A server's
// line and a table's row may themselves begin like an envelope, as with a time.
func (how *reading) yieldsTo(f *format, inner *source) bool {
	if how.format.isTable {
		outer := how.src
		return f.isTable && inner.header.Known > outer.header.Known && inner.lines[inner.header.Index].number == outer.lines[outer.header.Index].number
	}
	return f == how.format || how.format == jsonFormat || how.format == logfmtFormat
}

// describe finds what the columns mean, and how to read the records' messages. forced
// is as for newSchema, and depth counts the exports that carry these records.
func (how *reading) describe(among []*format, forced string, depth int) *reading {
	if how == nil {
		return nil
	}
	how.schema = newSchema(how.src, how.format, forced)
	how.wrapped = how.wrapped || depth > 0
	var lines []line
	r := newRecordReader(how.schema, &output{})
	r.messages.parse = func(l line) error {
		l.export = new(*l.export)
		lines = append(lines, l)
		return nil
	}
	if how.style != typed || depth == maxEnvelopes {
		return how
	}
	how.src.try(how.format.newParser(how.src, r), r)
	if lines == nil {
		return how
	}
	src := newSource(how.opts, lines)
	how.messages = unwrap(src, among).describe(among, "", depth+1)
	if how.messages != nil {
		var found output
		src.try(how.messages.newParser(&found))
		how.isExport = slices.ContainsFunc(found.requests, func(r Request) bool {
			return r.Address.IsValid() || r.Person != "" || r.Application != ""
		})
	}
	for inner := how.messages; inner != nil; inner = inner.messages {
		inner.readers = nil // what a trial read does not count
	}
	// A table or a document would take every message as part of itself. The likeliest
	// requests among later messages are an access log's lines.
	if !how.isExport && (how.messages == nil || how.messages.ordered()) {
		how.messages = (&reading{src: src, format: among[slices.IndexFunc(among, func(f *format) bool { return f.fits != nil })]}).describe(among, "", depth+1)
	}
	return how
}

// ordered reports whether a line's meaning may depend on earlier lines. If not, chunks
// of the file are parsed in parallel.
func (how *reading) ordered() bool {
	return how != nil && (how.format.fits == nil || how.src.document || how.messages.ordered() ||
		slices.ContainsFunc(how.envelopes, func(e *envelope) bool { return e.joins }))
}

// check returns an error if the file would be misread.
func (how *reading) check() (err error) {
	for ; how != nil && err == nil; how = how.messages {
		if how.format.check != nil {
			err = how.format.check(how.src)
		}
	}
	return err
}

// newParser joins the parsers of the envelopes, the format and the messages. It also returns
// the reader of the format's records.
func (how *reading) newParser(out *output) (parser, *recordReader) {
	r := newRecordReader(how.schema, out)
	how.readers = append(how.readers, r)
	records := how.format.newParser(how.src, r)
	if how.messages != nil {
		r.messages, _ = how.messages.newParser(out)
	}
	p := parser{parse: records.parse, end: func() {
		records.finish()
		r.messages.finish()
	}}
	if how.wrapped {
		// A collector gathers a program's other output too, which is not broken.
		p.parse = func(l line) error {
			err := records.parse(l)
			otherService := how.opts.Service != "" && l.service != "" && l.service != how.opts.Service
			if _, foreign := errors.AsType[foreignLine](err); foreign && (otherService || !mentionsRequest(l.text)) {
				return errNoRequest
			}
			return err
		}
	}
	for _, e := range slices.Backward(how.envelopes) {
		p = e.around(p, out)
	}
	return p, r
}
