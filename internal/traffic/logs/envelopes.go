package logs

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An envelope is what a collector puts around each line that a program wrote.
// The records of a log store's export are envelopes too, but they are read as
// JSON or a table first: see readMessage.
type envelope struct {
	name string // for people
	// open reports false for a line that is not in the envelope.
	open func(text string) (contents, bool)
	// joins says that the collector cuts long lines into pieces.
	joins bool
	// confirm, if set, must agree that a file's lines are in this envelope.
	confirm func(src *source) bool
}

// contents are what one envelope holds.
type contents struct {
	text, time, service string
	stream              string // within which pieces are joined
	partial             bool   // the rest of the line is in the stream's next envelope
}

// The patterns of times in envelopes. The syslog time has no year.
const (
	isoTime    = `\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?`
	syslogTime = `[A-Z][a-z]{2} +\d\d? (?:\d{4} )?\d\d:\d\d:\d\d(?:\.\d+)?`
	epochTime  = `\d{10}(?:\.\d+|\d{3})?`
	syslogTag  = `(?P<service>[^\s:\[{"=]+)(?:\[[^\s\]]*\])?:`

	// rfc5424Header goes up to the message's id, and may have a length in front.
	rfc5424Header = `(?:\d+ )?<\d+>1 (?:-|(?P<time>\S+)) \S+ (?:-|(?P<service>\S+)) \S+ `
	rfc5424Data   = `\[[^\s\]="]+(?: [^\s\]="]+="(?:[^"\\]|\\.)*")*\]`

	timeEnvelope = "a time"
)

// envelopes puts the particular before the general, since the first that fits is taken.
var envelopes = []*envelope{
	{name: "Docker's json-file", open: openDocker, joins: true, confirm: hasDockerEndings},
	{name: "CRI", open: prefix(`(?P<time>` + isoTime + `) (?P<stream>stdout|stderr) (?:F|(?P<partial>P))(?::\S*)?(?: |$)`), joins: true},
	{name: "syslog", open: prefix(rfc5424Header + `\S+ (?:-|(?:` + rfc5424Data + `)+)(?: \x{feff}?|$)`)},
	// Heroku's drains leave out the structured data that RFC 5424 requires.
	{name: "Heroku's drain", open: prefix(rfc5424Header + `- `)},
	// RFC 3164 parsers refuse much of what rsyslog, journalctl and Heroku write
	// in that likeness: a day with no padding, a zone with no colon, a long tag.
	{name: "syslog", open: prefix(`(?:<\d+>)?(?:[A-Z][a-z]{2} )??(?P<time>` + syslogTime + `|` + isoTime + `|` + epochTime + `) (?:[A-Z]{3,5} )??(?:[\w.-]+ |[\da-f:]+ )??` +
		`(?:` + syslogTag + `(?: |$)|(?P<text>last message repeated ))`)},
	{name: "syslog", open: prefix(`<\d{1,3}>`)},
	{name: "journald", open: prefix(`\[ *\d+\.\d+\] \S+ ` + syslogTag + ` `)},
	{name: "journald", open: prefix(` *MESSAGE=| *_*[A-Z][A-Z\d_]*=.*`)},
	{name: "Caddy's console format", open: openConsole},
	{name: "kubectl's prefix", open: prefix(`\[pod/[^\s/]+/(?P<service>[^\s\]]+)\](?: |$)`)},
	{name: "stern's prefix", open: prefix(`[a-z\d-]+-[a-z\d]{5} (?P<service>[a-z][a-z\d-]*) `)},
	{name: "Docker Compose's prefix", open: prefix(`(?P<service>[A-Za-z][\w.-]*?)(?:[-_]\d+|\.\w+\.\w+@\S+)? +\|(?: |$)`)},
	{name: "Ruby's logger", open: prefix(`[DIWEF], \[(?P<time>` + isoTime + `) #\d+\] +[A-Z]+ -- [^:]*: `)},
	{name: "Fluentd's time and tag", open: prefix(`(?P<time>` + isoTime + `)\t\S+\t`)},
	{name: timeEnvelope, open: prefix(`\[?(?P<time>` + isoTime + `|` + epochTime + `)\]?:?(?:[ \t]|$)`)},
	// The digits after a host's name are its port.
	{name: "grep's file name", open: prefix(`(?:\(standard input\)|(?:[A-Z]:\\)?[^\s:"'{\[<=,;|]*(?:[A-Za-z][\w-]*[./\\_]|[./\\_][\d.-]*[A-Za-z]|log)[^\s:"=,;|]*):` +
		`(?P<text>\D|\d+[^\d\s]|\d{6}|$)`)},
	{name: "grep's line number", open: prefix(`[1-9]\d*:`), confirm: hasLineNumbers},
	{name: "a host's name", open: prefix(`[A-Za-z][\w.-]*: `)},
}

// nameEnvelope is a stream's name or a level, on the lines that have one. Any
// word would pass, so it is only looked for after a time.
var nameEnvelope = &envelope{name: "a name", open: prefix(namePattern.String() + "|"), confirm: func(src *source) bool { return src.anyLine(namePattern.MatchString) }}

var namePattern = regexp.MustCompile(`^ *\[?\w[\w./$\[\]-]* +`)

// prefix opens an envelope that a pattern describes. Its groups are named after the
// fields of contents. The text begins with its group, or else after the match.
func prefix(pattern string) func(string) (contents, bool) {
	const longest = 400 // a limit on the text keeps the matcher quick
	re := regexp.MustCompile(`^(?:` + pattern + `)`)
	return func(text string) (contents, bool) {
		m := re.FindStringSubmatch(text[:min(len(text), longest)])
		if m == nil && len(text) > longest {
			m = re.FindStringSubmatch(text)
		}
		if m == nil {
			return contents{}, false
		}
		group := func(name string) string {
			if i := re.SubexpIndex(name); i >= 0 {
				return m[i]
			}
			return ""
		}
		return contents{text[len(m[0])-len(group("text")):], group("time"), group("service"), group("stream"), group("partial") != ""}, true
	}
}

func openDocker(text string) (contents, bool) {
	if !strings.HasPrefix(text, `{"log":`) || !isValidJSON(text) {
		return contents{}, false
	}
	object := gjson.Parse(text)
	log, whole := strings.CutSuffix(object.Get("log").Str, "\n")
	stream := object.Get("stream").Str
	return contents{text: log, time: object.Get("time").Str, stream: stream, partial: !whole}, stream != ""
}

// hasDockerEndings tells Docker's files from those of collectors that keep its
// keys but drop the line endings, where every line would seem to be a piece.
func hasDockerEndings(src *source) bool {
	return src.anyLine(func(text string) bool { return strings.HasSuffix(gjson.Get(text, "log").Str, "\n") })
}

// openConsole reads the time, level, logger and message that come before the JSON,
// with a tab after each.
func openConsole(text string) (contents, bool) {
	before, _, ok := strings.Cut(text, "\t{")
	words := strings.SplitN(before, "\t", 6)
	if !ok || len(words) < 3 || len(words) > 5 || !isStamp(words[0]) {
		return contents{}, false
	}
	if logger := words[2]; strings.HasPrefix(logger, "http.") && !strings.HasPrefix(logger, "http.log.access") {
		return contents{}, true // errors and debugging repeat the request
	}
	return contents{text: text[len(before)+1:], time: words[0]}, true
}

var hourPattern = regexp.MustCompile(`^\d\d?:\d\d:\d\d($|[^:\d])`)

// hasLineNumbers tells numbers, which rise, from an hour or the first group of an IPv6
// address, which repeat. They start again with each file.
func hasLineNumbers(src *source) bool {
	previous, rises, addresses := 0, 0, 0
	for _, l := range src.lines {
		word, _ := cutWord(l.text)
		if hourPattern.MatchString(word) {
			return false
		}
		digits, _, _ := strings.Cut(word, ":")
		if digitsValue(digits) > previous {
			rises++
		}
		if len(digits) == 4 && peerAddress(word).IsValid() {
			addresses++
		}
		previous = digitsValue(digits)
	}
	n := len(src.lines)
	return (2*rises > n || addresses == 0 && rises > 1) && (addresses < n || rises == n && n > 8)
}

// envelope returns the first that half of the lines are in, or nil.
func (s *source) envelope(afterTime bool) *envelope {
	for _, lines := range slices.CompactFunc([][]line{s.lines[:min(len(s.lines), voters)], s.requests}, slices.Equal) {
		for _, e := range append(slices.Clip(envelopes), nameEnvelope) {
			inside := count(lines, func(l line) bool {
				_, ok := e.open(l.text)
				return ok
			})
			if inside > 0 && 2*inside >= len(lines) && (e.confirm == nil || e.confirm(s)) && (e != nameEnvelope || afterTime) {
				return e
			}
		}
	}
	return nil
}

// unwrapAll returns what the envelope holds at the start of a file.
func (e *envelope) unwrapAll(src *source) *source {
	var lines []line
	src.try(e.around(parser{parse: func(l line) error {
		lines = append(lines, l)
		return nil
	}}, &output{}), &recordReader{})
	return newSource(src.opts, lines)
}

// repeatPattern is what a syslog daemon writes in place of a line that comes again.
// rsyslog gives the line, and others mean the one before.
var repeatPattern = regexp.MustCompile(`^(?:message repeated ([1-9]\d{0,5}) times: \[ ?(.*)\]|last message repeated ([1-9]\d{0,5}) times?)$`)

var errRepeatsUnknown = errors.New("it repeats a line that was not read with it")

// around returns a parser that takes the envelope off for next.
func (e *envelope) around(next parser, out *output) parser {
	var (
		pieces   joiner
		previous line
	)
	pass := func(l line) error {
		if strings.HasPrefix(strings.TrimPrefix(l.text, "last "), "message repeated ") {
			if m := repeatPattern.FindStringSubmatch(strings.TrimSpace(l.text)); m != nil {
				l.text, l.copies = m[2], int32(digitsValue(m[1]+m[3])-1)
				if m[3] != "" && (previous.number == 0 || previous.number != l.number-1) {
					return errRepeatsUnknown
				} else if m[3] != "" {
					l.text, l.service = previous.text, previous.service
				}
			}
		}
		l.trim()
		previous = l
		if l.text == "" {
			return nil
		}
		return next.parse(l)
	}
	notInside := foreignLine("not in " + e.name + ", as the file's other lines are")
	return parser{
		parse: func(l line) error {
			c, ok := e.open(l.text + strings.Repeat(" ", int(l.spaces)))
			switch {
			case !ok && mentionsRequest(l.text):
				return notInside
			case !ok:
				return errNoRequest
			}
			l.text, l.time, l.service = c.text, cmp.Or(c.time, l.time), cmp.Or(c.service, l.service)
			if whole, err := pieces.join(&l, c); !whole {
				return err
			}
			return pass(l)
		},
		end: func() {
			for _, p := range pieces {
				p.first.text = string(p.text)
				out.report(p.first, pass(p.first))
			}
			next.finish()
		},
	}
}
