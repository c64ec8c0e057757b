package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weir/weir/internal/serve/identity/identitytest"
)

// Tests connect from 127.0.0.1, so the first believes them and the second does not.
const (
	headersFromHere      = "identity: [{header: {application: X-App, person: X-Person, tier: X-Tier, from: [127.0.0.1]}}]"
	headersFromElsewhere = "identity: [{header: {application: X-App, person: X-Person, tier: X-Tier, from: [192.0.2.1]}}]"
	trustedProxy         = "trusted_proxies: [127.0.0.1]"
)

func forged(i int) []string {
	return []string{"X-Forwarded-For", fmt.Sprint("203.0.113.", i), "X-App", "acme", "X-Person", fmt.Sprint("person-", i), "X-Tier", "gold"}
}

func wantNoIdentityUpstream(t *testing.T, g *gateway, requests int) {
	t.Helper()
	arrivals := g.arrivals()
	if len(arrivals) != requests {
		t.Errorf("%d requests reached the upstream, want %d", len(arrivals), requests)
	}
	for _, a := range arrivals {
		if a.header.Get("X-App")+a.header.Get("X-Person")+a.header.Get("X-Tier") != "" {
			t.Errorf("a forged header reached the upstream: %v", a.header)
		}
	}
}

func TestForgedHeadersEarnNothing(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("2/minute", headersFromElsewhere)})
	wantAllowed(t, g.get("/", forged(1)...), 2, 1)
	wantAllowed(t, g.get("/", forged(2)...), 2, 0)
	wantRefused(t, g.get("/", forged(3)...), 2)
	wantNoIdentityUpstream(t, g, 2)
	for _, a := range g.arrivals() {
		if got := strings.Join(a.header.Values("X-Forwarded-For"), ","); !strings.HasSuffix(got, "127.0.0.1") {
			t.Errorf("the upstream got X-Forwarded-For %q, want the peer last", got)
		}
	}
}

func TestForgedHeadersPassWhenNothingIsEnforced(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"shadow", "off"} {
		g := start(t, setup{policy: limited("2/minute", headersFromElsewhere, "mode: "+mode)})
		wantUntouched(t, g.get("/", forged(1)...))
		if got := g.arrivals()[0].header.Get("X-Person"); got != "person-1" {
			t.Errorf("%s: the upstream got X-Person %q, want it unchanged", mode, got)
		}
	}
}

func TestTrustedProxyDoesNotVouchForIdentity(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("2/minute", headersFromElsewhere, trustedProxy)})
	wantAllowed(t, g.get("/", "X-Person", "ada"), 2, 1)
	wantAllowed(t, g.get("/", "X-Person", "bob"), 2, 0)
	wantRefused(t, g.get("/", "X-Person", "eve"), 2)
	wantNoIdentityUpstream(t, g, 2)
}

func TestUntrustedPeerIsWarnedAboutOnce(t *testing.T) {
	t.Parallel()
	for header, field := range map[string]string{"X-Forwarded-For": "trusted_proxies", "X-Person": "from"} {
		g := start(t, setup{policy: limited("100/minute", headersFromElsewhere)})
		for i := range 20 {
			g.get("/", header, fmt.Sprint("203.0.113.", i))
		}
		g.wantMetric(20, "weir_identities_total", "source", "address")
		g.wantMetric(0, "weir_identities_total", "source", "header")
		g.stop()

		warnings := g.Lines(`"level":"WARN"`, header)
		if len(warnings) != 1 {
			t.Fatalf("%s: got warnings %q, want one", header, warnings)
		}
		if _, fix, _ := strings.Cut(warnings[0], `"fix":`); !strings.Contains(fix, "127.0.0.1") || !strings.Contains(fix, field) {
			t.Errorf("%s does not give a fix with the peer and %s", warnings[0], field)
		}
	}
}

func TestSpellingsOfAnAddress(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("10/minute", trustedProxy)})
	const xff = "X-Forwarded-For"
	wantAllowed(t, g.get("/", xff, "198.51.100.1", xff, "203.0.113.7"), 10, 9)
	for i, same := range []string{"203.0.113.7:1111", "203.0.113.7:2222", "::ffff:203.0.113.7", "::ffff:cb00:7107"} {
		wantAllowed(t, g.get("/", xff, same), 10, 8-i)
	}
	for _, other := range []string{"198.51.100.1", "::ffff:203.0.113.8", "2001:db8:0:1::1", "2001:db8:0:2::1"} {
		wantAllowed(t, g.get("/", xff, other), 10, 9)
	}
	wantAllowed(t, g.get("/", xff, "[2001:db8:0:1::2]:443"), 10, 8)
}

func TestPrincipalsThatLookAlikeAreDistinct(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1/minute", headersFromHere, trustedProxy)})
	for _, header := range [][]string{
		{"X-App", "a:b", "X-Person", "c"},
		{"X-App", "a", "X-Person", "b:c"},
		{"X-Person", "203.0.113.7"},
		{"X-App", "203.0.113.7"},
		{"X-Forwarded-For", "203.0.113.7"},
	} {
		wantAllowed(t, g.get("/", header...), 1, 0)
		wantRefused(t, g.get("/", header...), 1)
	}
	if got := g.arrivals()[0].header.Get("X-Person"); got != "c" {
		t.Errorf("the upstream got X-Person %q from a believed peer, want c", got)
	}
}

func TestBadTokensAreCountedByAddress(t *testing.T) {
	t.Parallel()
	g := start(t, setup{
		policy: limited("10/minute", "identity: [{jwt: {secret_env: JWT_SECRET, audience: api, person: sub}}]"),
		env:    []string{"JWT_SECRET=" + jwtSecret},
	})
	good := identitytest.Claims{"sub": "ada", "aud": "api"}
	wantAllowed(t, g.get("/"), 10, 9)
	for i, token := range []string{
		identitytest.HS256(t, jwtSecret, identitytest.Claims{"sub": "ada", "aud": "api", "exp": time.Now().Add(-time.Hour).Unix()}),
		identitytest.Sign(t, "none", "", jwt.UnsafeAllowNoneSignatureType, good),
		identitytest.HS256(t, "another "+jwtSecret, good),
		identitytest.Sign(t, "HS512", "", []byte(jwtSecret), good),
		identitytest.HS256(t, jwtSecret, identitytest.Claims{"sub": "ada", "aud": "another"}),
	} {
		wantAllowed(t, g.get("/", bearer(token)...), 10, 8-i)
	}
	wantAllowed(t, g.get("/", bearer(identitytest.HS256(t, jwtSecret, good))...), 10, 9)
	g.wantMetric(6, "weir_identities_total", "source", "address")
	g.wantMetric(1, "weir_identities_total", "source", "jwt")
}

func TestClaimedTiersAddNoMetricSeries(t *testing.T) {
	t.Parallel()
	const principals, callers = 10_000, 8
	g := start(t, setup{policy: limited("5/minute, tiers: {gold: 50/minute}", headersFromHere)})
	wantAllowed(t, g.get("/", "X-Person", "first", "X-Tier", "made-up"), 5, 4)
	withOne := len(g.series("weir_"))

	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := caller; i < principals; i += callers {
				if a := g.get("/", "X-Person", fmt.Sprint("person-", i), "X-Tier", fmt.Sprint("tier-", i)); a.status != http.StatusOK {
					t.Errorf("principal %d got %v", i, a)
					return
				}
			}
		})
	}
	wg.Wait()
	g.wantMetric(principals+1, "weir_decisions_total", "outcome", "allowed")
	if got := len(g.series("weir_")); got != withOne {
		t.Errorf("%d series, and %d with one principal", got, withOne)
	}

	wantAllowed(t, g.get("/", "X-Person", "last", "X-Tier", "gold"), 50, 49)
	g.wantMetric(1, "weir_decisions_total", "tier", "gold")
}
