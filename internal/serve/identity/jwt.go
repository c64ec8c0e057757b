package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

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

// jwtSettings is everything that decides a JWT source's answers.
type jwtSettings struct {
	config.JWT
	material string // the secret, or the key file's contents
}

// loadJWTSettings also returns the keys to start with. Its errors begin with
// the name of the field at fault.
func loadJWTSettings(c config.JWT, getenv func(string) string) (jwtSettings, *keySet, error) {
	switch {
	case c.JWKSURL != "":
		return jwtSettings{JWT: c}, new(keySet), nil
	case c.PublicKeyFile != "":
		data, err := readKeyFile(c.PublicKeyFile)
		if err != nil {
			return jwtSettings{}, nil, fmt.Errorf("public_key_file: %w", err)
		}
		keys, err := parsePEM(data, c.Algorithm)
		if err != nil {
			return jwtSettings{}, nil, fmt.Errorf("public_key_file: %s: %w", c.PublicKeyFile, err)
		}
		return jwtSettings{c, string(data)}, keys, nil
	}
	secret, err := readSecret(getenv, c.SecretEnv)
	if err != nil {
		return jwtSettings{}, nil, fmt.Errorf("secret_env: %w", err)
	}
	k, err := newKey("", c.Algorithm, []byte(secret))
	if err != nil {
		return jwtSettings{}, nil, fmt.Errorf("secret_env: %w", err)
	}
	return jwtSettings{c, secret}, &keySet{keys: []key{k}}, nil
}

// A jwtSource takes identities from signed tokens.
type jwtSource struct {
	*lifetime
	claims claimReader
	parser *jwt.Parser
	keys   atomic.Pointer[keySet]
	jwks   *jwks // nil when the keys are fixed
	cache  *tokenCache[checkedJWT]
	merged singleflight.Group
	logger *slog.Logger
	noting rate.Sometimes
	stats  *Stats
}

type checkedJWT struct {
	identity weir.Identity // zero for a bad token
	keys     *keySet       // what it was checked against
}

func newJWTSource(c config.JWT, keys *keySet, opts Options, stats *Stats) *jwtSource {
	registerEd25519()
	checks := []jwt.ParserOption{jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew), jwt.WithJSONNumber(), jwt.WithPaddingAllowed()}
	if c.Issuer != "" {
		checks = append(checks, jwt.WithIssuer(c.Issuer))
	}
	if c.Audience != "" {
		checks = append(checks, jwt.WithAudience(c.Audience))
	}
	life := newLifetime()
	s := &jwtSource{
		lifetime: life,
		claims:   claimReader{names: c.Names, logger: opts.Logger},
		parser:   jwt.NewParser(checks...),
		cache:    newTokenCache[checkedJWT](life),
		logger:   opts.Logger,
		noting:   rate.Sometimes{Interval: warnEvery},
		stats:    stats,
	}
	s.keys.Store(keys)
	if c.JWKSURL != "" {
		s.jwks = &jwks{
			url: c.JWKSURL, algorithm: c.Algorithm, keys: &s.keys,
			provider: newProvider(life, opts.transport), life: life, logger: opts.Logger, stats: stats,
		}
		s.start(s.jwks.poll)
	}
	return s
}

func (s *jwtSource) verify(_ context.Context, token string) (weir.Identity, bool) {
	d := s.cache.digest(token)
	if known, good := s.cache.get(d); known != nil && known.keys == s.keys.Load() {
		return known.identity, good
	}
	if strings.Count(token, ".") != 2 {
		return weir.Identity{}, false // an opaque token, perhaps for a later source
	}
	result, _, _ := s.merged.Do(token, func() (any, error) { return s.learn(d, token), nil })
	id, _ := result.(weir.Identity)
	return id, isSomeone(id)
}

// learn checks a token and caches the verdict.
func (s *jwtSource) learn(d digest, token string) weir.Identity {
	keys := s.keys.Load()
	if known, _ := s.cache.get(d); known != nil && known.keys == keys {
		return known.identity // another request learnt it since verify looked
	}
	s.stats.TokensVerified.Add(1)
	id, expires, err := s.check(token, keys)
	// A wrong signature may also mean new keys: some providers reuse key ids.
	if s.jwks != nil && (errors.Is(err, errUnknownKey) || errors.Is(err, jwt.ErrTokenSignatureInvalid)) {
		s.jwks.refresh()
		if fresh := s.keys.Load(); fresh != keys {
			keys = fresh
			id, expires, err = s.check(token, keys)
		}
	}
	if err == nil {
		s.cache.accept(d, checkedJWT{id, keys}, expires)
		return id
	}
	s.noting.Do(func() { s.logger.Info("a JWT gave no identity", "reason", reason(err)) })
	// An unknown key is found without any cryptography, and caching it would
	// keep the token from prompting the next fetch.
	if s.jwks == nil || !errors.Is(err, errUnknownKey) {
		s.cache.reject(d, checkedJWT{keys: keys}, time.Now().Add(badJWTLifetime))
	} else if len(keys.keys) == 0 || s.jwks.failing.Load() {
		return unchecked
	}
	return weir.Identity{}
}

func (s *jwtSource) check(token string, keys *keySet) (weir.Identity, time.Time, error) {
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
		return weir.Identity{}, time.Time{}, err
	}
	expires, err := claims.GetExpirationTime()
	if err != nil || !time.Now().Before(expires.Time) {
		return weir.Identity{}, time.Time{}, jwt.ErrTokenExpired
	}
	id, ok := s.claims.identity(claims)
	if !ok {
		return weir.Identity{}, time.Time{}, errNoPrincipal
	}
	return id, expires.Time, nil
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
