//go:build unix

package e2e

import (
	"bufio"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

// A fleet is three nodes on one Redis, or one node three times.
type fleet [3]*gateway

// aloneAndTogether runs a test on one node, and on three with Redis.
func aloneAndTogether(t *testing.T, s setup, test func(*testing.T, fleet)) {
	t.Parallel()
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		g := start(t, s)
		test(t, fleet{g, g, g})
	})
	t.Run("three on Redis", func(t *testing.T) {
		t.Parallel()
		s := s
		s.args = slices.Concat(s.args, []string{"--redis", redistest.Single(t).URL(), "--database", t.TempDir() + "/weir.db"})
		test(t, fleet{start(t, s), start(t, s), start(t, s)})
	})
}

// scripted is an upstream that answers as the query says. A request with "hold"
// gets its headers and one event, and then waits until its caller hangs up.
func scripted(w http.ResponseWriter, r *http.Request) {
	q := r.URL.Query()
	if q.Has("slow") {
		select {
		case <-time.After(time.Second):
		case <-r.Context().Done():
		}
	}
	var out io.Writer = w
	report := `{"text":"` + strings.Repeat("x", 9000) + `","usage":{"total_tokens":` + q.Get("tokens") + `}}`
	w.Header().Set("Content-Type", "application/json")
	switch q.Get("as") {
	case "json":
		w.Header().Set("Content-Length", strconv.Itoa(len(report)))
	case "gzip":
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		defer z.Close()
		out = z
	case "events":
		w.Header().Set("Content-Type", "text/event-stream")
		report = "data: {\"usage\":{\"total_tokens\":1}}\n\ndata: " + report + "\n\ndata: [DONE]\n\n"
	case "unended":
		w.Header().Set("Content-Type", "text/event-stream")
		report = "data: " + report + "\n\n"
	case "header":
		w.Header().Set("X-Tokens", q.Get("tokens"))
	case "broken":
		panic(http.ErrAbortHandler)
	default:
		report = "first\n"
	}
	if status, err := strconv.Atoi(q.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	if _, _ = io.WriteString(out, report); q.Has("hold") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

// hold starts a request that lasts until it is hung up, and waits for its first line.
func (g *gateway) hold(path string, header ...string) (status int, hangUp func()) {
	g.t.Helper()
	return g.holdWith(http.MethodGet, path, header...)
}

func (g *gateway) holdWith(method, path string, header ...string) (status int, hangUp func()) {
	g.t.Helper()
	ctx, hangUp := context.WithCancel(g.t.Context())
	r, _ := http.NewRequestWithContext(ctx, method, g.url+path, nil)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	res, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		g.t.Fatal(err)
	}
	_, _ = bufio.NewReader(res.Body).ReadString('\n')
	return res.StatusCode, hangUp
}

// left returns what a caller's own look-up says remains of a limit, or -1.
func (g *gateway) left(limit string, header ...string) int {
	g.t.Helper()
	m := regexp.MustCompile(`"limit":"` + limit + `","capacity":\d+,"remaining":(\d+)`).FindStringSubmatch(g.get("/.weir/usage", header...).body)
	if m == nil {
		return -1
	}
	n, _ := strconv.Atoi(m[1])
	return n
}

func (g *gateway) awaitLeft(want int, limit string, header ...string) {
	g.t.Helper()
	testenv.Eventually(g.t, fmt.Sprint(want, " to remain of ", limit), func() bool {
		time.Sleep(60 * time.Millisecond) // within the look-up's own limit
		return g.left(limit, header...) == want
	})
}

func TestPlacesAreGivenBackOnEveryWayOut(t *testing.T) {
	policy := limited("3 in flight", "usage: true", "routes: [{match: /guarded, resource: guarded}]", "resources: {guarded: {timeout: 50ms, breaker: {failures: 1, cooldown: 1h}}}")
	aloneAndTogether(t, setup{policy: policy, upstream: http.HandlerFunc(scripted)}, func(t *testing.T, f fleet) {
		for range 3 {
			var hangUps [12]func()
			passed := atOnce(12, func(i int) (a answer) {
				a.status, hangUps[i] = f[i%3].hold("/?hold")
				return a
			})
			if a := f[0].get("/"); passed != 3 || a.number("Retry-After") != 1 {
				t.Fatalf("%d of 12 passed, and then came %v; want 3, and a wait of 1", passed, a)
			}
			for _, hangUp := range hangUps {
				hangUp()
			}
			f[1].awaitLeft(3, "3 in flight")
		}
		for _, c := range []struct {
			path   string
			status int
		}{{"/?as=json", 200}, {"/?as=events", 200}, {"/?as=broken", 502}, {"/guarded?slow", 504}, {"/guarded", 503}, {"/a#b", 400}} {
			if wantStatus(t, f[0].get(c.path), c.status); f[1].left("3 in flight") != 3 {
				t.Errorf("%s kept its place", c.path)
			}
		}
		_, hangUp := f[0].hold("/?hold")
		f[0].reload(strings.Replace(policy, "3 in flight", "4 in flight", 1))
		f[0].awaitLeft(3, "4 in flight")
		hangUp()
		f[0].awaitLeft(4, "4 in flight")
	})
}

func TestWebSocketHoldsItsPlace(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1 in flight", "usage: true"), upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})})
	r, _ := http.NewRequest(http.MethodGet, g.url, nil)
	r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	res, err := http.DefaultTransport.RoundTrip(r)
	if err != nil || res.StatusCode != http.StatusSwitchingProtocols {
		t.Fatal(res, err)
	}
	wantRefused(t, g.get("/"), 1)
	_ = res.Body.Close()
	g.awaitLeft(1, "1 in flight")
}

func TestPlacesOutlastTheirLeaseButNotTheirNode(t *testing.T) {
	t.Parallel()
	s := setup{policy: limited("3 in flight", "usage: true"), upstream: http.HandlerFunc(scripted), args: []string{"--redis", redistest.Single(t).URL()}}
	doomed, other := start(t, s), start(t, s)
	_, hangUp := other.hold("/?hold")
	defer hangUp()
	for range 2 {
		_, hangUp := doomed.hold("/?hold")
		defer hangUp()
	}
	doomed.Signal(syscall.SIGKILL)
	killed := time.Now()
	wantRefused(t, other.get("/"), 3)
	for other.left("3 in flight") == 0 && time.Since(killed) < 30*time.Second {
		time.Sleep(250 * time.Millisecond)
	}
	other.awaitLeft(2, "3 in flight") // the oldest place is a live node's
	if took := time.Since(killed); took > 30*time.Second {
		t.Errorf("the places were free after %v", took)
	}
}

func TestOnlyFailedLoginsCount(t *testing.T) {
	policy := limited("unlimited", "budgets: {logins: {per: address, limit: 5/hour, settle: {keep_on: [401]}}}")
	aloneAndTogether(t, setup{policy: policy, upstream: http.HandlerFunc(scripted)}, func(t *testing.T, f fleet) {
		for i := range 100 {
			wantUntouched(t, f[i%3].get("/"))
		}
		var reached atomic.Int64
		atOnce(40, func(i int) answer {
			a := f[i%3].get("/?slow&status=401")
			if a.status != http.StatusTooManyRequests {
				reached.Add(1)
			}
			return a
		})
		if wantRefused(t, f[0].get("/"), 5); reached.Load() != 5 {
			t.Errorf("%d wrong logins reached the upstream, want 5", reached.Load())
		}
	})
}

const tokenBudgets = `usage: true
categories: {default: {limit: unlimited}, headers: {limit: unlimited}}
routes: [{match: /header, category: headers}]
budgets:
  tokens: {categories: default, limit: 1000/hour, settle: {reserve: 100, from: json.usage.total_tokens}}
  header-tokens: {categories: headers, limit: 1000/hour, settle: {reserve: 100, from: header.X-Tokens}}
`

func TestTheRealCostIsCharged(t *testing.T) {
	s := setup{policy: "version: 1\nalgorithm: fixed-window\n" + byPerson + "\n" + tokenBudgets, upstream: http.HandlerFunc(scripted), args: slices.Concat(checkArgs, grpcArgs)}
	aloneAndTogether(t, s, func(t *testing.T, f fleet) {
		f[0].WaitFor("never see an answer", "header-tokens,tokens")
		for _, as := range []string{"json", "gzip", "events", "header"} {
			for i, want := range []int{200, 200, 429} {
				wantStatus(t, f[i].get("/"+as+"?tokens=900&as="+as, "X-User", as), want)
			}
		}
		finish := func(g *gateway, body string) answer {
			return g.send("POST", "http://"+g.listener("check")+"/v1/finish", body)
		}
		for i, want := range []bool{true, true, false} {
			reply := decoded[struct {
				Allowed bool
				Ticket  string
			}](t, f[i].decide(`{"person":"app","begin":true}`))
			if reply.Allowed != want || (reply.Ticket != "") != want {
				t.Fatalf("call %d: got %+v", i+1, reply)
			}
			for range 2 * min(len(reply.Ticket), 1) {
				wantStatus(t, finish(f[i+1], `{"ticket":"`+reply.Ticket+`","status":200,"cost":-1}`), http.StatusBadRequest, "cost must be")
				wantStatus(t, finish(f[i+1], `{"ticket":"`+reply.Ticket+`","status":200,"cost":900}`), http.StatusNoContent)
			}
		}
		wantStatus(t, finish(f[0], `{"ticket":"x"}`), http.StatusBadRequest, "give the ticket")
		wantStatus(t, f[0].decide(`{"person":"plain","peek":true}`), http.StatusOK, `"allowed":true`)
		if a := f[0].decide(`{"person":"plain"}`); strings.Contains(a.body, "ticket") || f[1].left("1000/hour", "X-User", "plain") != 1000 {
			t.Errorf("got %v, want no ticket, and the other category's budget untouched", a)
		}
		wantStatus(t, f[1].get("/.weir/usage", "X-User", "plain"), http.StatusOK, `"remaining":900`)

		for i, want := range []int{200, 200, 429} {
			before := entries("person", "envoy")
			before.HitsAddend = wrapperspb.UInt64(0)
			wantStatus(t, relayed(f[i].envoy().ask(0, before)), want)
			f[i].envoy().ask(900, entries("person", "envoy", "settle", "1"))
		}

		for i, c := range []struct {
			query string
			left  int
		}{
			{"as=json&tokens=30", 970}, {"as=json&tokens=-5", 900}, {"as=json&tokens=0.5", 900}, {"as=json&tokens=1e30", 900}, {"as=json&tokens=null", 900},
			{"status=500", 1000}, {"as=broken", 1000}, {"as=events&tokens=30&hold", 970}, {"as=events&tokens=300&hold", 700},
			{"as=unended&tokens=30&hold", 900}, {"as=unended&tokens=300&hold", 700},
		} {
			who := []string{"X-User", fmt.Sprint("u", i)}
			if strings.HasSuffix(c.query, "hold") {
				_, hangUp := f[0].hold("/?"+c.query, who...)
				time.Sleep(100 * time.Millisecond) // for the gateway to read the rest
				hangUp()
			} else {
				f[0].get("/?"+c.query, who...)
			}
			testenv.Eventually(t, fmt.Sprint(c.query, " to leave ", c.left), func() bool {
				return strings.Contains(f[1].api("GET", "/v1/budgets?budget=tokens&person="+who[1], "").body, fmt.Sprintf(`"remaining":%d,`, c.left))
			})
		}

		unread := f[0].metric("weir_costs_unread_total")
		wantStatus(t, f[0].get("/?status=200", "X-User", "no-number"), http.StatusOK)
		f[0].WaitFor("lacks the number", "budgets.tokens.settle.from")
		if got := f[0].metric("weir_costs_unread_total") - unread; got != 1 {
			t.Errorf("an answer with no number added %d to the unread costs, want 1", got)
		}
	})
}

// peakMiB returns the most memory that the process has had resident.
func (g *gateway) peakMiB() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.Pid()))
	if err != nil {
		g.t.Skip(err)
	}
	kib, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	return kib >> 10
}

func TestHugeAnswerPassesInFlatMemory(t *testing.T) {
	t.Parallel()
	const size = 1 << 30
	g := start(t, setup{policy: "version: 1\n" + tokenBudgets, upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"text":"`)
		for piece, i := []byte(strings.Repeat("x", 1<<20)), 0; i < size>>20; i++ {
			_, _ = w.Write(piece)
		}
		_, _ = io.WriteString(w, `","usage":{"total_tokens":777}}`)
	})})
	before := g.peakMiB()
	res, err := http.Get(g.url)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	n, _ := io.Copy(io.Discard, res.Body)
	t.Logf("peak memory went from %d to %d MiB", before, g.peakMiB())
	if n < size || g.peakMiB()-before > 64 {
		t.Errorf("%d bytes passed, and took %d MiB more", n, g.peakMiB()-before)
	}
	wantStatus(t, g.get("/.weir/usage"), http.StatusOK, `"remaining":223`)
}
