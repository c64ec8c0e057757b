package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/browser"
)

func runIn(t *testing.T, dir, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(os.Environ(), "npm_config_prefer_offline=true", "npm_config_audit=false", "npm_config_fund=false",
		"npm_config_update_notifier=false", "npm_config_loglevel=error")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return out
}

func runForJSON(t *testing.T, result any, dir, program string, args ...string) {
	t.Helper()
	out := runIn(t, dir, program, args...)
	if err := json.Unmarshal(out, result); err != nil {
		t.Fatalf("%v in:\n%s", err, out)
	}
}

// compiler returns the path of tsc. If it is there then npm ci has run, and has
// left what npm pack needs in npm's cache.
func compiler(t *testing.T) string {
	t.Helper()
	return testenv.Program(t, filepath.Join(testenv.Root(t), "clients/typescript/node_modules/.bin/tsc"))
}

var packed struct {
	sync.Mutex
	tarball []byte
}

// packClient returns what npm pack makes of the source alone, as in a fresh
// clone. It packs once for all tests.
func packClient(t *testing.T) []byte {
	t.Helper()
	npm := testenv.Program(t, "npm")
	compiler(t)
	packed.Lock()
	defer packed.Unlock()
	if packed.tarball != nil {
		return packed.tarball
	}

	source, dir := filepath.Join(testenv.Root(t), "clients/typescript"), t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "src"), os.DirFS(filepath.Join(source, "src"))); err != nil {
		t.Fatal(err)
	}
	copyFiles(t, source, dir, ".gitignore", "README.md", "package.json", "package-lock.json", "tsconfig.json")
	name := strings.TrimSpace(string(runIn(t, dir, npm, "pack")))
	tarball, err := os.ReadFile(filepath.Join(dir, name[strings.LastIndexByte(name, '\n')+1:]))
	if err != nil {
		t.Fatal(err)
	}
	packed.tarball = tarball
	return tarball
}

func copyFiles(t *testing.T, from, to string, names ...string) {
	t.Helper()
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(from, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(to, name), data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// installClient installs the tarball in an empty folder, offline and with an
// empty cache. It adds a program from testdata/clients, and returns the folder.
func installClient(t *testing.T, program string) string {
	t.Helper()
	tarball, dir := filepath.Join(t.TempDir(), "weir-client.tgz"), t.TempDir()
	if err := os.WriteFile(tarball, packClient(t), 0o600); err != nil {
		t.Fatal(err)
	}
	runIn(t, dir, testenv.Program(t, "npm"), "install", "--offline", "--cache", t.TempDir(), "--prefix", ".", tarball)
	copyFiles(t, "testdata/clients", dir, program)
	return dir
}

// A sighting is what twice, in typed.mts, saw of an answer and then a refusal.
type sighting struct {
	Status                       int
	Paces                        []struct{ Limit, Remaining, Reset int }
	RetryAfter, Limit, Remaining int
	Told, Body                   string
}

// startHourly starts a gateway whose second answer is a refusal past maxWait.
func startHourly(t *testing.T) *gateway {
	return start(t, setup{
		policy: limited("1/hour", "refusal: {body: '"+tooOften+"'}"),
		upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Access-Control-Allow-Origin", "*")
		}),
	})
}

func (s sighting) check(t *testing.T, g *gateway) {
	t.Helper()
	if s.Status != http.StatusOK || s.Limit != 1 || s.Remaining != 0 || s.Body != tooOften ||
		strconv.Itoa(s.RetryAfter) != s.Told || s.RetryAfter < 3500 || s.RetryAfter > 3600 {
		t.Errorf("got %+v, want a 200 and then RateLimited for the rest of the hour", s)
	}
	if got, want := fmt.Sprint(s.Paces), fmt.Sprintf("[{1 0 3600} {1 0 %d}]", s.RetryAfter); got != want {
		t.Errorf("onPace got %s, want %s", got, want)
	}
	g.wantMetric(1, "weir_decisions_total", "outcome", "refused")
}

func TestServerPackageRunsItsReadme(t *testing.T) {
	t.Parallel()
	dir, source := installClient(t, "typed.mts"), filepath.Join(testenv.Root(t), "clients/typescript")
	if err := os.Symlink(filepath.Join(source, "node_modules/express"), filepath.Join(dir, "node_modules/express")); err != nil {
		t.Fatal(err)
	}
	g, port := start(t, setup{policy: limited("1/hour"), args: checkArgs}), unclaimedPort(t)
	_, example, _ := strings.Cut(readPage(t, filepath.Join(source, "README.md")), "## In a server")
	example = strings.NewReplacer(`127.0.0.1:8081"`, g.listener("check")+`", timeout: 60000`, "3000", port).Replace(fencedBlock.FindStringSubmatch(example)[3])
	node := exec.Command(testenv.Program(t, "node"), "--input-type=module", "--eval", example)
	node.Dir = dir
	testenv.Start(t, node).WaitFor("listening")

	wantAllowed(t, g.do(http.MethodGet, "http://127.0.0.1:"+port, "/search"), 1, 0)
	wantRefused(t, g.do(http.MethodGet, "http://127.0.0.1:"+port, "/search"), 1)
}

func TestClientPackage(t *testing.T) {
	t.Parallel()
	dir := installClient(t, "typed.mts")
	runIn(t, dir, compiler(t), "--strict", "--skipDefaultLibCheck", "--module", "nodenext", "--target", "es2022", "typed.mts")

	t.Run("node", func(t *testing.T) {
		g := startHourly(t)
		var s sighting
		runForJSON(t, &s, dir, testenv.Program(t, "node"), "--eval",
			fmt.Sprintf(`import("./typed.mjs").then(m => m.twice(%q)).then(s => console.log(JSON.stringify(s)))`, g.url))
		s.check(t, g)
	})

	t.Run("chromium on another origin", func(t *testing.T) {
		tab, g := browser.Start(t), startHourly(t)
		site := http.NewServeMux()
		site.Handle("/", http.FileServer(http.Dir(dir)))
		site.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `<!doctype html><script type="importmap">{"imports": {"weir-client": "/node_modules/weir-client/dist/index.js"}}</script>`)
		})
		page := httptest.NewServer(site)
		defer page.Close()
		if err := chromedp.Do(tab, chromedp.Navigate(page.URL)); err != nil {
			t.Fatal(err)
		}
		s, err := chromedp.Run(tab, chromedp.Evaluate[sighting](fmt.Sprintf(`import("/typed.mjs").then(m => m.twice(%q))`, g.url), chromedp.EvalAwaitPromise))
		if err != nil {
			t.Fatal(err)
		}
		s.check(t, g)
	})
}
