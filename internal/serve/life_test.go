//go:build unix

package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/gateway"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
	"github.com/weir/weir/weirgrpc"
	"github.com/weir/weir/weirhttp"
)

const (
	lifeReserve = 100
	lifeQuota   = 1_000_000
	lifePolicy  = `
version: 1
mode: %s
on_store_failure: %s
algorithm: fixed-window
identity: [{header: {person: X-User, from: [127.0.0.1]}}]
categories:
  default: {limit: 40/hour; 2 in flight, trial: 25/hour; 3 in flight}
budgets:
  tokens:
    limit: 1000000/year; 50 in flight
    trial: 3000/year
    settle: {reserve: 100, from: header.X-Cost}
`
)

// A life is one node with every front end, and all that it has recorded.
type life struct {
	*testing.T
	limiter *weir.Limiter
	server  *Server
	arrived sync.Map // for each path, a function that the upstream calls before it hangs

	mu      sync.Mutex
	records map[string][]*weir.Record // by path
}

// A lifeRequest is known by its path.
type lifeRequest struct {
	person, path string
	cost         int // the real one, where its way of ending tells of it
}

func (r lifeRequest) forLibrary() weir.Request {
	return weir.Request{Person: r.person, Method: "GET", Path: r.path}
}

// endings are the ways in which a request can end. Each returns what that should cost, if it was admitted.
var endings = []func(*life, lifeRequest) int{
	func(l *life, r lifeRequest) int {
		_, _ = l.limiter.Decide(l.Context(), r.forLibrary())
		return lifeReserve
	},
	func(l *life, r lifeRequest) int {
		_, pending, _ := l.limiter.Begin(l.Context(), r.forLibrary())
		pending.SetCost(r.cost)
		_, _ = pending.Finish(l.Context(), 200), pending.Finish(l.Context(), 500)
		return r.cost
	},
	func(l *life, r lifeRequest) int {
		survive(func() {
			_ = l.limiter.Serve(l.Context(), r.forLibrary(), func(weir.Decision, *weir.Pending) int { panic("the job") })
		})
		return lifeReserve
	},

	func(l *life, r lifeRequest) int {
		l.throughMiddleware(r, func(_ http.ResponseWriter, in *http.Request, _ func()) { weirhttp.SetCost(in.Context(), r.cost) })
		return r.cost
	},
	func(l *life, r lifeRequest) int {
		l.throughMiddleware(r, func(w http.ResponseWriter, _ *http.Request, _ func()) { w.WriteHeader(500) })
		return 0
	},
	func(l *life, r lifeRequest) int {
		l.throughMiddleware(r, func(http.ResponseWriter, *http.Request, func()) { panic("the handler") })
		return lifeReserve
	},
	func(l *life, r lifeRequest) int {
		l.throughMiddleware(r, func(w http.ResponseWriter, _ *http.Request, hangUp func()) { hangUp(); w.WriteHeader(500) })
		return 0 // the handler was not told, so that is its own error
	},

	func(l *life, r lifeRequest) int {
		l.throughInterceptor(r, func(ctx context.Context) error { weirgrpc.SetCost(ctx, r.cost); return nil })
		return r.cost
	},
	func(l *life, r lifeRequest) int {
		l.throughInterceptor(r, func(context.Context) error { return status.Error(codes.NotFound, "") })
		return 0
	},
	func(l *life, r lifeRequest) int {
		l.throughInterceptor(r, func(context.Context) error { panic("the method") })
		return lifeReserve
	},

	func(l *life, r lifeRequest) int {
		l.throughGateway(l.Context(), r, strconv.Itoa(r.cost))
		return r.cost
	},
	func(l *life, r lifeRequest) int { l.throughGateway(l.Context(), r, "fail"); return 0 },
	func(l *life, r lifeRequest) int { l.throughGateway(l.Context(), r, "die"); return 0 },
	func(l *life, r lifeRequest) int {
		ctx, hangUp := context.WithCancel(l.Context())
		defer hangUp()
		l.arrived.Store(r.path, func() { hangUp() })
		l.throughGateway(ctx, r, "hang")
		return lifeReserve
	},

	func(l *life, r lifeRequest) int {
		if ticket := l.ticket(r); ticket != "" {
			for range 2 {
				testenv.Eventually(l, "a finish", func() bool {
					code, _ := l.ask("/v1/finish", nil, `{"ticket": %q, "status": 200, "cost": %d}`, ticket, r.cost)
					return code == http.StatusNoContent
				})
			}
		}
		return r.cost
	},
	func(l *life, r lifeRequest) int {
		l.ask("/check", http.Header{"X-User": {r.person}, "X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {r.path}}, "")
		return lifeReserve
	},
	func(l *life, r lifeRequest) int {
		l.ask("/json", nil, `{"domain": "api", "descriptors": [{"entries": [{"key": "person", "value": %q}, {"key": "path", "value": %q}]}]}`, r.person, r.path)
		return lifeReserve
	},
}

func survive(f func()) {
	defer func() { _ = recover() }()
	f()
}

func (l *life) throughMiddleware(r lifeRequest, handle func(w http.ResponseWriter, r *http.Request, hangUp func())) {
	ctx, hangUp := context.WithCancel(l.Context())
	defer hangUp()
	opts := weirhttp.Options{Identify: func(*http.Request) weir.Identity { return weir.Identity{Person: r.person} }}
	handler := weirhttp.Edge(l.limiter, opts)(weirhttp.New(l.limiter, opts)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, hangUp) })))
	survive(func() {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "GET", r.path, nil))
	})
}

func (l *life) throughInterceptor(r lifeRequest, handle func(context.Context) error) {
	intercept := weirgrpc.UnaryServerInterceptor(l.limiter, weirgrpc.Options{Identify: func(context.Context) weir.Identity { return weir.Identity{Person: r.person} }})
	survive(func() {
		_, _ = intercept(l.Context(), nil, &grpc.UnaryServerInfo{FullMethod: r.path}, func(ctx context.Context, _ any) (any, error) { return nil, handle(ctx) })
	})
}

func (l *life) send(ctx context.Context, url string, h http.Header, body string) (code int, answer []byte) {
	req, _ := http.NewRequestWithContext(ctx, "POST", url, strings.NewReader(body))
	if h != nil {
		req.Header = h
	}
	res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, nil
	}
	defer res.Body.Close()
	answer, _ = io.ReadAll(res.Body)
	return res.StatusCode, answer
}

func (l *life) throughGateway(ctx context.Context, r lifeRequest, upstreamDoes string) {
	l.send(ctx, "http://"+l.server.Addr()+r.path, http.Header{"X-User": {r.person}, "X-Do": {upstreamDoes}}, "")
}

func (l *life) ask(path string, h http.Header, format string, args ...any) (int, []byte) {
	return l.send(l.Context(), "http://"+l.server.check.addr()+path, h, fmt.Sprintf(format, args...))
}

func (l *life) ticket(r lifeRequest) string {
	var reply struct {
		Allowed bool
		Ticket  string
	}
	_, body := l.ask("/v1/decide", nil, `{"person": %q, "method": "GET", "path": %q, "begin": true}`, r.person, r.path)
	if err := json.Unmarshal(body, &reply); err != nil || !reply.Allowed && reply.Ticket != "" {
		l.Errorf("/v1/decide answered %s", body)
	}
	return reply.Ticket
}

func (l *life) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch do := r.Header.Get("X-Do"); do {
	case "fail":
		w.WriteHeader(http.StatusInternalServerError)
	case "die":
		panic(http.ErrAbortHandler)
	case "hang":
		arrived, _ := l.arrived.Load(r.URL.Path)
		arrived.(func())()
		<-r.Context().Done()
	default:
		w.Header().Set("X-Cost", do)
	}
}

func TestEveryRequestFinishesOnce(t *testing.T) {
	for seed, c := range []struct{ store, mode, onFailure string }{
		{"memory", "enforce", "local"}, {"memory", "shadow", "local"},
		{"Redis", "enforce", "local"}, {"Redis", "shadow", "local"}, {"Redis", "enforce", "allow"}, {"Redis", "enforce", "refuse"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			var (
				lines bytes.Buffer
				redis *redistest.Server
				err   error
			)
			l := &life{T: t, records: map[string][]*weir.Record{}}
			opts := node.Options{DecisionLog: "-", Stdout: &lines, Observer: func(*config.File) func(*weir.Record) { return l.record }}
			opts.Policy, err = config.Parse("policy.yaml", fmt.Appendf(nil, lifePolicy, c.mode, c.onFailure))
			must(t, err)
			if c.store == "Redis" {
				redis = redistest.Single(t)
				opts.Store, err = redisstore.Open(redis.URL(), redisstore.Options{})
				must(t, err)
				defer opts.Store.Close()
			}
			n, err := node.New(opts)
			must(t, err)
			drain := l.listen(n)

			costs := l.live(rand.New(rand.NewPCG(uint64(seed), 0)), redis)
			// One request is in flight as the node stops, and one ticket is never finished.
			hanging := make(chan struct{})
			l.arrived.Store("/drained", func() { close(hanging) })
			go l.throughGateway(t.Context(), lifeRequest{person: "drained", path: "/drained"}, "hang")
			<-hanging
			l.ticket(lifeRequest{person: "forgetful", path: "/forgotten"})
			costs["/drained"], costs["/forgotten"] = lifeReserve, lifeReserve
			drain()
			testenv.Eventually(t, "the late records", func() bool { return l.recorded() >= len(costs)-1 })
			must(t, n.Close())
			l.check(costs, lines.String())
		})
	}
}

func (l *life) record(r *weir.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records[r.Request.Path] = append(l.records[r.Request.Path], r)
}

func (l *life) recorded() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.records)
}

func (l *life) listen(n *node.Node) (drain func()) {
	upstream := httptest.NewServer(l)
	l.Cleanup(upstream.Close)
	target, err := config.ParseUpstream(upstream.URL)
	must(l.T, err)
	l.limiter = n.Snapshot().Limiter
	l.server, err = Listen(n, Options{Listen: "127.0.0.1:0", CheckListen: "127.0.0.1:0", Gateway: gateway.Options{Upstream: target}, DrainTimeout: 10 * time.Millisecond})
	must(l.T, err)
	ctx, cancel := context.WithCancel(l.Context())
	done := make(chan error, 1)
	go func() { done <- l.server.Serve(ctx) }()
	return func() {
		cancel()
		must(l.T, <-done)
	}
}

// live sends requests, several at a time, while Redis fails now and then. It returns what each should cost.
func (l *life) live(random *rand.Rand, redis *redistest.Server) map[string]int {
	costs := map[string]int{}
	for round := range 40 {
		var requests sync.WaitGroup
		for i := range 6 {
			r := lifeRequest{person: fmt.Sprint("u", random.IntN(4)), path: fmt.Sprintf("/%d/%d", round, i), cost: random.IntN(300)}
			end, pause := endings[random.IntN(len(endings))], time.Duration(random.IntN(3))*time.Millisecond
			requests.Go(func() {
				time.Sleep(pause)
				cost := end(l, r)
				l.mu.Lock()
				defer l.mu.Unlock()
				costs[r.path] = cost
			})
		}
		time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
		switch fault := random.IntN(8); {
		case redis == nil || fault > 1:
		case fault == 0:
			redis.Freeze()
			time.Sleep(120 * time.Millisecond)
			redis.Thaw()
		default:
			must(l.T, redis.Client().ConfigSet(l.Context(), "maxmemory", "1").Err())
			time.Sleep(10 * time.Millisecond)
			must(l.T, redis.Client().ConfigSet(l.Context(), "maxmemory", "0").Err())
		}
		requests.Wait()
		if round%4 == 3 {
			l.awaitStore()
		}
	}
	return costs
}

func (l *life) awaitStore() {
	testenv.Eventually(l, "the store", func() bool {
		d, _ := l.limiter.Peek(l.Context(), weir.Request{Person: "nobody"})
		return !d.Fallback && l.limiter.Stats().Backlog == 0
	})
}

func (l *life) check(costs map[string]int, log string) {
	spent, outcomes := map[string]int{}, map[weir.Outcome]int{}
	for path, cost := range costs {
		records := l.records[path]
		if lines := strings.Count(log, `"path":"`+path+`"`); len(records) != 1 || lines != 1 {
			l.Errorf("%s has %d records and %d lines", path, len(records), lines)
			continue
		}
		d, recorded := records[0].Decision, 0
		if d.Outcome != weir.Allowed && d.By != weir.ByTrial {
			cost = 0
		}
		for _, b := range records[0].Budgets {
			if b.Budget == "tokens" {
				recorded = b.Cost
			}
		}
		if recorded != cost {
			l.Errorf("%s was %s, and its record has a cost of %d, not %d", path, d.Outcome, recorded, cost)
		}
		spent[d.Principal.Person] += cost
		outcomes[d.Outcome]++
	}
	if outcomes[weir.Allowed] < 30 || outcomes[weir.Refused]+outcomes[weir.WouldRefuse] < 30 {
		l.Errorf("the outcomes are too alike to show anything: %v", outcomes)
	}
	delete(spent, "forgetful") // whose places last as long as the ticket
	for person, cost := range spent {
		var fault string
		for deadline := time.Now().Add(testenv.Patience / 3); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			if fault = l.faultInUsage(person, cost); fault == "" {
				break
			}
		}
		if fault != "" {
			l.Error(person, fault)
		}
	}
}

func (l *life) faultInUsage(person string, cost int) string {
	all, err := l.limiter.UsageOf(l.Context(), weir.Request{Person: person})
	if err != nil {
		return err.Error()
	}
	for _, u := range all {
		used := u.Limit.Count - u.Remaining
		if u.Limit.Kind == weir.InFlight && used != 0 || u.Limit.Count == lifeQuota && used != cost {
			return fmt.Sprintf("has used %d of %v, and their costs come to %d", used, u.Limit, cost)
		}
	}
	return ""
}
