package calibrate

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/demand"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/synthetic"
	"github.com/weir/weir/internal/traffic/trace"
)

// A fleet is nodes on a simulated clock, with one Limiter, that take the requests in turn.
type fleet struct {
	t       *testing.T
	policy  *weir.Policy
	limiter *weir.Limiter
	nodes   []*demand.Recorder
	now     int64
	sent    int
	stored  map[int64][][]byte // by hour
}

func newFleet(t *testing.T, nodes int, policy *weir.Policy) *fleet {
	f := &fleet{t: t, policy: policy, stored: map[int64][][]byte{}}
	for range nodes {
		f.nodes = append(f.nodes, demand.NewRecorder())
	}
	opts := weir.Options{Policy: DefaultPolicy(nil), Now: func() time.Time { return time.UnixMilli(f.now) }, OnFinish: func(r *weir.Record) { f.node().Record(r, 64) }}
	if policy != nil {
		opts.Policy = *policy
	}
	var err error
	if f.limiter, err = weir.New(opts); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fleet) node() *demand.Recorder { return f.nodes[f.sent%len(f.nodes)] }

func (f *fleet) store() {
	for _, node := range f.nodes {
		for _, span := range node.Take() {
			f.stored[span.Hour()] = append(f.stored[span.Hour()], span.Encode())
		}
	}
}

// send stores every twenty minutes, where a node does every minute, to keep a week quick.
func (f *fleet) send(at int64, r weir.Request, status int) bool {
	if at/1_200_000 != f.now/1_200_000 {
		f.store()
	}
	f.now, f.sent = at, f.sent+1
	d, _ := f.limiter.Decide(f.t.Context(), r)
	if d.Allowed {
		f.node().Answered(d.Principal, r.Method, r.Path, status)
	}
	return d.Allowed
}

func (f *fleet) calibrate() *Result {
	f.store()
	r, err := Live(f.t.Context(), func(yield func(*demand.Span, error) bool) {
		for _, hour := range slices.Sorted(maps.Keys(f.stored)) {
			all := new(demand.Span)
			for _, data := range f.stored[hour] {
				span, err := demand.Decode(data)
				if err != nil {
					f.t.Fatal(err)
				}
				all.Merge(span)
			}
			all.Thin()
			yield(all, nil)
		}
	}, Options{Policy: f.policy})
	if err != nil {
		f.t.Fatal(err)
	}
	return r
}

func wantLiveAsLogged(t *testing.T, tr *trace.Trace) {
	t.Helper()
	defer tr.Close()
	logged, err := Run(t.Context(), tr, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, nodes := range []int{1, 3} {
		f := newFleet(t, nodes, nil)
		for e := range tr.Events(t.Context()) {
			f.send(e.Time, tr.Request(e), e.Status)
		}
		live := f.calibrate()
		t.Logf("%d nodes: %d set aside, and from logs %d", nodes, live.SetAside.Principals, logged.SetAside.Principals)
		for _, want := range logged.Findings() {
			i := slices.IndexFunc(live.Findings(), func(got Titled) bool { return got.Budget == want.Budget })
			if i < 0 {
				t.Errorf("%d nodes: %s has no finding", nodes, want.Budget)
				continue
			}
			got := live.Findings()[i]
			t.Logf("%s: %s, and from logs %s", want.Budget, got.Recommended, want.Recommended)
			if got.Recommended != want.Recommended || got.Requests != want.Requests {
				t.Errorf("%d nodes: %s has %d requests and %s, and from logs %d and %s", nodes, want.Budget, got.Requests, got.Recommended, want.Requests, want.Recommended)
			}
		}
	}
}

func TestLiveDemandGivesWhatLogsDo(t *testing.T) {
	opts := trace.Options{Describe: true, KeepPaths: true, DefaultRoutes: true}
	for name, requests := range map[string]iter.Seq[logs.Request]{
		"the internal API": synthetic.Week(synthetic.Options{Seed: 1}),
		"the public site":  synthetic.Site(synthetic.SiteOptions{Seed: 1, Days: 7}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr, err := trace.FromRequests(requests, opts)
			if err != nil {
				t.Fatal(err)
			}
			wantLiveAsLogged(t, tr)
		})
	}
	for _, name := range []string{"apache-semicomplete-2015.log.gz", "nginx-erddap-2024.log.gz"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join("../../../../shared/logs", name)
			if _, err := os.Stat(file); err != nil {
				t.Skip(err)
			}
			tr, err := trace.Load(t.Context(), []string{file}, opts)
			if err != nil {
				t.Fatal(err)
			}
			wantLiveAsLogged(t, tr)
		})
	}
}

const monday = int64(1_772_409_600_000)

// Forty callers each need 300 requests in a minute, under a limit of 60.
func TestATightLimitShowsItsDemandAndNotItsRetries(t *testing.T) {
	for name, c := range map[string]struct {
		samePath    bool
		retries     int
		least, most int
	}{
		"no retries":          {false, 0, 300, 300},
		"20 retries of each":  {false, 20, 300, 360},
		"one URL, polled":     {true, 0, 100, 181},
		"one URL, in a storm": {true, 20, 100, 181},
	} {
		f := newFleet(t, 1, &weir.Policy{Categories: map[string]weir.Category{"default": {Limit: "60/minute"}}})
		for person := range int64(40) {
			for i := range int64(300) {
				r := weir.Request{Person: fmt.Sprint(person), Method: "GET", Path: "/things"}
				if !c.samePath {
					r.Query = fmt.Sprint("page=", i)
				}
				at := monday + person*600_000 + i*200
				for try := int64(0); !f.send(at+try*5, r, 200) && try < int64(c.retries); {
					try++
				}
			}
		}
		got := f.calibrate().Categories["default"]
		if peak := got.OrdinaryPeak.Minute; peak < c.least || peak > c.most || got.Stale == nil || got.Stale.Kind != Tight {
			t.Errorf("%s: the peak is %d, want %d to %d; stale: %+v", name, peak, c.least, c.most, got.Stale)
		}
	}
}

func TestPeaksOutlastThinning(t *testing.T) {
	policy := &weir.Policy{
		Categories: map[string]weir.Category{"default": {Limit: "10000/minute;100000/hour"}},
		Budgets:    map[string]weir.Budget{"all": {Per: []string{"everyone"}, Limit: "1000000/minute"}},
	}
	f := newFleet(t, 3, policy)
	// 100 requests a second come from strangers, and 20 customers send 400 in a minute, one after another.
	for tick := range int64(360_000) {
		at := monday + 10*tick
		f.send(at, weir.Request{Address: netip.AddrFrom4([4]byte{10, byte(tick >> 16), byte(tick >> 8), byte(tick)})}, 200)
		if turn := tick / 6000; turn%3 == 1 && tick%15 == 0 {
			f.send(at, weir.Request{Person: fmt.Sprint(turn)}, 200)
		}
	}
	r := f.calibrate()
	got, all := r.Categories["default"], r.Budgets["all"]
	if !r.Thinned || got.Requests != 368_000 || got.Recommended != "10/second;600/minute;100000/hour" || got.OrdinaryPeak.Minute != 400 {
		t.Errorf("thinned: %v; %d requests, with a peak of %d, give %s", r.Thinned, got.Requests, got.OrdinaryPeak.Minute, got.Recommended)
	}
	if peak := all.Peak.Minute; peak < 6390 || peak > 6400 {
		t.Errorf("everyone's peak is %d, want 6400", peak)
	}
}

func TestALimitFarAboveAWeeksDemandIsStale(t *testing.T) {
	for limit, want := range map[string]string{"1000/minute": "", "750/minute": Tight, "10000/minute": Loose} {
		policy := DefaultPolicy(nil)
		policy.Categories["read"] = weir.Category{Limit: limit}
		tr, err := trace.FromRequests(synthetic.Week(synthetic.Options{Seed: 1}), trace.Options{Describe: true})
		if err != nil {
			t.Fatal(err)
		}
		r, err := Run(t.Context(), tr, Options{Policy: &policy})
		if err != nil {
			t.Fatal(err)
		}
		if got := r.Categories["read"].Stale; (got == nil) != (want == "") || got != nil && got.Kind != want {
			t.Errorf("%s is %+v, want %q", limit, got, want)
		}
		tr.Close()
	}
}

func TestEndpointsThatAPolicyHasNoRouteFor(t *testing.T) {
	policy := DefaultPolicy(nil)
	policy.Routes = slices.Insert(policy.Routes, 0, weir.Route{Match: "/v1/projects/**", Category: "read"})
	tr, err := trace.FromRequests(synthetic.Week(synthetic.Options{Seed: 1}), trace.Options{Describe: true})
	if err != nil {
		t.Fatal(err)
	}
	defer tr.Close()
	r, err := Run(t.Context(), tr, Options{Policy: &policy, Discover: true})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(r.Unrouted)
	if r.Discovered != nil || !strings.Contains(got, "GET /v1/people") || !strings.Contains(got, "is usual") || strings.Contains(got, "/v1/projects") {
		t.Errorf("got %s", got)
	}
}
