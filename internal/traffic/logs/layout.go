package logs

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/table"
)

// A textFormat is one whose lines are described as in nginx's log_format. A variable
// may name one of variableTests, as in ${status:status}. $_ is a value to pass over.
type textFormat struct {
	dialect
	layouts []string // the first that a line matches is taken
	time    string   // the variable that holds it
	// enough is the variable in which a line may end, or "" if it must have them all.
	enough  string
	escaped bool // values have the backslashes of nginx and Apache
	// foreign is the error for a line that matches no layout. Without it, the error names a variable.
	foreign foreignLine

	// tidy, if set, reworks a line's values, of which the first are those that tidied names.
	tidy   func(values []string) error
	tidied string
	others *regexp.Regexp // sound lines that are about something else

	rename   func(sample) spellings
	check    func(src *source) error
	shortCut func(parser, *recordReader) parser // for when there is no --field
}

// variableTests keep a layout that is nearly right from giving wrong values in silence.
var variableTests = map[string]func(string) bool{
	// Servers have several ways to say that they sent no response.
	"status": func(v string) bool { return len(v) == 3 && isDigits(v) || v == "0" || v == "-1" || isNull(v) },
	"number": func(v string) bool {
		return isNull(v) || isDigits(strings.TrimPrefix(v, "-")[:1]) && !strings.ContainsAny(v, " /:")
	},
	"none":     func(v string) bool { return v == "-" },
	"unquoted": func(v string) bool { return strings.IndexByte(v, '"') < 0 },
	"address":  func(v string) bool { return lastHop(v).IsValid() },
	"port":     func(v string) bool { return strings.Contains(v, ":") && !strings.Contains(v, " ") },
	"host":     func(v string) bool { return peerName(v) != "" || lastHop(v).IsValid() || strings.Trim(v, "_-") == "" },
	"scheme":   regexp.MustCompile(`^(https?|h2|grpcs|wss?)$`).MatchString,
}

var variablePattern = regexp.MustCompile(`\$(?:(\w+)|\{([\w-]+)(?::(\w+))?\})`)

// A layout is a compiled log_format string.
type layout struct {
	prefix    string
	variables []variable
}

type variable struct {
	name, after string
	column      int // among the format's
	// end returns the length of the value at the start of a text, or -1. A time has none: see timeEnd.
	end    func(text string) int
	valid  func(string) bool
	enough bool // the line may end in it
	runsOn bool // nothing parts it from the next
}

// compile adds the layout's variables to columns.
func (f *textFormat) compile(text string, columns *[]string) layout {
	between, all := variablePattern.Split(text, -1), variablePattern.FindAllStringSubmatch(text, -1)
	l, enough := layout{prefix: between[0]}, false
	for i, m := range all {
		name, after, last := m[1]+m[2], between[i+1], i == len(all)-1
		if slices.ContainsFunc(l.variables, func(v variable) bool { return v.name == name }) {
			name = "_" // the first has its value
		}
		*columns = addOnce(*columns, name, table.MaxColumns)
		enough = enough || name == f.enough
		v := variable{name: name, after: after, column: max(0, slices.Index(*columns, name)), valid: variableTests[m[3]], enough: enough}
		isTime := name == f.time || name == "time_local" || name == "time_iso8601"
		beforePath := after == "" && !last && strings.HasSuffix(all[i+1][1]+all[i+1][2], "uri") // as in $host$request_uri
		v.runsOn = after == "" && !last && (isTime || !beforePath)
		switch {
		case isTime && f.foreign == "" && !strings.HasPrefix(after, "]") && !strings.HasPrefix(after, `"`):
		case beforePath:
			v.end = func(s string) int { return strings.IndexByte(s, '/') }
		case after == "" && last && v.valid != nil: // more fields may follow
			v.end, v.enough = func(s string) int { return wordEnd(s, 0) }, true
		case after == "" && last:
			v.end = func(s string) int { return len(s) }
		case f.escaped && strings.HasPrefix(after, `"`):
			v.end = closingQuote
		case name == "remote_user" && after == " [":
			v.end = userEnd
		case name == "request" && after == " ":
			v.end = func(s string) int { return wordEnd(s, strings.Index(s, " HTTP/")+1) }
		case after == " ":
			v.end = func(s string) int { return wordEnd(s, 0) }
		default:
			v.end = func(s string) int { return strings.Index(s, after) }
		}
		l.variables = append(l.variables, v)
	}
	return l
}

// wordEnd finds a space that is not in a list of hops or upstreams, which hold ", " and " : ".
func wordEnd(s string, from int) int {
	for i := from; i < len(s); i++ {
		if s[i] == ' ' && (i == 0 || s[i-1] != ',') {
			if !strings.HasPrefix(s[i:], " : ") {
				return i
			}
			i += 2
		}
	}
	return -1
}

// userEnd finds the bracket of the time. A user's name can hold brackets too, but no bare quote.
func userEnd(s string) int {
	if strings.HasPrefix(s, "- [") && len(s) > 3 && s[3]-'0' <= 9 {
		return 1
	}
	if end := strings.Index(s, `] "`); end >= 0 && !strings.Contains(s[min(2, end):end], `"`) {
		return strings.LastIndex(s[:end], " [")
	}
	return strings.Index(s, " [")
}

// A splitter cuts lines into one value for each of a format's columns.
type splitter struct {
	*textFormat
	compiled []layout
	values   []string
	times    *timeParser
	lengths  []int // of each time in the line before, by column
}

func (s *splitter) split(text string) error {
	var failed string
	for i := range s.compiled {
		failed = s.match(&s.compiled[i], text)
		if failed == "" && s.tidy != nil {
			return s.tidy(s.values)
		} else if failed == "" {
			return nil
		}
	}
	if s.others != nil && s.others.MatchString(text) {
		return errNoRequest
	}
	return cmp.Or(s.foreign, foreignLine("it does not match --log-format at $"+failed))
}

// match returns the name of the variable at which the text parts from a layout, or "".
func (s *splitter) match(l *layout, text string) (failed string) {
	rest, more := strings.CutPrefix(text, l.prefix)
	if !more {
		return l.variables[0].name
	}
	clear(s.values)
	for i := 0; i < len(l.variables) && more; i++ {
		v, value, end := &l.variables[i], "", 0
		if v.end != nil {
			end = v.end(rest)
		} else {
			end = s.timeEnd(rest, v)
		}
		if end < 0 {
			value, more = strings.TrimSuffix(rest, `"`), false
		} else {
			value = rest[:end]
			rest, more = strings.CutPrefix(rest[end:], v.after)
		}
		if !more && !v.enough || v.valid != nil && !v.valid(value) {
			return v.name
		}
		s.values[v.column] = value
	}
	return ""
}

var (
	continuesTimePattern = regexp.MustCompile(`^ ([APap]\.?[Mm]|[+-]\d\d:?\d\d|UTC|GMT)\b`)
	// endsTimePattern keeps the word after a time from being taken for its zone.
	endsTimePattern = regexp.MustCompile(`(\d[Zz]|[APap]\.?[Mm]\.?|UTC|\b[A-Z]{1,4}T|Time\)|\d\[\w+/\w+\])$`)
)

// timeEnd returns the length of the time at the start of text, or -1. A time may hold
// the text that follows it, such as a space, so it is the longest that can be read.
func (s *splitter) timeEnd(text string, v *variable) int {
	const longest = 70
	after := cmp.Or(v.after, " ") // more fields may follow
	fits := func(end int) bool {
		if end < 1 || end > len(text) || end < len(text) && !strings.HasPrefix(text[end:], after) {
			return false
		}
		if t := text[:end]; t[end-1]-'0' > 9 && (!endsTimePattern.MatchString(t) || isHTTPMethod(t[strings.LastIndexByte(t, ' ')+1:])) {
			return false
		}
		// Any other error, such as a zone that is not known, is about a time.
		_, err := s.times.parse(text[:end])
		return !errors.Is(err, errNotTime) && !errors.Is(err, errNoTimeOfDay) && (s.names[colDate] != "" || !errors.Is(err, errNoDate))
	}
	// Where times differ in length, the last one's may leave "AM" or a zone behind.
	end := &s.lengths[v.column]
	if fits(*end) && (after != " " || !continuesTimePattern.MatchString(text[*end:min(*end+8, len(text))])) {
		return *end
	}
	for *end = min(len(text), longest); *end > 0; *end-- {
		if fits(*end) {
			return *end
		}
	}
	return -1
}

func (f *textFormat) format() *format {
	columns := strings.Fields(f.tidied + " _")
	var compiled []layout
	for _, text := range f.layouts {
		compiled = append(compiled, f.compile(text, &columns))
	}
	newSplitter := func(times *timeParser) *splitter {
		return &splitter{f, compiled, make([]string, len(columns)), times, make([]int, len(columns))}
	}
	f.style = logged
	return &format{
		dialect: f.dialect, rename: f.rename, check: f.check,
		fits: func(text string, opts *settings) bool {
			s := newSplitter(&timeParser{order: opts.DateOrder, zone: opts.Zone})
			if err := s.split(text); err != nil {
				return errors.Is(err, errNoRequest)
			}
			_, err := s.times.parse(s.values[slices.Index(columns, f.time)])
			return !errors.Is(err, errNotTime) && (f.names[colDate] != "" || !errors.Is(err, errNoDate))
		},
		newParser: func(_ *source, r *recordReader) parser {
			s := newSplitter(&r.times)
			var header []*binding
			p := parser{parse: func(l line) error {
				if err := s.split(l.text); err != nil {
					return err
				}
				// A format that no line is in adds no names to a message.
				if header == nil {
					header = r.bindHeader(columns, l)
				}
				if f.escaped && strings.IndexByte(l.text, '\\') >= 0 {
					for i, value := range s.values {
						s.values[i] = unescapeValue(value)
					}
				}
				return r.readRow(header, s.values, l)
			}}
			if f.shortCut != nil && len(r.opts.fields) == 0 && !r.surveying {
				return f.shortCut(p, r)
			}
			return p
		},
	}
}
