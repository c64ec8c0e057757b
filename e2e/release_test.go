//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

// A release is the commit that names a folder in testdata/release.
type release string

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, r := range []release{"f0a0e23", "285e51a"} {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

func (r release) path(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "testdata", "release", string(r), name)
}

func (r release) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(r.path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// A tour uses everything in one binary that a program can depend on, and notes
// a line for each name that it meets.
type tour struct {
	*gateway
	binary, dir string
	lines       map[string]bool
	secrets     struct{ Key, Moderator string }
	ticket      string // which has not been finished
}

// takeTour leaves the gateway running, with its files in the tour's dir.
func takeTour(t *testing.T, of release, binary string, args ...string) *tour {
	dir := t.TempDir()
	args = slices.Concat(args, checkArgs, []string{"--node", "n1", "--database", dir + "/weir.db", "--decision-log", dir + "/decisions.jsonl"})
	r := &tour{gateway: start(t, setup{policy: of.read(t, "policy.yaml"), binary: binary, args: args}), binary: binary, dir: dir, lines: map[string]bool{}}
	r.administer()
	r.sendTraffic()
	if of != "f0a0e23" {
		r.useBudgets()
	}
	r.lookAround()
	r.noteMetrics()
	r.noteCommands()
	return r
}

func (r *tour) run(args ...string) string {
	r.t.Helper()
	cmd := exec.Command(r.binary, args...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0", "COLUMNS=1000"}
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s: %v", cmd, err)
	}
	return string(out)
}

// noteJSON notes the path and type of each value in a document.
func (r *tour) noteJSON(source, text string) {
	r.t.Helper()
	var walk func(path string, v any)
	walk = func(path string, v any) {
		switch v := v.(type) {
		case map[string]any:
			for name, inner := range v {
				walk(path+"."+name, inner)
			}
		case []any:
			for _, inner := range v {
				walk(path+"[]", inner)
			}
		default:
			r.lines[fmt.Sprintf("json %s %s %T", source, path, v)] = true
		}
	}
	var document any
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		r.t.Fatalf("%s: %v in %.200q", source, err, text)
	}
	walk("", document)
}

func (r *tour) noteAnswer(route string, a answer) answer {
	r.t.Helper()
	r.lines[fmt.Sprint("status ", route, " ", a.status)] = true
	if a.body != "" {
		r.noteJSON(route, a.body)
	}
	return a
}

func (r *tour) call(method, path, body string) answer {
	r.t.Helper()
	return r.noteAnswer(method+" "+path, r.api(method, path, body))
}

func (r *tour) administer() {
	for _, id := range []string{"acme", "bolt", "gone"} {
		r.call("PUT", "/v1/applications/"+id, `{"name":"Café","owner":"u1","reason":"synthetic"}`)
		r.noteAnswer("POST "+ownersPath(id), r.send("POST", r.url+ownersPath(id), `{"note":"please"}`, "X-User", "u1"))
	}
	r.call("POST", "/v1/applications/acme/verification/approve", `{"reason":"checked"}`)
	r.call("POST", "/v1/applications/gone/verification/reject", `{"reason":"no"}`)
	r.call("DELETE", "/v1/applications/gone", "")
	r.call("POST", "/v1/import", `{"applications":[{"id":"corp","tier":"verified"}]}`)
	r.secrets.Key = decoded[struct{ Key string }](r.t, r.call("POST", "/v1/applications/acme/keys", `{"name":"live"}`)).Key
	r.secrets.Moderator = decoded[struct{ Token string }](r.t, r.call("POST", "/v1/moderators", `{"name":"m1"}`)).Token
	r.call("POST", "/v1/budgets/reset", `{"person":"u1"}`)
}

func (r *tour) sendTraffic() {
	for _, caller := range [][]string{{"X-App", "acme", "X-User", "u2"}, {"X-User", "vip"}, {"X-Forwarded-For", "2001:db8::7"}} {
		for _, path := range []string{"/health", "/", "/", "/", "/", "/counter", "/counter", "/log", "/log", "/log", "/bucket", "/watched", "/watched", "/log/../x"} {
			r.noteAnswer("GET "+path, r.get(path, caller...))
		}
	}
	r.noteAnswer("POST /v1/decide", r.decide(`{"person":"u3","category":"default","cost":2}`))
	r.noteAnswer("POST /v1/decide", r.decide(`{"person":"u3","method":"GET","host":"a.test","path":"/","address":"203.0.113.7","cost":2,"origin":"https://a.test"}`))
}

func (r *tour) useBudgets() {
	r.call("POST", "/v1/overrides", `{"person":"thief","block":true,"reason":"synthetic"}`)
	r.call("GET", "/v1/overrides", "")
	r.noteAnswer("GET /.weir/usage", r.get("/.weir/usage", "X-User", "vip"))
	begin := func() string {
		return decoded[struct{ Ticket string }](r.t, r.noteAnswer("POST /v1/decide", r.decide(`{"person":"vip","category":"bucket","begin":true}`))).Ticket
	}
	r.noteAnswer("POST /v1/finish", r.send("POST", "http://"+r.listener("check")+"/v1/finish", fmt.Sprintf(`{"ticket":%q,"status":200,"cost":7}`, begin())))
	r.ticket = begin()
	testenv.Eventually(r.t, "the totals", func() bool {
		totals := r.api("GET", "/v1/usage?budget=tokens", "").body
		return strings.Contains(totals, `"person":"vip"`) && strings.Contains(totals, `"address"`) && strings.Contains(totals, `"application"`)
	})
	r.call("GET", "/v1/usage?budget=tokens", "")
}

func (r *tour) lookAround() {
	testenv.Eventually(r.t, "the history", func() bool { return strings.Contains(r.api("GET", "/v1/history", "").body, `"person":"u3"`) })
	for _, path := range []string{
		"applications", "applications/acme", "applications/acme/keys", "applications/none", "verifications", "moderators", "audit",
		"budgets?application=acme&person=u2", "history?hours=24", "shadow", "status",
	} {
		r.call("GET", "/v1/"+path, "")
	}
	log := r.dir + "/decisions.jsonl"
	lines, err := os.ReadFile(log)
	if err != nil {
		r.t.Fatal(err)
	}
	for line := range strings.Lines(string(lines)) {
		r.noteJSON("decision-log", line)
	}
	// These depend on what falls within one millisecond.
	delete(r.lines, "json decision-log .edge_time string")
	delete(r.lines, "json decision-log .edge_seq float64")
	delete(r.lines, "json decision-log .end_seq float64")

	r.noteJSON("replay", r.run("replay", "--json", "--policy", r.policyFile, "--against", r.policyFile, log))
	r.noteJSON("calibrate", r.run("calibrate", "--json", "--policy", r.policyFile, log))
}

var (
	metricLine = regexp.MustCompile(`^(\w+)(\{.*\})? `)
	labelValue = regexp.MustCompile(`="[^"]*"`)
	helpFlag   = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)(="[^"]*")?`)
	helpEnv    = regexp.MustCompile(`\(\$(\w+)\)`)
	helpChild  = regexp.MustCompile(`(?m)^  ([a-z]+(?: [a-z]+)*)  +[A-Z]`)
)

func (r *tour) noteMetrics() {
	for _, line := range r.series("# TYPE weir_") {
		r.lines["metric "+strings.TrimPrefix(line, "# TYPE ")] = true
	}
	for _, line := range r.series("weir_") {
		m := metricLine.FindStringSubmatch(line)
		r.lines["labels "+m[1]+labelValue.ReplaceAllString(m[2], "")] = true
	}
}

func (r *tour) noteCommands() {
	for _, child := range helpChild.FindAllStringSubmatch(r.run("--help"), -1) {
		help := r.run(append(strings.Fields(child[1]), "--help")...)
		for _, m := range helpFlag.FindAllStringSubmatch(help, -1) {
			r.lines["flag "+child[1]+" "+m[1]+m[2]] = true
		}
		for _, m := range helpEnv.FindAllStringSubmatch(help, -1) {
			r.lines["variable "+child[1]+" "+m[1]] = true
		}
	}
}

func TestInterfaceOfTheReleaseIsKept(t *testing.T) { eachRelease(t, interfaceOfTheReleaseIsKept) }

func interfaceOfTheReleaseIsKept(t *testing.T, r release) {
	now := takeTour(t, r, testenv.Weir(t)).lines
	for line := range strings.Lines(r.read(t, "interface.txt")) {
		if !now[strings.TrimSpace(line)] {
			t.Errorf("programs may rely on this: %s", line)
		}
	}
}

func TestDatabaseOfTheReleaseOpensWhole(t *testing.T) { eachRelease(t, databaseOfTheReleaseOpensWhole) }

func databaseOfTheReleaseOpensWhole(t *testing.T, r release) {
	path := filepath.Join(t.TempDir(), "weir.db")
	var secrets struct{ Key, Moderator string }
	if err := os.WriteFile(path, []byte(r.read(t, "weir.db")), 0o600); err != nil || json.Unmarshal([]byte(r.read(t, "secrets.json")), &secrets) != nil {
		t.Fatal("cannot set up the release's files", err)
	}
	g := start(t, setup{policy: r.read(t, "policy.yaml"), args: []string{"--database", path}})
	wantAllowed(t, g.get("/", "X-API-Key", secrets.Key), 6, 5)
	wantAllowed(t, g.get("/", "X-App", "corp"), 6, 5)
	wantStatus(t, g.send("GET", g.admin+"/v1/verifications", "", bearer(secrets.Moderator)...), http.StatusOK, `"id":"bolt","name":"Café"`, `"note":"please"`)
	if got, want := g.trail("acme"), []string{"admin: key.issue", "admin: verification.approve", "owner u1: verification.request", "admin: application.create"}; !slices.Equal(got, want) {
		t.Errorf("the audit trail is %q, want %q", got, want)
	}
}

func TestDecisionLogOfTheReleaseReplaysAlike(t *testing.T) {
	eachRelease(t, decisionLogOfTheReleaseReplaysAlike)
}

func decisionLogOfTheReleaseReplaysAlike(t *testing.T, r release) {
	again, policy := filepath.Join(t.TempDir(), "again.jsonl"), filepath.Join(t.TempDir(), "policy.yaml")
	// This is the changelog's step for keeping what the release did.
	upgraded := strings.ReplaceAll(r.read(t, "policy.yaml"), "per: application,", "per: application, when_missing: skip,")
	if err := os.WriteFile(policy, []byte(upgraded), 0o600); err != nil {
		t.Fatal(err)
	}
	if ran := runWeir(t, nil, "", "replay", "--policy", policy, "--decisions", again, r.path(t, "decisions.jsonl")); ran.status != 0 {
		t.Fatalf("%+v", ran)
	}
	if got, want := verdictsIn(t, again), verdictsIn(t, r.path(t, "decisions.jsonl")); !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
