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

	mu      sync.Mutex
	free    int // workers
	line    []chan struct{}
	working map[string]int // by caller
	worked  map[string]time.Duration
	counted time.Time // worked is up to then
}

func startPool(workers int) *pool {
	p := &pool{free: workers, working: map[string]int{}, worked: map[string]time.Duration{}}
	server := httptest.NewServer(p)
	p.addr, stops = server.Listener.Addr().String(), append(stops, server.Close)
	return p
}

func (p *pool) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	takes, caller := must(time.ParseDuration(r.FormValue("takes"))), r.Header.Get(callerHeader)
	if r.URL.Path == streamPath {
		_ = http.NewResponseController(w).Flush()
		sleep(r.Context(), takes)
		return
	}
	turn := make(chan struct{})
	p.change(func() { p.line = append(p.line, turn) })
	<-turn
	p.change(func() { p.working[caller]++ })
	sleep(r.Context(), takes)
	p.change(func() { p.working[caller]--; p.free++ })
}

// change counts the time worked so far, makes a change, and employs the workers that are then free.
func (p *pool) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for caller, n := range p.working {
		p.worked[caller] += time.Duration(n) * now.Sub(p.counted)
	}
	p.counted = now
	apply()
	for ; p.free > 0 && len(p.line) > 0; p.line = p.line[1:] {
		p.free--
		close(p.line[0])
	}
}

// addWorkers takes some away if n is negative, as they finish.
func (p *pool) addWorkers(n int) { p.change(func() { p.free += n }) }

// takeWorked returns the workers' time that each caller has had since the last call.
func (p *pool) takeWorked() (worked map[string]time.Duration) {
	p.change(func() {
		worked = maps.Clone(p.worked)
		clear(p.worked)
	})
	return worked
}
