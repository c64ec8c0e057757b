//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

var (
	busyRuns = flag.Int("busy-runs", 1, "how many times TestBusyNodesAreExact is tried")
	busyHogs = flag.Int("busy-hogs", 0, "processes that take the CPU from its nodes, and from any other test")
)

func TestBusyNodesAreExact(t *testing.T) {
	s := setup{policy: limited("100/hour", byPerson), args: []string{"--redis", redistest.Single(t).URL()}}
	if *busyHogs > 0 {
		s.under = []string{"nice", "-n", "19"}
	}
	f := fleet{start(t, s), start(t, s), start(t, s)}
	for range *busyHogs {
		testenv.Start(t, exec.Command(testenv.Program(t, "sh"), "-c", "while :; do :; done"))
	}
	run := func(name string) {
		for i := range *busyRuns {
			began := time.Now()
			passed := atOnce(1000, func(n int) answer { return f[n%3].get("/", "X-User", fmt.Sprint(name, i)) })
			t.Logf("%s, run %d: %d passed in %v", name, i+1, passed, time.Since(began).Round(time.Millisecond))
			if passed != 100 {
				t.Errorf("%s, run %d: %d passed, want 100", name, i+1, passed)
			}
		}
	}
	run("busy")

	var done atomic.Bool
	paused := inBackground(func() {
		for ; !done.Load(); time.Sleep(15 * time.Millisecond) {
			f[0].Signal(syscall.SIGSTOP)
			time.Sleep(200 * time.Millisecond)
			f[0].Signal(syscall.SIGCONT)
		}
	})
	run("paused")
	done.Store(true)
	paused()
	for i, g := range f {
		t.Logf("node %d fell back %d times", i+1, g.metric("weir_store_failures_total"))
	}
}

// inBackground starts f, and returns a function that waits for it.
func inBackground(f func()) (wait func()) {
	var running sync.WaitGroup
	running.Go(f)
	return running.Wait
}

func TestOutageForgivesNothing(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T) (url string, strike, mend func()){
		"paused": func(t *testing.T) (string, func(), func()) {
			r := redistest.Single(t)
			return r.URL(), r.Freeze, r.Thaw
		},
		"killed": func(t *testing.T) (string, func(), func()) {
			r := redistest.Single(t, "--appendonly", "yes")
			return r.URL(), r.Kill, r.Restart
		},
		"failing over": func(t *testing.T) (string, func(), func()) {
			g := redistest.Sentinel(t)
			master := g.Master()
			return g.URL, func() {
					master.Client().Wait(t.Context(), 2, testenv.Patience)
					time.Sleep(100 * time.Millisecond)
					master.Kill()
				}, func() {
					testenv.Eventually(t, "a new master", func() bool { return g.Master() != nil })
				}
		},
	} {
		t.Run(name, func(t *testing.T) {
			url, strike, mend := prepare(t)
			s := setup{policy: limited("100/hour", byPerson, "usage: true"), args: []string{"--redis", url}}
			f := fleet{start(t, s), start(t, s), start(t, s)}
			send := func(person string, n int) (passed int) {
				for i := range n {
					if f[i%3].get("/", "X-User", person).status == http.StatusOK {
						passed++
					}
				}
				return passed
			}
			send("spent", 106)
			strike()
			if during, spent := send("during", 60), send("spent", 30); during != 60 || spent != 0 {
				t.Errorf("%d of 60 passed, and %d of an exhausted principal's", during, spent)
			}
			mend()
			mended := time.Now()
			for _, g := range f {
				g.awaitLeft(40, "100/hour", "X-User", "during")
			}
			t.Logf("40 were left on every node %v after the end", time.Since(mended).Round(time.Millisecond))
			if passed := send("during", 60) + send("spent", 3); passed != 40 || time.Since(mended) > 5*time.Second {
				t.Errorf("%d more passed, within %v", passed, time.Since(mended))
			}
			wantStatus(t, f[0].do("GET", f[0].admin, "/", bearer(adminToken)...), http.StatusOK, "Redis has failed")
			if f[0].metric("weir_store_duration_seconds_count") < 50 || f[0].metric("weir_decision_duration_seconds_count") < 50 || f[0].metric("weir_upstream_duration_seconds_count") < 50 {
				t.Error("the histograms lack requests")
			}
		})
	}
}

func TestRestartForgivesNothing(t *testing.T) {
	t.Parallel()
	policy := "version: 1\nalgorithm: fixed-window\nedge: {limit: 7/hour}\n" + byPerson + `
categories: {default: {limit: 3/day}, short: {limit: 1/30 minutes}}
routes: [{match: /short, category: short}]`
	s := setup{policy: policy, args: []string{"--database", filepath.Join(t.TempDir(), "weir.db")}}
	g := start(t, s)
	wantAllowed(t, g.get("/", "X-User", "u1"), 3, 2)
	wantAllowed(t, g.get("/short", "X-User", "u1"), 1, 0)
	g.stop()

	s.args = append(s.args, "--node", "another container")
	g = start(t, s)
	wantRefused(t, g.get("/short", "X-User", "u1"), 1)
	wantAllowed(t, g.get("/", "X-User", "u1"), 3, 1)
	wantAllowed(t, g.get("/", "X-User", "u1"), 3, 0)
	time.Sleep(5 * time.Second)
	g.Signal(syscall.SIGKILL)
	_ = g.Wait() // it reports the signal

	g = start(t, s)
	wantRefused(t, g.get("/", "X-User", "u1"), 3)
	wantAllowed(t, g.get("/", "X-User", "u2"), 3, 2)
	wantRefused(t, g.get("/", "X-User", "u2"), 7)
}

func TestRestartOnAnInheritedSocketRefusesNoConnection(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	s := setup{policy: limited("1000000/day"), args: []string{"--database", filepath.Join(t.TempDir(), "weir.db")}}
	if s.socket, err = listener.(*net.TCPListener).File(); err != nil {
		t.Fatal(err)
	}
	defer s.socket.Close()
	g := start(t, s)
	var (
		done     atomic.Bool
		answered atomic.Int64
		first    = g
	)
	wait := inBackground(func() {
		atOnce(4, func(int) (a answer) {
			for !done.Load() && !t.Failed() {
				if a = first.get("/", "Connection", "close"); a.status != http.StatusOK {
					t.Errorf("got %v", a)
				}
				answered.Add(1)
			}
			return a
		})
	})
	for range 3 {
		time.Sleep(200 * time.Millisecond)
		g.stop()
		g = start(t, s)
	}
	done.Store(true)
	wait()
	t.Logf("%d connections", answered.Load())
	wantAllowed(t, first.get("/"), 1_000_000, 999_999-int(answered.Load()))
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	s := setup{policy: limited("3/day;9/month"), args: []string{"--database", server.Pooled(server.Database())}}
	// Under one name, the next node could go on from what the other has saved.
	one, other := start(t, s), start(t, setup{policy: s.policy, args: append([]string{"--node", "other"}, s.args...)})
	for i := range 5 {
		one.register(fmt.Sprint("app", i), `{"name":"Acme"}`)
		wantStatus(t, other.api("GET", fmt.Sprint("/v1/applications/app", i), ""), http.StatusOK, "Acme")
	}
	wantAllowed(t, one.get("/"), 3, 2)
	one.stop()
	wantAllowed(t, start(t, s).get("/"), 3, 1)
	wantText(t, other.app("usage", "--budget", "default"), "address=127.0.0.1")

	server.Stop()
	late := start(t, s)
	wantAllowed(t, late.get("/"), 3, 2)
	late.wantMetric(0, "weir_database_available")
	server.Restart()
	testenv.Eventually(t, "/readyz", func() bool { return late.do("GET", late.admin, "/readyz").status == http.StatusOK })
}

// A limit on the size of files stands in for a full disk, which takes privileges to make.
func TestFullDiskLimitsAnyway(t *testing.T) {
	t.Parallel()
	prlimit := testenv.Program(t, "prlimit")
	s := setup{policy: limited("3/hour"), args: []string{"--database", filepath.Join(t.TempDir(), "weir.db")}}
	start(t, s).stop()
	s.under = []string{prlimit, "--fsize=1:unlimited"}
	g := start(t, s)
	allow := func(bytes string, available int) {
		if out, err := exec.Command(prlimit, "--pid", strconv.Itoa(g.Pid()), "--fsize="+bytes+":unlimited").CombinedOutput(); err != nil {
			t.Fatal(string(out), err)
		}
		g.get("/")
		testenv.Eventually(t, fmt.Sprint("the metric to be ", available), func() bool { return g.metric("weir_database_available") == available })
	}
	g.WaitFor("database unavailable", "the disk is full")
	wantAllowed(t, g.get("/"), 3, 2)
	g.wantMetric(0, "weir_database_available")
	allow("unlimited", 1)
	allow("1", 0)
	wantRefused(t, g.get("/"), 3)
	allow("unlimited", 1)
}

func TestLogThatNobodyReadsHoldsUpNothing(t *testing.T) {
	t.Parallel()
	unread, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer pipe.Close()
	_ = pipe.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := pipe.Write(make([]byte, 8<<20)); err == nil {
		t.Fatal("the pipe is not full")
	}
	addr := testenv.FreeAddr(t)
	cmd := exec.Command(testenv.Program(t, "sh"), "-c", `exec "$0" "$@" 2>&3`, testenv.Weir(t), "serve", "--limit", "0/hour", "--upstream", "http://"+testenv.FreeAddr(t),
		"--listen", addr, "--admin-listen", "off", "--database", "off")
	cmd.ExtraFiles = []*os.File{pipe}
	p := testenv.Start(t, cmd)
	testenv.Eventually(t, "a refusal", func() bool {
		res, err := (&http.Client{Timeout: time.Second}).Get("http://" + addr)
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusTooManyRequests
	})
	if p.Signal(syscall.SIGTERM); p.Wait() != nil {
		t.Error("it did not stop cleanly")
	}
}

func TestStalledHeadersTakeLittleMemory(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("3/hour")})
	request, before := "GET / HTTP/1.1\r\nHost: a\r\n", g.peakMiB()
	for i := range int64(9000) {
		request += strconv.FormatInt(i, 36) + ":\r\n"
	}
	refused := atOnce(1000, func(int) (a answer) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
		if err != nil {
			return a
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, request)
		if reply, _ := io.ReadAll(conn); strings.HasPrefix(string(reply), "HTTP/1.1 431 ") {
			a.status = http.StatusOK
		}
		return a
	})
	t.Logf("peak memory went from %d to %d MiB", before, g.peakMiB())
	if refused != 1000 || !testenv.Racing() && g.peakMiB() > 256 {
		t.Errorf("%d were refused, and memory peaked at %d MiB", refused, g.peakMiB())
	}
}
