package config

import (
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/keypart"
)

var signatureAlgorithms = []string{
	"HS256", "HS384", "HS512", "RS256", "RS384", "RS512",
	"PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519",
}

// maxClaims bounds the claims that are tried for one part of an identity.
const maxClaims = 8

func loopback() []netip.Prefix {
	return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
}

// peers reads a list of addresses that makes no sense empty.
func (d *decoder) peers(v *yamldoc.Value) []netip.Prefix {
	prefixes := yamldoc.Each(d.prefix)(v)
	if len(prefixes) == 0 {
		d.Failf(v, "is empty: list addresses or CIDRs, as in [127.0.0.1, 10.0.0.0/8]")
	}
	return prefixes
}

func (d *decoder) source(v *yamldoc.Value) (s Source) {
	d.Section(v, "jwt: {...}", yamldoc.Fields{
		"header":        yamldoc.Into(&s.Header, d.header),
		"jwt":           yamldoc.Into(&s.JWT, d.jwt),
		"introspection": yamldoc.Into(&s.Introspection, d.introspection),
		"api_key":       yamldoc.Into(&s.APIKey, d.apiKey),
	})
	if len(v.Children) != 1 && !slices.ContainsFunc(v.Children, func(c *yamldoc.Value) bool { return c.Faulty }) {
		d.Failf(v, "must be exactly one of header, jwt, introspection and api_key: give each source its own dash")
	}
	return s
}

// sourceSection reads a source that has names, beside its own fields.
func (d *decoder) sourceSection(v *yamldoc.Value, example string, n *Names, name func(*yamldoc.Value) string, own yamldoc.Fields) {
	own["application"] = yamldoc.Into(&n.Application, name)
	own["person"] = yamldoc.Into(&n.Person, name)
	own["tier"] = yamldoc.Into(&n.Tier, name)
	own["values"] = func(v *yamldoc.Value) {
		var pairs []string
		for value, source := range yamldoc.Named(d.Decoder, "org: org_id", name)(v) {
			if err := keypart.CheckValueName(value); err != nil {
				d.Failf(v.At(value), "%w", err)
			}
			pairs = append(pairs, value, source)
		}
		n.Values = weir.NewValues(pairs...)
		if len(v.Children) > keypart.MaxValues {
			d.Failf(v, "there are %d, and the most is %d", len(v.Children), keypart.MaxValues)
		}
	}
	d.Section(v, example, own)
	if !v.Has("application") && !v.Has("person") {
		d.Failf(v.At("person"), "is required unless application is set: say where it comes from, as in %q", example)
	}
}

func (d *decoder) header(v *yamldoc.Value) *Header {
	h := new(Header)
	d.sourceSection(v, "person: X-User-Id", &h.Names, d.headerName, yamldoc.Fields{"from": yamldoc.Into(&h.From, d.peers)})
	d.Require(v, "from", "list the peers that may set these headers, as in [127.0.0.1], since anyone could forge them")
	return h
}

// claims reads a claim's name, or a list of names to try in turn.
func (d *decoder) claims(v *yamldoc.Value) string {
	if len(v.Children) == 0 {
		return d.Text(v)
	}
	if len(v.Children) > maxClaims {
		d.Failf(v, "there are %d, and the most is %d", len(v.Children), maxClaims)
	}
	return strings.Join(yamldoc.Each(d.Text)(v), ClaimSeparator)
}

func (d *decoder) jwt(v *yamldoc.Value) *JWT {
	j := new(JWT)
	d.sourceSection(v, "person: sub", &j.Names, d.claims, yamldoc.Fields{
		"jwks_url":        yamldoc.Into(&j.JWKSURL, d.url),
		"public_key_file": yamldoc.Into(&j.PublicKeyFile, d.fileName),
		"secret_env":      yamldoc.Into(&j.SecretEnv, d.variable),
		"algorithm":       yamldoc.Into(&j.Algorithm, yamldoc.OneOf(d.Decoder, signatureAlgorithms)),
		"issuer":          yamldoc.Into(&j.Issuer, d.Text),
		"audience":        yamldoc.Into(&j.Audience, d.Text),
	})
	keys := slices.DeleteFunc([]string{"jwks_url", "public_key_file", "secret_env"}, func(name string) bool { return !v.Has(name) })
	switch shared := strings.HasPrefix(j.Algorithm, "HS"); {
	case len(keys) == 0:
		d.Failf(v, "has no key to verify tokens with: set one of jwks_url, public_key_file and secret_env")
	case len(keys) > 1:
		d.Failf(v, "has %s: keep one, and list a second jwt source for another key", strings.Join(keys, " and "))
	case j.Algorithm == "":
	case shared && keys[0] != "secret_env":
		d.Failf(v.At("algorithm"), "%s needs a shared secret: set secret_env, or name a public key algorithm such as RS256", j.Algorithm)
	case !shared && keys[0] == "secret_env":
		d.Failf(v.At("algorithm"), "%s needs a public key: set jwks_url or public_key_file, or use HS256", j.Algorithm)
	}
	return j
}

func (d *decoder) fileName(v *yamldoc.Value) string {
	name := d.Text(v)
	if strings.HasPrefix(name, "-----BEGIN") {
		d.Failf(v, "must be a file's name: save the key in a file")
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(d.Path), name)
}

func (d *decoder) introspection(v *yamldoc.Value) *Introspection {
	in := &Introspection{Timeout: time.Second, Cache: 5 * time.Minute}
	d.sourceSection(v, "person: sub", &in.Names, d.claims, yamldoc.Fields{
		"url":               yamldoc.Into(&in.URL, d.url),
		"client_id":         yamldoc.Into(&in.ClientID, d.Text),
		"client_secret_env": yamldoc.Into(&in.ClientSecretEnv, d.variable),
		"timeout":           yamldoc.Into(&in.Timeout, d.Duration),
		"cache":             yamldoc.Into(&in.Cache, d.Duration),
	})
	d.Require(v, "url", "give the identity provider's introspection endpoint")
	return in
}

func (d *decoder) apiKey(v *yamldoc.Value) *APIKey {
	k := &APIKey{Header: "X-API-Key"}
	d.Section(v, "header: X-API-Key", yamldoc.Fields{"header": yamldoc.Into(&k.Header, d.headerName)})
	return k
}

func (d *decoder) forwardIdentity(v *yamldoc.Value) (f ForwardIdentity) {
	header := func(v *yamldoc.Value) string {
		name := http.CanonicalHeaderKey(d.headerName(v))
		if slices.Contains(framingHeaders, name) {
			d.Failf(v, "%s has its own meaning in HTTP: choose a name such as X-Application", name)
		}
		return name
	}
	d.Section(v, "application: X-Application", yamldoc.Fields{"application": yamldoc.Into(&f.Application, header), "person": yamldoc.Into(&f.Person, header)})
	if f.Person != "" && f.Person == f.Application {
		d.Failf(v.At("person"), "is the application's header too: give each its own")
	}
	return f
}

// framingHeaders are those that a transport sets or removes by itself.
var framingHeaders = []string{"Host", "Connection", "Keep-Alive", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade", "Expect"}

func (d *decoder) verification(v *yamldoc.Value) *Verification {
	ver := new(Verification)
	d.Section(v, "tier: verified", yamldoc.Fields{"tier": yamldoc.Into(&ver.Tier, d.Text), "via": yamldoc.Into(&ver.Via, yamldoc.Each(d.Verbatim))})
	d.Require(v, "tier", `name the tier that approval grants, as in "tier: verified"`)
	return ver
}
