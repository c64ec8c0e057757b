package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/trace"
)

var epoch = time.Date(2026, 3, 2, 8, 0, 0, 0, time.UTC).UnixMilli()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func traceOf(policy weir.Policy, requests []logs.Request) *trace.Trace {
	return must(trace.FromRequests(slices.Values(requests), trace.Options{Policies: []*weir.Limiter{must(Limiter(policy))}, KeepPaths: true}))
}

func run(t *testing.T, opts Options, requests []logs.Request) *Result {
	t.Helper()
	return must(Run(t.Context(), traceOf(opts.Policy, requests), opts))
}

func limited(limit string) weir.Policy {
	return weir.Policy{Algorithm: weir.SlidingLog, Categories: map[string]weir.Category{"default": {Limit: limit}}}
}

// busyPolicy has every way to refuse busyTraffic.
func busyPolicy(mode weir.Mode) weir.Policy {
	return weir.Policy{
		Mode: mode,
		Edge: weir.Edge{Limit: "40/second", Trial: "35/second"},
		Categories: map[string]weir.Category{
			"read":  {Limit: "8/second;300/minute", Trial: weir.Trial{Limit: "6/second"}},
			"write": {Limit: "3/second", Algorithm: weir.TokenBucket},
		},
		Routes: []weir.Route{{Match: "/health", Exempt: true}, {Match: "/r/**", Category: "read"}, {Match: "/w/**", Category: "write"}},
	}
}

func busyTraffic(seed uint64, n int) []logs.Request {
	rng := rand.New(rand.NewPCG(seed, 0))
	paths := []string{"/r/", "/r/", "/r/", "/r/", "/w/", "/w/", "/w/../r/", "/other/"}
	requests, now := make([]logs.Request, n), epoch
	for i := range requests {
		now += rng.Int64N(16)
		requests[i] = logs.Request{
			Time: now, Method: "GET", Path: fmt.Sprint(paths[rng.IntN(len(paths))], i),
			Address: netip.AddrFrom4([4]byte{203, 0, 113, byte(rng.IntN(3))}), Person: fmt.Sprint("u", rng.IntN(6)),
			Preflight: rng.IntN(30) == 0,
		}
		if rng.IntN(20) == 0 {
			requests[i].Cost = 5
		}
	}
	return requests
}

// outcomes returns each path's outcome and cause in a decision log.
func outcomes(log string) map[string]string {
	all := map[string]string{}
	for text := range strings.Lines(log) {
		var line struct{ Path, Outcome, By, Limit string }
		must(0, json.Unmarshal([]byte(text), &line))
		all[line.Path] = line.Outcome + " " + line.By + " " + line.Limit
	}
	return all
}

func TestEveryModeGivesTheSameNumbers(t *testing.T) {
	requests := busyTraffic(1, 3000)
	want := run(t, Options{Policy: busyPolicy(weir.Shadow)}, requests)
	if len(want.RefusedBy) != 4 || want.TrialRefused <= want.RefusedBy["trial"] {
		t.Fatalf("the traffic misses a way to refuse: %v, and %d by trials", want.RefusedBy, want.TrialRefused)
	}
	for _, modes := range [][2]weir.Mode{
		{weir.Shadow, weir.Shadow}, {weir.Enforce, weir.Enforce}, {weir.Off, weir.Off},
		{weir.Enforce, weir.Shadow}, {weir.Off, weir.Enforce}, {weir.Shadow, weir.Off},
	} {
		policy := busyPolicy(modes[1])
		policy.Edge.Mode = modes[0]
		var log strings.Builder
		got := run(t, Options{Policy: policy, Decisions: &log}, requests)
		if marked := strings.Count(log.String(), `"outcome":"refused"`) + strings.Count(log.String(), `"outcome":"would_refuse"`); marked != got.Refused {
			t.Errorf("edge and categories %v: %d refused, but %d lines say so", modes, got.Refused, marked)
		}
		if got.Warnings = want.Warnings; !reflect.DeepEqual(got, want) {
			t.Errorf("edge and categories %v:\n got %+v\nwant %+v", modes, got, want)
		}
	}
}

// Requests wait for a look-up between the edge and their category, so the two
// meet them at other times and in another order.
func TestDecisionLogReplaysExactly(t *testing.T) {
	for seed := range uint64(4) {
		policy := busyPolicy([]weir.Mode{weir.Shadow, weir.Enforce}[seed%2])
		policy.Edge = weir.Edge{Limit: "20/second", Trial: "18/second", Mode: weir.Shadow}
		rng := rand.New(rand.NewPCG(seed, 1))
		var now int64
		newLimiter := func() *weir.Limiter {
			return must(weir.New(weir.Options{Policy: policy, Now: func() time.Time { return time.UnixMilli(now) }}))
		}

		type waiting struct {
			request weir.Request
			node    int
			until   int64
		}
		var queue []waiting
		edges := []*weir.Limiter{newLimiter(), newLimiter()}
		for _, r := range busyTraffic(seed, 2000) {
			now = r.Time / 50 * 50 // many ties
			w := waiting{weir.Request{Method: r.Method, Path: r.Path, Address: r.Address, Person: r.Person, Cost: r.Cost}, rng.IntN(2), now + 50*rng.Int64N(4)}
			w.request.EdgeDecision = new(edges[w.node].DecideEdge(w.request))
			queue = append(queue, w)
		}
		rng.Shuffle(len(queue), reflect.Swapper(queue))
		slices.SortStableFunc(queue, func(a, b waiting) int { return int(a.until - b.until) })

		var files [2]bytes.Buffer
		var nodes []*weir.DecisionLog
		for i := range files {
			nodes = append(nodes, weir.NewDecisionLog(&files[i], weir.DecisionLogOptions{Node: fmt.Sprint("n", i)}))
		}
		shared := newLimiter()
		for _, w := range queue {
			now = w.until
			d, _ := shared.Decide(t.Context(), w.request)
			nodes[w.node].Record(w.request, d)
		}
		must(0, errors.Join(nodes[0].Close(), nodes[1].Close()))
		live := files[1].String() + files[0].String()

		loaded := must(trace.Load(t.Context(), []string{"-"}, trace.Options{
			Logs: logs.Options{Stdin: strings.NewReader(live)}, Policies: []*weir.Limiter{shared}, KeepPaths: true,
		}))
		var replayed strings.Builder
		result := must(Run(t.Context(), loaded, Options{Policy: policy, Decisions: &replayed}))
		if result.Requests != 2000 || len(result.RefusedBy) != 4 {
			t.Fatalf("seed %d: %d requests, refused by %v", seed, result.Requests, result.RefusedBy)
		}
		got := outcomes(replayed.String())
		for path, want := range outcomes(live) {
			if got[path] != want {
				t.Fatalf("seed %d, %s: replay says %q, and the live run %q", seed, path, got[path], want)
			}
		}
	}
}

func TestNobodyIsForgotten(t *testing.T) {
	const crowd = 1_100_000 // more than a Limiter holds by default
	policy := limited("2/day")
	policy.Algorithm = weir.FixedWindow
	p := must(newPlayer(t.Context(), traceOf(policy, busyTraffic(1, 1)), policy))
	for i := range crowd {
		must(p.limiter.Decide(t.Context(), weir.Request{Address: netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})}))
	}
	if got := p.limiter.Stats(); got != (weir.Stats{Principals: crowd}) {
		t.Errorf("got %+v, want all %d held", got, crowd)
	}
}

func TestSummaryIsSafeAndFitsAScreen(t *testing.T) {
	policy, old := limited("1/minute"), limited("2/minute")
	var requests []logs.Request
	for i := range 60 {
		category := fmt.Sprint("c", i%20)
		policy.Categories[category] = weir.Category{Limit: "1/minute"}
		for j := range 2 + i%2 {
			requests = append(requests, logs.Request{
				Time: epoch + int64(i)*3_600_000 + int64(j), Category: category,
				Person: fmt.Sprint("\x1b[2J\u202e\u009b\t\n\xff", strings.Repeat("x", 500), i),
			})
		}
	}
	for _, against := range []*weir.Policy{nil, &old} {
		var b strings.Builder
		must(0, run(t, Options{Policy: policy, Against: against}, requests).WriteSummary(&b))
		lines := strings.Split(b.String(), "\n")
		if len(lines) > 40 || !strings.Contains(b.String(), `person="\x1b[2J`) {
			t.Errorf("got %d lines:\n%s", len(lines), &b)
		}
		for _, line := range lines {
			if len([]rune(line)) > 100 || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("too wide, or not printable: %q", line)
			}
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestFailuresEndTheReplay(t *testing.T) {
	policy := limited("1/second")
	requests := traceOf(policy, busyTraffic(1, 10))
	if _, err := Run(t.Context(), requests, Options{Policy: policy, Decisions: fullDisk{}}); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("with a failing writer: got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, requests, Options{Policy: policy}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
}

func TestGate(t *testing.T) {
	for text, most := range map[string]int{
		"0": 0, "0%": 0, "25": 25, "010": 10, "1,000": 1000, "0.1%": 10, "0.07%": 7, ".575 %": 57, "57%": 5700,
	} {
		var g Gate
		must(0, g.UnmarshalText([]byte(text)))
		check := func(refused int) error {
			return g.Check(&Result{Totals: Totals{Requests: 10_000, Refusals: Refusals{Refused: refused}}})
		}
		if check(most) != nil || check(most+1) == nil {
			t.Errorf("%q should allow %d of 10,000 and no more: got %v, then %v", text, most, check(most), check(most+1))
		}
	}
	for _, text := range []string{"", "%", "-1", "0.1", "0,1%", "1,000%", "101%", "1e3", "1/2", "NaN%", "0x10"} {
		if err := new(Gate).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestGateCountsPrincipalsWhoAreRefusedFarMore(t *testing.T) {
	var g Gate
	must(0, g.UnmarshalText([]byte("0")))
	for _, c := range []struct {
		before, now int
		fails       bool
	}{{1, 10, false}, {1, 11, true}, {10, 20, false}, {10, 21, true}, {500, 1000, false}, {500, 1, false}} {
		against := &Comparison{StillRefused: []Change{{Refused: c.now, RefusedBefore: c.before}}}
		if err := g.CheckNew(&Result{Principals: 1, Against: against}); (err != nil) != c.fails {
			t.Errorf("from %d refusals to %d: got %v", c.before, c.now, err)
		}
	}
}

func FuzzGate(f *testing.F) {
	f.Add("0.1%")
	f.Add("1,000")
	f.Fuzz(func(t *testing.T, text string) {
		var g Gate
		if g.UnmarshalText([]byte(text)) == nil && g.Check(&Result{Totals: Totals{Requests: 1}}) != nil {
			t.Errorf("%q fails a replay that refuses nothing", text)
		}
	})
}

func TestRequestsWait(t *testing.T) {
	batch := slices.Repeat([]logs.Request{{Time: epoch, Person: "u1", Method: "GET", Path: "/", Duration: time.Second, HasDuration: true}}, 100)
	batch = append(batch, logs.Request{Time: epoch + 1, Person: "u2", Method: "GET", Path: "/last"})
	for limit, want := range map[string][2]int{"30/second": {60, 10}, "8 in flight": {16, 76}} {
		for _, mode := range []weir.Mode{weir.Enforce, weir.Shadow} {
			var lines bytes.Buffer
			policy := weir.Policy{Mode: mode, Categories: map[string]weir.Category{"default": {Limit: limit, Wait: 2500 * time.Millisecond}}}
			r := run(t, Options{Policy: policy, Against: new(limited("1/hour")), Decisions: &lines}, batch)
			if got := [2]int{r.Waited, r.Refused}; got != want || r.Requests != 101 || r.Against.RequestsFreed != 99-want[1] {
				t.Errorf("%s in %s: waited and refused are %v, want %v; %+v", limit, mode, got, want, r.Against)
			}
			all := strings.Split(strings.TrimSpace(lines.String()), "\n")
			if !strings.Contains(all[100], "/last") || !strings.Contains(lines.String(), `"waited":2,`) || strings.Count(lines.String(), `"time":"2026-03-02T08:00:00.000Z"`) != 100 {
				t.Errorf("%s in %s: the lines are not in the order and at the times that the requests came:\n%s", limit, mode, all[99:])
			}
		}
	}
}
