package report

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/endpoints"
)

// sampleResult has a measured category with one outlier, and a sparse one.
func sampleResult(outlier string) *calibrate.Result {
	start := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	shares := []calibrate.Share{{Name: outlier, Requests: 1342}}
	spike := calibrate.Caller{Principal: weir.Principal{Person: outlier}, Evidence: &calibrate.Evidence{
		Requests: 1342, Days: 1, Endpoints: shares, Statuses: []calibrate.Share{{Name: "200", Requests: 1342}}, UserAgents: shares, DistinctUserAgents: 1,
	}}
	episode := calibrate.Episode{Caller: spike, Time: start.Add(time.Hour), Period: "minute", Peak: 1342}
	refusals := func(ordinary, from int) calibrate.Refusals {
		return calibrate.Refusals{Refused: 342 + ordinary, PrincipalsRefused: 1 + from, OrdinaryRefused: ordinary, OrdinaryPrincipalsRefused: from}
	}
	return &calibrate.Result{
		Requests: 100_045, Principals: 900, From: start, To: start.Add(4 * time.Hour), Headroom: 1.4,
		SetAside: calibrate.SetAside{
			Principals: 1, Outliers: 1, Requests: 1342, UserAgents: []calibrate.SharedAgent{{UserAgent: outlier, Principals: 1}},
			Callers: []calibrate.AsideCaller{{Caller: spike, Why: "outlier", Refused: 342}},
		},
		Regulars: []calibrate.Caller{spike}, Endpoints: []endpoints.Endpoint{{Match: outlier, Requests: 9, TimeShare: new(1.0), Latency: &endpoints.Latency{}}},
		Warnings:  []string{"Times are whole seconds."},
		Published: []calibrate.Published{{Name: "Slack", From: 20, PerMinute: 100}, {Name: "Stripe", PerMinute: 6000}},
		Categories: map[string]*calibrate.Category{
			"write": {Finding: calibrate.Finding{
				Requests: 45, Principals: 9, Current: "200/minute", Recommended: "200/minute", Sustained: 200,
				Basis: calibrate.Sparse, Reasons: []string{"Too little traffic to judge."},
				Busiest:  []calibrate.PrincipalPeak{{Peak: calibrate.Peak{Second: 1, Minute: 2}}},
				Timeline: calibrate.Timeline{Start: start, StepSeconds: 3600, Requests: []int{40, 5, 0, 0}},
			}},
			"read": {Finding: calibrate.Finding{
				Requests: 100_000, Principals: 900, Algorithm: weir.SlidingWindowCounter,
				Peak: calibrate.Peak{Second: 106, Minute: 1342}, OrdinaryPeak: calibrate.Peak{Second: 106, Minute: 700},
				ActiveMinutes: calibrate.Distribution{Count: 5000, Median: 9, P90: 40, P99: 210, P999: 610, Max: 1342},
				Current:       "400/minute", Recommended: "150/second;1000/minute", Burst: 150, Sustained: 1000,
				Basis: calibrate.Measured, Changed: true, Reasons: []string{"700 times 1.4 is 980, rounded up to 1000."},
				Cost: calibrate.Cost{Refusals: refusals(0, 0)}, RefusesNothing: "106/second;1342/minute",
				Outliers: []calibrate.Outlier{{Episode: episode, Refused: 342}},
				Prices: []calibrate.Price{
					{Period: "minute", Count: 400, Refusals: refusals(3900, 13)},
					{Period: "minute", Count: 1000, Refusals: refusals(0, 0), Recommended: true},
					{Period: "minute", Count: 2000},
				},
				Busiest: []calibrate.PrincipalPeak{
					{Caller: spike, SetAside: true, Peak: calibrate.Peak{Second: 30, Minute: 1342}},
					{Caller: calibrate.Caller{Principal: weir.Principal{Person: "u2"}}, Peak: calibrate.Peak{Second: 106, Minute: 700}},
				},
				Timeline: calibrate.Timeline{Start: start, StepSeconds: 3600, Requests: []int{10_000, 50_000, 30_000, 10_000}, Refused: []int{0, 342, 0, 0}},
			}},
		},
	}
}

func summaryOf(t *testing.T, r *calibrate.Result) string {
	t.Helper()
	var b strings.Builder
	if err := Summary(&b, r); err != nil {
		t.Fatal(err)
	}
	text := b.String()
	if n := strings.Count(text, "\n"); n > 36 {
		t.Errorf("%d lines do not fit one screen:\n%s", n, text)
	}
	for line := range strings.SplitSeq(text, "\n") {
		if len([]rune(line)) > 100 || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("line is too long, or not plain text: %q", line)
		}
	}
	return text
}

func TestSummary(t *testing.T) {
	text := summaryOf(t, sampleResult("u1"))
	rest := strings.Join(strings.Fields(text), " ")
	for _, want := range []string{
		"Try 1 new limit in shadow.",
		"refuse 342 of 100,045 requests (0.34%), all from 1 outlier.",
		"read 150/second;1000/minute 100,000 106 1,342 342 was 400/minute",
		"write 200/minute 45", "kept: little traffic",
		"Set aside: 1,342 requests from 1 principal (1 far above the rest)",
		"Warning: Times are whole seconds.",
		"700 times 1.4 is 980",
		"person=u1: 1,342 in a minute at 2026-03-02 01:00:00 UTC, 342 refused",
		"median 9, p90 40, p99 210, p99.9 610, maximum 1,342",
		"400 [1,000] 2,000", "3,900 (13) 0 0",
		"106/second;1342/minute",
		calibrate.Place(1000) + "; approximate, as of 2025-2026",
	} {
		var ok bool
		if _, rest, ok = strings.Cut(rest, want); !ok {
			t.Fatalf("%q is missing or out of order in\n%s", want, text)
		}
	}
	if strings.Contains(text, "Left out") {
		t.Errorf("nothing was left out of\n%s", text)
	}
}

func TestSummaryOfManyHostileCategories(t *testing.T) {
	const hostile = "\x1b[2J\r\n\t\u202e\u009b\xff"
	r := sampleResult(hostile + strings.Repeat("x", 500))
	for i := range 40 {
		c := *r.Categories["read"]
		c.Refused, c.Requests = 0, 200_000
		r.Categories[fmt.Sprint("c", i, hostile)] = &c
		r.Warnings = append(r.Warnings, hostile+strings.Repeat("long ", 30))
	}
	text := summaryOf(t, r)
	for _, want := range []string{"\nread ", "Left out: 34 more limits, 37 warnings, the evidence for "} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from\n%s", want, text)
		}
	}
}

func TestVerdict(t *testing.T) {
	for want, change := range map[string]func(*calibrate.Result, *calibrate.Category){
		"calls for no change":    func(_ *calibrate.Result, c *calibrate.Category) { c.Changed = false },
		"sampled traffic cannot": func(_ *calibrate.Result, c *calibrate.Category) { c.Changed, c.Sampled = false, true },
		"none could be measured": func(_ *calibrate.Result, c *calibrate.Category) { c.Changed, c.Basis = false, calibrate.Pinned },
		"as rough":               func(_ *calibrate.Result, c *calibrate.Category) { c.Basis = calibrate.Rough },
		"refuse none of":         func(_ *calibrate.Result, c *calibrate.Category) { c.Refused = 0 },
		"; the edge refuses 7.": func(r *calibrate.Result, _ *calibrate.Category) {
			r.Edge = &calibrate.Finding{Cost: calibrate.Cost{Refusals: calibrate.Refusals{Refused: 7}}}
		},
		"400 of 100,045 requests (0.4%), 58 of them ordinary.": func(_ *calibrate.Result, c *calibrate.Category) {
			c.Tiers = map[string]*calibrate.Finding{"verified": {Cost: calibrate.Cost{Refusals: calibrate.Refusals{Refused: 58, OrdinaryRefused: 58}}}}
		},
	} {
		r := sampleResult("u1")
		change(r, r.Categories["read"])
		if v := judge(r, entries(r)); !strings.Contains(v.Headline+v.Cost, want) {
			t.Errorf("verdict = %q, want it to say %q", v, want)
		}
	}
}

func TestSummaryOfLongLimitsAndManyBudgets(t *testing.T) {
	r := sampleResult("u1")
	r.Budgets = map[string]*calibrate.Category{}
	for i := range 60 {
		c := *r.Categories["read"]
		c.Recommended = "150/second;1000/minute;5000000/month;15 in flight"
		r.Budgets[fmt.Sprint("budget", i)] = &c
	}
	text := summaryOf(t, r)
	if !strings.Contains(strings.Join(strings.Fields(text), " "), "60 named budgets refuse some") || strings.Count(text, "was 400/minute\n") != maxRows {
		t.Errorf("a budget or a status is missing from\n%s", text)
	}
}
