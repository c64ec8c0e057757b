package main

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

const (
	callerHeader = "X-User"
	streamPath   = "/stream"
	// retryAfter is a caller's pause after an error. Without one, refusals would take the machine's processors.
	retryAfter = time.Second
)

// A crowd is callers who send requests to some nodes, at random, until it is stopped.
type crowd struct {
	nodes   []string
	ctx     context.Context
	cancel  func()
	sending sync.WaitGroup
}

func newCrowd(nodes []string) *crowd {
	c := &crowd{nodes: nodes}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *crowd) stop() {
	c.cancel()
	c.sending.Wait()
}

// A work is what a caller's requests ask of a pool.
type work struct {
	path  string
	takes func() time.Duration
}

func steady(d time.Duration) work { return work{"/", func() time.Duration { return d }} }
func stream(d time.Duration) work { return work{streamPath, steady(d).takes} }

// varied is log-normal, with half of its times under a third of the mean.
func varied(mean time.Duration) work {
	const sigma = 1.5
	return work{"/", func() time.Duration {
		return time.Duration(float64(mean) * math.Exp(sigma*rand.NormFloat64()-sigma*sigma/2))
	}}
}

// keepSending has each of the callers send so many at a time.
func (c *crowd) keepSending(atATime int, w work, callers ...string) *answers {
	seen := new(answers)
	for _, caller := range callers {
		for range atATime {
			c.sending.Go(func() {
				for c.ctx.Err() == nil {
					if !c.send(caller, w, seen) {
						sleep(c.ctx, retryAfter)
					}
				}
			})
		}
	}
	return seen
}

// send makes one request, and reports whether it got 200.
func (c *crowd) send(caller string, w work, seen *answers) bool {
	url := "http://" + c.nodes[rand.IntN(len(c.nodes))] + w.path + "?takes=" + w.takes().Round(time.Millisecond).String()
	req := must(http.NewRequestWithContext(c.ctx, http.MethodGet, url, nil))
	req.Header.Set(callerHeader, caller)
	sent := time.Now()
	res, err := pooledClient.Do(req)
	if err == nil {
		_, err = io.Copy(io.Discard, res.Body)
		_ = res.Body.Close()
	}
	seen.mu.Lock()
	defer seen.mu.Unlock()
	if err != nil || res.StatusCode != http.StatusOK {
		seen.errors++
		return false
	}
	seen.served = append(seen.served, 1000*time.Since(sent).Seconds())
	return true
}

// answers are what some callers have seen.
type answers struct {
	mu     sync.Mutex
	served []float64 // milliseconds
	errors int
}

// take returns those since the last call.
func (a *answers) take() (served []float64, errors int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	served, errors = a.served, a.errors
	a.served, a.errors = nil, 0
	return served, errors
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
