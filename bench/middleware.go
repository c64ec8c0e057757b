package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	throttledmem "github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululemem "github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

// A middleware holds each client address to a count per minute, and sends the
// three headers.
type middleware struct {
	name string
	wrap func(count int, next http.Handler) http.Handler
}

// middlewares has weir's two first.
var middlewares = []middleware{
	{"weir", func(count int, next http.Handler) http.Handler {
		return weirhttp.Limit(fmt.Sprint(count, "/minute"))(next)
	}},
	{"weir, NoContext", func(count int, next http.Handler) http.Handler {
		return weirhttp.New(must(weir.New(weir.Options{Limit: fmt.Sprint(count, "/minute")})), weirhttp.Options{NoContext: true})(next)
	}},
	{"x/time/rate, with headers by hand", func(count int, next http.Handler) http.Handler {
		var limiters sync.Map
		limit, perSecond := strconv.Itoa(count), float64(count)/60
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			key := r.RemoteAddr[:strings.LastIndexByte(r.RemoteAddr, ':')]
			found, ok := limiters.Load(key)
			if !ok {
				found, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(perSecond), count))
			}
			l, now := found.(*rate.Limiter), time.Now()
			ok, left := l.AllowN(now, 1), l.TokensAt(now)
			w.Header().Set("X-RateLimit-Limit", limit)
			w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(int(left)))
			w.Header().Set("X-RateLimit-Reset", strconv.Itoa(int(math.Ceil((float64(count)-left)/perSecond))))
			if !ok {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			next.ServeHTTP(w, r)
		})
	}},
	{"httprate", func(count int, next http.Handler) http.Handler {
		return httprate.LimitBy(count, time.Minute, func(r *http.Request) (string, error) {
			return r.RemoteAddr[:strings.LastIndexByte(r.RemoteAddr, ':')], nil
		})(next)
	}},
	{"ulule/limiter", func(count int, next http.Handler) http.Handler {
		return ululehttp.NewMiddleware(ulule.New(ululemem.NewStore(), ulule.Rate{Period: time.Minute, Limit: int64(count)})).Handler(next)
	}},
	{"sethvargo/go-limiter", func(count int, next http.Handler) http.Handler {
		s := must(memorystore.New(&memorystore.Config{Tokens: uint64(count), Interval: time.Minute}))
		stops = append(stops, func() { _ = s.Close(context.Background()) })
		return must(httplimit.NewMiddleware(s, httplimit.IPKeyFunc())).Handle(next)
	}},
	{"throttled", func(count int, next http.Handler) http.Handler {
		quota := throttled.RateQuota{MaxRate: throttled.PerMin(count), MaxBurst: count - 1}
		l := throttled.HTTPRateLimiterCtx{
			RateLimiter: must(throttled.NewGCRARateLimiterCtx(must(throttledmem.NewCtx(0)), quota)),
			VaryBy:      &throttled.VaryBy{RemoteAddr: true},
		}
		return l.RateLimit(next)
	}},
}

// A sink is a ResponseWriter that costs next to nothing.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header       { return s.header }
func (*sink) Write(b []byte) (int, error) { return len(b), nil }
func (s *sink) WriteHeader(status int)    { s.status = status }

// open returns a function that serves one request from each of 1,000 addresses
// in turn, and returns the answer.
func (m middleware) open(count int) func() *sink {
	handler := m.wrap(count, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
	addresses := make([]string, 1000)
	for i := range addresses {
		addresses[i] = fmt.Sprintf("10.20.%d.%d:40000", i>>8, i&255)
	}
	w, r, i := &sink{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/v1/items/7", nil), 0
	return func() *sink {
		clear(w.header)
		r.RemoteAddr, i = addresses[i], (i+1)%len(addresses)
		handler.ServeHTTP(w, r)
		return w
	}
}

func middlewareSuite() []contest {
	var all []entrant
	for _, m := range middlewares {
		serve := m.open(1_000_000)
		for range 1000 {
			serve()
		}
		all = append(all, entrant{m.name, func() float64 {
			return timeEach(func() bool { return serve().status == http.StatusOK })
		}})
	}
	return []contest{{title: "Middleware, 1,000 addresses, 1 CPU", unit: "ns", ours: all[:2], peers: all[2:]}}
}

// timeEach returns the nanoseconds that work takes on one CPU, garbage
// collection included. work reports whether its result was right.
func timeEach(work func() bool) float64 {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const batch = 1000
	return timeBatches(1, *roundTime, func(_, _ int) {
		for range batch {
			if !work() {
				panic("a wrong result")
			}
		}
	}) / batch
}
