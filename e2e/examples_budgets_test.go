//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/serve/identity/identitytest"
	"github.com/weir/weir/internal/testenv"
)

// untilRefused makes calls until one is refused, and checks how many passed and
// by which limit. A slot that expires meanwhile would let more through.
func untilRefused(t *testing.T, limit int, call func(i int) answer) {
	t.Helper()
	began := time.Now()
	for i := 0; ; i++ {
		if a := call(i); a.status == http.StatusTooManyRequests || i > 2*limit {
			if wantRefused(t, a, limit); i < limit || i > limit+1+int(float64(limit)*time.Since(began).Minutes()) {
				t.Errorf("%d passed a limit of %d", i, limit)
			}
			return
		}
	}
}

func TestSaaSAPI(t *testing.T) {
	// The test's own address stands for a proxy, so that it can call from other addresses.
	policy := example(t, "saas-api.yaml") + "trusted_proxies: [127.0.0.1]\n"
	aloneAndTogether(t, setup{policy: policy, upstream: http.HandlerFunc(scripted), env: []string{"JWT_SECRET=" + jwtSecret}}, func(t *testing.T, f fleet) {
		as := func(person any, org, plan string) []string {
			return bearer(identitytest.HS256(t, jwtSecret, identitytest.Claims{"sub": fmt.Sprint(org, person), "org_id": org, "plan": plan}))
		}
		untilRefused(t, 100, func(i int) answer { return f[i%3].get("/", as(1, "a", "")...) })
		untilRefused(t, 1000, func(i int) answer { return f[i%3].get("/", as(i, "b", "")...) })
		untilRefused(t, 300, func(i int) answer { return f[i%3].do("PUT", f[i%3].url, "/v1/projects/maps/x", as(i, "c", "")...) })
		wantStatus(t, f[0].do("DELETE", f[0].url, "/v1/projects/other/x", as(0, "c", "")...), http.StatusOK)
		wantStatus(t, f[0].get("/v1/projects/maps/x", as(0, "c", "")...), http.StatusOK)

		var hangUps [3]func()
		if passed := atOnce(3, func(i int) (a answer) {
			a.status, hangUps[i] = f[i].hold("/v1/reports/1?hold", as(1, "d", "")...)
			return a
		}); passed != 2 {
			t.Errorf("%d reports run at once, want 2", passed)
		}
		for _, hangUp := range hangUps {
			hangUp()
		}
		untilRefused(t, 25, func(i int) answer { return f[i%3].get("/v1/reports/1", as(2, "d", "")...) })
		f[0].app("reset", "--budget", "warehouse")
		untilRefused(t, 200, func(i int) answer { return f[i%3].get("/v1/reports/1", as(i, fmt.Sprint("e", i%2), "")...) })

		untilRefused(t, 30, func(i int) answer { return f[i%3].do("POST", f[i%3].url, "/login", "X-Forwarded-For", "203.0.113.1") })
		untilRefused(t, 5, func(i int) answer {
			return f[i%3].do("POST", f[i%3].url, fmt.Sprint("/login.json?status=", 401+i%2*2), "X-Forwarded-For", "203.0.113.2")
		})
		wantUntouched(t, f[0].get("/", bearer(identitytest.HS256(t, jwtSecret, identitytest.Claims{"sub": "uptime-monitor"}))...))

		wantStatus(t, f[0].get("/", as(1, "=1+1", "pro")...), http.StatusOK)
		for range 100 {
			wantStatus(t, f[1].get("/.weir/usage", as(1, "=1+1", "pro")...), http.StatusOK, `"5000/minute"`, `"limit":"5000000/month","capacity":5000000,"remaining":4999999`)
		}
		wantStatus(t, f[2].get("/.weir/usage", as(1, "acme", "pro")...), http.StatusOK, `"20000/minute"`)

		month := time.Now().UTC().Format("2006-01")
		spent := 100_000 - f[0].left("100000/month", as(1, "b", "")...)
		testenv.Eventually(t, "the fleet's totals", func() bool {
			csv := f[1].app("usage", "--budget", "organization", "--period", strings.Replace(month, "-", "/", 1), "--csv")
			return strings.HasPrefix(csv, "budget,period,value.org,used,quota") &&
				strings.Contains(csv, fmt.Sprintf("organization,%s,b,%d,100000", month, spent)) && strings.Contains(csv, ",'=1+1,1,5000000")
		})
		wantText(t, f[0].app("usage", "--budget", "organization"), fmt.Sprint(month, " ", spent, " 100000 value.org=b"))
		wantFailure(t, f[0].appAs(adminToken, "", "usage", "--budget", "warehouse"), 1, "those that have one are organization")
		wantFailure(t, f[0].appAs(adminToken, "", "usage", "--budget", "organization", "--period", "2026-12-01T09"), 1, "no quota per calendar hour")
	})
}

func TestLanguageModelAPI(t *testing.T) {
	// Waiting has its own tests. Here each refusal would take its five seconds.
	policy, env := edit(t, example(t, "llm-api.yaml"), "    wait: 5s\n", ""), append(newReceiver(t).env(), "PROVIDER_AUTH=Bearer sk")
	aloneAndTogether(t, setup{policy: policy, env: env, upstream: http.HandlerFunc(scripted)}, func(t *testing.T, f fleet) {
		keyOf := func(id, fields string) []string {
			f[0].register(id, fields)
			key := bearer(f[0].app("key", "issue", id))
			for _, g := range f {
				testenv.Eventually(t, "the key to work", func() bool {
					return g.post("/?status=500", key...).status == http.StatusInternalServerError && g.arrivals()[len(g.arrivals())-1].header.Get("X-Application") == id
				})
			}
			f[0].app("reset", "--application", id)
			return key
		}
		plain, verified := keyOf("plain", `{}`), keyOf("verified", `{"tier":"verified"}`)

		wantStatus(t, f[0].post("/", "X-Application", "verified"), http.StatusUnauthorized)
		f[0].post("/?status=500", append(plain, "X-Application", "verified", "X_Application", "verified")...)
		if h := f[0].arrivals()[len(f[0].arrivals())-1].header; fmt.Sprint(h["X-Application"], h["X_application"]) != "[plain] []" {
			t.Errorf("a caller named its own application: %v", h)
		}
		for want, key := range map[int][]string{3: plain, 30: verified} {
			var hangUps [32]func()
			if passed := atOnce(32, func(i int) (a answer) {
				a.status, hangUps[i] = f[i%3].holdWith(http.MethodPost, "/?hold", key...)
				return a
			}); passed != want {
				t.Errorf("%d streams are open, want %d", passed, want)
			}
			for _, hangUp := range hangUps {
				hangUp()
			}
		}
		testenv.Eventually(t, "the places", func() bool {
			return strings.Contains(f[0].api("GET", "/v1/budgets?application=verified", "").body, `"capacity":30,"remaining":30`)
		})
		wantText(t, f[0].app("budgets", "--application", "verified"), "50000000/month 49985000")
		wantStatus(t, f[0].post("/?as=events&tokens=250000", verified...), http.StatusOK)
		wantRefused(t, f[1].post("/", verified...), 100_000)
		wantText(t, f[2].app("budgets", "--application", "verified"), "600/minute", "50000000/month 49735000")

		f[0].app("reset", "--application", "plain")
		untilRefused(t, 60, func(i int) answer { return f[i%3].post("/?as=json&tokens=10", plain...) })
	})
}
