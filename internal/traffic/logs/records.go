package logs

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
)

const (
	maxListed = 200 // names in an error
	fewListed = 30  // past this many, they are shortened
)

// A record is the values of one row, object or span, by meaning.
type record struct {
	value [columnCount]string
	rank  [columnCount]int
	named bool // it has a column that only a request would have, if an empty one
}

// A recordReader turns one file's records into requests, and remembers what it
// takes to explain a file that lacks a column.
type recordReader struct {
	record
	opts       *Options
	vocabulary vocabulary
	mappings   []mapping

	sampled  bool // the records are spans
	hops     bool // one request may be recorded by several services
	verbatim bool // the values are weir's own, so "-" is a name like any other

	present  [columnCount]bool
	names    map[string]bool
	services map[string]bool
	offered  bool // some record might have been a request

	order, proof string // as the dates have shown it, and the date that did
	swappable    bool   // some date had its year last
	undated      []undated
	firstUndated string
}

func newRecordReader(opts *Options, v vocabulary) (*recordReader, error) {
	mappings, err := parseMappings(opts.Fields)
	if err == nil && !slices.Contains([]string{"", "dmy", "mdy"}, opts.DateOrder) {
		err = fmt.Errorf("--date-order %q is not dmy or mdy", opts.DateOrder)
	}
	return &recordReader{opts: opts, vocabulary: v, mappings: mappings, names: map[string]bool{}, services: map[string]bool{}}, err
}

func (r *recordReader) mapped(col column) bool {
	return slices.ContainsFunc(r.mappings, func(m mapping) bool { return m.column == col })
}

// meanings appends what a name stands for. short is the folded name without
// its wrappers, such as "attributes.", and the end of folded.
func (r *recordReader) meanings(found []meaning, name, folded, short []byte) []meaning {
	for i := range r.mappings {
		m := &r.mappings[i]
		switch {
		case m.name == string(name):
			found = append(found, meaning{m.column, rankTyped})
		case m.folded != "" && (m.folded == string(folded) || m.folded == string(short)):
			found = append(found, meaning{m.column, rankRespelled})
		default:
			continue
		}
		m.matched = true
	}
	m, ok := r.vocabulary[string(short)]
	if !ok && len(short) < len(folded) {
		m, ok = r.vocabulary[string(folded)]
	}
	// A column that --field gave a meaning loses its usual one, but for the
	// address, which the edge still needs.
	if ok && !r.mapped(m.column) && (len(found) == 0 || m.column == colAddress) {
		found = append(found, m)
	}
	for _, m := range found {
		r.present[m.column] = true
	}
	if len(r.names) < maxListed && len(name) > 0 && !r.complete() && !r.names[string(name)] {
		r.names[excerpt(string(name))] = true
	}
	return found
}

// offer sets a column, unless a better name has already given it a value.
func (r *recordReader) offer(m meaning, value string) {
	r.named = r.named || m.column >= colMethod && m.column <= colCategory && m.column != colHost && m.column != colStatus
	if !r.verbatim {
		switch value = strings.TrimSpace(value); value {
		case "-", "null", "NULL", `\N`, "NaN", "N/A", "n/a", "#N/A":
			return
		}
	}
	if value == "" || r.rank[m.column] != 0 && r.rank[m.column] <= m.rank {
		return
	}
	if m.column == colStatus && (value[0] < '0' || value[0] > '9') {
		return // a log level
	}
	r.value[m.column], r.rank[m.column] = value, m.rank
}

func (r *recordReader) hasTime() bool {
	return r.present[colTime] || r.present[colDate] || r.present[colEndTime]
}

func (r *recordReader) hasIdentity() bool {
	return r.present[colPerson] || r.present[colApplication] || r.present[colAddress] || r.present[colForwardedFor] || r.present[colSeq]
}

// complete reports whether every column that is needed has been seen.
func (r *recordReader) complete() bool {
	return r.hasTime() && r.hasIdentity() && !slices.ContainsFunc(r.mappings, func(m mapping) bool { return !m.matched })
}

var accessLinePattern = regexp.MustCompile(`^(\S+) \S+ (.*?) \[[^\]]+\] "([A-Z]+ [^"]*)" (\d{3})\b`)

// unpackMessage finds the request of a record that wraps an access log's line.
func (r *recordReader) unpackMessage() {
	if r.value[colMessage] == "" || r.value[colPath] != "" {
		return
	}
	if m := accessLinePattern.FindStringSubmatch(r.value[colMessage]); m != nil {
		for i, col := range []column{colAddress, colPerson, colRequest, colStatus} {
			if !r.mapped(col) {
				r.offer(meaning{col, math.MaxInt}, m[i+1])
				r.present[col] = true
			}
		}
	}
}

// emit adds the record's request to out. An error means a broken record.
func (r *recordReader) emit(out *output) error {
	v := &r.value
	if service := v[colService]; r.hops || r.opts.Service != "" && r.present[colService] {
		if service != "" && len(r.services) < maxServices && !r.services[service] {
			r.services[strings.Clone(service)] = true
		}
		if !out.service(service) {
			return nil
		}
	}
	r.offered = true
	s, text, err := r.stamp()
	if err != nil {
		return err
	}
	req := Request{
		Time: s.at.UnixMilli(), WholeSecond: s.wholeSecond, Sampled: r.sampled,
		Method: v[colMethod], Host: v[colHost], Path: v[colPath],
		Application: v[colApplication], Person: v[colPerson],
	}
	req.Status, _ = wholeNumber(v[colStatus])
	if !r.verbatim {
		r.tidyTarget(&req)
		req.Application, req.Person = tidyID(req.Application, out), tidyID(req.Person, out)
		if r.rank[colApplication] == keyRank {
			req.Application = hideKey(req.Application, out)
		}
	}
	r.setAddress(&req, out)
	if err := r.setDecision(&req, out); err != nil {
		return err
	}
	if s.wholeSecond && strings.Count(text, ":") == 1 {
		out.note("Some times have no seconds, so a minute's requests seem to arrive at once. Export them again with seconds.")
	}
	r.addInOrder(req, s, text, out)
	return nil
}

// finish reports what is wrong with the file as a whole.
func (r *recordReader) finish(out *output) error {
	switch {
	case out.err != nil:
		return out.err
	case r.undated != nil:
		return r.dateOrderError()
	case !r.offered:
		return nil
	}
	err := r.missingColumn()
	if err != nil && r.opts.Service == "" && len(r.services) > 1 {
		return fmt.Errorf("%w\nIt also holds several services. Pick one with --service: %s", err, sortedList(r.services))
	}
	return err
}

func (r *recordReader) missingColumn() error {
	have := "The columns are: " + sortedList(shortNames(r.names))
	for _, m := range r.mappings {
		if !m.matched {
			return fmt.Errorf("--field %s=%s matches no column. %s", fieldNames[m.column], printable(m.name), have)
		}
	}
	switch {
	case !r.hasTime():
		return fmt.Errorf("no column holds the time. Name it with --field time=NAME. %s", have)
	case !r.hasIdentity():
		return fmt.Errorf("no column holds an identity or an address, so there is nobody to count requests by. "+
			"Name one with --field person=NAME (or application=, or address=). %s", have)
	}
	return nil
}

// shortNames makes a long list readable. It drops Datadog's wrappers, which --field
// does not need, and lets one name stand for all of a host's tags.
func shortNames(names map[string]bool) map[string]bool {
	if len(names) <= fewListed {
		return names
	}
	short := map[string]bool{}
	for name := range names {
		if rest, wrapped := strings.CutPrefix(name, "attributes."); wrapped {
			name = strings.TrimPrefix(strings.TrimPrefix(rest, "attributes."), "custom.")
		}
		if strings.HasPrefix(name, "tags.") {
			name = "tags.NAME"
		}
		short[name] = true
	}
	return short
}

func sortedList(set map[string]bool) string {
	return printable(strings.Join(slices.Sorted(maps.Keys(set)), ", "))
}
