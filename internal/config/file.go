// Package config reads the whole policy file: the limiter's policy and the
// sections that only the gateway uses.
package config

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir"
)

// A File is a checked policy file. The gateway's sections have their defaults
// filled in. It holds the names of secrets, never their values.
type File struct {
	Policy       weir.Policy
	Identity     []Source
	Resources    map[string]Resource
	Verification *Verification
	CheckFrom    []netip.Prefix

	path            string
	outline         *value // where the limits and routes are, for warnings and Line
	gatewaySections []string
}

// GatewaySections names the sections in the file that are no part of Policy.
func (f *File) GatewaySections() []string { return f.gatewaySections }

// BehindGateway reports whether a gateway in front names the callers in a
// header, and is no trusted proxy: all that it relays then has its address.
func (f *File) BehindGateway() bool {
	return slices.ContainsFunc(f.Identity, func(s Source) bool {
		return s.Header != nil && !slices.ContainsFunc(s.Header.From, func(from netip.Prefix) bool {
			return slices.ContainsFunc(f.Policy.TrustedProxies, from.Overlaps)
		})
	})
}

// Path returns the name of the file, or "" for a policy that has none.
func (f *File) Path() string { return f.path }

// Line returns the line of a field, or of the nearest one around it if the file
// leaves it out. It is 0 for a policy that has no file.
func (f *File) Line(field ...string) int { return cmp.Or(f.outline, &value{}).at(field...).line }

// A Source is one way to learn whom a request is from. Exactly one field is set.
type Source struct {
	Header        *Header
	JWT           *JWT
	Introspection *Introspection
	APIKey        *APIKey
}

// Names says where a source finds each part of an identity: in which header,
// or in which claim. An empty name means that the source does not give that part.
type Names struct {
	Application, Person, Tier string
}

// Header takes the identity from headers that a gateway in front has set.
type Header struct {
	Names
	From []netip.Prefix
}

// JWT takes the identity from a verified bearer token. Exactly one of
// JWKSURL, PublicKeyFile and SecretEnv is set.
type JWT struct {
	Names
	JWKSURL       string
	PublicKeyFile string // resolved against the policy file's folder
	SecretEnv     string
	// Algorithm pins the signature's algorithm. When it is empty the key's
	// type does: a secret means HS256.
	Algorithm string
	Issuer    string
	Audience  string
}

// Introspection asks an RFC 7662 endpoint about an opaque bearer token.
type Introspection struct {
	Names
	URL             string
	ClientID        string
	ClientSecretEnv string
	Timeout         time.Duration
	Cache           time.Duration
}

// APIKey takes the application from a key that the registry issued.
type APIKey struct {
	Header string // X-API-Key by default
}

// A Resource is something behind the API that the gateway guards.
type Resource struct {
	Timeout     time.Duration // zero for none
	Breaker     *Breaker
	MaxInFlight int      // zero for no cap
	Upstream    Upstream // zero for the gateway's own
}

// A Breaker says when to stop sending requests to a resource, and for how long.
type Breaker struct {
	Failures      int
	Cooldown      time.Duration
	MinPrincipals int
}

// Verification says what an approved application gets, and how its owner may ask.
type Verification struct {
	Tier string
	Via  []string
}
