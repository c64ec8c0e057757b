package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	throttledmem "github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululemem "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
)

// An allowFunc charges one request to a key, and reports whether it passed.
type allowFunc func(key string) bool

// A limiter makes an allowFunc for a count per hour. It adds to stops if it has anything to close.
type limiter struct {
	name string
	open func(count int) allowFunc
}

// weirLimiter is weir with one limit, or with a daily one beside it.
func weirLimiter(name string, algorithm weir.Algorithm, two bool) limiter {
	return limiter{name, func(count int) allowFunc {
		return openWeir(algorithm, two, count, nil)
	}}
}

func openWeir(algorithm weir.Algorithm, two bool, count int, store weir.Store) allowFunc {
	limit := fmt.Sprintf("%d/hour", count)
	if two {
		limit += fmt.Sprintf(";%d/day", count)
	}
	l := must(weir.New(weir.Options{Limit: limit, Policy: weir.Policy{Algorithm: algorithm}, Store: store}))
	return func(key string) bool {
		d, _ := l.Decide(context.Background(), weir.Request{Person: key})
		return d.Allowed && !d.Fallback
	}
}

// memoryPeers each have their quickest in-memory store, with no cap on keys,
// called as directly as their API allows.
var memoryPeers = []limiter{
	{"x/time/rate in a sync.Map", func(count int) allowFunc {
		var limiters sync.Map
		return func(key string) bool {
			l, ok := limiters.Load(key)
			if !ok {
				l, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(float64(count)/3600), count))
			}
			return l.(*rate.Limiter).Allow()
		}
	}},
	{"httprate", func(count int) allowFunc {
		l := httprate.NewRateLimiter(count, time.Hour, httprate.WithResponseHeaders(httprate.ResponseHeaders{}))
		r := new(http.Request)
		return func(key string) bool { return !l.OnLimit(nil, r, key) }
	}},
	{"httprate's counter, called by hand", func(count int) allowFunc {
		// This is not httprate's own decision but the least that one could do
		// with its store, so it is quicker than httprate can be.
		counter := httprate.NewLocalLimitCounter(time.Hour)
		var mu sync.Mutex
		return func(key string) bool {
			now := time.Now()
			window := now.Truncate(time.Hour)
			mu.Lock()
			defer mu.Unlock()
			current, previous, _ := counter.Get(key, window, window.Add(-time.Hour))
			if float64(previous)*float64(time.Hour-now.Sub(window))/float64(time.Hour)+float64(current)+1 > float64(count) {
				return false
			}
			return counter.IncrementBy(key, window, 1) == nil
		}
	}},
	{"ulule/limiter", func(count int) allowFunc {
		l := ulule.New(ululemem.NewStore(), ulule.Rate{Period: time.Hour, Limit: int64(count)})
		return func(key string) bool {
			c, err := l.Get(context.Background(), key)
			return err == nil && !c.Reached
		}
	}},
	{"sethvargo/go-limiter", func(count int) allowFunc {
		s := must(memorystore.New(&memorystore.Config{Tokens: uint64(count), Interval: time.Hour}))
		stops = append(stops, func() { _ = s.Close(context.Background()) })
		return func(key string) bool {
			_, _, _, ok, _ := s.Take(context.Background(), key)
			return ok
		}
	}},
	{"throttled", func(count int) allowFunc {
		quota := throttled.RateQuota{MaxRate: throttled.PerHour(count), MaxBurst: count - 1}
		l := must(throttled.NewGCRARateLimiterCtx(must(throttledmem.NewCtx(0)), quota))
		l.SetMaxCASAttemptsLimit(math.MaxInt)
		return func(key string) bool {
			limited, _, err := l.RateLimitCtx(context.Background(), key, 1)
			return err == nil && !limited
		}
	}},
}

var throughAllow = limiter{"weir, Allow", func(count int) allowFunc {
	l := must(weir.New(weir.Options{Limit: fmt.Sprint(count, "/hour")}))
	return func(key string) bool {
		allowed, _, _ := l.Allow(context.Background(), key)
		return allowed
	}
}}
