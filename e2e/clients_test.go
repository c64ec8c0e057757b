package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/weirclient"
)

// A job is a batch of GETs through one client. Call n asks for URL/n.
type job struct {
	URL          string `json:"url"`
	Calls        int    `json:"calls"`
	Workers      int    `json:"workers"`
	Pace         bool   `json:"pace"`
	UntilRefused bool   `json:"untilRefused"` // start no call after a 429
}

// An outcome is what came of a job.
type outcome struct {
	Statuses [][]int // of each attempt of each call
	Errors   []string
	Seconds  float64
}

func (o outcome) count(status int) (n int) {
	for _, got := range slices.Concat(o.Statuses...) {
		if got == status {
			n++
		}
	}
	return n
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func runInGo(_ *testing.T, j job) (o outcome) {
	var mu sync.Mutex
	sockets := &http.Transport{MaxIdleConnsPerHost: j.Workers}
	defer sockets.CloseIdleConnections()
	client := &http.Client{Transport: weirclient.New(weirclient.Options{
		Pace: j.Pace,
		Base: roundTripper(func(r *http.Request) (*http.Response, error) {
			res, err := sockets.RoundTrip(r)
			if err == nil {
				n, _ := strconv.Atoi(r.URL.Path[1:])
				mu.Lock()
				defer mu.Unlock()
				o.Statuses[n] = append(o.Statuses[n], res.StatusCode)
			}
			return res, err
		}),
	})}
	next := func() (n int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if n = len(o.Statuses); n == j.Calls || j.UntilRefused && o.count(http.StatusTooManyRequests) > 0 {
			return 0, false
		}
		o.Statuses = append(o.Statuses, nil)
		return n, true
	}

	began := time.Now()
	var wg sync.WaitGroup
	for range j.Workers {
		wg.Go(func() {
			for n, ok := next(); ok; n, ok = next() {
				res, err := client.Get(j.URL + "/" + strconv.Itoa(n))
				if err == nil {
					_, err = io.Copy(io.Discard, res.Body)
					res.Body.Close()
				}
				if err != nil {
					mu.Lock()
					o.Errors = append(o.Errors, err.Error())
					mu.Unlock()
				}
			}
		})
	}
	wg.Wait()
	o.Seconds = time.Since(began).Seconds()
	return o
}

// inNode installs the package, and returns a function that runs jobs with it.
func inNode(t *testing.T) func(*testing.T, job) outcome {
	dir := installClient(t, "job.mjs")
	return func(t *testing.T, j job) (o outcome) {
		arg, _ := json.Marshal(j)
		runForJSON(t, &o, dir, testenv.Program(t, "node"), "job.mjs", string(arg))
		return o
	}
}

// TestClients counts, and only logs times: weirclient's own tests bound those on
// a fake clock. Its cases mostly sleep, so they all run at once, which
// t.Parallel would not allow on a small machine.
func TestClients(t *testing.T) {
	t.Parallel()
	testenv.Weir(t)
	var wg sync.WaitGroup
	wg.Go(func() { t.Run("go", func(t *testing.T) { testClient(t, runInGo) }) })
	wg.Go(func() { t.Run("typescript", func(t *testing.T) { testClient(t, inNode(t)) }) })
	wg.Wait()
}

func testClient(t *testing.T, run func(*testing.T, job) outcome) {
	var wg sync.WaitGroup
	defer wg.Wait()
	// In every case each call succeeds, and reaches the API once.
	try := func(name, policy string, j job, check func(*testing.T, outcome)) {
		wg.Go(func() {
			t.Run(name, func(t *testing.T) {
				g := start(t, setup{policy: policy})
				j.URL = g.url
				o := run(t, j)
				calls, refused := len(o.Statuses), o.count(http.StatusTooManyRequests)
				t.Logf("%d calls in %.2f s, with %d refusals", calls, o.Seconds, refused)
				if len(o.Errors) > 0 || o.count(http.StatusOK) != calls || len(g.arrivals()) != calls || !j.UntilRefused && calls != j.Calls {
					t.Fatalf("%d requests arrived, and the client saw %+v", len(g.arrivals()), o)
				}
				if decided := g.metric("weir_decisions_total"); decided != calls+refused {
					t.Errorf("weir decided on %d requests, want %d", decided, calls+refused)
				}
				check(t, o)
			})
		})
	}

	for _, algorithm := range []string{"sliding-window-counter", "fixed-window", "sliding-log", "token-bucket"} {
		policy := func(limit string) string { return edit(t, limited(limit), "fixed-window", algorithm) }
		try("retry/"+algorithm, policy("1/second"), job{Calls: 20, Workers: 1, UntilRefused: true}, func(t *testing.T, o outcome) {
			if last := o.Statuses[len(o.Statuses)-1]; !slices.Equal(last, []int{429, 200}) {
				t.Errorf("got %v, want the last call to pass on its first retry", o.Statuses)
			}
		})
		try("paced/"+algorithm, policy("20/second"), job{Calls: 100, Workers: 10, Pace: true}, func(t *testing.T, o outcome) {
			if o.count(http.StatusTooManyRequests) > 0 {
				t.Errorf("got %v, want no 429", o.Statuses)
			}
		})
	}

	const edged = "version: 1\nedge: {limit: 20/second}\ncategories: {default: {limit: 600/minute}}\n"
	try("edge", edged, job{Calls: 200, Workers: 200, Pace: true}, func(t *testing.T, o outcome) {
		if o.count(http.StatusTooManyRequests) == 0 {
			t.Error("the edge refused nothing, so the calls never met it")
		}
	})
}
