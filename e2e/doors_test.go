package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/policyfile"
	"github.com/weir/weir/weirhttp"
)

const doorsPolicy = `version: 1
algorithm: fixed-window
trusted_proxies: [127.0.0.1]
edge: {limit: 9/hour}
categories:
  default: {limit: 2/hour, tiers: {gold: 3/hour}}
  export: {limit: 5/hour}
  watched: {limit: 1/hour, mode: shadow}
assign: {gold: [{person: vip}]}
routes:
  - {match: /health, exempt: true}
  - {match: POST /export, category: export, cost: 3}
  - {match: /watched/**, category: watched}
`

type doorCall struct{ method, path, address, person string }

func TestEveryDoorGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	const a, b = "203.0.113.1", "203.0.113.2"
	steps := []struct {
		doorCall
		want string // the status, Limit and Remaining
	}{
		{doorCall{"GET", "/x", a, "u1"}, "200 2 1"},
		{doorCall{"GET", "/y", b, "u1"}, "200 2 0"},
		{doorCall{"GET", "/x", a, "u1"}, "429 2 0"},
		{doorCall{"GET", "/x", a, "vip"}, "200 3 2"},
		{doorCall{"GET", "/x", a, ""}, "200 2 1"},
		{doorCall{"POST", "/export", a, "u1"}, "200 5 2"},
		{doorCall{"POST", "/%45xport/", a, "u1"}, "429 5 2"},
		{doorCall{"GET", "/watched/1", a, "u1"}, "200 -1 -1"},
		{doorCall{"GET", "/watched/2", a, "u1"}, "200 -1 -1"},
		{doorCall{"GET", "/health", a, ""}, "200 -1 -1"},
		{doorCall{"GET", "/health", a, ""}, "429 9 0"},
		{doorCall{"GET", "/x", b, ""}, "200 2 1"},
	}
	headers := func(c doorCall) []string { return []string{"X-Forwarded-For", c.address, "X-Person", c.person} }
	for name, open := range map[string]func(*gateway) func(doorCall) answer{
		"gateway": func(g *gateway) func(doorCall) answer {
			return func(c doorCall) answer { return g.do(c.method, g.url, c.path, headers(c)...) }
		},
		"middleware": func(g *gateway) func(doorCall) answer {
			url := serveMiddleware(g.t)
			return func(c doorCall) answer { return g.do(c.method, url, c.path, headers(c)...) }
		},
		"forward auth": func(g *gateway) func(doorCall) answer {
			return func(c doorCall) answer {
				return g.do("GET", "http://"+g.listener("check"), "/check", append(headers(c), "X-Forwarded-Method", c.method, "X-Forwarded-Uri", c.path)...)
			}
		},
		"grpc": func(g *gateway) func(doorCall) answer {
			e := g.envoy()
			return func(c doorCall) answer {
				return relayed(e.ask(0, entries("method", c.method, "path", c.path, "remote_address", c.address), entries("person", c.person)))
			}
		},
		"decide": func(g *gateway) func(doorCall) answer {
			return func(c doorCall) answer {
				r := decoded[decideReply](g.t, g.decide(fmt.Sprintf(`{"method":%q,"path":%q,"address":%q,"person":%q}`, c.method, c.path, c.address, c.person)))
				a := answer{status: r.Status, header: http.Header{}}
				for name, value := range r.Headers {
					a.header.Set(name, value)
				}
				return a
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, setup{policy: doorsPolicy + "identity: [{header: {person: X-Person, from: [127.0.0.1]}}]\n", args: slices.Concat(checkArgs, grpcArgs)})
			call := open(g)
			for i, step := range steps {
				a := call(step.doorCall)
				if got := fmt.Sprint(a.status, a.number("X-RateLimit-Limit"), a.number("X-RateLimit-Remaining")); got != step.want {
					t.Errorf("step %d, %v: got %s, want %s", i, step.doorCall, got, step.want)
				}
			}
			if name != "middleware" {
				g.wantMetric(1, "weir_decisions_total", "outcome", "would_refuse")
			}
		})
	}
}

func serveMiddleware(t *testing.T) string {
	policy, err := policyfile.Parse("policy.yaml", []byte(doorsPolicy))
	if err != nil {
		t.Fatal(err)
	}
	limiter, err := weir.New(weir.Options{Policy: policy})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(weirhttp.New(limiter, weirhttp.Options{
		Identify: func(r *http.Request) weir.Identity { return weir.Identity{Person: r.Header.Get("X-Person")} },
	})(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	t.Cleanup(server.Close)
	return server.URL
}
