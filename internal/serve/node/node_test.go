package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func policy(limit string) []byte {
	return fmt.Appendf(nil, `version: 1
algorithm: fixed-window
identity:
  - header: {person: X-User, tier: X-Tier, from: [127.0.0.1]}
categories:
  default: {limit: %s, tiers: {gold: 100/hour}}
`, limit)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a node on a policy of 2/hour, unless opts names a file.
func start(t *testing.T, opts Options) (n *Node, stop func()) {
	t.Helper()
	if opts.PolicyFile == "" {
		opts.PolicyFile = filepath.Join(t.TempDir(), "policy.yaml")
		must(t, os.WriteFile(opts.PolicyFile, policy("2/hour"), 0o600))
	}
	n, err := New(opts)
	must(t, err)
	stop = sync.OnceFunc(func() { must(t, n.Close()) })
	t.Cleanup(stop)
	return n, stop
}

func decide(n *Node, person, tier string) weir.Decision {
	req := weir.Request{Address: loopback, Method: "GET", Path: "/"}
	return n.Decide(context.Background(), n.Snapshot(), req, loopback, http.Header{"X-User": {person}, "X-Tier": {tier}})
}

func scrape(n *Node) string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(n.Metrics(), promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	return w.Body.String()
}

func wantMetrics(t *testing.T, n *Node, lines ...string) {
	t.Helper()
	page := scrape(n)
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("no %s in\n%s", line, page)
		}
	}
}

// settle gives the watcher the two looks that it needs.
func settle() {
	time.Sleep(2 * watchInterval)
	synctest.Wait()
}

func TestReloadKeepsUsage(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links")
	}
	for name, save := range map[string]func(dir string, data []byte) error{
		"in place": func(dir string, data []byte) error {
			return os.WriteFile(dir+"/policy.yaml", data, 0o600)
		},
		"renamed over": func(dir string, data []byte) error {
			return errors.Join(os.WriteFile(dir+"/new", data, 0o600), os.Rename(dir+"/new", dir+"/policy.yaml"))
		},
		"link swapped, as by Kubernetes": func(dir string, data []byte) error {
			return errors.Join(os.Mkdir(dir+"/v2", 0o700), os.WriteFile(dir+"/v2/policy.yaml", data, 0o600),
				os.Symlink("v2", dir+"/..tmp"), os.Rename(dir+"/..tmp", dir+"/..data"), os.RemoveAll(dir+"/v1"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				must(t, errors.Join(os.Mkdir(dir+"/v1", 0o700), os.WriteFile(dir+"/v1/policy.yaml", policy("2/hour"), 0o600),
					os.Symlink("v1", dir+"/..data"), os.Symlink("..data/policy.yaml", dir+"/policy.yaml")))
				n, _ := start(t, Options{PolicyFile: dir + "/policy.yaml"})
				decide(n, "u", "")
				decide(n, "u", "")
				settle()

				must(t, save(dir, policy("9/hour")))
				settle()
				if d := decide(n, "u", ""); d.Limit.Count != 9 || d.Remaining != 6 {
					t.Errorf("%d of %v remain, want 6 of 9/hour", d.Remaining, d.Limit)
				}
				settle()
				wantMetrics(t, n, `weir_policy_reloads_total{result="success"} 1`,
					`weir_decisions_total{by="",category="default",outcome="allowed",tier=""} 3`)
			})
		})
	}
}

func TestAFirstLookAtAFileThatIsBeingSavedReloadsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _ := start(t, Options{})
		synctest.Wait()
		must(t, os.Truncate(n.opts.PolicyFile, 0))
		go n.watch(t.Context())
		synctest.Wait()
		if err := n.ReloadFault(); err != nil {
			t.Error(err)
		}
	})
}

func TestBadFileKeepsThePolicy(t *testing.T) {
	noSecret := []byte("version: 1\nidentity: [{jwt: {secret_env: NO_SUCH_SECRET, person: sub}}]\ncategories: {default: {limit: 9/hour}}\n")
	for why, spoil := range map[string]func(path string) error{
		"fortnight":      func(path string) error { return os.WriteFile(path, policy("2/fortnight"), 0o600) },
		"NO_SUCH_SECRET": func(path string) error { return os.WriteFile(path, noSecret, 0o600) },
		"policy.yaml":    os.Remove,
	} {
		synctest.Test(t, func(t *testing.T) {
			var log bytes.Buffer
			n, _ := start(t, Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))})
			decide(n, "u", "")
			decide(n, "u", "")
			must(t, spoil(n.opts.PolicyFile))
			settle()
			settle()
			if decide(n, "u", "").Allowed {
				t.Errorf("%s: a spent budget came back", why)
			}
			if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), why) {
				t.Errorf("want one error that names %s, got %q", why, &log)
			}
			wantMetrics(t, n, `weir_policy_reloads_total{result="failure"} 1`, "weir_policy_last_reload_successful 0")

			must(t, os.WriteFile(n.opts.PolicyFile, policy("2/hour"), 0o600))
			settle()
			wantMetrics(t, n, "weir_policy_last_reload_successful 1")
		})
	}
}

func TestHalfSavedFileIsNotLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _ := start(t, Options{})
		synctest.Wait()
		before := n.Snapshot()
		must(t, os.WriteFile(n.opts.PolicyFile, policy("9/hour"), 0o600))
		time.Sleep(watchInterval)
		synctest.Wait()
		must(t, os.WriteFile(n.opts.PolicyFile, policy("2/hour"), 0o600))
		settle()
		if n.Snapshot() != before {
			t.Error("contents that were seen only once were loaded")
		}
	})
}

func TestReloadUnderLoadLosesNoCharge(t *testing.T) {
	n, _ := start(t, Options{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 50 {
				decide(n, "u", "gold")
			}
		})
	}
	for range 20 {
		n.Reload()
	}
	callers.Wait()
	wantMetrics(t, n, `weir_policy_reloads_total{result="success"} 20`,
		`weir_decisions_total{by="",category="default",outcome="allowed",tier="gold"} 100`,
		`weir_decisions_total{by="limit",category="default",outcome="refused",tier="gold"} 100`)
}

func TestClaimedTiersMakeNoSeries(t *testing.T) {
	n, _ := start(t, Options{})
	series := strings.Count(scrape(n), "\nweir_")
	for i := range 10000 {
		decide(n, fmt.Sprint("u", i), fmt.Sprint("t", i))
	}
	if got := strings.Count(scrape(n), "\nweir_"); got != series {
		t.Errorf("%d series grew to %d", series, got)
	}
	wantMetrics(t, n, `weir_decisions_total{by="",category="default",outcome="allowed",tier=""} 10000`,
		`weir_identities_total{source="header"} 10000`, "weir_memory_principals 10000")
}

func TestDecisionLogIsAppendedReopenedAndFlushed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("renames an open file")
	}
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "decisions.jsonl")
		must(t, os.WriteFile(path, []byte("{}\n"), 0o600))
		n, stop := start(t, Options{DecisionLog: path, Name: "n1"})
		decide(n, "u", "")
		synctest.Wait()
		must(t, os.Rename(path, path+".1"))
		n.Reload()
		for range 1000 {
			decide(n, "u", "")
		}
		stop()

		for file, want := range map[string]int{path + ".1": 2, path: 1000} {
			data, err := os.ReadFile(file)
			must(t, err)
			if got := bytes.Count(data, []byte("\n")); got != want || !bytes.Contains(data, []byte(`"node":"n1"`)) {
				t.Errorf("%s has %d lines, want %d from node n1", file, got, want)
			}
		}
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("mode = %v, want 0600", info.Mode())
		}
	})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("disk full") }

func TestDroppedDecisionsAreCounted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	must(t, os.WriteFile(path, policy("2/hour"), 0o600))
	n, err := New(Options{PolicyFile: path, DecisionLog: "-", Stdout: fullDisk{}})
	must(t, err)
	decide(n, "u", "")
	if err := n.Close(); err == nil {
		t.Error("Close did not report the lost decision")
	}
	wantMetrics(t, n, "weir_decision_log_dropped_total 1")
}
