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
			contests = append(contests, limiterContest(fmt.Sprintf("One decision, %d keys, %d CPU", keys, cpus), "ns", onCPUs(cpus, keys),
				memoryPeers, throughAllow, weirLimiter("weir", "", false), weirLimiter("weir, two limits", "", true)))
		}
	}
	return contests
}

func memorySuite() []contest {
	c := limiterContest("Memory for each of a million principals", "bytes", measureMemory, memoryPeers,
		weirLimiter("weir", "", false), weirLimiter("weir, two limits", "", true),
		weirLimiter("weir, two limits, fixed-window", weir.FixedWindow, true),
		weirLimiter("weir, two limits, token-bucket", weir.TokenBucket, true))
	c.rounds = 1
	return []contest{c}
}

// onCPUs measures the nanoseconds of a decision, with a worker on each of so many.
func onCPUs(cpus, keys int) func(limiter) float64 {
	return func(l limiter) float64 {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cpus))
		return timeDecisions(l, keys, cpus, 4096)
	}
}

func limiterContest(title, unit string, measure func(limiter) float64, peers []limiter, ours ...limiter) contest {
	c := contest{title: title, unit: unit}
	for _, l := range ours {
		c.ours = append(c.ours, entrant{l.name, func() float64 { return measure(l) }})
	}
	for _, l := range peers {
		c.peers = append(c.peers, entrant{l.name, func() float64 { return measure(l) }})
	}
	return c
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

// timeBatches has each worker do batches of work for a length of time, and at least one. It
// returns the wall time per batch, in nanoseconds. done is how many that worker has done.
func timeBatches(workers int, length time.Duration, batch func(worker, done int)) float64 {
	runtime.GC()
	var total atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for worker := range workers {
		wg.Go(func() {
			for done := 0; done == 0 || time.Since(start) < length; done++ {
				batch(worker, done)
				total.Add(1)
			}
		})
	}
	wg.Wait()
	return float64(time.Since(start)) / float64(total.Load())
}

// timeDecisions returns the wall time per decision, in nanoseconds. Each
// worker looks at the time after every batch of decisions.
func timeDecisions(l limiter, keys, workers, batch int) float64 {
	defer stopSince(len(stops))
	allow := l.open(neverReached)
	arrival, use := shuffledKeys(keys)
	decide := func(keys []string, length time.Duration, batch int) float64 {
		return timeBatches(workers, length, func(worker, done int) {
			i := (worker*len(keys)/workers + done*batch) % len(keys)
			for range batch {
				if !allow(keys[i]) {
					panic(l.name + " refused a request")
				}
				i++
				if i == len(keys) {
					i = 0
				}
			}
		}) / float64(batch)
	}
	decide(arrival, 0, keys/workers+1)
	return decide(use, *roundTime, batch)
}

// measureMemory returns the live heap per principal, its key included if the
// limiter keeps that.
func measureMemory(l limiter) float64 {
	const principals = 1_000_000
	before := liveHeap()
	defer stopSince(len(stops))
	allow := l.open(100)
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
