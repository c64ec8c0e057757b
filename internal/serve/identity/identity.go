// Package identity works out whom a request to the gateway is from: from the
// headers of a gateway in front, a JWT, an opaque token or an API key.
//
// A request with no valid credential has no identity. Whether that is counted by
// its address or refused is the limiter's to say.
package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

// A Source is the kind of credential that an identity came from, by its name in the policy file and in metrics.
type Source string

// The sources. Address means that no other gave an identity.
const (
	Address       Source = "address"
	Header        Source = "header"
	JWT           Source = "jwt"
	Introspection Source = "introspection"
	APIKey        Source = "api_key"
)

// Sources lists them all.
var Sources = []Source{Address, Header, JWT, Introspection, APIKey}

// Options configures a Resolver. Previous and LookupKey may be left zero.
type Options struct {
	// Logger is told of trouble with providers. It is never given a token.
	Logger *slog.Logger
	// Getenv reads secrets.
	Getenv func(string) string
	// Previous is the Resolver that this one succeeds. Sources that have not
	// changed keep their caches and keys, and Stats carries on.
	Previous *Resolver
	// Untrusted is called for each identity header that a peer sends and may
	// not set, with the policy field that would allow it.
	Untrusted func(peer netip.Addr, header, field string)
	// LookupKey gives the identity behind an API key. Without it an api_key
	// source matches nothing.
	LookupKey func(key string) weir.Identity

	transport http.RoundTripper // lets tests reach a provider in memory
}

// Stats counts the work of a Resolver and of all before it. No count ever falls.
type Stats struct {
	TokensVerified atomic.Int64 // JWTs examined, valid or not; answers from a cache are not counted
	Introspections atomic.Int64 // requests sent to introspection endpoints
	LookupsSkipped atomic.Int64 // introspections not sent, because too many waited or the provider hung or asked for a pause
	ProviderErrors atomic.Int64 // introspections and JWKS fetches that failed
	JWKSFetches    atomic.Int64
}

// A Resolver tries a policy's identity sources in order. It is safe for
// concurrent use.
type Resolver struct {
	// Headers are all that its sources read, in canonical form, and KeyHeaders those that have API keys.
	Headers, KeyHeaders []string

	steps     []step
	setters   []headerSetters
	verifiers map[settings]verifier
	stats     *Stats
}

// A step gives somebody, or else nobody and what was wrong with the credential.
type step struct {
	source   Source
	identify func(ctx context.Context, peer netip.Addr, h http.Header) weir.Identity
}

// settings are everything that decides a verifier's answers.
type settings struct {
	policy   any    // a config.JWT or a config.Introspection
	material string // the secret, or the key file's contents
}

// unchecked is the identity of a token whose provider could not be asked.
var unchecked = weir.Identity{Credential: weir.UncheckedToken}

func isSomeone(id weir.Identity) bool { return id.Application != "" || id.Person != "" }

// A verifier is a source that reads bearer tokens. It has state worth keeping,
// so successive Resolvers share it.
type verifier interface {
	verify(ctx context.Context, token string) weir.Identity
	end()
}

// New returns a Resolver for sources. It reads secrets and key files, and fails
// if one is missing, but never waits for a provider. Call CloseExcept when done.
func New(sources []config.Source, opts Options) (*Resolver, error) {
	r := &Resolver{verifiers: map[settings]verifier{}, stats: new(Stats)}
	if opts.Previous != nil {
		r.stats = opts.Previous.stats
	}
	for i, s := range sources {
		if err := r.add(s, fmt.Sprintf("identity[%d]", i), opts); err != nil {
			r.CloseExcept(opts.Previous)
			return nil, err
		}
	}
	return r, nil
}

func (r *Resolver) add(s config.Source, field string, opts Options) error {
	switch {
	case s.Header != nil:
		r.addHeaders(s.Header, field+".header.from", opts.Untrusted)
	case s.JWT != nil:
		keys, err := loadKeys(s.JWT, opts.Getenv)
		if err != nil {
			return fmt.Errorf("%s.jwt.%w", field, err)
		}
		r.addVerifier(JWT, settings{*s.JWT, keys.origin}, opts.Previous, func() verifier {
			return newJWTSource(newTokenSource(s.JWT.Names, opts, r.stats), s.JWT, keys)
		})
	case s.Introspection != nil:
		secret, err := readSecret(opts.Getenv, s.Introspection.ClientSecretEnv)
		if err != nil {
			return fmt.Errorf("%s.introspection.client_secret_env: %w", field, err)
		}
		r.addVerifier(Introspection, settings{*s.Introspection, secret}, opts.Previous, func() verifier {
			return newIntrospector(newTokenSource(s.Introspection.Names, opts, r.stats), s.Introspection, secret)
		})
	case s.APIKey != nil:
		header := http.CanonicalHeaderKey(s.APIKey.Header)
		r.Headers = append(r.Headers, header)
		r.KeyHeaders = append(r.KeyHeaders, header)
		if opts.LookupKey != nil {
			r.steps = append(r.steps, apiKeyStep(header, opts.LookupKey))
		}
	default:
		return errors.New(field + ": names no source; use header, jwt, introspection or api_key")
	}
	return nil
}

func (r *Resolver) addVerifier(source Source, settings settings, previous *Resolver, build func() verifier) {
	if r.verifiers[settings] != nil {
		return // a repeated source could only repeat its answer
	}
	var v verifier
	if previous != nil {
		v = previous.verifiers[settings]
	}
	if v == nil {
		v = build()
	}
	r.verifiers[settings] = v
	r.Headers = append(r.Headers, "Authorization")
	r.steps = append(r.steps, step{source, func(ctx context.Context, _ netip.Addr, h http.Header) weir.Identity {
		token := bearerToken(h)
		if token == "" {
			return weir.Identity{}
		}
		return v.verify(ctx, token)
	}})
}

func apiKeyStep(header string, lookup func(string) weir.Identity) step {
	return step{APIKey, func(_ context.Context, _ netip.Addr, h http.Header) weir.Identity {
		key := h.Get(header)
		key = key[strings.LastIndexAny(key, " \t")+1:] // without a scheme, such as Bearer
		if key == "" || len(key) > maxToken {
			return weir.Identity{}
		}
		return lookup(key)
	}}
}

// Identify returns the identity given by the first source that gives one, or
// else what was wrong with the credential, and Address. Peer is the other end of the connection, not
// the client's address. Identify waits for a provider only for a token it does
// not know, and then for a bounded time.
func (r *Resolver) Identify(ctx context.Context, peer netip.Addr, h http.Header) (weir.Identity, Source) {
	var nobody weir.Identity
	for _, s := range r.steps {
		id := s.identify(ctx, peer, h)
		if isSomeone(id) {
			return id, s.source
		}
		nobody.Credential = max(nobody.Credential, id.Credential)
	}
	return nobody, Address
}

// Stats returns the counts so far.
func (r *Resolver) Stats() *Stats { return r.stats }

// CloseExcept stops and waits for the background work of r's sources, other than those that
// it shares with the Resolver that stays in use, which may be nil. Requests still using r may
// finish: its sources answer from what they already know.
func (r *Resolver) CloseExcept(inUse *Resolver) {
	for settings, v := range r.verifiers {
		if inUse == nil || inUse.verifiers[settings] != v {
			v.end()
		}
	}
}

// readSecret returns "" if no variable is named.
func readSecret(getenv func(string) string, name string) (string, error) {
	secret := getenv(name)
	if name != "" && secret == "" {
		return "", fmt.Errorf("the environment variable %s is unset or empty; set it to the secret", name)
	}
	return secret, nil
}
