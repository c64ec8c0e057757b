package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/serve/identity/identitytest"
)

const (
	jwtSecret = "a synthetic secret, long enough for HS256"
	tooOften  = `{"message":"common.tooOften"}`
)

func startPublicAPI(t *testing.T) *gateway {
	t.Helper()
	return start(t, setup{policy: example(t, "public-api.yaml"), env: []string{"JWT_SECRET=" + jwtSecret}})
}

func claims(application, person string) identitytest.Claims {
	c := identitytest.Claims{"client_id": application}
	if person != "" {
		c["sub"] = person
	}
	return c
}

// underEdge sends a request slowly enough for an edge of 20 a second.
func (g *gateway) underEdge(token string, header ...string) answer {
	g.t.Helper()
	time.Sleep(55 * time.Millisecond)
	return g.get("/v1/things", append(bearer(token), header...)...)
}

// checkBudgets checks what both public policies promise. It leaves acme's
// person ada with nothing, and returns a token of hers.
func checkBudgets(t *testing.T, g *gateway, issue func(application, person string) string) string {
	t.Helper()
	token := issue("acme", "ada")
	for remaining := 59; remaining >= 0; remaining-- {
		wantAllowed(t, g.underEdge(token), 60, remaining)
	}
	a := g.underEdge(token)
	wantRefused(t, a, 60)
	if a.body != tooOften || a.header.Get("Content-Type") != "application/json" || a.number("Retry-After") > 60 {
		t.Errorf("got %v, want the policy's JSON and a wait of at most a minute", a)
	}
	wantRefused(t, g.underEdge(issue("acme", "ada")), 60)
	if n := len(g.arrivals()); n != 60 {
		t.Errorf("%d requests reached the upstream, want 60", n)
	}

	wantAllowed(t, g.underEdge(issue("acme", "bob")), 60, 59)
	wantAllowed(t, g.underEdge(issue("other", "ada")), 60, 59)

	// Both ways in which issuers say that an application acts for itself.
	wantAllowed(t, g.underEdge(issue("acme", "")), 60, 59)
	wantAllowed(t, g.underEdge(issue("acme", "acme")), 60, 58)

	g.wantMetric(64, "weir_decisions_total", "category", "default", "outcome", "allowed")
	g.wantMetric(2, "weir_decisions_total", "category", "default", "outcome", "refused", "by", "limit")
	return token
}

func TestPublicAPI(t *testing.T) {
	t.Parallel()
	checkBudgets(t, startPublicAPI(t), func(application, person string) string {
		return identitytest.HS256(t, jwtSecret, claims(application, person))
	})
}

func TestOpaqueTokens(t *testing.T) {
	t.Parallel()
	provider := identitytest.NewProvider(t)
	g := start(t, setup{
		policy: edit(t, example(t, "opaque-tokens.yaml"), "http://127.0.0.1:4445/introspect", provider.IntrospectionURL),
		env:    []string{"INTROSPECTION_SECRET=" + identitytest.ClientSecret},
	})
	issued := 0
	issue := func(application, person string) string {
		token := rand.Text()
		provider.Grant(token, claims(application, person))
		issued++
		return token
	}
	spent := checkBudgets(t, g, issue)
	known := issue("acme", "eve")
	wantAllowed(t, g.underEdge(known), 60, 59)
	if got := provider.Introspections(); got != issued {
		t.Errorf("%d introspections of %d tokens", got, issued)
	}

	provider.Stop()
	// Each comes from a new address, which would have a full budget.
	wantRefused(t, g.underEdge(spent, "X-Forwarded-For", "203.0.113.1"), 60)
	wantAllowed(t, g.underEdge(known, "X-Forwarded-For", "203.0.113.2"), 60, 58)
	// Strangers are served, and counted by the address that the proxy gives.
	wantAllowed(t, g.underEdge("unknown-1", "X-Forwarded-For", "203.0.113.3"), 60, 59)
	wantAllowed(t, g.underEdge("unknown-2", "X-Forwarded-For", "203.0.113.3"), 60, 58)
	wantAllowed(t, g.underEdge("unknown-2", "X-Forwarded-For", "203.0.113.4"), 60, 59)
}

func TestFloodStopsAtTheEdge(t *testing.T) {
	t.Parallel()
	g := startPublicAPI(t)

	// Every token is new and for another person, so only the edge can refuse
	// one, and each that gets past it has to be verified.
	allowed, refused, began := 0, 0, time.Now()
	for refused < 200 && allowed < 1000 {
		a := g.get("/", bearer(identitytest.HS256(t, jwtSecret, claims("acme", rand.Text())))...)
		if a.status == http.StatusOK {
			wantAllowed(t, a, 60, 59)
			allowed++
			continue
		}
		wantRefused(t, a, 20)
		if a.body != tooOften || a.number("Retry-After") != 1 {
			t.Fatalf("got %v, want the policy's body and a wait of 1 second", a)
		}
		refused++
	}
	took := time.Since(began)
	if windows := int((took+time.Millisecond)/time.Second) + 1; refused < 200 || allowed < 20 || allowed > 20*windows {
		t.Errorf("%d allowed and %d refused in %v", allowed, refused, took)
	}
	if n := len(g.arrivals()); n != allowed {
		t.Errorf("%d requests reached the upstream, want %d", n, allowed)
	}
	g.wantMetric(allowed, "weir_tokens_verified_total")
	g.wantMetric(refused, "weir_decisions_total", "outcome", "refused", "by", "edge")
}

func TestInternalAPIPassesABurstOfReads(t *testing.T) {
	t.Parallel()
	const reads = 106
	for _, mode := range []string{"shadow", "enforce"} {
		g := start(t, setup{policy: edit(t, example(t, "internal-api.yaml"), "mode: shadow", "mode: "+mode)})
		var wg sync.WaitGroup
		for i := range reads {
			wg.Go(func() {
				if a := g.get(fmt.Sprint("/v1/items/", i), "X-Identity-Id", "ada"); a.status != http.StatusOK {
					t.Errorf("%s: read %d got %v", mode, i, a)
				}
			})
		}
		wg.Wait()
		g.wantMetric(reads, "weir_decisions_total", "category", "read", "outcome", "allowed")
	}
}

func TestInternalAPIFromShadowToEnforce(t *testing.T) {
	t.Parallel()
	policy := example(t, "internal-api.yaml")
	for range 3 {
		g := start(t, setup{policy: policy})
		report := func() answer { return g.get("/v1/reports/sales", "X-Identity-Id", "ada") }

		minute := time.Now().Unix() / 60
		for range 26 {
			wantUntouched(t, report())
		}
		g.reload(edit(t, policy, "mode: shadow", "mode: enforce"))
		next := report()
		if time.Now().Unix()/60 != minute {
			continue // the window turned, which rightly frees some budget
		}

		wantRefused(t, next, 25)
		g.WaitFor(`"outcome":"would_refuse"`, `"category":"expensive"`, "ada")
		g.wantMetric(25, "weir_decisions_total", "category", "expensive", "outcome", "allowed")
		g.wantMetric(1, "weir_decisions_total", "category", "expensive", "outcome", "would_refuse")
		g.wantMetric(1, "weir_decisions_total", "category", "expensive", "outcome", "refused")
		wantAllowed(t, g.get("/v1/reports/sales", "X-Identity-Id", "bob"), 25, 24)
		wantUntouched(t, g.get("/health", "X-Identity-Id", "ada"))
		return
	}
	t.Fatal("no attempt fitted into one clock minute")
}
