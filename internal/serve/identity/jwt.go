package identity

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

const (
	// clockSkew is how early a token may be used, so that a fresh one from an
	// issuer whose clock is ahead counts. Expiry gets no such allowance.
	clockSkew = 30 * time.Second
	// badJWTLifetime is short because a token may be early, or its key new.
	badJWTLifetime = 10 * time.Second
)

var (
	errUnknownKey  = errors.New("no key has the token's key id and algorithm")
	errNoPrincipal = errors.New("the claims named by application and person are missing or too long")
)

// loadKeys returns the keys to start with. Its errors begin with the name of the field at fault.
func loadKeys(c *config.JWT, getenv func(string) string) (*keySet, error) {
	switch {
	case c.JWKSURL != "":
		return new(keySet), nil
	case c.PublicKeyFile != "":
		keys, err := readPEM(c.PublicKeyFile, c.Algorithm)
		if err != nil {
			return nil, fmt.Errorf("public_key_file: %s: %w", c.PublicKeyFile, err)
		}
		return keys, nil
	}
	secret, err := readSecret(getenv, c.SecretEnv)
	if err != nil {
		return nil, fmt.Errorf("secret_env: %w", err)
	}
	k, err := newKey("", c.Algorithm, []byte(secret))
	if err != nil {
		return nil, fmt.Errorf("secret_env: %w", err)
	}
	return &keySet{keys: []key{k}, origin: secret}, nil
}

// A jwtSource takes identities from signed tokens.
type jwtSource struct {
	*tokenSource
	parser *jwt.Parser
	keys   atomic.Pointer[keySet]
	jwks   *jwks // nil when the keys are fixed
	merged singleflight.Group
}

func newJWTSource(source *tokenSource, c *config.JWT, keys *keySet) *jwtSource {
	registerEd25519()
	checks := []jwt.ParserOption{jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew), jwt.WithJSONNumber(), jwt.WithPaddingAllowed()}
	if c.Issuer != "" {
		checks = append(checks, jwt.WithIssuer(c.Issuer))
	}
	if c.Audience != "" {
		checks = append(checks, jwt.WithAudience(c.Audience))
	}
	s := &jwtSource{tokenSource: source, parser: jwt.NewParser(checks...)}
	s.keys.Store(keys)
	if c.JWKSURL != "" {
		s.jwks = &jwks{tokenSource: source, url: c.JWKSURL, algorithm: c.Algorithm, keys: &s.keys}
		s.start(s.jwks.poll)
	}
	return s
}

func (s *jwtSource) verify(_ context.Context, token string) weir.Identity {
	d := s.cache.digest(token)
	if known := s.cache.get(d); known != nil && known.keys == s.keys.Load() {
		return known.identity
	}
	if strings.Count(token, ".") != 2 {
		return weir.Identity{} // an opaque token, perhaps for a later source
	}
	id, _, _ := s.merged.Do(token, func() (any, error) { return s.learn(d, token), nil })
	return id.(weir.Identity)
}

// learn checks a token and caches the verdict.
func (s *jwtSource) learn(d digest, token string) weir.Identity {
	keys := s.keys.Load()
	if known := s.cache.get(d); known != nil && known.keys == keys {
		return known.identity // another request learnt it since verify looked
	}
	s.stats.TokensVerified.Add(1)
	good, err := s.check(token, keys)
	// A wrong signature may also mean new keys: some providers reuse key ids.
	if s.jwks != nil && (errors.Is(err, errUnknownKey) || errors.Is(err, jwt.ErrTokenSignatureInvalid)) {
		s.jwks.refresh()
		if fresh := s.keys.Load(); fresh != keys {
			keys = fresh
			good, err = s.check(token, keys)
		}
	}
	if err == nil {
		s.cache.put(d, good)
		return good.identity
	}
	s.sometimes.Do(func() { s.logger.Info("a JWT gave no identity", "reason", reason(err)) })
	// An unknown key is found without any cryptography, and caching it would
	// keep the token from prompting the next fetch.
	if s.jwks == nil || !errors.Is(err, errUnknownKey) {
		s.cache.put(d, &verdict{keys: keys, expires: time.Now().Add(badJWTLifetime)})
	} else if len(keys.keys) == 0 || s.jwks.failing.Load() {
		return unchecked
	}
	return weir.Identity{}
}

func (s *jwtSource) check(token string, keys *keySet) (*verdict, error) {
	claims := jwt.MapClaims{}
	_, err := s.parser.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		id, _ := t.Header["kid"].(string)
		candidates := keys.candidates(id, t.Method.Alg())
		if len(candidates) == 0 {
			return nil, errUnknownKey
		}
		return jwt.VerificationKeySet{Keys: candidates}, nil
	})
	if err != nil {
		return nil, err
	}
	expires, err := claims.GetExpirationTime()
	if err != nil || !time.Now().Before(expires.Time) {
		return nil, jwt.ErrTokenExpired
	}
	id := s.identityIn(claims)
	if !isSomeone(id) {
		return nil, errNoPrincipal
	}
	return &verdict{identity: id, expires: expires.Time, keys: keys}, nil
}

// reason says why a token is bad in fixed words, since err may quote from it.
func reason(err error) string {
	for _, known := range []error{
		errUnknownKey, errNoPrincipal, jwt.ErrTokenSignatureInvalid, jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet,
		jwt.ErrTokenInvalidIssuer, jwt.ErrTokenInvalidAudience, jwt.ErrTokenRequiredClaimMissing,
	} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	return jwt.ErrTokenMalformed.Error()
}
