package config

import (
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// fields maps the name of each field of a section to what reads it.
type fields map[string]func(*value)

// into returns a field that stores what read gives in dst.
func into[T any](dst *T, read func(*value) T) func(*value) {
	return func(v *value) { *dst = read(v) }
}

// each returns a reader of a list. One item may stand for a list of one.
func each[T any](read func(*value) T) func(*value) []T {
	return func(v *value) []T {
		switch v.kind {
		case 0:
			return nil
		case yaml.SequenceNode:
			list := make([]T, len(v.children))
			for i, item := range v.children {
				list[i] = read(item)
			}
			return list
		}
		return []T{read(v)}
	}
}

// list returns a reader of a list of sections, each of which needs its dash.
func list[T any](d *decoder, example string, read func(*value) T) func(*value) []T {
	return func(v *value) []T {
		if v.kind != 0 && v.kind != yaml.SequenceNode {
			d.failf(v, `must be a list: start each entry with a dash, as in "- %s"`, example)
			return nil
		}
		return each(read)(v)
	}
}

// named returns a reader of a mapping whose keys the user chooses.
func named[T any](d *decoder, example string, read func(*value) T) func(*value) map[string]T {
	return func(v *value) map[string]T {
		if !d.mapping(v, example) || len(v.children) == 0 {
			return nil
		}
		m := make(map[string]T, len(v.children))
		for _, child := range v.children {
			m[child.name] = read(child)
		}
		return m
	}
}

// oneOf returns a reader of one of choices, in any letter case.
func oneOf[T ~string](d *decoder, choices []T) func(*value) T {
	return func(v *value) T {
		choice, err := choose(d.text(v), choices)
		if err != nil {
			d.failf(v, "%w", err)
			return choices[0]
		}
		return choice
	}
}

// mapping reports whether v is a mapping, or a null that stands for an empty one.
func (d *decoder) mapping(v *value, example string) bool {
	if v.kind != 0 && v.kind != yaml.MappingNode {
		d.failf(v, "must hold fields, as in {%s}", example)
		return false
	}
	return true
}

// section reads the fields of v, and refuses any that known does not have.
func (d *decoder) section(v *value, example string, known fields) {
	if !d.mapping(v, example) {
		return
	}
	for _, child := range v.children {
		switch read := known[child.name]; {
		case read != nil:
			read(child)
		case d.full():
			d.more = true
		default:
			d.unknown(child, slices.Sorted(maps.Keys(known)))
		}
	}
}

// synonyms are other tools' names for a field, which no spelling leads to.
var synonyms = map[string]string{
	"user": "person", "user_id": "person", "app": "application", "client": "application", "rate": "limit",
	"circuit_breaker": "breaker", "threshold": "failures", "failure_threshold": "failures", "path": "match",
}

func (d *decoder) unknown(v *value, known []string) {
	meant, lower := nearest(v.name, known), strings.ToLower(v.name)
	if slices.Contains(known, synonyms[lower]) {
		meant = synonyms[lower]
	}
	env := slices.IndexFunc(known, func(name string) bool { return strings.HasSuffix(name, "_env") })
	secret := strings.HasSuffix(lower, "secret") || strings.HasSuffix(lower, "secret_key") || lower == "key" || lower == "password"
	switch name, _, glued := strings.Cut(v.name, ":"); {
	case glued:
		v.name, meant = name, name // What follows the colon could be a secret.
		d.failf(v, "put a space after the colon")
	case secret && env >= 0:
		meant = known[env]
		d.failf(v, "a secret does not belong in the policy: put it in an environment variable, and give that variable's name as %s", meant)
	case v.kind == 0 && strings.Contains(v.name, "/"): // as in {limit: 1,000/minute}
		d.failf(v, "unknown field: inside { } a comma starts the next field, so put quotes around a value that has one")
	case (lower == "burst" || lower == "sustained") && slices.Contains(known, "limit"):
		meant = "limit"
		d.failf(v, `unknown field: a burst and a sustained limit go together, as in "limit: 10/second;300/minute"`)
	case (lower == "timeout" || lower == "breaker") && (slices.Contains(known, "limit") || slices.Contains(known, "resource") || slices.Contains(known, "resources")):
		d.failf(v, `unknown field: it belongs to a resource, as in "resources: {default: {timeout: 10s, breaker: {}}}"`)
	case meant != "":
		d.failf(v, "unknown field; did you mean %q?", meant)
	default:
		d.failf(v, "unknown field: the fields here are %s", strings.Join(known, ", "))
	}
	// The field that was meant is not missing as well.
	if meant != "" && !v.parent.has(meant) {
		v.parent.byName[meant] = v
	}
}

// require reports a missing field.
func (d *decoder) require(v *value, name, fix string) {
	if !v.has(name) {
		d.failf(v.at(name), "is required: %s", fix)
	}
}

// verbatim reads a scalar exactly as it was written.
func (d *decoder) verbatim(v *value) string {
	switch {
	case v.kind == yaml.MappingNode || v.kind == yaml.SequenceNode:
		d.failf(v, "must be a single value: put quotes around it if it starts with { or [")
	case strings.TrimSpace(v.text) == "":
		d.failf(v, "has no value: give it one, or remove it")
	}
	return v.text
}

func (d *decoder) text(v *value) string { return strings.TrimSpace(d.verbatim(v)) }

func (d *decoder) boolean(v *value) bool {
	text := d.text(v)
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.failf(v, "must be true or false, not %s", quote(text))
	}
	return false
}

// between returns a reader of a whole number.
func (d *decoder) between(least, most int) func(*value) int {
	return func(v *value) int {
		text := d.text(v)
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			d.failf(v, "must be a whole number from %d to %d, not %s", least, most, quote(text))
			return least
		}
		return n
	}
}

func (d *decoder) positive(v *value) int { return d.between(1, 1_000_000_000)(v) }

// unitWords shortens "5 minutes" to what time.ParseDuration reads.
var unitWords = strings.NewReplacer(" ", "", "milliseconds", "ms", "millisecond", "ms",
	"seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")

func (d *decoder) durationOrZero(v *value) time.Duration {
	text := d.text(v)
	t, err := time.ParseDuration(unitWords.Replace(strings.ToLower(text)))
	if err != nil || t < 0 {
		d.failf(v, "%s is not a length of time: write a number and a unit, as in 500ms, 10s, 5m or 1h", quote(text))
	}
	return t
}

func (d *decoder) duration(v *value) time.Duration {
	t := d.durationOrZero(v)
	if t == 0 {
		d.failf(v, "must be more than zero: remove it to get the default")
	}
	return t
}

// prefix reads an address or a CIDR. Peers are compared unmapped, so an
// IPv4-mapped one is unmapped here too.
func (d *decoder) prefix(v *value) netip.Prefix {
	text := d.text(v)
	p, err := netip.ParsePrefix(text)
	if a, addrErr := netip.ParseAddr(text); addrErr == nil {
		p, err = netip.PrefixFrom(a, a.BitLen()), nil
	}
	if err != nil {
		d.failf(v, "%s is not an address or a CIDR: list them without host names or ports, as in [127.0.0.1, 10.0.0.0/8]", quote(text))
		return netip.PrefixFrom(netip.IPv6Loopback(), 128)
	}
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked()
}

// url reads an HTTP URL. Its errors leave the text out, since it could hold a password.
func (d *decoder) url(v *value) string {
	text := d.text(v)
	switch u, err := url.Parse(text); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		d.failf(v, "must be a URL that starts with http:// or https:// and names a host")
	case u.User != nil:
		d.failf(v, "a secret does not belong in the policy: remove the user name and password from the URL")
	}
	return text
}

var (
	headerPattern   = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$") // an RFC 9110 token
	variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

func (d *decoder) headerName(v *value) string {
	text := d.text(v)
	if !headerPattern.MatchString(text) {
		d.failf(v, "%s is not a header's name: write one such as X-User-Id", quote(text))
	}
	return text
}

// variable reads the name of an environment variable. Its error leaves the
// text out, since that is likely to be the secret itself.
func (d *decoder) variable(v *value) string {
	text := d.text(v)
	if !variablePattern.MatchString(text) {
		d.failf(v, "must be the name of an environment variable, such as API_SECRET, with no $ and not the secret itself")
	}
	return text
}
