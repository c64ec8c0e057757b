package calibrate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/synthetic"
	"github.com/weir/weir/internal/traffic/trace"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func loadedFor(p *weir.Policy) trace.Options {
	if p == nil {
		p = new(calibrate.DefaultPolicy(nil))
	}
	return trace.Options{Describe: true, Policies: []*weir.Limiter{must(weir.New(weir.Options{Policy: *p}))}}
}

func run(requests []logs.Request, opts calibrate.Options) *calibrate.Result {
	t := must(trace.FromRequests(slices.Values(requests), loadedFor(opts.Policy)))
	defer t.Close()
	return must(calibrate.Run(context.Background(), t, opts))
}

func only(c weir.Category) *weir.Policy {
	return &weir.Policy{Categories: map[string]weir.Category{"default": c}}
}

const (
	start  = int64(1_800_000_000_000) // on the minute
	minute = int64(60_000)
	hour   = 60 * minute
)

// spread returns n requests, evenly over that many milliseconds from at.
func spread(person string, n int, at, over int64) []logs.Request {
	out := make([]logs.Request, n)
	for i := range out {
		out[i] = logs.Request{Time: start + at + over*int64(i)/int64(n), Person: person}
	}
	return out
}

// crowd is 100 people who each send 20 requests in 40 seconds.
func crowd() (all []logs.Request) {
	for i := range int64(100) {
		all = append(all, spread(fmt.Sprint("u", i), 20, i*minute, 40_000)...)
	}
	return all
}

func TestSyntheticWeek(t *testing.T) {
	for _, week := range []synthetic.Options{{Seed: 1, Scale: 1}, {Seed: 2, Scale: 1}, {Seed: 3, Scale: 1}} {
		t.Run(fmt.Sprintf("%+v", week), func(t *testing.T) {
			t.Parallel()
			checkWeek(t, week)
		})
	}
}

func checkWeek(t *testing.T, week synthetic.Options) {
	policy := &must(config.Load("../../../examples/internal-api.yaml")).Policy
	r := must(calibrate.Run(t.Context(), must(trace.FromRequests(synthetic.Week(week), loadedFor(policy))), calibrate.Options{Policy: policy}))
	read := r.Categories["read"]
	if want := (calibrate.Peak{Second: synthetic.LargestPage, Minute: synthetic.Spike}); read.Peak != want || r.Principals != synthetic.People*week.Scale {
		t.Errorf("%d principals with peaks of %+v", r.Principals, read.Peak)
	}
	if read.Recommended != "150/second;1000/minute" || read.Changed || r.Edge.Recommended != "150/second" || r.Edge.Refused != 0 {
		t.Errorf("reads get %s and the edge %s: %q", read.Recommended, r.Edge.Recommended, read.Reasons)
	}
	spikes := 0
	for _, o := range read.Outliers {
		if spikes += o.Refused; o.Peak != synthetic.Spike {
			t.Errorf("an outlier that is no spike: %+v", o)
		}
	}
	if len(read.Outliers) != week.Scale || spikes == 0 || spikes != read.Refused {
		t.Errorf("%d refused, %d of them in %d outliers", read.Refused, spikes, len(read.Outliers))
	}
	for count, least := range map[int]int{400: 11 * week.Scale, 600: 3 * week.Scale} {
		i := slices.IndexFunc(read.Prices, func(p calibrate.Price) bool { return p.Count == count && p.Period == "minute" })
		if i < 0 || read.Prices[i].PrincipalsRefused < least {
			t.Errorf("%d a minute should refuse bulk loads: %+v", count, read.Prices)
		}
	}
	for name, basis := range map[string]calibrate.Basis{"write": calibrate.Sparse, "expensive": calibrate.Pinned, "default": calibrate.Sparse} {
		if c := r.Categories[name]; c.Basis != basis || c.Recommended != policy.Categories[name].Limit || c.Refused != 0 {
			t.Errorf("%s: %s, %s, %d refused", name, c.Basis, c.Recommended, c.Refused)
		}
	}
}

func TestRecommendations(t *testing.T) {
	repeat := func(times int, one func(at int64) []logs.Request) (all []logs.Request) {
		for i := range int64(times) {
			all = append(all, one(i*hour)...)
		}
		return all
	}
	limit := func(s string) calibrate.Options { return calibrate.Options{Policy: only(weir.Category{Limit: s})} }
	sampled := func(s string) calibrate.Options { o := limit(s); o.Sampled = true; return o }
	edges := append(crowd(), repeat(7, func(at int64) []logs.Request {
		return append(spread("edge", 20, at, 1), spread("edge", 20, at+minute+1, 1)...)
	})...)
	counter := only(weir.Category{Limit: "5/minute", Algorithm: weir.SlidingWindowCounter})
	costly := limit("500/minute")
	costly.Policy.Routes = []weir.Route{{Match: "/export", Cost: 45}}
	for _, c := range []struct {
		name     string
		requests []logs.Request
		opts     calibrate.Options
		want     string
		outliers int
		reason   string
	}{
		{"steady callers", crowd(), calibrate.Options{}, "30/minute", 0, "peak is 20, times 1.4 is 28"},
		{"headroom", crowd(), calibrate.Options{Headroom: 2}, "40/minute", 0, "no bursts to cap"},
		{"a runaway for hours", append(crowd(), spread("bot", 36_000, 0, 3*hour)...), calibrate.Options{}, "30/minute", 1, ""},
		{"a job that recurs", append(crowd(), repeat(7, func(at int64) []logs.Request { return spread("job", 100, at, 50_000) })...), calibrate.Options{}, "150/minute", 0, ""},
		{"bursts", append(crowd(), repeat(7, func(at int64) []logs.Request { return spread("page", 6, at, 500) })...), calibrate.Options{}, "10/second;30/minute", 0, ""},
		{"bursts that are the whole minute", repeat(30, func(at int64) []logs.Request { return spread("page", 20, at, 500) }), calibrate.Options{}, "30/minute", 0, "over half"},
		{"the default needs no raising", edges, calibrate.Options{}, "30/minute", 0, ""},
		{"the counter overestimates", edges, calibrate.Options{Policy: counter}, "40/minute", 0, "Raised to 40/minute"},
		{"other periods", crowd(), limit("9/second;5/minute;999/day"), "30/minute;999/day", 0, "999/day is kept"},
		{"a costly route", crowd(), costly, "50/minute", 0, "costliest route"},
		{"a quota and places", crowd(), limit("5/minute;900/month;3 in flight"), "30/minute;900/month;3 in flight", 0, ""},
		{"sampled, lower", crowd(), sampled("9/second;500/minute"), "9/second;500/minute", 0, "never lowers"},
		{"sampled, higher", crowd(), sampled("5/minute"), "30/minute", 0, ""},
		{"sampled, unlimited", crowd(), sampled("unlimited"), "unlimited", 0, "never lowers"},
		{"closed", crowd(), limit("0/minute"), "0/minute", 0, "on purpose"},
		{"sparse", spread("u", 10, 0, 40_000), limit("500/minute"), "500/minute", 0, "Too little traffic"},
		{"sparse with nothing to keep", spread("u", 10, 0, 40_000), calibrate.Options{}, "60/minute", 0, "rough"},
	} {
		f := run(c.requests, c.opts).Categories["default"]
		if f.Recommended != c.want || len(f.Outliers) != c.outliers || !strings.Contains(strings.Join(f.Reasons, " "), c.reason) {
			t.Errorf("%s: got %s with %d outliers, want %s with %d: %q", c.name, f.Recommended, len(f.Outliers), c.want, c.outliers, f.Reasons)
		}
	}
}

func TestPeaksAreOverTruePeriods(t *testing.T) {
	// Ten on either side of a clock minute, and one exactly a minute after the first.
	requests := slices.Concat(spread("u", 10, minute-400, 1), spread("u", 10, minute+400, 1), spread("u", 1, 2*minute-400, 1), spread("v", 2, 0, 2000))
	f := run(requests, calibrate.Options{}).Categories["default"]
	if want := (calibrate.Distribution{Count: 3, Median: 10, P90: 20, P99: 20, P999: 20, Max: 20}); f.Peak != (calibrate.Peak{Second: 20, Minute: 20}) || f.ActiveMinutes != want {
		t.Errorf("peaks %+v, active minutes %+v", f.Peak, f.ActiveMinutes)
	}
}

func TestDecisionsWithNoCallerOrNoCategory(t *testing.T) {
	nobody := logs.Request{Time: start, Decided: true}
	owner := logs.Request{Time: start, Decided: true, Address: netip.MustParseAddr("203.0.113.7"), Category: plan.OwnCategory}
	r := run([]logs.Request{nobody, owner, nobody, owner, owner}, calibrate.Options{Policy: only(weir.Category{Limit: "1/minute"})})
	if c := r.Categories["default"]; c.Requests != 2 || c.Refused != 1 || r.Edge.Requests != 3 || r.Skipped != 0 {
		t.Errorf("default has %+v, and the edge %+v", c, r.Edge)
	}
}

func TestTiersAreCalibratedApart(t *testing.T) {
	policy := only(weir.Category{Limit: "5/minute", Tiers: map[string]string{"gold": "5/minute"}})
	policy.Assign = map[string][]weir.Assignee{"gold": {{Person: "big"}}}
	requests := append(crowd(), spread("big", 3000, 0, 30*minute)...)
	requests[0].Tier = "unlisted"
	c := run(requests, calibrate.Options{Policy: policy}).Categories["default"]
	if gold := c.Tiers["gold"]; c.Recommended != "30/minute" || c.Requests != 2000 || gold.Recommended != "150/minute" || gold.Requests != 3000 {
		t.Errorf("got %s for %d and %s for %d", c.Recommended, c.Requests, gold.Recommended, gold.Requests)
	}
}

func TestTiersKeepTheirPlace(t *testing.T) {
	policy := only(weir.Category{Limit: "10/minute", Tiers: map[string]string{
		"gold": "100/minute", "free": "5/minute", "staff": "unlimited", "idle": "20/minute",
	}})
	requests := crowd()
	for i := range int64(100) { // ordinary callers are the busiest, and the only ones with bursts
		requests = append(requests, spread(fmt.Sprint("b", i), 10, i*minute, 100)...)
		requests = append(requests, spread(fmt.Sprint("b", i), 90, i*minute+5000, 45_000)...)
	}
	for _, tier := range []string{"gold", "free", "staff"} {
		for _, r := range crowd() {
			r.Person, r.Tier = tier+r.Person, tier
			requests = append(requests, r)
		}
	}
	r := run(requests, calibrate.Options{Policy: policy})
	c := r.Categories["default"]
	got := map[string]string{"": c.Recommended}
	for tier, f := range c.Tiers {
		got[tier] = f.Recommended
	}
	want := map[string]string{"": "15/second;150/minute", "gold": "15/second;150/minute", "free": "2/second;30/minute", "staff": "unlimited", "idle": "20/minute"}
	if !maps.Equal(got, want) || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "the tier idle keeps 20/minute") {
		t.Errorf("got %v and %q, want %v and a warning about idle", got, r.Warnings, want)
	}
}

// Calibration replays only the stretches near a limit. Every figure must be
// what a replay of everything gives, whatever the order of the input.
func TestFiguresMatchAFullReplay(t *testing.T) {
	for seed, algorithm := range []weir.Algorithm{weir.SlidingWindowCounter, weir.FixedWindow, weir.SlidingLog, weir.TokenBucket, weir.SlidingWindow} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var requests []logs.Request
		for range 150 {
			requests = append(requests, spread(fmt.Sprint("u", random.IntN(12)), 1+random.IntN(40), random.Int64N(2*hour), 1+random.Int64N(1<<random.IntN(17)))...)
		}
		for i := range requests {
			requests[i].Address = netip.AddrFrom4([4]byte{10, 0, 0, requests[i].Person[1]})
			requests[i].Cost = 1 + int(requests[i].Time/7%11)/10*2
		}
		policy := only(weir.Category{Limit: "1/minute;400/hour", Algorithm: algorithm})
		slices.SortStableFunc(requests, func(a, b logs.Request) int { return int(a.Time - b.Time) })
		refused := func(limit string) (n, principals int) {
			var now int64
			l := must(weir.New(weir.Options{Limit: limit, Policy: weir.Policy{Algorithm: algorithm}, Now: func() time.Time { return time.UnixMilli(now) }}))
			people := map[string]bool{}
			for _, r := range requests {
				now = r.Time
				if d, _ := l.Decide(t.Context(), weir.Request{Person: r.Person, Cost: r.Cost}); !d.Allowed {
					n++
					people[r.Person] = true
				}
			}
			return n, len(people)
		}

		result := run(requests, calibrate.Options{Policy: policy})
		f := result.Categories["default"]
		if len(f.Prices) < 8 || f.Prices[0].Refused == 0 {
			t.Fatalf("%s: prices %+v", algorithm, f.Prices)
		}
		for _, p := range f.Prices {
			if n, principals := refused(p.Limit); n != p.Refused || principals != p.PrincipalsRefused {
				t.Errorf("%s: %+v, but a full replay refuses %d of %d principals", algorithm, p, n, principals)
			}
		}
		if n, _ := refused(f.RefusesNothing); n != 0 {
			t.Errorf("%s: %s refuses %d", algorithm, f.RefusesNothing, n)
		}
		for _, l := range must(weir.ParseLimits(f.RefusesNothing)) {
			l.Count--
			if n, _ := refused(l.String()); n == 0 {
				t.Errorf("%s: %s is not the smallest: %v refuses nothing", algorithm, f.RefusesNothing, l)
			}
		}

		random.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
		if string(must(json.Marshal(result))) != string(must(json.Marshal(run(requests, calibrate.Options{Policy: policy})))) {
			t.Errorf("%s: shuffled input gives another result", algorithm)
		}
	}
}

func TestRealLogs(t *testing.T) {
	const folder = "../../../../shared/logs/"
	if _, err := os.Stat(folder); err != nil {
		t.Skip("the real logs are not here")
	}
	policy := only(weir.Category{Limit: "60/minute", Pinned: true})
	for file, want := range map[string][5]int{
		"nginx-erddap-2024.log.gz":        {10479, 917, 8, 175, 285},
		"apache-semicomplete-2015.log.gz": {10000, 1753, 7, 108, 87},
	} {
		r := must(calibrate.Run(t.Context(), must(trace.Load(t.Context(), []string{folder + file}, loadedFor(policy))), calibrate.Options{Policy: policy}))
		f := r.Categories["default"]
		if got := [5]int{r.Requests, r.Principals, f.Peak.Second, f.Peak.Minute, f.Refused}; got != want {
			t.Errorf("%s: requests, principals, peaks and refusals are %v, want %v", file, got, want)
		}
	}
}

func TestPlace(t *testing.T) {
	for count, want := range map[int]string{
		10: "below Google Sheets (60)", 120: "level with Shopify (120)", 1000: "between Shopify (120) and Stripe (6000)", 1e6: "above Amazon API Gateway (600000)",
	} {
		if got := calibrate.Place(count); got != want {
			t.Errorf("Place(%d) = %q, want %q", count, got, want)
		}
	}
}

func TestANewEdgeHasRoomForOnePage(t *testing.T) {
	requests := crowd()
	for i := range requests {
		requests[i].Address = netip.AddrFrom4([4]byte{192, 0, 2, byte(i / 10 % 50)})
	}
	policy := only(weir.Category{Limit: "60/minute"})
	if edge := run(requests, calibrate.Options{Policy: policy}).Edge; edge.Recommended != "10/second" || edge.Basis != calibrate.Measured {
		t.Errorf("a new edge is %s and %s, for peaks of %d", edge.Recommended, edge.Basis, edge.Peak.Second)
	}
	policy.Edge.Limit = "20/second"
	if edge := run(requests, calibrate.Options{Policy: policy}).Edge; edge.Burst >= 10 {
		t.Errorf("the policy's own edge becomes %s, for peaks of %d", edge.Recommended, edge.Peak.Second)
	}
}

func TestEdgeIsAddedOnlyOnGoodEvidence(t *testing.T) {
	plain, edged := only(weir.Category{Limit: "60/minute"}), only(weir.Category{Limit: "60/minute"})
	edged.Edge.Limit = "20/second"
	for _, tt := range []struct {
		name      string
		addresses int
		opts      calibrate.Options
		want      bool
	}{
		{"many addresses", 50, calibrate.Options{Policy: plain}, true},
		{"one address", 1, calibrate.Options{Policy: plain}, false},
		{"behind a gateway", 50, calibrate.Options{Policy: plain, BehindGateway: true}, false},
		{"sampled", 50, calibrate.Options{Policy: plain, Sampled: true}, false},
		{"sampled, with no policy", 50, calibrate.Options{Sampled: true}, true},
		{"the policy's own", 1, calibrate.Options{Policy: edged, Sampled: true, BehindGateway: true}, true},
	} {
		requests := crowd()
		for i := range requests {
			requests[i].Address = netip.AddrFrom4([4]byte{192, 0, 2, byte(i % tt.addresses)})
		}
		r := run(requests, tt.opts)
		if got := r.Edge != nil; got != tt.want || r.Categories["default"].Sampled != tt.opts.Sampled {
			t.Errorf("%s: edge %t, want %t; sampled %t", tt.name, got, tt.want, r.Categories["default"].Sampled)
		}
	}
}
