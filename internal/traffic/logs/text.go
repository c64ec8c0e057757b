package logs

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// textFormats are the layouts that servers write as plain text.
var textFormats = []format{
	{name: "w3c", recognise: recogniseW3C, stream: readW3C},
	textFormat("combined", combinedColumns, newCombinedParser),
	textFormat("envoy", envoyColumns, newEnvoyParser),
	textFormat("alb", albColumns, newALBParser),
	{name: "common", lines: textFormat("", combinedColumns, newCombinedParser).lines},
}

// textFormat is a fixed layout, in which --field can name the given columns.
// One sound line is enough to recognise it.
func textFormat(name string, columns []string, newParser func(bindings) lineParser) format {
	return format{
		name: name,
		recognise: func(src *source) bool {
			parse, out := newParser(nil), &output{opts: src.opts}
			return slices.ContainsFunc(src.lines, func(line string) bool { return parse(line, out) == nil })
		},
		lines: func(src *source) (func() lineParser, error) {
			b, err := bind(columns, nil, src.opts.Fields)
			if err != nil {
				return nil, fmt.Errorf("%w. To name other parts of a line, describe it with --log-format", err)
			}
			return func() lineParser { return newParser(b) }, nil
		},
	}
}

// textSetters fill the fields that --field can name in a text format.
var textSetters = map[string]func(r *Request, value string){
	"address":       setPeer,
	"application":   func(r *Request, v string) { r.Application = v },
	"category":      func(r *Request, v string) { r.Category = v },
	"cost":          func(r *Request, v string) { r.Cost = max(0, digitsValue(v)) },
	"forwarded_for": func(r *Request, v string) { r.ForwardedFor = v },
	"host":          func(r *Request, v string) { r.Host = v },
	"method":        func(r *Request, v string) { r.Method = v },
	"path":          setRequestTarget,
	"person":        func(r *Request, v string) { r.Person = v },
	"status":        func(r *Request, v string) { r.Status = max(0, digitsValue(v)) },
	"tier":          func(r *Request, v string) { r.Tier = v },
}

// bindings say which column of a line fills which field, in order.
type bindings []binding

type binding struct {
	column int
	set    func(*Request, string)
}

// usualColumns are where a field is found unless --field says otherwise. Of
// those that have a value, the last wins.
type usualColumns struct {
	field string
	names []string
}

func bind(columns []string, usual []usualColumns, fields map[string]string) (bindings, error) {
	find := func(name string) int {
		name = strings.Trim(name, "${}")
		return slices.IndexFunc(columns, func(c string) bool { return strings.EqualFold(c, name) })
	}
	var b bindings
	for _, u := range usual {
		for _, name := range u.names {
			if i := find(name); i >= 0 && fields[u.field] == "" {
				b = append(b, binding{i, textSetters[u.field]})
			}
		}
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		set, i := textSetters[field], find(fields[field])
		if set == nil {
			return nil, fmt.Errorf("--field %q is not one that this format takes: %s", field, strings.Join(slices.Sorted(maps.Keys(textSetters)), ", "))
		}
		if i < 0 {
			return nil, fmt.Errorf("--field %s=%s: this log has no such column, only %s", field, fields[field], printable(strings.Join(columns, ", ")))
		}
		b = append(b, binding{i, set})
	}
	return b, nil
}

func (b bindings) apply(r *Request, values []string, decode func(string) string) {
	for _, c := range b {
		if v := values[c.column]; hasValue(v) {
			c.set(r, decode(v))
		}
	}
}

func (b bindings) uses(column int) bool {
	return slices.ContainsFunc(b, func(c binding) bool { return c.column == column })
}

func hasValue(v string) bool { return v != "" && v != "-" }

func verbatim(v string) string { return v }

const remoteUserNote = "The log has user names, which the server may not have verified. To count by them, add --field person=remote_user."

// next adds a request to fill in place, which spares a copy and an allocation.
func (o *output) next(r Request) *Request {
	o.requests = append(o.requests, r)
	return &o.requests[len(o.requests)-1]
}

// setPeer takes an address with or without a port, a name, or a list of
// hops, of which the last is the peer.
func setPeer(r *Request, v string) {
	if i := strings.LastIndexByte(v, ','); i >= 0 {
		r.ForwardedFor, v = v[:i], strings.TrimSpace(v[i+1:])
	}
	if r.Address = peerAddress(v); !r.Address.IsValid() && r.Person == "" {
		r.Person = peerName(v)
	}
}

func peerAddress(v string) netip.Addr {
	if !hasValue(v) {
		return netip.Addr{}
	}
	addr, err := netip.ParseAddr(v)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(v) // zero if it is neither
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

// peerName returns a DNS name or a masked address, such as 192.0.2.x, without
// its port. Either still tells callers apart. It returns "" for anything else.
func peerName(v string) string {
	if host, _, err := net.SplitHostPort(v); err == nil {
		v = host
	}
	if v == "localhost" || isHostLike(v) && (strings.Contains(v, ".") || strings.Count(v, ":") > 1) {
		return v
	}
	return ""
}

func isHostLike(v string) bool {
	return !strings.ContainsFunc(v, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune(".-_:*[]", c)
	})
}

// setRequestLine leaves the method and path empty if the client sent no HTTP.
func setRequestLine(r *Request, line string) {
	i := 0
	for i < len(line) && (line[i] >= 'A' && line[i] <= 'Z' || i > 0 && (line[i] == '-' || line[i] == '_')) {
		i++
	}
	if i == 0 || i == len(line) || line[i] != ' ' {
		return
	}
	target := line[i+1:]
	if j := strings.LastIndexByte(target, ' '); j >= 0 && strings.HasPrefix(target[j:], " HTTP/") {
		target = target[:j]
	}
	r.Method = line[:i]
	setRequestTarget(r, target)
}

// setRequestTarget takes a path or an absolute URL.
func setRequestTarget(r *Request, target string) {
	if i := strings.IndexByte(target, '?'); i >= 0 {
		target = target[:i]
	}
	if !strings.HasPrefix(target, "/") {
		_, rest, absolute := strings.Cut(target, "://")
		if !absolute {
			return
		}
		r.Host, target = rest, "/"
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			r.Host, target = rest[:i], rest[i:]
		}
	}
	r.Path = target
}

// digitsValue returns -1 unless s is one to nine digits.
func digitsValue(s string) int {
	if s == "" || len(s) > 9 {
		return -1
	}
	n := 0
	for i := range len(s) {
		if s[i]-'0' > 9 {
			return -1
		}
		n = n*10 + int(s[i]-'0')
	}
	return n
}

// secondsAsMillis reads a decimal number of seconds.
func secondsAsMillis(s string) (int64, bool) {
	seconds, err := strconv.ParseFloat(s, 64)
	if err != nil || !(seconds >= 0 && seconds < 1e11) {
		return 0, false
	}
	return int64(seconds*1000 + 0.5), true
}

var (
	errLineTime   = errors.New("the time cannot be read")
	errLineStatus = errors.New("no status after the request")
)

func setRFC3339(r *Request, s string) error {
	t, err := time.Parse(time.RFC3339, s)
	if err != nil {
		return errLineTime
	}
	r.Time, r.WholeSecond = t.UnixMilli(), !strings.Contains(s, ".")
	return nil
}

// closingQuote returns the index of the first quote that is not escaped, or -1.
func closingQuote(s string) int {
	for from := 0; ; {
		i := strings.IndexByte(s[from:], '"')
		if i < 0 {
			return -1
		}
		i += from
		j := i
		for j > 0 && s[j-1] == '\\' {
			j--
		}
		if (i-j)%2 == 0 {
			return i
		}
		from = i + 1
	}
}

// unescapeValue undoes the backslash escapes of nginx and Apache.
func unescapeValue(s string) string {
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	b := make([]byte, 0, len(s))
	for s != "" {
		if s[0] == '\\' {
			if c, wide, rest, err := strconv.UnquoteChar(s, '"'); err == nil {
				if s = rest; wide {
					b = append(b, string(c)...)
				} else {
					b = append(b, byte(c&0xff))
				}
				continue
			}
		}
		b, s = append(b, s[0]), s[1:]
	}
	return string(b)
}
