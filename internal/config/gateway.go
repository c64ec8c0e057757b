package config

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var signatureAlgorithms = []string{
	"HS256", "HS384", "HS512", "RS256", "RS384", "RS512",
	"PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA",
}

func loopback() []netip.Prefix {
	return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
}

// peers reads a list of addresses that makes no sense empty.
func (d *decoder) peers(v *value) []netip.Prefix {
	prefixes := each(d.prefix)(v)
	if len(prefixes) == 0 {
		d.failf(v, "is empty: list addresses or CIDRs, as in [127.0.0.1, 10.0.0.0/8]")
	}
	return prefixes
}

func (d *decoder) source(v *value) (s Source) {
	d.section(v, "jwt: {...}", fields{
		"header":        into(&s.Header, d.header),
		"jwt":           into(&s.JWT, d.jwt),
		"introspection": into(&s.Introspection, d.introspection),
		"api_key":       into(&s.APIKey, d.apiKey),
	})
	if len(v.children) != 1 && !slices.ContainsFunc(v.children, func(c *value) bool { return c.faulty }) {
		d.failf(v, "must be exactly one of header, jwt, introspection and api_key: give each source its own dash")
	}
	return s
}

// sourceSection reads a source that has names, beside its own fields.
func (d *decoder) sourceSection(v *value, example string, n *Names, name func(*value) string, own fields) {
	own["application"] = into(&n.Application, name)
	own["person"] = into(&n.Person, name)
	own["tier"] = into(&n.Tier, name)
	d.section(v, example, own)
	if !v.has("application") && !v.has("person") {
		d.failf(v.at("person"), "is required unless application is set: say where it comes from, as in %q", example)
	}
}

func (d *decoder) header(v *value) *Header {
	h := new(Header)
	d.sourceSection(v, "person: X-User-Id", &h.Names, d.headerName, fields{"from": into(&h.From, d.peers)})
	d.require(v, "from", "list the peers that may set these headers, as in [127.0.0.1], since anyone could forge them")
	return h
}

func (d *decoder) jwt(v *value) *JWT {
	j := new(JWT)
	d.sourceSection(v, "person: sub", &j.Names, d.text, fields{
		"jwks_url":        into(&j.JWKSURL, d.url),
		"public_key_file": into(&j.PublicKeyFile, d.fileName),
		"secret_env":      into(&j.SecretEnv, d.variable),
		"algorithm":       into(&j.Algorithm, oneOf(d, signatureAlgorithms)),
		"issuer":          into(&j.Issuer, d.text),
		"audience":        into(&j.Audience, d.text),
	})
	keys := slices.DeleteFunc([]string{"jwks_url", "public_key_file", "secret_env"}, func(name string) bool { return !v.has(name) })
	switch shared := strings.HasPrefix(j.Algorithm, "HS"); {
	case len(keys) == 0:
		d.failf(v, "has no key to verify tokens with: set one of jwks_url, public_key_file and secret_env")
	case len(keys) > 1:
		d.failf(v, "has %s: keep one, and list a second jwt source for another key", strings.Join(keys, " and "))
	case j.Algorithm == "":
	case shared && keys[0] != "secret_env":
		d.failf(v.at("algorithm"), "%s needs a shared secret: set secret_env, or name a public key algorithm such as RS256", j.Algorithm)
	case !shared && keys[0] == "secret_env":
		d.failf(v.at("algorithm"), "%s needs a public key: set jwks_url or public_key_file, or use HS256", j.Algorithm)
	}
	return j
}

func (d *decoder) fileName(v *value) string {
	name := d.text(v)
	if strings.HasPrefix(name, "-----BEGIN") {
		d.failf(v, "must be a file's name: save the key in a file")
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(d.path), name)
}

func (d *decoder) introspection(v *value) *Introspection {
	in := &Introspection{Timeout: time.Second, Cache: 5 * time.Minute}
	d.sourceSection(v, "person: sub", &in.Names, d.text, fields{
		"url":               into(&in.URL, d.url),
		"client_id":         into(&in.ClientID, d.text),
		"client_secret_env": into(&in.ClientSecretEnv, d.variable),
		"timeout":           into(&in.Timeout, d.duration),
		"cache":             into(&in.Cache, d.duration),
	})
	d.require(v, "url", "give the identity provider's introspection endpoint")
	return in
}

func (d *decoder) apiKey(v *value) *APIKey {
	k := &APIKey{Header: "X-API-Key"}
	d.section(v, "header: X-API-Key", fields{"header": into(&k.Header, d.headerName)})
	return k
}

func (d *decoder) resource(v *value) (r Resource) {
	d.section(v, "timeout: 10s", fields{
		"timeout":       into(&r.Timeout, d.durationOrZero),
		"breaker":       into(&r.Breaker, d.breaker),
		"max_in_flight": into(&r.MaxInFlight, d.positive),
		"upstream":      into(&r.Upstream, d.upstream),
	})
	return r
}

func (d *decoder) breaker(v *value) *Breaker {
	b := &Breaker{Failures: 5, Cooldown: 30 * time.Second, MinPrincipals: 1}
	d.section(v, "failures: 5, cooldown: 30s", fields{
		"failures":       into(&b.Failures, d.positive),
		"cooldown":       into(&b.Cooldown, d.duration),
		"min_principals": into(&b.MinPrincipals, d.positive),
	})
	return b
}

func (d *decoder) verification(v *value) *Verification {
	ver := new(Verification)
	d.section(v, "tier: verified", fields{"tier": into(&ver.Tier, d.text), "via": into(&ver.Via, each(d.verbatim))})
	d.require(v, "tier", `name the tier that approval grants, as in "tier: verified"`)
	return ver
}
