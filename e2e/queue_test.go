package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

const queueIdentity = "identity: [{header: {person: X-User, tier: X-Tier, values: {org: X-Org}, from: [127.0.0.1]}}]"

// queued sends a request from a user, and returns once the resource's queue is that long.
func (g *gateway) queued(length int, path string, header ...string) <-chan answer {
	g.t.Helper()
	later := make(chan answer, 1)
	go func() { later <- g.get(path, header...) }()
	testenv.Eventually(g.t, fmt.Sprint(length, " to be queued"), func() bool {
		return g.metric("weir_resource_queued") == length && len(g.arrivals()) > 0
	})
	return later
}

func (g *gateway) arrivedPaths() string {
	var paths []string
	for _, a := range g.arrivals() {
		paths = append(paths, a.target)
	}
	return strings.Join(paths, " ")
}

func TestAQuietCallerGoesAheadOfABusyOne(t *testing.T) {
	t.Parallel()
	for per, c := range map[string]struct{ order, busiest string }{
		"principal": {"/held /b1 /quiet /a2 /a3", `"key":{"person":"a"},"in_flight":1,"queued":2`},
		"value.org": {"/held /quiet /a2 /a3 /b1", `"key":{"values":"org=big"},"in_flight":1,"queued":3`},
	} {
		release := make(chan struct{})
		g := start(t, setup{upstream: holding(release), policy: limited("99/hour", queueIdentity, "resources: {default: {max_in_flight: 1, queue: {wait: 1m, per: "+per+"}}}")})
		var answers []<-chan answer
		for i, r := range [][3]string{{"/held", "a", "big"}, {"/a2", "a", "big"}, {"/a3", "a", "big"}, {"/b1", "b", "big"}, {"/quiet", "q", "small"}} {
			answers = append(answers, g.queued(i, r[0], "X-User", r[1], "X-Org", r[2]))
		}
		if status := g.api(http.MethodGet, "/v1/status", "").body; !strings.Contains(strings.Join(strings.Fields(status), ""), `"busiest":[{`+c.busiest) {
			t.Errorf("per %s, the status is %s", per, status)
		}
		close(release)
		for _, a := range answers {
			wantStatus(t, <-a, http.StatusOK)
		}
		if got := g.arrivedPaths(); got != c.order {
			t.Errorf("per %s, the upstream got %s, want %s", per, got, c.order)
		}
		g.wantMetric(4, "weir_resource_queue_seconds_count")
	}
}

func TestWhatLeavesAQueueCostsNothing(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	policy := func(wait string) string {
		return limited("9/month", "resources: {default: {max_in_flight: 1, queue: {wait: "+wait+"}}}")
	}
	g := start(t, setup{upstream: holding(release), policy: policy("1m")})
	held := g.queued(0, "/held")

	ctx, hangUp := context.WithCancel(t.Context())
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.url+"/left", strings.NewReader("a body"))
	go g.client.Do(r) //nolint:errcheck // It gets no answer.
	testenv.Eventually(t, "it to be queued", func() bool { return g.metric("weir_resource_queued") == 1 })
	hangUp()
	testenv.Eventually(t, "it to leave", func() bool { return g.metric("weir_resource_queued") == 0 })

	patient := g.queued(1, "/patient")
	for _, wait := range []string{"50ms", "0s"} {
		g.reload(policy(wait))
		shed := g.get("/shed")
		if wantGuarded(t, shed, http.StatusServiceUnavailable); shed.number("Retry-After") != 1 {
			t.Errorf("with a wait of %s, the headers are %v", wait, shed.header)
		}
	}
	g.WaitFor(`"msg":"request shed"`, `"resource":"default"`)
	close(release)
	wantStatus(t, <-held, http.StatusOK)
	wantStatus(t, <-patient, http.StatusOK)
	testenv.Eventually(t, "the place to be free", func() bool { return g.metric("weir_resource_keys") == 0 })
	wantAllowed(t, g.get("/last"), 9, 6)
	if got := g.arrivedPaths(); got != "/held /patient /last" {
		t.Errorf("the upstream got %s", got)
	}
}

func TestAStopDrainsThoseWhoWait(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	g := start(t, setup{upstream: holding(release), policy: `version: 1
categories: {default: {limit: 2 in flight, wait: 1m}}
resources: {default: {max_in_flight: 1, queue: {wait: 1m}}}
`})
	answers := []<-chan answer{g.queued(0, "/held"), g.queued(1, "/queued"), g.getLater("/waiting")}
	testenv.Eventually(t, "one to wait", func() bool { return g.metric("weir_waiting") == 1 })
	g.Signal(syscall.SIGTERM)
	g.WaitFor("draining")
	close(release)
	for _, a := range answers {
		wantStatus(t, <-a, http.StatusOK)
	}
	if err := g.Wait(); err != nil {
		t.Error(err)
	}
}

func TestNobodyQueuesForAnOpenBreaker(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	g := start(t, setup{
		policy: limited("99/hour", "resources: {default: {max_in_flight: 1, queue: {wait: 1m}, breaker: {failures: 1}}}"),
		upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			<-release
			w.WriteHeader(http.StatusInternalServerError)
		}),
	})
	failing, behind := g.queued(0, "/failing"), g.queued(1, "/behind")
	close(release)
	wantStatus(t, <-failing, http.StatusInternalServerError)
	wantGuarded(t, <-behind, http.StatusServiceUnavailable)
	wantGuarded(t, g.get("/later"), http.StatusServiceUnavailable)
	g.wantMetric(2, "weir_resource_refused_total", "by", "breaker")
	g.wantMetric(1, "weir_resource_queue_seconds_count")
}

func TestUnderAutoAStreamHoldsNoPlace(t *testing.T) {
	t.Parallel()
	g := start(t, setup{
		policy: limited("99/hour", "resources: {default: {max_in_flight: auto}}"),
		upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}),
	})
	for range 20 {
		stream, err := g.client.Get(g.url)
		if err != nil || stream.StatusCode != http.StatusOK {
			t.Fatal(stream, err)
		}
		defer func(body io.Closer) { body.Close() }(stream.Body)
	}
	g.wantMetric(20, "weir_resource_in_flight")
	g.wantMetric(0, "weir_resource_keys")
}

func TestAQueueInShadowHoldsNobody(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	policy := func(wait string) string {
		return limited("99/hour", "resources: {default: {mode: shadow, max_in_flight: 1, queue: {wait: "+wait+"}}}")
	}
	g := start(t, setup{upstream: holding(release), policy: policy("1m")})
	held := g.queued(0, "/held")
	wantStatus(t, g.get("/would-wait"), http.StatusOK)
	g.wantMetric(1, "weir_resource_queued")
	g.reload(policy("20ms"))
	wantStatus(t, g.get("/would-be-shed"), http.StatusOK)
	testenv.Eventually(t, "its wait to end", func() bool { return g.wouldRefuse("max_in_flight") == 1 })
	close(release)
	wantStatus(t, <-held, http.StatusOK)
	testenv.Eventually(t, "the place to be free", func() bool { return g.metric("weir_resource_keys") == 0 })
	g.wantMetric(1, "weir_resource_would_refuse_total", "by", "max_in_flight")
}

// nginx's "burst=100 delay=8" lets such a batch through, and so does a wait.
func TestABatchWaitsOnAFleet(t *testing.T) {
	t.Parallel()
	fleet := startFleet(t, 2, "version: 1\ncategories: {default: {limit: 40/second;3 in flight, wait: 1m}}", redistest.Single(t).URL(), testenv.Patience)
	began := time.Now()
	var answers []<-chan answer
	for i := range 100 {
		answers = append(answers, fleet[i%2].getLater("/"))
	}
	for _, a := range answers {
		wantStatus(t, <-a, http.StatusOK)
	}
	if served, took := len(fleet[0].arrivals())+len(fleet[1].arrivals()), time.Since(began); served != 100 || took < 1900*time.Millisecond {
		t.Errorf("%d were served in %v, want 100 in no less than the limit allows", served, took)
	}
}

func TestWhichChecksWait(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1/2s, wait: 1m"), args: checkArgs})
	g.WaitFor("forward auth and Envoy cannot hold a request")
	var allowed []bool
	for _, question := range []string{`{"person":"u"}`, `{"person":"u"}`, `{"person":"u","wait":true}`} {
		allowed = append(allowed, decoded[decideReply](t, g.decide(question)).Allowed)
	}
	if fmt.Sprint(allowed) != "[true false true]" {
		t.Errorf("got %v, want the second refused and the third held", allowed)
	}
}
