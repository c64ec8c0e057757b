package logs

import (
	"cmp"
	"errors"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"
)

// A reader remembers the meaning of maxBindings names, of up to maxName bytes, and of as
// many again that mean something.
const (
	maxBindings = 4096
	maxName     = 256
)

// A binding is one of a file's columns.
type binding struct {
	name     string // as the log spells it
	meanings []meaning
	columns  columnSet // of the meanings
	fields   []string  // those of --field that name it
	decimal  byte      // the mark of its decimals, or 0 if its values do not show one
	saysUTC  bool      // its name does, as in "timestamp [UTC]"
	values   []string  // gathered by a survey
}

// A record is the values of one line, row, object or span, by meaning.
type record struct {
	value  [columnCount]string
	from   [columnCount]*meaning // of the column that gave each value
	filled columnSet
	named  bool // it is a row, or has one of requestColumns, if an empty one
	parts  []part

	collected     bool // its time is when a collector got it
	sampled, hops bool // as its dialect is, or that of the export that carried it
}

// A part is a value of colPart.
type part struct {
	value string
	from  *meaning
}

func (r *record) put(col column, value string, from *meaning) {
	r.value[col], r.from[col] = value, from
	r.filled |= 1 << col
}

// A recordReader turns records into requests, on one goroutine. For each record, a
// parser calls begin, then set for each of its values, and then end.
type recordReader struct {
	record
	line line // that the record is in

	out      *output
	schema   *schema
	opts     *settings
	messages parser // of the records' messages, if they are to be read

	trial     bool // only the start of the file is read, so its last line may be cut short
	surveying bool // values are gathered in their bindings, and make no requests
	records   int

	bindings map[string]*binding
	present  columnSet // those that some binding has
	times    timeParser
	utcTimes timeParser // for a column that says UTC, whatever --timezone does
	usage
}

func newRecordReader(s *schema, out *output) *recordReader {
	return &recordReader{
		out: out, schema: s, opts: s.opts, bindings: map[string]*binding{},
		times:    timeParser{order: s.opts.DateOrder, zone: s.opts.Zone},
		utcTimes: timeParser{order: s.opts.DateOrder, zone: time.UTC},
	}
}

func (r *recordReader) names() []string { return slices.Sorted(maps.Keys(r.bindings)) }

// bind finds what a name stands for.
func (r *recordReader) bind(name string) *binding {
	if b := r.bindings[name]; b != nil {
		return b
	}
	s, keys := r.schema, keysOf(name)
	b := &binding{name: strings.Clone(name), saysUTC: strings.HasSuffix(keys[0], "utc")}
	add := func(m meaning) {
		m.binding = b
		m.fractional = m.unit == time.Second && s.style == typed && m.part != "duration_s" && unitOfName(name) == 0 && all(s.sample[keys[0]], isDigits)
		b.meanings = append(b.meanings, m)
		b.columns |= 1 << m.column
	}
	usual, isUsual := s.usual(name)
	for _, m := range r.opts.mappings {
		rank := rankRespelled
		if m.name == name {
			rank = rankTyped
		} else if m.folded == "" || !slices.Contains(keys, m.folded) {
			continue
		}
		add(meaning{column: m.column, rank: rank, unit: cmp.Or(m.unit, usual.unit, unitOfName(name)), part: m.field})
		b.fields = append(b.fields, m.field)
	}
	// A table's column that is renamed loses its usual meaning, but for the
	// address, which the edge still needs. Messages may hold further messages.
	renamed := b.columns&^(1<<colPart) != 0 && usual.column != colAddress && s.style != logged
	replaced := r.opts.given.has(usual.column) && (usual.column != colMessage || r.opts.off.has(colMessage))
	if isUsual && !renamed && !replaced {
		add(usual)
	}
	if b.columns&(1<<colCost|1<<colDuration|1<<colPart) != 0 {
		b.decimal = decimalMark(s.sample[keys[0]])
	}
	r.present |= b.columns
	if len(name) <= maxName && len(r.bindings) < maxBindings*(1+min(len(b.meanings), 1)) {
		r.bindings[b.name] = b
	}
	return b
}

// bindHeader takes the columns that every row will have. If they are not enough, it
// stops the reading at once.
func (r *recordReader) bindHeader(names []string, l line) []*binding {
	header := make([]*binding, len(names))
	r.present = 0
	for i, name := range names {
		header[i] = r.bind(name)
		r.present |= header[i].columns
	}
	r.offered = true
	if l.export == nil && !r.present.has(colMessage) {
		r.out.fail(r.schema.missingColumn(header, l.time != ""))
	}
	return header
}

// readRow reads the values of a header's columns, or of the first few.
func (r *recordReader) readRow(header []*binding, values []string, l line) error {
	r.begin(l)
	r.named = true
	for i, value := range values[:min(len(values), len(header))] {
		if value != "" && value != "-" { // in any style but weir's own, which has no rows
			r.set(header[i], value)
		}
	}
	return r.end()
}

func (r *recordReader) begin(l line) {
	r.line = l
	// Clearing the whole record would take a tenth of a line's time.
	for ; r.filled != 0; r.filled &= r.filled - 1 {
		col := bits.TrailingZeros64(uint64(r.filled))
		r.value[col], r.from[col] = "", nil
	}
	r.from[colTime], r.from[colMethod], r.from[colPath], r.from[colAddress], r.from[colDuration] = nil, nil, nil, nil, nil // which others stand in for
	r.named, r.collected, r.parts = false, false, r.parts[:0]
	r.sampled, r.hops = r.schema.sampled, r.schema.hops
}

// set gives the record a column's value, unless a better column has given one.
func (r *recordReader) set(b *binding, value string) {
	if len(b.meanings) == 0 && !r.surveying {
		return
	}
	r.named = r.named || b.columns&requestColumns != 0
	style := r.schema.style
	if style != verbatim {
		value = trimValue(value)
	}
	if value == "" || style == typed && isNull(value) {
		return
	}
	if r.surveying {
		b.values = append(b.values, value)
	}
	for i := range b.meanings {
		switch m := &b.meanings[i]; {
		case m.column == colPart:
			r.parts = append(r.parts, part{value, m})
		case m.column == colStatus && value[0] >= 'A' && value[0] <= 'z': // a word, such as a log level
		case !r.filled.has(m.column) || m.rank < r.from[m.column].rank:
			r.put(m.column, value, m)
		}
	}
}

// end deals with a record, which may be a request, may carry one in its message, or
// may be about something else. Its error is a parser's.
func (r *recordReader) end() error {
	r.records++
	if r.surveying {
		return nil
	}
	err := requestIf(r.named)
	if r.schema.accept != nil {
		err = r.schema.accept(r)
	}
	hasTarget := r.filled&(1<<colPath|1<<colRequest) != 0
	// A store that has parsed the message may have added to it, so that is preferred.
	if r.filled.has(colMessage) && r.messages.parse != nil && (err != nil || !hasTarget || r.filled.count(callerColumns, 1<<colMethod|1<<colStatus|1<<colRequest) < 2) {
		inMessage := r.readMessage()
		// An export's own columns, such as app and ip, describe the server.
		ownRequest := !r.schema.isExport || hasTarget || r.filled.has(colPerson) && errors.Is(inMessage, errNoRequest)
		if inMessage == nil || err != nil || !ownRequest {
			r.offered = r.offered || inMessage != nil && r.schema.accept == nil
			return inMessage
		}
	}
	if err != nil {
		r.offered = r.offered || r.schema.accept == nil // if all records are like this one, say which column is missing
		return err
	}
	if r.line.export != nil {
		if r.line.export.filled&(1<<colPerson|1<<colAddress) != 0 && !hasTarget {
			return errNoRequest // the message is a remark on its record's request
		}
		r.inherit(r.line.export)
	}
	return r.emit()
}

// readMessage passes on the lines of the record's message. It returns nil if any
// was taken, and otherwise the best reason why not.
func (r *recordReader) readMessage() error {
	result := errNoRequest
	for inner := range eachLine(r.value[colMessage], 0) {
		inner.number, inner.time, inner.export = r.line.number, r.line.time, &r.record
		inner.copies = r.line.copies
		inner.service = cmp.Or(r.value[colService], r.line.service)
		if err := r.messages.parse(inner); errors.Is(result, errNoRequest) {
			result = err
		} else if !errors.Is(err, errNoRequest) {
			r.out.report(inner, err)
		}
	}
	return result
}

// inherit fills the record's gaps from the record of an export that carried it.
func (r *recordReader) inherit(export *record) {
	r.sampled, r.hops = r.sampled || export.sampled, r.hops || export.hops
	r.parts = append(r.parts, export.parts...)
	r.collected = r.filled&timeColumns == 0
	var wanted columnSet = 1<<colPerson | 1<<colApplication | 1<<colTier | 1<<colCost | 1<<colDuration | 1<<colUserAgent
	for _, kind := range []columnSet{timeColumns, 1<<colAddress | 1<<colForwardedFor} {
		if r.filled&kind == 0 {
			wanted |= kind
		}
	}
	for col := range columnCount {
		if (export.filled &^ r.filled & (wanted | r.opts.given) &^ (1 << colMessage)).has(col) {
			r.put(col, export.value[col], export.from[col])
		}
	}
}

// emit adds the record's request to out. An error means a broken record.
func (r *recordReader) emit() error {
	if !r.wantsService() || r.filled.has(colEnvoyRules) { // no policy decides what Envoy's own files do
		r.out.Ignored++
		return nil
	}
	r.offered = true
	req := r.out.next()
	req.Sampled, req.UserAgent, req.copies = r.sampled, r.value[colUserAgent], r.line.copies
	r.setStatus(req)
	r.setTarget(req)
	r.setCaller(req)
	err := r.setTime(req)
	if err == nil {
		err = cmp.Or(r.setParts(req), r.setDecision(req))
	}
	if err != nil {
		r.out.requests = r.out.requests[:len(r.out.requests)-1]
		return err
	}
	if r.requests == 0 {
		r.out.add(&Summary{Notes: r.schema.notes})
	}
	if !req.AddedCost {
		r.countRequest(&r.record, req)
	}
	return nil
}

// wantsService counts the record's service, and reports whether --service
// allows it. Read says what is wrong if the count shows several, or not that one.
func (r *recordReader) wantsService() bool {
	want, service := r.opts.Service, r.line.service
	if own := r.value[colService]; r.hops || want != "" && r.present.has(colService) && (own == want || service != want) {
		service = cmp.Or(own, service)
	} else if service == "" {
		return true
	}
	if service != "" {
		r.out.countService(service, 1)
		r.out.hops = r.out.hops || r.hops
	}
	return want == "" || service == want
}
