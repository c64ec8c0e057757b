package logs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxListed = 200 // names in an error
	// maxUndated requests, about 300 MB, may wait for a date that shows
	// whether the day or the month comes first.
	maxUndated = 1_000_000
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

// An undated request has its day-first time, and waits with the other.
type undated struct {
	Request
	monthFirst int64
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
		case "-", "null", "NULL", `\N`:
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
	}
	r.setAddress(&req, out)
	if err := r.setDecision(&req); err != nil {
		return err
	}
	if s.wholeSecond && strings.Count(text, ":") == 1 {
		out.note("Some times have no seconds, so a minute's requests seem to arrive at once. Export them again with seconds.")
	}
	r.addInOrder(req, s, text, out)
	return nil
}

// stamp returns the request's start, and the text that gave it.
func (r *recordReader) stamp() (stamp, string, error) {
	parse := func(text string) (stamp, error) { return parseStamp(text, r.opts.DateOrder, r.opts.Zone) }
	text, date, end := r.value[colTime], r.value[colDate], r.value[colEndTime]
	colon := strings.IndexByte(text, ':')
	switch {
	case end != "" && !r.mapped(colTime) && r.rank[colTime] != rankUsual:
		s, err := parse(end)
		took := seconds(r.value[colDuration])
		if s.at = s.at.Add(-took); s.ambiguous() {
			s.monthFirst = s.monthFirst.Add(-took)
		}
		return s, end, err
	case text == "" && date == "":
		return stamp{}, "", errors.New("no time")
	case date != "" && (colon == 1 || colon == 2):
		text = date + " " + text
	case text == "", colon < 0 && strings.Contains(date, ":") && !r.mapped(colTime) && len(text) < 9:
		text = date // beside a full date, a short "time" is how long it took
	}
	s, err := parse(text)
	return s, text, err
}

// seconds reads 0.25 or "250ms". What is not a likely duration counts as none.
func seconds(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if n, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && n >= 0 && n < 1e6 {
		d, err = time.Duration(math.Round(n*1e9)), nil
	}
	if err != nil || d < 0 || d > 1e6*time.Second {
		return 0
	}
	return d
}

// wholeNumber also reads 200.0 and 200,00, as data frames and spreadsheets write.
func wholeNumber(text string) (int, bool) {
	if i := strings.IndexAny(text, ".,"); i > 0 && len(text)-i <= 3 && strings.Trim(text[i+1:], "0") == "" {
		text = text[:i]
	}
	if text == "" {
		return 0, false
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

var roundedIDPattern = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

func tidyID(id string, out *output) string {
	if strings.Contains(id, "E+") && roundedIDPattern.MatchString(id) {
		out.note("Some ids look like 1.23457E+17: a spreadsheet rounded them, so different callers may count as one. Export them again as text.")
	}
	return id
}

// tidyTarget finds the method, host and path in whichever column has them.
func (r *recordReader) tidyTarget(req *Request) {
	for _, line := range []string{req.Path, r.value[colRequest]} {
		method, target, ok := strings.Cut(line, " ")
		if !ok || strings.Contains(method, "/") {
			method, target = "", line
		} else if i := strings.LastIndex(target, " HTTP/"); i >= 0 {
			target = target[:i]
		}
		if !strings.HasPrefix(target, "/") && !strings.Contains(target, "://") {
			if isHTTPMethod(line) {
				req.Method = cmp.Or(req.Method, line)
			}
			continue
		}
		req.Method = cmp.Or(req.Method, method)
		if req.Path == "" || req.Path == line {
			req.Path = target
		}
	}
	req.Method = strings.ToUpper(req.Method)
	if i := strings.IndexAny(req.Path, "?#"); i >= 0 {
		req.Path = req.Path[:i]
	}
	if scheme, rest, ok := strings.Cut(req.Path, "://"); ok && !strings.Contains(scheme, "/") {
		host, path, _ := strings.Cut(rest, "/")
		req.Host, req.Path = cmp.Or(req.Host, host[strings.LastIndexByte(host, '@')+1:]), "/"+path
	}
	if req.Path != "" && req.Path[0] != '/' && req.Path != "*" {
		req.Path = "/" + req.Path
	}
}

func isHTTPMethod(s string) bool {
	switch s {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
		return true
	}
	return false
}

// setAddress takes the last of a list of addresses as the peer.
func (r *recordReader) setAddress(req *Request, out *output) {
	peer, forwarded := r.value[colAddress], r.value[colForwardedFor]
	if peer == "" {
		peer, forwarded = forwarded, ""
	}
	if i := strings.LastIndexByte(peer, ','); i >= 0 {
		peer, forwarded = strings.TrimSpace(peer[i+1:]), cmp.Or(forwarded, peer[:i])
	}
	if peer == "" {
		return
	}
	address, err := netip.ParseAddr(strings.Trim(peer, "[]"))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(peer)
		address = withPort.Addr()
	}
	req.Address = address.Unmap().WithZone("")
	if !address.IsValid() && req.Person == "" && req.Application == "" {
		out.note("Some addresses are not IP addresses. If that column names the caller, give it as --field person=NAME.")
	}
	if forwarded != "" && forwarded != req.Address.String() {
		req.ForwardedFor = forwarded
	}
}

// setDecision keeps what the caller chose, and drops what a policy worked out,
// since a replay may be under another policy.
func (r *recordReader) setDecision(req *Request) error {
	v := &r.value
	is := func(col column) bool { return strings.EqualFold(v[col], "true") }
	if !is(colTierAssigned) {
		req.Tier = v[colTier]
	}
	if is(colCategoryGiven) || req.Path == "" || r.mapped(colCategory) {
		req.Category = v[colCategory]
	}
	if v[colCost] != "" && (is(colCostGiven) || v[colSeq] == "" || r.mapped(colCost)) {
		var ok bool
		if req.Cost, ok = wholeNumber(v[colCost]); !ok {
			return fmt.Errorf("the cost %.40q is not a whole number", v[colCost])
		}
	}
	req.Node, req.Preflight = v[colNode], is(colPreflight)
	if v[colSeq] != "" || v[colEdgeSeq] != "" {
		seq, err := strconv.ParseUint(cmp.Or(v[colSeq], "0"), 10, 32)
		edgeSeq, edgeErr := strconv.ParseUint(cmp.Or(v[colEdgeSeq], "0"), 10, 32)
		if err != nil || edgeErr != nil {
			return errors.New("seq or edge_seq is not a whole number")
		}
		req.Seq, req.EdgeSeq = uint32(seq), uint32(edgeSeq)
	}
	if v[colEdgeTime] != "" {
		s, err := parseStamp(v[colEdgeTime], r.opts.DateOrder, r.opts.Zone)
		if err != nil {
			return err
		}
		if at := s.at.UnixMilli(); at != req.Time {
			req.EdgeTime = at
		}
	}
	return nil
}

// addInOrder holds requests back from the first date whose day and month could
// be swapped until a date shows which comes first.
func (r *recordReader) addInOrder(req Request, s stamp, text string, out *output) {
	r.swappable = r.swappable || s.swappable
	if s.proves != "" && s.proves != r.order {
		if r.order != "" {
			out.fail(fmt.Errorf("the dates %q and %q put day and month in different orders. Give --date-order dmy or --date-order mdy to keep one kind", r.proof, text))
			return
		}
		r.order, r.proof = s.proves, strings.Clone(text)
		for _, u := range r.undated {
			if r.order == "mdy" {
				u.Time = u.monthFirst
			}
			out.add(u.Request)
		}
		r.undated = nil
	}
	monthFirst := req.Time
	if s.ambiguous() {
		monthFirst = s.monthFirst.UnixMilli()
	}
	if r.order == "" && (s.ambiguous() || r.undated != nil) {
		r.firstUndated = cmp.Or(r.firstUndated, text)
		// Without a stream, no other chunk's dates can be seen from here.
		if r.undated = append(r.undated, undated{req, monthFirst}); len(r.undated) > maxUndated || out.deliver == nil {
			out.fail(r.dateOrderError())
		}
		return
	}
	if r.order == "mdy" {
		req.Time = monthFirst
	}
	out.add(req)
}

func (r *recordReader) dateOrderError() error {
	return fmt.Errorf("day and month could be swapped in dates such as %q. Give --date-order dmy or --date-order mdy", r.firstUndated)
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
	have := "The columns are: " + sortedList(r.names)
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

func sortedList(set map[string]bool) string {
	return printable(strings.Join(slices.Sorted(maps.Keys(set)), ", "))
}
