package identity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/identity/identitytest"
)

// introspectionAt has a timeout that a busy machine does not reach.
func introspectionAt(url string) config.Source {
	return config.Source{Introspection: &config.Introspection{
		Names: names, URL: url, ClientID: identitytest.ClientID, ClientSecretEnv: "CLIENT_SECRET",
		Timeout: timeout, Cache: cacheTime,
	}}
}

const (
	timeout   = 10 * time.Second
	cacheTime = 5 * time.Minute
)

func introspecting(t *testing.T, provider http.Handler) *Resolver {
	return open(t, Options{transport: inMemory{provider}}, introspectionAt("http://provider.test/introspect"))
}

func expectCalls(t *testing.T, p *identitytest.Provider, step string, want int) {
	t.Helper()
	synctest.Wait()
	if got := p.Introspections(); got != want {
		t.Errorf("%s: %d introspections, want %d", step, got, want)
	}
}

func TestIntrospectionCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(identitytest.Provider)
		r := introspecting(t, p)
		p.Grant("a+b/c=", annClaims)
		p.Grant("brief", annWith("exp", time.Now().Unix()+60))
		p.Grant("expired", annWith("exp", time.Now().Unix()))
		p.Grant("nameless", identitytest.Claims{})
		p.Grant("inactive", annWith("active", false))
		for range 3 {
			for token, want := range map[string]weir.Identity{"a+b/c=": ann, "brief": ann, "expired": nobody, "nameless": nobody, "inactive": nobody} {
				expect(t, r, token, token, want)
			}
		}
		expectCalls(t, p, "good and bad are cached", 5)

		p.Grant("inactive", annClaims)
		time.Sleep(time.Minute)
		expect(t, r, "at its expiry", "brief", nobody)
		expect(t, r, "no longer bad", "inactive", ann)

		p.Revoke("a+b/c=")
		time.Sleep(cacheTime)
		expect(t, r, "while it is refreshed", "a+b/c=", ann)
		expectCalls(t, p, "refreshed", 8)
		expect(t, r, "revoked", "a+b/c=", nobody)
	})
}

func TestLookupsAreMergedAndOutliveTheirFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(identitytest.Provider)
		r := introspecting(t, p)
		p.Grant("t", annClaims)
		p.Hang()
		ctx, cancel := context.WithCancel(t.Context())
		left := make(chan Source)
		go func() { _, source := r.Identify(ctx, stranger, bearer("t")); left <- source }()
		synctest.Wait()
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { expect(t, r, "merged", "t", ann) })
		}
		synctest.Wait()
		cancel()
		if source := <-left; source != Address {
			t.Errorf("the caller who left got %v", source)
		}
		p.Recover()
		wg.Wait()
		expectCalls(t, p, "101 callers", 1)
	})
}

func TestLookupsInFlightAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(identitytest.Provider)
		r := introspecting(t, p)
		p.Hang()
		var wg sync.WaitGroup
		var known atomic.Int64
		for i := range 3000 {
			p.Grant(fmt.Sprint(i), annClaims)
			wg.Go(func() {
				if id, _ := r.Identify(t.Context(), stranger, bearer(fmt.Sprint(i))); id == ann {
					known.Add(1)
				}
			})
		}
		expectCalls(t, p, "in flight", maxInFlight)
		p.Recover()
		wg.Wait()
		if skipped := r.Stats().LookupsSkipped.Load(); known.Load() != maxLookups || skipped != 3000-maxLookups {
			t.Errorf("%d answered and %d skipped, want %d and the rest", known.Load(), skipped, maxLookups)
		}
	})
}

func TestProviderOutage(t *testing.T) {
	for name, c := range map[string]struct {
		begin   func(*identitytest.Provider)
		maxWait time.Duration // for 100 new tokens in a row
	}{
		"failing": {func(p *identitytest.Provider) { p.Fail(http.StatusServiceUnavailable) }, 0},
		"hanging": {(*identitytest.Provider).Hang, timeout + timeout/10},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := new(identitytest.Provider)
				r := introspecting(t, p)
				expires := time.Now().Add(time.Hour)
				p.Grant("dated", annWith("exp", expires.Unix()))
				p.Grant("undated", annClaims)
				p.Grant("new", annClaims)
				expect(t, r, "healthy", "dated", ann)
				expect(t, r, "healthy", "undated", ann)

				c.begin(p)
				time.Sleep(cacheTime)
				start := time.Now()
				for range 100 {
					expect(t, r, "stale", "dated", ann)
				}
				expectCalls(t, p, "one refresh", 3)
				if waited := time.Since(start); waited != 0 {
					t.Errorf("a known caller waited %v", waited)
				}
				for i := range 100 {
					expect(t, r, "unknown", fmt.Sprint(i), unchecked)
					synctest.Wait()
				}
				if waited := time.Since(start); waited > c.maxWait {
					t.Errorf("new callers waited %v in all, want at most %v", waited, c.maxWait)
				}

				time.Sleep(time.Until(expires) - time.Millisecond)
				expect(t, r, "just before expiry", "dated", ann)
				time.Sleep(time.Millisecond)
				expect(t, r, "at expiry", "dated", unchecked)
				expect(t, r, "no expiry", "undated", ann)
				time.Sleep(2 * timeout)
				expect(t, r, "during the outage", "new", unchecked)
				time.Sleep(timeout)
				p.Recover()
				expect(t, r, "the outage was not cached", "new", ann)
			})
		})
	}
}

func TestBrokenAnswersAreProviderErrors(t *testing.T) {
	const active = `{"active":true,"client_id":"acme","sub":"ann"}`
	for name, body := range map[string]string{
		"redirect": active, "HTML": "<html>", "empty": "", "null": "null", "no active": `{"sub":"ann"}`,
		"too long": active + strings.Repeat(" ", maxAnswerBytes),
	} {
		r := introspecting(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if name == "redirect" && req.URL.Path != "/moved" {
				http.Redirect(w, req, "/moved", http.StatusTemporaryRedirect)
				return
			}
			_, _ = io.WriteString(w, body)
		}))
		expect(t, r, name, "t", unchecked)
		expect(t, r, name, "t", unchecked)
		if n := r.Stats().ProviderErrors.Load(); n != 2 {
			t.Errorf("%s: %d provider errors, want 2", name, n)
		}
	}
}

type echoing struct{}

func (echoing) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	return nil, errors.New("malformed response " + string(body))
}

func TestFailuresAreLoggedOnceWithoutSecrets(t *testing.T) {
	var log bytes.Buffer
	r := open(t, Options{transport: echoing{}, Logger: slog.New(slog.NewTextHandler(&log, nil))},
		introspectionAt("http://user:hidden@provider.test/introspect?key=hidden"))
	for range 5 {
		expect(t, r, "broken provider", "hidden/token", unchecked)
	}
	if got := log.String(); strings.Contains(got, "hidden") || strings.Count(got, "introspection failed") != 1 {
		t.Errorf("want one warning and no secret, got:\n%s", got)
	}
}

func TestBadTokensCannotEvictGoodOnes(t *testing.T) {
	c := newTokenCache()
	later := time.Now().Add(time.Hour)
	c.put(c.digest("good"), &verdict{identity: ann, expires: later})
	for i := range maxGoodTokens + maxBadTokens {
		c.put(c.digest(fmt.Sprint(i)), &verdict{expires: later})
	}
	c.bad.CleanUp()
	if good := c.get(c.digest("good")) != nil; !good || c.bad.EstimatedSize() > maxBadTokens {
		t.Errorf("good token kept: %v; %d bad tokens kept, want at most %d", good, c.bad.EstimatedSize(), maxBadTokens)
	}
}
