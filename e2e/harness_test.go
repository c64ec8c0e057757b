// Package e2e tests the built weir binary as its users meet it: over real
// sockets, through its policy file, its signals, its log and its metrics.
package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

const adminToken = "the-admin-token-of-these-tests"

// setup says how to start a gateway. Only policy is required.
type setup struct {
	policy   string       // the text of the policy file
	upstream http.Handler // default: answer 200
	args     []string     // more flags for weir serve
	env      []string     // NAME=value
	binary   string       // default: weir, built from this checkout
	under    []string     // a command that runs it, such as nice
	socket   *os.File     // is passed as systemd passes one
}

// A gateway is a running weir serve, and the upstream behind it.
type gateway struct {
	*testenv.Process
	t          *testing.T
	url, admin string // http://host:port
	policyFile string
	upstream   *httptest.Server
	client     *http.Client

	mu      sync.Mutex
	arrived []arrival
}

// An arrival is a request as the upstream got it.
type arrival struct {
	target string
	header http.Header
}

// start starts a gateway on free ports, until the test ends.
func start(t *testing.T, s setup) *gateway {
	t.Helper()
	if s.binary == "" {
		s.binary = testenv.Weir(t)
	}
	g := &gateway{t: t, policyFile: filepath.Join(t.TempDir(), "policy.yaml")}
	g.writePolicy(s.policy)

	g.upstream = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		g.arrived = append(g.arrived, arrival{r.RequestURI, r.Header.Clone()})
		g.mu.Unlock()
		if s.upstream != nil {
			s.upstream.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(g.upstream.Close)

	if s.socket != nil {
		s.under = []string{testenv.Program(t, "sh"), "-c", `LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=api exec "$0" "$@"`}
	}
	words := slices.Concat(s.under, []string{
		s.binary, "serve", "--policy", g.policyFile, "--upstream", g.upstream.URL,
		"--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--log-format", "json",
	}, s.args)
	cmd := exec.Command(words[0], words[1:]...)
	if s.socket != nil {
		cmd.ExtraFiles = []*os.File{s.socket}
	}
	// A bare environment keeps the developer's own WEIR_* variables out.
	cmd.Env = append([]string{"GORACE=atexit_sleep_ms=0", "WEIR_ADMIN_TOKEN=" + adminToken}, s.env...)
	cmd.Dir = filepath.Dir(g.policyFile) // where weir.db goes
	g.Process = testenv.Start(t, cmd)
	g.url, g.admin = "http://"+g.listener("api"), "http://"+g.listener("admin")

	g.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: testenv.Patience}
	t.Cleanup(g.client.CloseIdleConnections)
	return g
}

// listener returns the address that the named listener took.
func (g *gateway) listener(name string) string {
	g.t.Helper()
	var line struct{ Address string }
	if err := json.Unmarshal([]byte(g.WaitFor(`"msg":"listening"`, `"listener":"`+name+`"`)), &line); err != nil {
		g.t.Fatal(err)
	}
	return line.Address
}

// stop sends SIGTERM and waits for a clean exit, after which the logs are whole.
func (g *gateway) stop() {
	g.t.Helper()
	g.Signal(syscall.SIGTERM)
	if err := g.Wait(); err != nil {
		g.t.Fatalf("weir serve: %v", err)
	}
}

// arrivals returns the requests that have reached the upstream.
func (g *gateway) arrivals() []arrival {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.arrived)
}

// example returns the text of a policy in examples/.
func example(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// edit replaces the one occurrence of from in a policy.
func edit(t *testing.T, policy, from, to string) string {
	t.Helper()
	if n := strings.Count(policy, from); n != 1 {
		t.Fatalf("%q occurs %d times in:\n%s", from, n, policy)
	}
	return strings.Replace(policy, from, to, 1)
}

// writePolicy saves the policy file as an editor does, by a rename.
func (g *gateway) writePolicy(policy string) {
	g.t.Helper()
	if err := os.WriteFile(g.policyFile+"~", []byte(policy), 0o600); err != nil {
		g.t.Fatal(err)
	}
	if err := os.Rename(g.policyFile+"~", g.policyFile); err != nil {
		g.t.Fatal(err)
	}
}

// reload saves a changed policy, and waits until it is in force.
func (g *gateway) reload(policy string) {
	g.t.Helper()
	g.awaitReload("success", func() { g.writePolicy(policy) })
}

// awaitReload calls cause, and waits for a reload with the given result.
func (g *gateway) awaitReload(result string, cause func()) {
	g.t.Helper()
	count := func() int { return g.metric("weir_policy_reloads_total", "result", result) }
	before := count()
	cause()
	testenv.Eventually(g.t, "a reload to end in "+result, func() bool { return count() > before })
}

// An answer is a response, read to its end. Its status is 0 if there was none.
type answer struct {
	status int
	header http.Header
	body   string
}

// get sends a GET to the API. Like do, it may be called from any goroutine.
func (g *gateway) get(path string, header ...string) answer {
	g.t.Helper()
	return g.do(http.MethodGet, g.url, path, header...)
}

// post is get for a POST with no body.
func (g *gateway) post(path string, header ...string) answer {
	g.t.Helper()
	return g.do(http.MethodPost, g.url, path, header...)
}

// do sends a request with path exactly as given, and a header line for each
// name and value.
func (g *gateway) do(method, base, path string, header ...string) answer {
	g.t.Helper()
	r, err := http.NewRequest(method, base, nil)
	if err != nil {
		g.t.Error(err)
		return answer{}
	}
	r.URL.Opaque = path
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	resp, err := g.client.Do(r)
	if err != nil {
		g.t.Error(err)
		return answer{}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		g.t.Errorf("%s %s: %v", method, path, err)
	}
	return answer{resp.StatusCode, resp.Header, string(body)}
}

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

// number returns a header's value, or -1 unless it is one line with a number.
func (a answer) number(name string) int {
	n, err := strconv.Atoi(strings.Join(a.header.Values(name), ","))
	if err != nil {
		return -1
	}
	return n
}

func wantAllowed(t *testing.T, a answer, limit, remaining int) {
	t.Helper()
	if a.status != http.StatusOK || a.number("X-RateLimit-Limit") != limit || a.number("X-RateLimit-Remaining") != remaining ||
		a.number("X-RateLimit-Reset") < 1 || a.header.Get("Retry-After") != "" {
		t.Fatalf("got %v, want 200 with %d of %d remaining", a, remaining, limit)
	}
}

func wantRefused(t *testing.T, a answer, limit int) {
	t.Helper()
	if a.status != http.StatusTooManyRequests || a.number("X-RateLimit-Limit") != limit || a.number("X-RateLimit-Remaining") != 0 ||
		a.number("Retry-After") < 1 || a.number("Retry-After") != a.number("X-RateLimit-Reset") || a.header.Get("Cache-Control") != "no-store" {
		t.Fatalf("got %v, want a refusal by a limit of %d", a, limit)
	}
}

// wantUntouched checks for a 200 that shows no sign of a limit.
func wantUntouched(t *testing.T, a answer) {
	t.Helper()
	if a.status != http.StatusOK {
		t.Fatalf("got %v, want 200", a)
	}
	for name := range a.header {
		if strings.Contains(name, "Ratelimit") || name == "Retry-After" || name == "Access-Control-Expose-Headers" {
			t.Fatalf("got %v, want no %s", a, name)
		}
	}
}

// series returns the line of each series in /metrics that starts with prefix.
func (g *gateway) series(prefix string) []string {
	g.t.Helper()
	lines := strings.Split(g.do(http.MethodGet, g.admin, "/metrics").body, "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// metric adds up the series of a metric that have each label and value given.
// A metric with no series at all fails the test, so a wrong name is not a 0.
func (g *gateway) metric(name string, labels ...string) int {
	g.t.Helper()
	lines := slices.DeleteFunc(g.series(name), func(line string) bool { return !strings.ContainsRune("{ ", rune(line[len(name)])) })
	if len(lines) == 0 {
		g.t.Fatalf("there is no metric %s", name)
	}
	for pair := range slices.Chunk(labels, 2) {
		label := pair[0] + "=" + strconv.Quote(pair[1])
		lines = slices.DeleteFunc(lines, func(line string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		})
	}
	sum := 0.0
	for _, line := range lines {
		value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
		if err != nil {
			g.t.Fatal(err)
		}
		sum += value
	}
	return int(sum)
}

func (g *gateway) wantMetric(want int, name string, labels ...string) {
	g.t.Helper()
	if got := g.metric(name, labels...); got != want {
		g.t.Errorf("%s%v = %d, want %d", name, labels, got, want)
	}
}

// limited returns a policy with one limit for everything, and more fields. A
// fixed window opens at the first request, so no turn of the clock disturbs it.
func limited(limit string, more ...string) string {
	return "version: 1\nalgorithm: fixed-window\ncategories: {default: {limit: " + limit + "}}\n" + strings.Join(more, "\n") + "\n"
}
