package main

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

// A pool is an API with so many workers, and a line in front of them. A request
// says how long it takes, or how long its answer streams, which needs no worker.
type pool struct {
	addr string
	// busy has an element for each worker that is. Those who wait on a channel are served in order.
	busy chan struct{}

	mu     sync.Mutex
	worked map[string]time.Duration // by caller, in the requests that have ended
}

func startPool(workers int) *pool {
	p := &pool{busy: make(chan struct{}, workers), worked: map[string]time.Duration{}}
	server := httptest.NewServer(p)
	p.addr, stops = server.Listener.Addr().String(), append(stops, server.Close)
	return p
}

func (p *pool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	takes := must(time.ParseDuration(r.FormValue("takes")))
	if r.URL.Path == streamPath {
		_ = http.NewResponseController(w).Flush()
		sleep(r.Context(), takes)
		return
	}
	p.busy <- struct{}{}
	defer func() { <-p.busy }()
	began := time.Now()
	sleep(r.Context(), takes)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.worked[r.Header.Get(callerHeader)] += time.Since(began)
}

// takeWorked returns the workers' time that each caller has had since the last call.
func (p *pool) takeWorked() map[string]time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer clear(p.worked)
	return maps.Clone(p.worked)
}
