// Package meter finds what an answer has cost as it streams past, in a fixed amount of memory:
// numbers in its headers, its JSON or the JSON of its events, or a language model's tokens.
package meter

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/plan"
)

// A Certainty says how far a cost can be trusted.
type Certainty uint8

// The certainties.
const (
	Absent  Certainty = iota // the answer has none of the numbers
	AtLeast                  // the real cost may be more, so nothing should be refunded
	Exact
)

// A Meter reads one answer. The nil Meter reads nothing.
//
//	body ── inflate ── events or frames ── scanner ─┬─ found: each source's text
//	        if coded   if it has them               └─ llm: tokens, and the terminal event
type Meter struct {
	res     *http.Response
	sources []plan.Source
	found   []string // by source
	llm     llmReader
	json    *scanner // nil if no source is in the body
	write   func([]byte)
	pullers []*puller // outermost first
	// isJSON is false if the answer does not say that it is. It could then be text
	// that the caller chose, and that only looks like a report of a low cost.
	isJSON, isStream, whole bool
}

// New returns a Meter for res, whose headers it reads at once. Give it the body,
// call End if that was all of it, and then Close.
func New(res *http.Response, sources []plan.Source) *Meter {
	m := &Meter{res: res, sources: sources, found: make([]string, len(sources))}
	inBody, readsTokens := false, false
	for i, s := range sources {
		if s.Header != "" {
			m.found[i] = strings.Join(res.Header.Values(s.Header), ",")
		}
		inBody, readsTokens = inBody || s.Header == "", readsTokens || s.LLM
	}
	if !inBody {
		return m
	}
	paths := terminalPaths
	if readsTokens {
		paths = llmPaths
		m.llm.readHeaders(res.Header)
	}
	// Each source's path follows those, and is nil for one that has none.
	own := len(paths)
	if slices.ContainsFunc(sources, func(s plan.Source) bool { return s.Path != nil }) {
		paths = slices.Clip(paths)
		for _, s := range sources {
			paths = append(paths, s.Path)
		}
	}
	m.json = newScanner(paths, func(path int, text []byte) {
		if path < own {
			m.llm.read(path, text)
		} else {
			m.keep(path-own, text)
		}
	})
	if readsTokens {
		m.json.onText = m.llm.countText
	}
	m.connect()
	return m
}

// keep takes the latest value of a source, unless that is a 0 after a count.
func (m *Meter) keep(source int, text []byte) {
	if number, err := strconv.ParseFloat(string(text), 64); err != nil || number != 0 || m.found[source] == "" {
		m.found[source] = string(text)
	}
}

// connect puts in front of the scanner whatever the answer's headers call for.
func (m *Meter) connect() {
	media, _, _ := strings.Cut(strings.ToLower(m.res.Header.Get("Content-Type")), ";")
	m.write, m.isJSON, m.isStream = m.json.write, true, true
	switch {
	case strings.Contains(media, "event-stream"):
		m.write = (&events{json: m.json, terminal: &m.llm.terminal}).write
	case strings.Contains(media, "amazon.eventstream"):
		m.pull(m.readFrames)
	default:
		m.isJSON = strings.Contains(media, "json")
		m.isStream = strings.Contains(media, "ndjson") || strings.Contains(media, "jsonl")
		if strings.HasPrefix(media, "text/") {
			m.write = func(p []byte) {
				m.llm.plainBytes += int64(len(p))
				m.json.write(p)
			}
		}
	}
	if coding := codingOf(m.res.Header); coding != "" {
		m.pull(inflate(coding, m.write))
	}
}

func (m *Meter) pull(read pullFunc) {
	p := newPuller(read)
	m.write, m.pullers = p.write, slices.Insert(m.pullers, 0, p)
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

// IsStream reports whether the answer is a series of events.
func (m *Meter) IsStream() bool { return m != nil && m.isStream }

// HasEnded reports whether a stream has had its terminal event, and all its numbers before that.
func (m *Meter) HasEnded() bool {
	if m == nil || !m.isStream || !m.llm.terminal || m.json.depth > 0 {
		return false
	}
	for i, s := range m.sources {
		if s.LLM && !m.llm.reported() || !s.LLM && m.found[i] == "" {
			return false
		}
	}
	return true
}

// Close frees what the Meter holds. Later writes are ignored.
func (m *Meter) Close() {
	if m == nil || m.write == nil {
		return
	}
	m.write = nil
	for _, p := range m.pullers {
		m.whole = p.close() && m.whole
	}
	m.whole = m.whole || m.HasEnded()
}

// Whole reports whether a closed Meter was given all of the answer.
func (m *Meter) Whole() bool { return m != nil && m.whole }

// Sum adds up n of a closed Meter's sources, from the first.
func (m *Meter) Sum(first, n int) (int, Certainty) {
	sum, found, exact := 0.0, false, true
	for i := first; i < first+n; i++ {
		text := m.found[i]
		if name := m.sources[i].Header; name == "" {
			exact = exact && m.isJSON && m.whole
		} else if text == "" {
			text = m.res.Trailer.Get(name)
		}
		number, usable := parseCost(text)
		found, exact = found || text != "", exact && usable && number == math.Ceil(number)
		if usable {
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

func parseCost(text string) (number float64, usable bool) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return number, err == nil && number >= 0 && number <= algorithm.MaxQuota && !strings.ContainsAny(text, "xX_")
}
