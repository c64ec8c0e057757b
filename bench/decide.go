package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// neverReached is a count that no run uses up, so every decision is a charge.
const neverReached = 1_000_000_000

func decideSuite() []contest {
	var contests []contest
	for _, keys := range []int{100_000, 1} {
		for _, cpus := range []int{1, 2} {
			c := contest{title: fmt.Sprintf("One decision, %d keys, %d CPU", keys, cpus), unit: "ns"}
			c.enter(func(l limiter) float64 {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cpus))
				return timeDecisions(l, keys, cpus, 4096)
			}, memoryPeers,
				throughAllow(), weirLimiter("weir", "", false), weirLimiter("weir, two limits", "", true))
			contests = append(contests, c)
		}
	}
	return contests
}

func memorySuite() []contest {
	c := contest{title: "Memory for each of a million principals", unit: "bytes", rounds: 1}
	c.enter(measureMemory, memoryPeers,
		weirLimiter("weir", "", false), weirLimiter("weir, two limits", "", true),
		weirLimiter("weir, two limits, fixed-window", weir.FixedWindow, true),
		weirLimiter("weir, two limits, token-bucket", weir.TokenBucket, true))
	return []contest{c}
}

func (c *contest) enter(measure func(limiter) float64, peers []limiter, ours ...limiter) {
	for _, l := range ours {
		c.ours = append(c.ours, entrant{l.name, func() float64 { return measure(l) }})
	}
	for _, l := range peers {
		c.peers = append(c.peers, entrant{l.name, func() float64 { return measure(l) }})
	}
}

// shuffledKeys returns n keys, and the same in another order: a store that
// keeps keys in order of arrival must not find them lined up.
func shuffledKeys(n int) (arrival, use []string) {
	arrival, use = make([]string, n), make([]string, n)
	for i, j := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		arrival[i], use[i] = "user-"+strconv.Itoa(i), "user-"+strconv.Itoa(j)
	}
	return arrival, use
}

// timeDecisions returns the wall time per decision, in nanoseconds. Each
// worker looks at the time after every batch of decisions.
func timeDecisions(l limiter, keys, workers, batch int) float64 {
	allow, stop := l.open(neverReached)
	if stop != nil {
		defer stop()
	}
	arrival, use := shuffledKeys(keys)
	decide := func(keys []string, length time.Duration, batch int) float64 {
		runtime.GC()
		var total atomic.Int64
		var wg sync.WaitGroup
		start := time.Now()
		for worker := range workers {
			wg.Go(func() {
				for i, more := worker*len(keys)/workers, true; more; more = time.Since(start) < length {
					for range batch {
						if !allow(keys[i]) {
							panic(l.name + " refused a request")
						}
						i++
						if i == len(keys) {
							i = 0
						}
					}
					total.Add(int64(batch))
				}
			})
		}
		wg.Wait()
		return float64(time.Since(start)) / float64(total.Load())
	}
	decide(arrival, 0, keys/workers+1)
	return decide(use, *roundTime, batch)
}

// measureMemory returns the live heap per principal, its key included if the
// limiter keeps that.
func measureMemory(l limiter) float64 {
	const principals = 1_000_000
	before := liveHeap()
	allow, stop := l.open(100)
	if stop != nil {
		defer stop()
	}
	for i := range principals {
		allow("user-" + strconv.Itoa(i))
	}
	after := liveHeap()
	runtime.KeepAlive(allow)
	return (after - before) / principals
}

// liveHeap collects a few times, because a limiter with a finalizer
// outlasts the first collection.
func liveHeap() float64 {
	var m runtime.MemStats
	for range 3 {
		runtime.GC()
		time.Sleep(20 * time.Millisecond)
	}
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
