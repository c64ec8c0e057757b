//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv/redistest"
)

const finishedInShadow = shadowRun + `
usage: true
categories:
  default: {limit: 1 in flight}
  metered: {limit: 12/month}
  login: {limit: unlimited}
  model: {limit: unlimited}
budgets:
  logins: {categories: login, limit: 6/hour, settle: {keep_on: [401]}}
  tokens: {categories: model, limit: 3000/hour, algorithm: token-bucket, settle: {reserve: 100, from: json.usage.total_tokens}}
  streams: {categories: [model, login], per: everyone, limit: 4 in flight}
routes:
  - {match: /metered/*, category: metered}
  - {match: /login/*, category: login}
  - {match: /model/*, category: model}
`

func TestReplayFinishesRequestsAsALiveRunDid(t *testing.T) {
	t.Parallel()
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		replayFinishedRun(t, 1)
	})
	t.Run("three on Redis", func(t *testing.T) {
		t.Parallel()
		replayFinishedRun(t, 3, "--redis", redistest.Single(t).URL())
	})
}

func replayFinishedRun(t *testing.T, nodes int, args ...string) {
	const callers, each = 12, 60
	args = append(args, "--database", filepath.Join(t.TempDir(), "weir.db"))
	upstream := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Duration(len(r.URL.Path)%3) * time.Millisecond)
		scripted(w, r)
	})
	var gateways []*gateway
	var logs []string
	for i := range nodes {
		logs = append(logs, filepath.Join(t.TempDir(), "live.jsonl"))
		own := []string{"--decision-log", logs[i], "--node", fmt.Sprint("n", i)}
		gateways = append(gateways, start(t, setup{policy: finishedInShadow, upstream: upstream, args: slices.Concat(args, own, checkArgs, grpcArgs)}))
	}
	for _, g := range gateways {
		g.envoy().ask(250, entries("person", "u0", "category", "model", "settle", "1"))
	}
	var wg sync.WaitGroup
	// A login would wait for another of its person's, and replay only models when a wait ends.
	var loggingIn [3]sync.Mutex
	for caller := range callers {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(uint64(caller), 0))
			for i := range each {
				n, person, kind := rng.IntN(nodes), rng.IntN(3), []string{"any", "metered", "login", "model"}[rng.IntN(4)]
				who, path := fmt.Sprint("u", person), fmt.Sprintf("/%s/%d-%d", kind, caller, i)
				status, tokens := []int{200, 200, 401, 500}[rng.IntN(4)], rng.IntN(300)
				func() {
					if kind == "login" {
						loggingIn[person].Lock()
						defer loggingIn[person].Unlock()
					}
					if rng.IntN(4) > 0 {
						wantStatus(t, gateways[n].get(fmt.Sprintf("%s?as=json&status=%d&tokens=%d", path, status, tokens), "X-Person", who), status)
						return
					}
					reply := decoded[struct{ Ticket string }](t, gateways[n].decide(fmt.Sprintf(`{"person":%q,"method":"GET","path":%q,"begin":%t}`, who, path, i%4 > 0)))
					if other := gateways[(n+1)%nodes]; reply.Ticket != "" {
						body := fmt.Sprintf(`{"ticket":%q,"status":%d,"cost":%d}`, reply.Ticket, status, tokens)
						wantStatus(t, other.send("POST", "http://"+other.listener("check")+"/v1/finish", body), http.StatusNoContent)
					}
				}()
			}
		})
	}
	wg.Wait()
	wantStatus(t, gateways[0].get("/.weir/usage", "X-Person", "u0"), http.StatusOK)

	for _, g := range gateways {
		g.stop()
	}

	live, lines, limits := map[string]loggedDecision{}, loggedDecisions(t, logs...), map[string]int{}
	marked, inCategory := 0, map[string]int{}
	for _, d := range lines {
		if live[d.Path] = d; d.Outcome == "would_refuse" {
			marked, limits[d.Limit] = marked+1, limits[d.Limit]+1
			inCategory[d.Category]++
		}
	}
	t.Logf("the live run would refuse %v", limits)
	if want := callers*each + 1; len(lines) != want+nodes || len(live) != want+1 || len(limits) != 5 {
		t.Fatalf("%d lines for %d paths, refused by %v; want one for each of %d requests and %d added costs, and all 5 limits", len(lines), len(live), limits, want, nodes)
	}

	var budgets struct{ Budgets map[string]replayTotals }
	for range 2 { // the second time, from what the first wrote
		out := filepath.Join(t.TempDir(), "replayed.jsonl")
		totals, text := replayJSON(t, append([]string{"--policy", gateways[0].policyFile, "--decisions", out, "--max-refused", "100%"}, logs...)...)
		if totals.Requests != callers*each+1 || totals.Refused != marked || strings.Contains(text, "duration") {
			t.Errorf("got %s, want %d refused", text, marked)
		}
		if err := json.Unmarshal([]byte(text), &budgets); err != nil {
			t.Fatal(err)
		}
		replayed := loggedDecisions(t, out)
		for _, d := range replayed {
			if d.Path != "" && d != live[d.Path] {
				t.Fatalf("replayed %+v\n    live %+v", d, live[d.Path])
			}
		}
		if logs = []string{out}; len(replayed) != len(lines) {
			t.Errorf("%d lines were replayed, of %d", len(replayed), len(lines))
		}
	}

	reviews := decoded[struct {
		Items []struct {
			Category, Budget string
			Requests         int
			WouldRefuse      int `json:"would_refuse"`
		}
	}](t, start(t, setup{policy: finishedInShadow, args: args}).api(http.MethodGet, "/v1/shadow", "")).Items
	for _, r := range reviews {
		want, named := budgets.Budgets[r.Budget]
		if !named {
			want = replayTotals{Requests: r.Requests, Refused: inCategory[r.Category]}
		}
		if r.Requests != want.Requests || r.WouldRefuse != want.Refused || r.WouldRefuse == 0 {
			t.Errorf("the shadow review has %+v, want %+v", r, want)
		}
	}
	if len(reviews) != 5 {
		t.Errorf("the shadow review has %+v, want 2 categories and 3 budgets", reviews)
	}
}
