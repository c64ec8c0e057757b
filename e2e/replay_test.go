package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

type replayTotals struct{ Requests, Skipped, Refused, Principals int }

// replayJSON runs weir replay --json, with no secret in its environment.
func replayJSON(t *testing.T, args ...string) (totals replayTotals, text string) {
	t.Helper()
	cmd := exec.Command(testenv.Weir(t), append([]string{"replay", "--json"}, args...)...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &totals)
	}
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return totals, string(out)
}

type loggedDecision struct {
	Time, Path, Person, Category, Outcome, By, Limit, Trial string

	EdgeTrial  string `json:"edge_trial"`
	Remaining  int
	RetryAfter int `json:"retry_after"`
}

func loggedDecisions(t *testing.T, paths ...string) (all []loggedDecision) {
	t.Helper()
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			var d loggedDecision
			if err := json.Unmarshal(line, &d); err != nil {
				t.Fatal(err)
			}
			all = append(all, d)
		}
	}
	return all
}

// replayLiveRun has callers race on some nodes, and checks that a replay of
// their decision logs decides each request as they did.
func replayLiveRun(t *testing.T, nodes int, policy string, causes ...string) {
	const callers, each = 12, 100
	var gateways []*gateway
	var logs []string
	for i := range nodes {
		logs = append(logs, filepath.Join(t.TempDir(), "live.jsonl"))
		gateways = append(gateways, start(t, setup{policy: policy, args: []string{"--decision-log", logs[i], "--node", fmt.Sprint("n", i)}}))
	}
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(uint64(caller), 0))
			for i := range each {
				a := gateways[rng.IntN(nodes)].get(fmt.Sprintf("/%s/%d-%d", []string{"r", "r", "r", "w", "free"}[rng.IntN(5)], caller, i),
					"X-Person", fmt.Sprint("u", rng.IntN(5)), "X-Forwarded-For", fmt.Sprint("203.0.113.", rng.IntN(3)))
				if a.status != http.StatusOK {
					t.Errorf("got %v in shadow", a)
				}
			}
		})
	}
	wg.Wait()
	for _, g := range gateways {
		g.stop()
	}

	live, marked, seen := map[string]loggedDecision{}, 0, map[string]bool{}
	for _, d := range loggedDecisions(t, logs...) {
		if live[d.Path] = d; d.Outcome == "would_refuse" {
			marked, seen[d.By] = marked+1, true
		}
	}
	if len(live) != callers*each || len(seen) != len(causes) {
		t.Fatalf("the live run logged %d requests, refused by %v; want %d, by %v", len(live), seen, callers*each, causes)
	}

	out := filepath.Join(t.TempDir(), "replayed.jsonl")
	totals, _ := replayJSON(t, append([]string{"--policy", gateways[0].policyFile, "--decisions", out}, logs...)...)
	if want := (replayTotals{Requests: len(live), Refused: marked, Principals: 5}); totals != want {
		t.Errorf("got %+v, want %+v", totals, want)
	}
	replayed := loggedDecisions(t, out)
	if !slices.IsSortedFunc(replayed, func(a, b loggedDecision) int { return strings.Compare(a.Time, b.Time) }) {
		t.Error("the decisions are not in time order")
	}
	for _, d := range replayed {
		if d != live[d.Path] {
			t.Fatalf("replayed %+v\n    live %+v", d, live[d.Path])
		}
		delete(live, d.Path)
	}
	if len(live) > 0 {
		t.Errorf("%d requests were not replayed", len(live))
	}
}

const shadowRun = `version: 1
mode: shadow
trusted_proxies: [127.0.0.1]
identity: [{header: {person: X-Person, from: [127.0.0.1]}}]
`

func TestReplayPicksWhatALiveShadowRunMarked(t *testing.T) {
	t.Parallel()
	// The hourly limits bind however slowly the callers get on, and the buckets
	// make the outcomes depend on the millisecond.
	replayLiveRun(t, 1, shadowRun+`
algorithm: token-bucket
edge: {limit: 200/second burst 150;330/hour, trial: 300/hour}
categories:
  read: {limit: 100/second burst 20;90/hour, trial: {limit: 12/hour}}
  write: {limit: 10/second;25/hour, algorithm: sliding-log}
routes:
  - {match: /r/*, category: read}
  - {match: /w/*, category: write}
  - {match: /free/*, exempt: true}
`, "edge", "limit", "trial")
}

func TestReplayGivesEachNodeItsOwnEdge(t *testing.T) {
	t.Parallel()
	replayLiveRun(t, 2, shadowRun+"edge: {limit: 100/second burst 50;150/hour, algorithm: token-bucket}\n", "edge")
}

func TestReplayKnowsOwnersAndRequestsThatNameNobody(t *testing.T) {
	t.Parallel()
	log, out := filepath.Join(t.TempDir(), "live.jsonl"), filepath.Join(t.TempDir(), "replayed.jsonl")
	g := start(t, setup{args: append(checkArgs, "--decision-log", log), policy: shadowRun + `
algorithm: fixed-window
edge: {limit: 4/hour}
categories: {default: {limit: 1/hour, tiers: {verified: 9/hour}}}
verification: {tier: verified}
`})
	for _, path := range []string{ownersPath("a"), ownersPath("a"), "/1", "/2", "/3", ownersPath("a")} {
		g.get(path, "X-Person", "u1")
	}
	g.decide(`{"category":"default"}`)
	g.decide(`{"category":"default"}`)
	g.stop()

	live := loggedDecisions(t, log)
	var causes []string
	for _, d := range live {
		causes = append(causes, d.By)
	}
	if want := []string{"", "", "", "limit", "edge", "edge", "", "limit"}; !slices.Equal(causes, want) {
		t.Fatalf("the live run refused by %q, want %q", causes, want)
	}
	totals, text := replayJSON(t, "--policy", g.policyFile, "--decisions", out, log)
	if want := (replayTotals{Requests: 8, Refused: 4, Principals: 2}); totals != want || strings.Contains(text, "policy lacks") {
		t.Errorf("got %s, want %+v", text, want)
	}
	replayed := loggedDecisions(t, out)
	if len(replayed) != len(live) || slices.ContainsFunc(live, func(d loggedDecision) bool { return !slices.Contains(replayed, d) }) {
		t.Errorf("replayed %+v\n    live %+v", replayed, live)
	}
}

func TestReplayOfRealLogs(t *testing.T) {
	t.Parallel()
	algorithms := [...]string{"sliding-window-counter", "fixed-window", "sliding-log", "token-bucket"}
	for name, c := range map[string]struct {
		totals  replayTotals
		refused [len(algorithms)]int
	}{
		"nginx-erddap-2024.log.gz":        {replayTotals{Requests: 10479, Skipped: 5796, Principals: 917}, [...]int{290, 248, 292, 155}},
		"apache-semicomplete-2015.log.gz": {replayTotals{Requests: 10000, Principals: 1753}, [...]int{87, 87, 87, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(testenv.Root(t), "..", "shared", "logs", name)
			if _, err := os.Stat(path); err != nil {
				t.Skip("the real logs are not here")
			}
			lines := gunzipLines(t, path)
			rotated := rotate(t, lines)
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(lines), reflect.Swapper(lines))
			shuffled := rotate(t, lines)

			for i, algorithm := range algorithms {
				flags := []string{"--limit", "60/minute", "--algorithm", algorithm}
				got, text := replayJSON(t, append(flags, path)...)
				want := c.totals
				if want.Refused = c.refused[i]; got != want {
					t.Errorf("%s: got %+v, want %+v", algorithm, got, want)
				}
				for _, files := range [][]string{rotated, {filepath.Dir(shuffled[0])}} {
					if got, other := replayJSON(t, slices.Concat(flags, files)...); other != text {
						t.Errorf("%s: %v give another result, with %+v", algorithm, files, got)
					}
				}
			}
		})
	}
}

func gunzipLines(t *testing.T, path string) []string {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	r, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
}

// rotate splits lines over three files, and returns the newest first.
func rotate(t *testing.T, lines []string) (paths []string) {
	t.Helper()
	dir := t.TempDir()
	for part := range slices.Chunk(lines, len(lines)/3+1) {
		path := filepath.Join(dir, fmt.Sprint("access.log.", 3-len(paths)))
		if err := os.WriteFile(path, []byte(strings.Join(part, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append([]string{path}, paths...)
	}
	return paths
}
