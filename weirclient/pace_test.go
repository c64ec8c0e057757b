package weirclient_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirclient"
	"github.com/weir/weir/weirhttp"
)

// A limitedAPI is the real middleware, at the far end of an in-memory network.
type limitedAPI struct {
	handler http.Handler
	refused atomic.Int64

	mu      sync.Mutex
	random  *rand.Rand
	latency time.Duration // the most that each way takes, so that calls overtake each other
}

func (a *limitedAPI) travel() {
	a.mu.Lock()
	d := time.Duration(a.random.Int64N(int64(a.latency) + 1))
	a.mu.Unlock()
	time.Sleep(d)
}

func (a *limitedAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	a.travel()
	w := httptest.NewRecorder()
	a.handler.ServeHTTP(w, httptest.NewRequest(r.Method, r.URL.String(), nil))
	if w.Code == http.StatusTooManyRequests {
		a.refused.Add(1)
	}
	a.travel()
	return w.Result(), nil
}

// A scene is an algorithm, a network, and how far into a second the calls start.
type scene struct {
	algorithm      weir.Algorithm
	latency, phase time.Duration
}

func eachScene(t *testing.T, test func(*testing.T, scene)) {
	for _, algorithm := range []weir.Algorithm{weir.SlidingWindowCounter, weir.FixedWindow, weir.SlidingLog, weir.TokenBucket} {
		for _, latency := range []int{0, 2, 20} {
			for _, phase := range []int{0, 50, 300, 500, 900, 990} {
				s := scene{algorithm, ms(latency), ms(phase)}
				t.Run(fmt.Sprint(s.algorithm, "/", s.latency, "/", s.phase), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { test(t, s) })
				})
			}
		}
	}
}

// start returns a fresh API, once the clock is at the scene's phase.
func (s scene) start(t *testing.T, limit, edge string) *limitedAPI {
	t.Helper()
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + s.phase)))
	l, err := weir.New(weir.Options{Limit: limit, Policy: weir.Policy{Algorithm: s.algorithm, Edge: weir.Edge{Limit: edge}}})
	if err != nil {
		t.Fatal(err)
	}
	ok := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	return &limitedAPI{handler: weirhttp.New(l, weirhttp.Options{})(ok), random: rand.New(rand.NewPCG(1, uint64(s.phase))), latency: s.latency}
}

// leastTime is how long the calls take for a caller with no latency, who asks
// again every millisecond.
func (s scene) leastTime(t *testing.T, limit string, calls int) time.Duration {
	api := s.start(t, limit, "")
	began, r := time.Now(), httptest.NewRequest(http.MethodGet, "/", nil)
	for calls > 0 {
		w := httptest.NewRecorder()
		if api.handler.ServeHTTP(w, r); w.Code == http.StatusOK {
			calls--
		} else {
			time.Sleep(time.Millisecond)
		}
	}
	return time.Since(began)
}

// batch makes paced calls that must all succeed, and returns how long they took.
func batch(t *testing.T, api *limitedAPI, calls, workers int) time.Duration {
	client := &http.Client{Transport: weirclient.New(weirclient.Options{Base: api, Pace: true})}
	began := time.Now()
	var started atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for started.Add(1) <= int64(calls) {
				if res, err := client.Get("http://api.example/"); err != nil || res.StatusCode != http.StatusOK {
					t.Errorf("got %v, %v", res, err)
				}
			}
		})
	}
	wg.Wait()
	return time.Since(began)
}

func TestPacedBatchKeepsUpWithTheLimit(t *testing.T) {
	least := map[scene]time.Duration{}
	eachScene(t, func(t *testing.T, s scene) {
		ideal := scene{algorithm: s.algorithm, phase: s.phase}
		if least[ideal] == 0 {
			least[ideal] = ideal.leastTime(t, "20/second", 100)
		}
		bound := 1.25
		if s.algorithm == weir.SlidingWindowCounter {
			bound = 2 // its waits are fractions of a second, which Reset rounds up
		}
		api := s.start(t, "20/second", "")
		took := batch(t, api, 100, 10)
		ratio := took.Seconds() / least[ideal].Seconds()
		t.Logf("took %v, %.2f times the least of %v", took, ratio, least[ideal])
		if api.refused.Load() > 0 || ratio > bound {
			t.Errorf("%d were refused; want none, in at most %v times the least", api.refused.Load(), bound)
		}
	})
}

func TestPacedBatchFillsThePlacesInFlight(t *testing.T) {
	for _, limit := range []string{"3 in flight", "600/minute;3 in flight"} {
		for _, latency := range []int{0, 2, 20} {
			t.Run(fmt.Sprint(limit, "/", latency), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					l, err := weir.New(weir.Options{Limit: limit})
					if err != nil {
						t.Fatal(err)
					}
					slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(ms(50)) })
					api := &limitedAPI{handler: weirhttp.New(l, weirhttp.Options{})(slow), random: rand.New(rand.NewPCG(1, 2)), latency: ms(latency)}
					// One goes alone, and the rest in threes. Only the first rush cannot know of the limit.
					took, bound := batch(t, api, 100, 100), 35*ms(50+2*latency)
					if n := api.refused.Load(); n > 96 || took > bound {
						t.Errorf("took %v with %d refusals; want at most %v and 96", took, n, bound)
					}
				})
			})
		}
	}
}

func TestPacedCrowdGetsPastAnEdge(t *testing.T) {
	eachScene(t, func(t *testing.T, s scene) {
		api := s.start(t, "600/minute", "20/second")
		took := batch(t, api, 200, 200)
		t.Logf("took %v, with %d refusals", took, api.refused.Load())
		bound := 12 * time.Second
		if s.algorithm == weir.SlidingWindowCounter {
			bound = 20 * time.Second // a Reset of 2 halves the rate
		}
		// The first rush cannot know of the edge. Each refusal after it costs a second.
		if n := api.refused.Load(); n == 0 || n > 180 || took > bound {
			t.Errorf("%d were refused; want only the first rush, and an end within %v", n, bound)
		}
	})
}
