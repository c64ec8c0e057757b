package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// wouldRefuse returns how many requests a guard in shadow has counted.
func (g *gateway) wouldRefuse(by string) int {
	return g.metric("weir_resource_would_refuse_total", "by", by)
}

// holding is an upstream that answers /held once release is closed, and the rest as answerWithPath does.
func holding(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		answerWithPath(w, r)
		_, _ = io.WriteString(w, "served")
	}
}

func (g *gateway) getLater(path string) <-chan answer {
	later := make(chan answer, 1)
	go func() { later <- g.get(path) }()
	return later
}

func TestWhatDiscoverWritesCutsNothingOff(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	log.WriteString("time,method,path,address,status,duration_ms\n")
	for i := range 400 {
		path, millis := "/items", 20
		if i%20 == 0 {
			path, millis = "/export", 9000
		}
		fmt.Fprintf(&log, "%s,GET,%s,192.0.2.%d,200,%d\n", time.Unix(1772438400+int64(i)*60, 0).UTC().Format(time.RFC3339), path, i%7+1, millis)
	}
	out, report := filepath.Join(t.TempDir(), "policy.yaml"), filepath.Join(t.TempDir(), "report.html")
	ran := runWeir(t, nil, log.String(), "calibrate", "--discover", "--out", out, "--report", report, "-")
	wantText(t, ran.stdout, "Timeouts: 10s for default and 15s for slow, in shadow")
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	wantText(t, read(report), "Timeouts that were discovered", ">10 s<", ">15 s<")

	policy := edit(t, read(out), "timeout: 10s", "timeout: 50ms") // only to spare the wait
	release := make(chan struct{})
	g := start(t, setup{policy: policy, upstream: holding(release)})
	slow := g.getLater("/held")
	testenv.Eventually(t, "the timeout to pass", func() bool { return g.wouldRefuse("timeout") == 1 })
	close(release)
	if a := <-slow; a.status != http.StatusOK || a.body != "served" {
		t.Fatalf("the slow request got %v", a)
	}
	g.wantMetric(0, "weir_resource_timeouts_total")
	g.WaitFor("guard would refuse", `"by":"timeout"`, `"resource":"default"`)
	testenv.Eventually(t, "the review to have it", func() bool {
		_, review, _ := strings.Cut(g.api(http.MethodGet, "/v1/shadow", "").body, `"resource":"default"`)
		return strings.Contains(review, `"requests":1,"would_refuse":1`)
	})

	g.reload(edit(t, policy, "  default:\n    mode: shadow", "  default:\n    mode: enforce"))
	if review := g.api(http.MethodGet, "/v1/shadow", "").body; strings.Contains(review, `"resource":"default"`) {
		t.Errorf("once enforced, it is still reviewed: %s", review)
	}
}

func TestABreakerInShadowPicksWhatItWouldRefuse(t *testing.T) {
	t.Parallel()
	policy := limited("1000/hour", byUserHeader, "resources: {default: {mode: shadow, breaker: {failures: 2, cooldown: 1h}}}")
	shadow := start(t, setup{policy: policy, upstream: http.HandlerFunc(answerWithPath)})
	enforced := start(t, setup{policy: edit(t, policy, "mode: shadow, ", ""), upstream: http.HandlerFunc(answerWithPath)})
	refused := 0
	for step := range strings.SplitSeq("a/500 a/500 a/200 a/200 b/200 b/500 c/500 a/500 c/404 b/500 c/500 d/500 e/200 e/200", " ") {
		user, path := step[:1], step[1:]
		if enforced.get(path, "X-User", user).status == http.StatusServiceUnavailable {
			refused++
		}
		if a := shadow.get(path, "X-User", user); fmt.Sprint("/", a.status) != path || shadow.wouldRefuse("breaker") != refused {
			t.Fatalf("at %s, shadow answered %d and has counted %d, where %d were refused", step, a.status, shadow.wouldRefuse("breaker"), refused)
		}
	}
	enforced.wantMetric(5, "weir_resource_refused_total")
	shadow.wantMetric(0, "weir_resource_refused_total")
	shadow.wantMetric(0, "weir_breaker_open")
	shadow.WaitFor(`"breaker would open"`)
}

func TestPlacesInShadow(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	policy := limited("1000/hour", "resources: {default: {mode: shadow, max_in_flight: 1, queue: {wait: 0s}}}")
	g := start(t, setup{policy: policy, upstream: holding(release)})
	first := g.getLater("/held")
	testenv.Eventually(t, "the place to be taken", func() bool { return len(g.arrivals()) == 1 })
	second := g.getLater("/held")
	testenv.Eventually(t, "the second to arrive", func() bool { return len(g.arrivals()) == 2 })
	g.wantMetric(2, "weir_resource_in_flight")
	g.wantMetric(1, "weir_resource_would_refuse_total", "by", "max_in_flight")

	// A request that would have been cut off would have left its place, and been a failure.
	g.reload(limited("1000/hour", "routes: [{match: /**, resource: timed}]",
		"resources: {timed: {mode: shadow, max_in_flight: 1, timeout: 20ms, breaker: {failures: 2, cooldown: 1h}}}"))
	answers := []<-chan answer{first, second}
	for i := range 2 {
		answers = append(answers, g.getLater("/held"))
		testenv.Eventually(t, "the timeout to pass", func() bool { return g.wouldRefuse("timeout") == i+1 })
	}
	close(release)
	for _, a := range answers {
		wantStatus(t, <-a, http.StatusOK)
	}
	wantStatus(t, g.get("/"), http.StatusOK)
	g.wantMetric(0, "weir_resource_would_refuse_total", "by", "max_in_flight")
	g.wantMetric(1, "weir_resource_would_refuse_total", "by", "breaker")
}
