package config

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/config/yamldoc"
)

// synonyms are other tools' names for a field, which no spelling leads to.
var synonyms = map[string]string{
	"user": "person", "user_id": "person", "app": "application", "client": "application", "rate": "limit",
	"circuit_breaker": "breaker", "threshold": "failures", "failure_threshold": "failures", "path": "match",
	"key": "per", "by": "per", "category": "categories", "ip": "address", "deny": "block", "expires": "until",
}

// explainUnknown says what to do about a field that a policy does not have, if
// there is more to say than how to spell it, and which field was meant.
func explainUnknown(name string, known []string) (meant, message string) {
	lower := strings.ToLower(name)
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(n string) bool { return slices.Contains(known, n) })
	}
	env := slices.IndexFunc(known, func(name string) bool { return strings.HasSuffix(name, "_env") })
	switch {
	case env >= 0 && (strings.HasSuffix(lower, "secret") || strings.HasSuffix(lower, "secret_key") || lower == "key" || lower == "password"):
		return known[env], "a secret does not belong in the policy: put it in an environment variable, and give that variable's name as " + known[env]
	case (lower == "burst" || lower == "sustained") && has("limit"):
		return "limit", `unknown field: a burst and a sustained limit go together, as in "limit: 10/second;300/minute"`
	case (lower == "timeout" || lower == "breaker") && has("limit", "resource", "resources"):
		return "", `unknown field: it belongs to a resource, as in "resources: {default: {timeout: 10s, breaker: {}}}"`
	case has(synonyms[lower]):
		return synonyms[lower], ""
	}
	return "", ""
}

func (d *decoder) prefix(v *yamldoc.Value) netip.Prefix {
	text := d.Text(v)
	p, err := ParsePrefix(text)
	if err != nil {
		d.Failf(v, "%s is not an address or a CIDR: list them without host names or ports, as in [127.0.0.1, 10.0.0.0/8]", yamldoc.Quote(text))
		return netip.PrefixFrom(netip.IPv6Loopback(), 128)
	}
	return p
}

// ParsePrefix reads an address or a CIDR. Peers are compared unmapped, so an
// IPv4-mapped one is unmapped here too.
func ParsePrefix(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	p, err := netip.ParsePrefix(text)
	if a, addrErr := netip.ParseAddr(text); addrErr == nil {
		p, err = netip.PrefixFrom(a, a.BitLen()), nil
	}
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), err
}

// url reads an HTTP URL. Its errors leave the text out, since it could hold a password.
func (d *decoder) url(v *yamldoc.Value) string {
	text := d.Text(v)
	switch u, err := url.Parse(text); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		d.Failf(v, "must be a URL that starts with http:// or https:// and names a host")
	case u.User != nil:
		d.Failf(v, "a secret does not belong in the policy: remove the user name and password from the URL")
	}
	return text
}

var (
	headerPattern   = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$") // an RFC 9110 token
	variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// IsHeaderName reports whether a header can have that name.
func IsHeaderName(name string) bool { return headerPattern.MatchString(name) }

func (d *decoder) headerName(v *yamldoc.Value) string {
	text := d.Text(v)
	if !headerPattern.MatchString(text) {
		d.Failf(v, "%s is not a header's name: write one such as X-User-Id", yamldoc.Quote(text))
	}
	return text
}

// variable reads the name of an environment variable. Its error leaves the
// text out, since that is likely to be the secret itself.
func (d *decoder) variable(v *yamldoc.Value) string {
	text := d.Text(v)
	if !variablePattern.MatchString(text) {
		d.Failf(v, "must be the name of an environment variable, such as API_SECRET, with no $ and not the secret itself")
	}
	return text
}
