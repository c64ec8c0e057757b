package logs

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var nginxUsual = []usualColumns{
	{"method", []string{"request_method"}},
	{"path", []string{"document_uri", "uri", "request_uri"}},
	{"host", []string{"server_name", "http_host", "host"}},
	{"status", []string{"status"}},
	{"forwarded_for", []string{"proxy_add_x_forwarded_for", "http_x_forwarded_for"}},
	{"address", []string{"remote_addr"}},
}

var (
	nginxVariable  = regexp.MustCompile(`\$(?:\w+|\{\w+\})`)
	nginxDirective = regexp.MustCompile(`^(log_format\s+)?(?:[\w.-]+\s+)?(?:escape=(\w+)\s+)?['"]`)
	nginxPiece     = regexp.MustCompile(`^(?s:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(?:\s|#.*)*`)
	nginxEscapes   = strings.NewReplacer(`\t`, "\t", `\"`, `"`, `\'`, `'`, `\\`, `\`)
)

// unquoteLogFormat takes the string bare, or as it stands in nginx.conf.
func unquoteLogFormat(s string) (text, escape string) {
	s = strings.TrimSpace(s)
	m := nginxDirective.FindStringSubmatch(s)
	if m == nil {
		return nginxEscapes.Replace(s), ""
	}
	// `"$a" "$b"` is more likely a bare string than two pieces with nothing between.
	pasted := m[1] != ""
	rest := s[len(m[0])-1:]
	for piece := nginxPiece.FindStringSubmatch(rest); piece != nil; piece = nginxPiece.FindStringSubmatch(rest) {
		pasted = pasted || rest[0] == '\'' || strings.Count(piece[2], "$") > 1
		text, rest = text+piece[1]+piece[2], rest[len(piece[0]):]
	}
	if ended := strings.HasPrefix(rest, ";"); ended || pasted && rest == "" {
		return nginxEscapes.Replace(text), m[2]
	}
	return nginxEscapes.Replace(s), ""
}

// An nginxLayout is a compiled log_format string.
type nginxLayout struct {
	prefix    string
	variables []string
	after     []string // the text that follows each variable
	escaped   bool
	bindings  bindings

	time, took, request, status, user int // variables, or -1
}

func nginxFormat(opts *Options) (format, error) {
	l, err := compileLogFormat(opts)
	if err != nil {
		return format{}, fmt.Errorf("--log-format: %w", err)
	}
	return format{name: "log-format", lines: func(*source) (func() lineParser, error) { return l.newParser, nil }}, nil
}

func compileLogFormat(opts *Options) (*nginxLayout, error) {
	text, escape := unquoteLogFormat(opts.LogFormat)
	between := nginxVariable.Split(strings.TrimRight(text, " "), -1)
	l := &nginxLayout{prefix: between[0], escaped: escape != "none"}
	for i, name := range nginxVariable.FindAllString(text, -1) {
		name = strings.ToLower(strings.Trim(name, "${}"))
		// In $uri$is_args$args, the query is read, and dropped, with the path.
		if n := len(l.after); n > 0 && l.after[n-1] == "" && slices.Contains([]string{"is_args", "args", "query_string"}, name) {
			l.after[n-1] = between[i+1]
			continue
		}
		l.variables, l.after = append(l.variables, name), append(l.after, between[i+1])
	}
	find := func(names ...string) int {
		for _, name := range names {
			if i := slices.Index(l.variables, name); i >= 0 {
				return i
			}
		}
		return -1
	}
	l.time, l.took = find("msec", "time_iso8601", "time_local"), find("request_time")
	l.request, l.status, l.user = find("request"), find("status"), find("remote_user")
	if l.time < 0 {
		return nil, errors.New("it has no $time_local, $time_iso8601 or $msec. Give nginx's log_format string, in single quotes so that the shell leaves each $ alone")
	}
	usual := nginxUsual
	if find("remote_addr") < 0 {
		usual = append(slices.Clip(usual), usualColumns{"address", []string{"http_x_forwarded_for", "realip_remote_addr"}})
	}
	var err error
	if l.bindings, err = bind(l.variables, usual, opts.Fields); err != nil {
		return nil, err
	}
	needed := func(i int) bool { return l.bindings.uses(i) || i == l.time || i == l.took || i == l.request }
	for i := range len(l.variables) - 1 {
		if l.after[i] == "" && !l.endsAtPath(i) && (needed(i) || needed(i+1)) {
			return nil, fmt.Errorf("nothing separates $%s from $%s", l.variables[i], l.variables[i+1])
		}
	}
	return l, nil
}

// endsAtPath reports whether variable i is the first in $host$request_uri.
func (l *nginxLayout) endsAtPath(i int) bool {
	return l.after[i] == "" && i+1 < len(l.variables) && strings.HasSuffix(l.variables[i+1], "uri")
}

// valueEnd returns the length of variable i's value at the start of s, or -1.
func (l *nginxLayout) valueEnd(i int, s string) int {
	name, after := l.variables[i], l.after[i]
	from := 0 // the value is at least this long
	switch {
	case name == "time_local":
		return min(len(localLayout), len(s))
	case l.endsAtPath(i):
		return strings.IndexByte(s, '/')
	case after == "" && i == len(l.variables)-1:
		if i == l.time || i == l.took || i == l.status { // more fields may follow
			word, _ := cutWord(s)
			return len(word)
		}
		return len(s)
	case l.escaped && strings.HasPrefix(after, `"`):
		return closingQuote(s)
	case name == "request" && after == " " && !strings.HasPrefix(s, "- "):
		from = strings.Index(s, " HTTP/") + 1
	case name == "time_iso8601":
		from = min(len("2006-01-02T15:04:05+07:00"), len(s))
		if strings.HasSuffix(s[:min(from, 20)], "Z") {
			from = min(from, 20)
		}
	}
	for {
		n := strings.Index(s[from:], after)
		if n < 0 {
			return -1
		}
		// Lists of hops and upstreams hold ", " and " : ".
		switch end := from + n; {
		case after == " " && strings.HasSuffix(s[:end], ","):
			from = end + 1
		case after == " " && strings.HasPrefix(name, "upstream_") && strings.HasPrefix(s[end:], " : "):
			from = end + 3
		case name == "remote_user" && after == " [" && !startsWithDay(s[end+len(after):]) && l.variables[min(i+1, len(l.variables)-1)] == "time_local":
			from = end + 1 // the bracket is part of the name
		default:
			return end
		}
	}
}

func startsWithDay(s string) bool {
	return len(s) >= len(localLayout) && s[2] == '/' && s[6] == '/' && s[11] == ':'
}

func (l *nginxLayout) newParser() lineParser {
	values := make([]string, len(l.variables))
	mismatch := make([]error, len(l.variables))
	var clock localClock
	noteUser := l.user >= 0 && !l.bindings.uses(l.user)
	decode := verbatim
	if l.escaped {
		decode = unescapeValue
	}
	fail := func(i int) error {
		if mismatch[i] == nil {
			mismatch[i] = fmt.Errorf("it does not match --log-format at $%s", l.variables[i])
		}
		return mismatch[i]
	}
	return func(line string, out *output) error {
		rest, ok := strings.CutPrefix(line, l.prefix)
		if !ok {
			return fail(0)
		}
		for i := range values {
			end := l.valueEnd(i, rest)
			if end < 0 {
				return fail(i)
			}
			values[i] = rest[:end]
			if rest, ok = strings.CutPrefix(rest[end:], l.after[i]); !ok {
				return fail(i)
			}
		}
		r := Request{WholeSecond: true}
		switch value := values[l.time]; l.variables[l.time] {
		case "msec":
			r.Time, ok = secondsAsMillis(value)
			r.WholeSecond = false
		case "time_local":
			r.Time, ok = clock.parse(value)
		default:
			ok = setRFC3339(&r, value) == nil
		}
		if !ok {
			return fail(l.time)
		}
		// A layout that is nearly right must not give wrong numbers in silence.
		if l.status >= 0 && hasValue(values[l.status]) && (len(values[l.status]) > 3 || digitsValue(values[l.status]) < 0) {
			return fail(l.status)
		}
		if l.took >= 0 && hasValue(values[l.took]) {
			took, ok := secondsAsMillis(values[l.took])
			if !ok {
				return fail(l.took)
			}
			r.Time -= took
		}
		if l.request >= 0 {
			setRequestLine(&r, decode(values[l.request]))
		}
		if noteUser && hasValue(values[l.user]) {
			noteUser = false
			out.note(remoteUserNote)
		}
		l.bindings.apply(out.next(r), values, decode)
		return nil
	}
}
