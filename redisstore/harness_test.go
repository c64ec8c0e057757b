//go:build unix

package redisstore_test

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis prints each failed dial
	m.Run()
}

func single(t testing.TB, args ...string) *redistest.Group {
	s := redistest.Single(t, args...)
	return &redistest.Group{URL: s.URL(), Servers: []*redistest.Server{s}}
}

var topologies = map[string]func(testing.TB, ...string) *redistest.Group{
	"single": single, "sentinel": redistest.Sentinel, "cluster": redistest.Cluster,
}

// open returns a Store that ends with the test. Unless opts has a timeout, it
// waits out a loaded machine.
func open(t *testing.T, url string, opts redisstore.Options) *redisstore.Store {
	t.Helper()
	opts.Timeout = cmp.Or(opts.Timeout, testenv.Patience)
	s, err := redisstore.Open(url, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// openOn is open for a caller's own client.
func openOn(t *testing.T, client redis.UniversalClient, opts redisstore.Options) *redisstore.Store {
	t.Helper()
	opts.Timeout = cmp.Or(opts.Timeout, testenv.Patience)
	s, err := redisstore.New(client, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = client.Close(), s.Close() })
	return s
}

func newClock(s *redisstore.Store) *storetest.Clock {
	clock := new(storetest.Clock)
	clock.Store(storetest.Start)
	s.SetClock(clock.Load)
	return clock
}

// newLimiter returns a limiter of 100 an hour on s.
func newLimiter(t *testing.T, s *redisstore.Store) *weir.Limiter {
	t.Helper()
	l, err := weir.New(weir.Options{Limit: "100/hour", Policy: weir.Policy{Algorithm: weir.FixedWindow}, Store: s})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// hourly is newLimiter's budget.
var hourly = storetest.Budget("default", storetest.Rule(algorithm.Fixed, 100, hour))

func decide(t *testing.T, l *weir.Limiter, person string) weir.Decision {
	t.Helper()
	d, err := l.Decide(context.Background(), request(person))
	if err != nil {
		t.Errorf("Decide: %v", err)
	}
	return d
}

// wantShared makes a request, which Redis must pass.
func wantShared(t *testing.T, l *weir.Limiter, person string, remaining int) {
	t.Helper()
	if d := decide(t, l, person); !d.Allowed || d.Fallback || d.Remaining != remaining {
		t.Errorf("%q: allowed %t, fallback %t, %d remain; want Redis to pass it and leave %d", person, d.Allowed, d.Fallback, d.Remaining, remaining)
	}
}

// ask returns the verdict on the first item of q.
func ask(t *testing.T, s *redisstore.Store, q *store.Query) algorithm.Verdict {
	t.Helper()
	if err := s.Backend().Decide(t.Context(), q); err != nil {
		t.Fatalf("Decide: %v", err)
	}
	return q.Items[0].Verdict
}

var person = storetest.Person

func request(name string) weir.Request { return weir.Request{Person: name} }

// together calls f n times at once, and waits for them all.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

func keys(t *testing.T, server *redistest.Server, pattern string) []string {
	t.Helper()
	found, err := server.Client().Keys(t.Context(), pattern).Result()
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func do(t *testing.T, server *redistest.Server, command ...any) any {
	t.Helper()
	reply, err := server.Client().Do(t.Context(), command...).Result()
	if err != nil {
		t.Fatalf("%v: %v", command, err)
	}
	return reply
}

// scriptCalls returns how many times a server has been asked to run a script.
func scriptCalls(t *testing.T, server *redistest.Server) (calls int) {
	t.Helper()
	for _, m := range regexp.MustCompile(`cmdstat_eval(?:sha)?:calls=(\d+)`).FindAllStringSubmatch(do(t, server, "info", "commandstats").(string), -1) {
		n, _ := strconv.Atoi(m[1]) // only digits match
		calls += n
	}
	return calls
}

// timeout is for tests that wait it out. It leaves a loaded machine room.
const timeout = time.Second

// connected waits for a new Store's first write to each server.
func connected(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	for _, server := range servers {
		testenv.Eventually(t, "the store to connect", func() bool {
			return strings.Contains(do(t, server, "info", "commandstats").(string), "cmdstat_set:")
		})
	}
}

// spent returns how much of hourly the Redis at url has charged to a person.
func spent(t *testing.T, url, name string) int64 {
	t.Helper()
	s := open(t, url, redisstore.Options{})
	defer s.Close()
	return 100 - ask(t, s, storetest.Peek(person(name), 1, hourly)).Remaining
}

// people returns n names whose keys are on that master of a redistest.Cluster.
func people(s *redisstore.Store, master, n int) (names []string) {
	for i := int64(0); len(names) < n; i++ {
		name := "p" + strconv.FormatInt(i, 10)
		if _, slot := s.Key(person(name), hourly); int(slot) >= master*16384/3 && int(slot) < (master+1)*16384/3 {
			names = append(names, name)
		}
	}
	return names
}

func charges(names ...string) (queries []*store.Query) {
	for _, name := range names {
		queries = append(queries, storetest.Charge(person(name), 1, hourly))
	}
	return queries
}
