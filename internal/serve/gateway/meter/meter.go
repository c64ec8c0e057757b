// Package meter finds numbers in an answer as it streams past, in a fixed amount
// of memory: in its headers, in its JSON, or in the JSON of its events.
package meter

import (
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/plan"
)

// A Certainty says how far a sum can be trusted.
type Certainty uint8

// The certainties.
const (
	Absent  Certainty = iota // the answer has none of the numbers
	AtLeast                  // the real cost may be more, so nothing should be refunded
	Exact
)

// A Meter reads one answer. The nil Meter reads nothing.
type Meter struct {
	res     *http.Response
	sources []plan.Source
	inHead  []string // by source
	json    *scanner // nil if no source is in the body
	write   func([]byte)
	inflate *inflater // nil unless the body is compressed
	// isJSON is false if the answer does not say that it is. It could then be text
	// that the caller chose, and that only looks like a report of a low cost.
	isJSON, whole bool
}

// New returns a Meter for res, whose headers it reads at once. Give it the body,
// call End if that was all of it, and then Close.
func New(res *http.Response, sources []plan.Source) *Meter {
	m := &Meter{res: res, sources: sources, inHead: make([]string, len(sources))}
	for i, s := range sources {
		if s.Header != "" {
			m.inHead[i] = strings.Join(res.Header.Values(s.Header), ",")
		} else if m.json == nil {
			m.json = newScanner(sources)
		}
	}
	if m.json == nil {
		return m
	}
	media, _, _ := strings.Cut(strings.ToLower(res.Header.Get("Content-Type")), ";")
	if m.write, m.isJSON = m.json.write, strings.Contains(media, "json"); strings.Contains(media, "event-stream") {
		m.write, m.isJSON = (&events{json: m.json}).write, true
	}
	if encoding := strings.ToLower(strings.Join(res.Header.Values("Content-Encoding"), ",")); encoding != "" && encoding != "identity" {
		m.inflate = newInflater(encoding, m.write)
		m.write = m.inflate.write
	}
	return m
}

// Write reads the next part of the body.
func (m *Meter) Write(p []byte) {
	if m != nil && m.write != nil && len(p) > 0 {
		m.write(p)
	}
}

// End says that the body has come whole.
func (m *Meter) End() {
	if m != nil {
		m.whole = true
	}
}

// Close frees what the Meter holds. Later writes are ignored.
func (m *Meter) Close() {
	if m == nil {
		return
	}
	if m.write = nil; m.inflate != nil {
		m.whole = m.inflate.close() && m.whole
	}
}

// Whole reports whether a closed Meter was given all of the answer.
func (m *Meter) Whole() bool { return m.whole }

// Sum adds up n of a closed Meter's sources, from the first.
func (m *Meter) Sum(first, n int) (int, Certainty) {
	sum, found, exact := 0.0, false, true
	for i := first; i < first+n; i++ {
		text := m.inHead[i]
		if name := m.sources[i].Header; name == "" {
			text, exact = string(m.json.found[i]), exact && m.isJSON && m.whole
		} else if text == "" {
			text = m.res.Trailer.Get(name)
		}
		number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		usable := err == nil && number >= 0 && number <= algorithm.MaxQuota && !strings.ContainsAny(text, "xX_")
		if found, exact = found || text != "", exact && usable && number == math.Ceil(number); usable {
			sum += math.Ceil(number)
		}
	}
	cost := int(min(sum, algorithm.MaxQuota, math.MaxInt))
	switch {
	case exact:
		return cost, Exact
	case found:
		return cost, AtLeast
	default:
		return 0, Absent
	}
}
