package identity

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

const (
	maxInFlight    = 64   // requests to one provider at a time
	maxLookups     = 1024 // in flight or waiting their turn
	maxAnswerBytes = 64 << 10

	badTokenLifetime = 30 * time.Second // or the policy's cache, if that is shorter
	refreshRetry     = 5 * time.Second  // between attempts to refresh one token
	// undatedLifetime is how long a token with no exp stays known, once it is
	// due for a refresh, if the provider never answers again.
	undatedLifetime = 24 * time.Hour
)

// An introspector asks an RFC 7662 endpoint about tokens.
//
// A known token never waits: once its answer is older than the policy's cache
// it is refreshed in the background, and only the token's expiry or the
// provider's word that it is inactive makes it unknown again.
type introspector struct {
	*tokenSource
	settings config.Introspection
	secret   string
	slots    chan struct{} // one element for each request in flight

	// hanging is set while the latest request failed slowly. Quick failures
	// leave it clear: they delay nobody, and a caller who finds a token that
	// the provider chokes on must not be able to stop others' look-ups.
	hanging atomic.Bool

	mu      sync.Mutex
	lookups map[digest]*lookup
}

// A lookup is one question to the provider, shared by all who want the answer.
// It belongs to none of them, so none can cancel it.
type lookup struct {
	done     chan struct{}
	identity weir.Identity // set before done is closed
}

func newIntrospector(source *tokenSource, c *config.Introspection, secret string) *introspector {
	source.logger = source.logger.With("url", loggable(c.URL))
	return &introspector{tokenSource: source, settings: *c, secret: secret, slots: make(chan struct{}, maxInFlight), lookups: map[digest]*lookup{}}
}

func (s *introspector) verify(ctx context.Context, token string) weir.Identity {
	d := s.cache.digest(token)
	if known := s.cache.get(d); known != nil {
		if isSomeone(known.identity) && known.claimRefresh() {
			s.join(d, token, known)
		}
		return known.identity
	}
	l, patience := s.join(d, token, nil)
	if l == nil {
		// Either the look-up was skipped, or another has just ended.
		if known := s.cache.get(d); known != nil {
			return known.identity
		}
		return unchecked
	}
	select {
	case <-l.done:
		return l.identity
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return unchecked
}

// claimRefresh reports whether a refresh is due and falls to this caller.
func (v *verdict) claimRefresh() bool {
	now, due := time.Now().UnixNano(), v.refresh.Load()
	return now >= due && v.refresh.CompareAndSwap(due, now+int64(refreshRetry))
}

// join finds or starts the look-up of a token, and says how long it is worth
// waiting for. It returns nil if there is nothing to wait for, which includes
// the cache holding something other than seen, the verdict the caller found.
func (s *introspector) join(d digest, token string, seen *verdict) (*lookup, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	hanging := s.hanging.Load()
	if l := s.lookups[d]; l != nil {
		if hanging {
			return nil, 0
		}
		return l, s.settings.Timeout
	}
	if known := s.cache.get(d); known != nil && known != seen {
		return nil, 0
	}
	// A hanging provider gets one look-up at a time, to learn when it is back.
	if len(s.lookups) >= maxLookups || hanging && len(s.lookups) > 0 || s.provider.isPaused() {
		s.stats.LookupsSkipped.Add(1)
		return nil, 0
	}
	l := &lookup{done: make(chan struct{})}
	if !s.start(func(ctx context.Context) {
		l.identity = s.learn(ctx, d, token, hanging)
		s.mu.Lock()
		delete(s.lookups, d)
		s.mu.Unlock()
		close(l.done)
	}) {
		return nil, 0
	}
	s.lookups[d] = l
	if hanging {
		return l, s.settings.Timeout / 10
	}
	return l, s.settings.Timeout
}

// learn waits its turn, asks the provider and caches the verdict. A failure is
// no verdict, and leaves the cache as it was.
func (s *introspector) learn(ctx context.Context, d digest, token string, probe bool) weir.Identity {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-time.After(s.settings.Timeout):
		s.stats.LookupsSkipped.Add(1)
		return unchecked
	case <-ctx.Done():
		return unchecked
	}
	if !probe && s.hanging.Load() || s.provider.isPaused() {
		s.stats.LookupsSkipped.Add(1)
		return unchecked
	}

	s.stats.Introspections.Add(1)
	start := time.Now()
	claims, err := s.ask(ctx, token)
	if ctx.Err() != nil {
		return unchecked
	}
	s.hanging.Store(err != nil && time.Since(start) >= s.settings.Timeout/4)
	if err != nil {
		s.stats.ProviderErrors.Add(1)
		s.sometimes.Do(func() {
			// A broken server can echo the request into the error.
			text := strings.NewReplacer(token, "[token]", url.QueryEscape(token), "[token]").Replace(err.Error())
			s.logger.Warn("introspection failed; known tokens keep their identity and new ones are counted by address", "error", text)
		})
		return unchecked
	}
	return s.remember(d, claims)
}

func (s *introspector) remember(d digest, claims map[string]any) weir.Identity {
	now := time.Now()
	due := now.Add(s.settings.Cache)
	expires := due.Add(undatedLifetime)
	if exp, err := strconv.ParseFloat(claim(claims, "exp"), 64); err == nil && exp != 0 {
		expires = time.Unix(int64(min(max(exp, 0), float64(now.Add(maxLifetime).Unix()))), 0)
	}
	if claims["active"] == true && now.Before(expires) {
		if id := s.identityIn(claims); isSomeone(id) {
			good := &verdict{identity: id, expires: expires}
			good.refresh.Store(due.UnixNano())
			s.cache.put(d, good)
			return id
		}
		s.sometimes.Do(func() { s.logger.Warn("an active token gave no identity", "reason", errNoPrincipal) })
	}
	s.cache.put(d, &verdict{expires: now.Add(min(badTokenLifetime, s.settings.Cache))})
	return weir.Identity{}
}

func (s *introspector) ask(ctx context.Context, token string) (map[string]any, error) {
	ctx, cancel := context.WithTimeout(ctx, s.settings.Timeout)
	defer cancel()
	form := url.Values{"token": {token}, "token_type_hint": {"access_token"}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.settings.URL, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Asking twice is harmless. This lets net/http retry on a pooled connection
	// that the provider has just closed, and is not sent.
	req.Header["Idempotency-Key"] = nil
	switch {
	case s.settings.ClientID != "":
		// RFC 6749 section 2.3.1 has both parts form-encoded first.
		req.SetBasicAuth(url.QueryEscape(s.settings.ClientID), url.QueryEscape(s.secret))
	case s.secret != "":
		req.Header.Set("Authorization", "Bearer "+s.secret)
	}
	var claims map[string]any
	if err := s.provider.fetchJSON(req, maxAnswerBytes, &claims); err != nil {
		return nil, err
	}
	if _, ok := claims["active"].(bool); !ok {
		return nil, errors.New(`the answer has no "active" that is true or false; check that url is an RFC 7662 endpoint`)
	}
	return claims, nil
}
