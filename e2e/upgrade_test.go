//go:build unix && (release || lint)

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

// No limit here gives back a request while the test runs.
const upgradePolicy = `version: 1
algorithm: sliding-window-counter # as the changelog advises
identity: [{api_key: {}}, {header: {person: X-User, from: [127.0.0.1]}}]
categories:
  default: {limit: 3/day, algorithm: fixed-window, tiers: {verified: 90000/day}}
  counter: {limit: 90000/300 days}
  log: {limit: 90000/day, algorithm: sliding-log}
  bucket: {limit: 1/hour burst 8000, algorithm: token-bucket}
  quota: {limit: 90000/month}
routes: [{match: /quota, category: quota}, {match: /counter, category: counter}, {match: /log, category: log}, {match: /bucket, category: bucket}]
`

// lastRelease is the one that a new weir has to run beside. scripts/upgrade runs these tests.
const lastRelease release = "285e51a"

var building sync.Mutex

// build returns the path of the release's binary, built from git's history.
func (r release) build(t *testing.T) string {
	building.Lock()
	defer building.Unlock()
	binary := filepath.Join(testenv.Root(t), ".cache", "bin", "weir-"+string(r))
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	cmd := exec.Command("sh", "-c", `git archive "$1" | tar -x -C "$2" && go -C "$2" build -buildvcs=false -o "$3" ./cmd/weir`, "sh", string(r), t.TempDir(), binary)
	cmd.Dir = testenv.Root(t)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", r, err, out)
	}
	return binary
}

// A balancer sends each request to the next node that is in service.
type balancer struct {
	nodes [3]struct {
		sync.RWMutex // locked while the node is out of service
		*gateway
	}
	sent atomic.Int64
}

func (b *balancer) get(path string, header ...string) answer {
	for i := int(b.sent.Add(1)); ; i++ {
		if n := &b.nodes[i%len(b.nodes)]; n.TryRLock() {
			defer n.RUnlock()
			return n.get(path, header...)
		}
	}
}

// replace stops a node if it is running, and puts another in its place.
func (b *balancer) replace(t *testing.T, i int, s setup) {
	n := &b.nodes[i]
	n.Lock()
	defer n.Unlock()
	if n.gateway != nil {
		n.stop()
		if trouble := append(n.Lines(`"level":"ERROR"`), n.Lines(`"level":"WARN"`)...); len(trouble) > 0 {
			t.Errorf("node %d logged %q", i, trouble)
		}
	}
	n.gateway = start(t, s)
	testenv.Eventually(t, "/readyz", func() bool { return n.do(http.MethodGet, n.admin, "/readyz").status == http.StatusOK })
}

// The steps are those of docs/guides/upgrading.md.
func TestFleetIsUpgradedAndRolledBackUnderLoad(t *testing.T) {
	t.Parallel()
	released, current := lastRelease.build(t), testenv.Weir(t)
	database, redis, logs := pgtest.Start(t).Database(), redistest.Single(t), t.TempDir()
	tellRedis := func(command string) {
		var words []any
		for word := range strings.FieldsSeq(command) {
			words = append(words, word)
		}
		if err := redis.Client().Do(t.Context(), words...).Err(); err != nil {
			t.Fatalf("%q: %v", command, err)
		}
	}
	api := newBilledAPI(t)
	node := func(i int, binary string) setup {
		return setup{policy: upgradePolicy, binary: binary, upstream: api, args: []string{
			"--node", fmt.Sprint("n", i), "--database", database, "--redis", "redis://weir:secret@" + redis.Addr, "--decision-log", fmt.Sprintf("%s/n%d.jsonl", logs, i),
		}}
	}

	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "reference", "redis.md"))
	if err != nil {
		t.Fatal(err)
	}
	tellRedis(strings.Replace(regexp.MustCompile(`ACL SETUSER.*`).FindString(string(manual)), "PASSWORD", "secret", 1))
	fleet := new(balancer)
	fleet.replace(t, 0, node(0, released))
	first := fleet.nodes[0].gateway
	first.register("acme", `{"tier":"verified"}`)
	key := decoded[struct{ Key string }](t, first.api(http.MethodPost, "/v1/applications/acme/keys", `{"name":"live"}`)).Key
	fleet.replace(t, 1, node(1, released))
	fleet.replace(t, 2, node(2, released))
	for left := 2; left >= 0; left-- {
		wantAllowed(t, fleet.get("/", "X-User", "spent"), 3, left)
	}

	// Each caller has a budget to itself, so every answer must show exactly one less.
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for path, limit := range map[string]int{"/": 90000, "/counter": 90000, "/log": 90000, "/bucket": 8000, "/quota": 90000} {
		callers.Go(func() {
			for left := limit - 1; left >= 0 && !stopped.Load(); left-- {
				if a := fleet.get(path, "X-API-Key", key); a.status != http.StatusOK || a.number("X-RateLimit-Remaining") != left {
					t.Errorf("%s: got %v, want 200 with %d left", path, a, left)
					return
				}
				if a := fleet.get("/", "X-User", "spent"); a.status != http.StatusTooManyRequests {
					t.Errorf("a spent budget: got %v", a)
					return
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	stopLoad := func() { stopped.Store(true); callers.Wait() }
	defer stopLoad()
	replaceAll := func(binary string) {
		for i := range fleet.nodes {
			fleet.replace(t, i, node(i, binary))
			before := fleet.sent.Load()
			testenv.Eventually(t, "traffic on the mixed fleet", func() bool { return fleet.sent.Load() > before+200 || t.Failed() })
		}
	}

	if r := runWeir(t, nil, "", "check", first.policyFile); r.status != 0 {
		t.Fatalf("%+v", r)
	}
	replaceAll(current)
	wantStatus(t, fleet.nodes[0].api(http.MethodPost, "/v1/overrides", `{"person":"thief","block":true,"reason":"synthetic"}`), http.StatusCreated)

	replaceAll(released)
	fleet.nodes[0].register("bolt", `{}`)

	// A node of the release is left, so the export is of a mixed fleet.
	replaceAll(current)
	fleet.replace(t, 2, node(2, released))
	before := fleet.sent.Load()
	testenv.Eventually(t, "traffic on the mixed fleet", func() bool { return fleet.sent.Load() > before+200 || t.Failed() })
	stopLoad()
	last := fleet.nodes[0].gateway
	served := api.servedSoFar()["quota"]
	billed := ""
	defer func() { t.Logf("the upstream served %d under the quota, and the export has %s", served, billed) }()
	testenv.Eventually(t, "the export to have what both releases served", func() bool {
		billed = last.app("usage", "--budget", "quota", "--csv")
		return strings.Count(billed, "\n") == 1 && strings.Contains(billed, fmt.Sprintf(",acme,,%d,90000,", served))
	})
	fleet.replace(t, 2, node(2, current))
	wantStatus(t, fleet.get("/", "X-User", "thief"), http.StatusForbidden)
	wantStatus(t, last.api(http.MethodGet, "/v1/applications", ""), http.StatusOK, `"id":"acme"`, `"id":"bolt"`)
	for i := range fleet.nodes {
		fleet.nodes[i].stop()
	}

	// The totals of both releases restore the quota.
	flushAll(t, redis)
	restored := start(t, node(3, current))
	testenv.Eventually(t, "the quota to be restored", func() bool { return restored.metric("weir_quotas_restored_total") > 0 })
	wantText(t, restored.app("budgets", "--application", "acme"), fmt.Sprint("90000/month ", 90000-served))
	restored.stop()

	r := runWeir(t, nil, "", "replay", "--json", "--policy", last.policyFile, logs)
	if r.status != 0 {
		t.Fatalf("%+v", r)
	}
	if got := decoded[struct{ Requests int64 }](t, answer{status: http.StatusOK, body: r.stdout}).Requests; got != fleet.sent.Load() {
		t.Errorf("the decision logs have %d requests of %d: %s", got, fleet.sent.Load(), r.stdout)
	}
	t.Log(fleet.sent.Load(), "requests")
}

func TestReleasedNodeSharesBudgetsWithANewOne(t *testing.T) {
	t.Parallel()
	const policy = `version: 1
algorithm: sliding-window-counter
categories:
  counter: {limit: 30/30 days;90/300 days}
  fixed: {limit: 30/hour, algorithm: fixed-window, trial: 10/hour}
  log: {limit: 30/hour, algorithm: sliding-log}
  bucket: {limit: 30/day, algorithm: token-bucket}
routes: [{match: /counter, category: counter}, {match: /fixed, category: fixed}, {match: /log, category: log}, {match: /bucket, category: bucket}]
` + byPerson
	released := lastRelease.build(t)
	for name, url := range map[string]string{"one server": redistest.Single(t).URL(), "cluster": redistest.Cluster(t).URL} {
		args := []string{"--redis", url, "--redis-timeout", "30s"}
		fleet := []*gateway{start(t, setup{policy: policy, args: args, binary: released}), start(t, setup{policy: policy, args: args})}
		for _, path := range []string{"/counter", "/fixed", "/log", "/bucket"} {
			if passed := atOnce(50, func(i int) answer { return fleet[i%2].get(path, "X-User", "u1") }); passed != 30 {
				t.Errorf("%s, %s: %d passed, want 30", name, path, passed)
			}
		}
	}
}
