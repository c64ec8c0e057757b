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
	// free has an element for each idle worker. Those who wait on a channel are served in order.
	free chan struct{}

	mu     sync.Mutex
	worked map[string]time.Duration // by caller, in the requests that have ended
}

func startPool(workers int) *pool {
	p := &pool{free: make(chan struct{}, manyWorkers), worked: map[string]time.Duration{}}
	p.addWorkers(workers)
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
	<-p.free
	defer p.addWorkers(1)
	began := time.Now()
	sleep(r.Context(), takes)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.worked[r.Header.Get(callerHeader)] += time.Since(began)
}

// addWorkers takes some away if n is negative, each in its turn in the line.
func (p *pool) addWorkers(n int) {
	for range n {
		p.free <- struct{}{}
	}
	for range -n {
		<-p.free
	}
}

// takeWorked returns the workers' time that each caller has had since the last call.
func (p *pool) takeWorked() map[string]time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer clear(p.worked)
	return maps.Clone(p.worked)
}
