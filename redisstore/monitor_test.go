//go:build unix

package redisstore_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

const (
	down = "store unavailable"
	up   = "store available"
	// severalProbes is long enough for a breaker to close that should not.
	severalProbes = 700 * time.Millisecond
)

// A journal keeps a Store's log.
type journal struct {
	mu        sync.Mutex
	lines     []string
	fallbacks int // lines about those, which are not in lines
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if strings.Contains(string(line), "so they fell back") {
		j.fallbacks++
	} else {
		j.lines = append(j.lines, string(line))
	}
	return len(line), nil
}

func (j *journal) all() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.lines, "")
}

// want waits for one line for each part, and no more.
func (j *journal) want(t *testing.T, parts ...string) {
	t.Helper()
	var lines []string
	testenv.Eventually(t, "the log to say "+strings.Join(parts, ", "), func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		lines = j.lines
		return len(lines) >= len(parts)
	})
	if !slices.EqualFunc(lines, parts, strings.Contains) {
		t.Fatalf("the log is %q, want %q", lines, parts)
	}
}

func wantStats(t *testing.T, s *redisstore.Store, want redisstore.Stats) {
	t.Helper()
	if got := s.Stats(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func wantFallback(t *testing.T, l *weir.Limiter, name string) {
	t.Helper()
	if d := decide(t, l, name); !d.Fallback {
		t.Errorf("%q: Redis decided: %+v", name, d)
	}
}

func TestBreakerOpensAfterThreeFailuresInARow(t *testing.T) {
	t.Parallel()
	server, log := redistest.Single(t), new(journal)
	s := open(t, server.URL(), redisstore.Options{Logger: log.logger()})
	connected(t, server)
	l := newLimiter(t, s)
	full := func(bytes int) { do(t, server, "config", "set", "maxmemory", bytes) }
	for i := range 2 {
		full(1)
		wantFallback(t, l, "u1")
		full(0)
		wantShared(t, l, "u1", 98-2*i)
	}
	wantStats(t, s, redisstore.Stats{Available: true, Failures: 2})
	testenv.Eventually(t, "the fallbacks to be logged", func() bool {
		log.mu.Lock()
		defer log.mu.Unlock()
		return log.fallbacks > 0
	})

	var said []string
	for i := range int64(2) {
		full(1)
		for range 10 {
			wantFallback(t, l, "u1")
		}
		said = append(said, "OOM")
		log.want(t, said...)
		wantStats(t, s, redisstore.Stats{Outages: i + 1, Failures: 12 + 10*i})
		full(0)
		said = append(said, up)
		log.want(t, said...)
		wantShared(t, l, "u1", 85-11*int(i))
	}
	wantStats(t, s, redisstore.Stats{Available: true, Outages: 2, Failures: 22})
}

// Each of these servers answers a ping, and none can keep a charge.
func TestRedisThatCannotChargeIsOneOutage(t *testing.T) {
	t.Parallel()
	master := redistest.Single(t)
	host, port, _ := strings.Cut(master.Addr, ":")
	for name, c := range map[string]struct{ strike, mend []any }{
		"full":           {[]any{"config", "set", "maxmemory", 1}, []any{"config", "set", "maxmemory", 0}},
		"a replica":      {[]any{"replicaof", host, port}, []any{"replicaof", "no", "one"}},
		"denied scripts": {[]any{"acl", "setuser", "default", "-@scripting"}, []any{"acl", "setuser", "default", "+@all"}},
		"denied TIME":    {[]any{"acl", "setuser", "default", "-time"}, []any{"acl", "setuser", "default", "+@all"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, log := redistest.Single(t), new(journal)
			s := open(t, server.URL(), redisstore.Options{Logger: log.logger()})
			connected(t, server)
			l, err := weir.New(weir.Options{Limit: "100/hour", Policy: weir.Policy{Algorithm: weir.SlidingLog}, Store: s})
			if err != nil {
				t.Fatal(err)
			}
			do(t, server, c.strike...)
			for range 3 {
				if d := decide(t, l, "u1"); !d.Fallback {
					t.Fatalf("Redis decided: %+v", d)
				}
			}
			log.want(t, down)
			time.Sleep(severalProbes)
			log.want(t, down)
			do(t, server, c.mend...)
			log.want(t, down, up)
			if name == "denied TIME" { // a script that fails may have charged, so nothing is added
				wantShared(t, l, "u1", 99)
			} else {
				wantShared(t, l, "u1", 96)
			}
		})
	}
}

func TestMisspeltMasterIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	log := new(journal)
	open(t, strings.Replace(redistest.Sentinel(t).URL, "/main", "/mian", 1), redisstore.Options{Logger: log.logger()})
	log.want(t, "no master of that name")
}

func TestSlowRedisIsLeftAloneUntilItIsQuick(t *testing.T) {
	t.Parallel()
	server, log := redistest.Single(t), new(journal)
	p := newProxy(t, server)
	s := open(t, p.url(), redisstore.Options{Timeout: timeout, Logger: log.logger()})
	connected(t, server)
	l := newLimiter(t, s)
	p.delay(timeout / 20)
	wantShared(t, l, "u1", 99)
	p.mend()

	// A probe gets its answers, but too late for a decision.
	const delay = timeout + timeout/2
	p.delay(delay)
	together(3*redisstore.MaxBatch, func(int) { wantFallback(t, l, "crowd") })
	log.want(t, down)
	wantFallback(t, l, "u1")
	time.Sleep(2*delay + severalProbes)
	log.want(t, down)

	p.mend()
	log.want(t, down, up)
	waitForQueue(t, s, 0, 0)
	wantShared(t, l, "u1", 97)
	testenv.Eventually(t, "the crowd's backlog", func() bool { return l.Stats().Backlog == 0 })
}

func TestStoreOpensWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server, log := redistest.Single(t), new(journal)
	server.Kill()
	s := open(t, server.URL(), redisstore.Options{Logger: log.logger()})
	log.want(t, "connection refused")
	l := newLimiter(t, s)
	for i := range 101 {
		if d := decide(t, l, "u1"); !d.Fallback || d.Allowed != (i < 100) {
			t.Fatalf("request %d: %+v", i+1, d)
		}
	}
	wantStats(t, s, redisstore.Stats{Outages: 1, Failures: 101})
	server.Restart()
	log.want(t, down, up)
	if d := decide(t, l, "u1"); d.Allowed || d.Fallback {
		t.Errorf("what was spent meanwhile is forgiven: %+v", d)
	}
}

func TestIdleStoreNoticesThatRedisHasDied(t *testing.T) {
	t.Parallel()
	server, log := redistest.Single(t), new(journal)
	s := open(t, server.URL(), redisstore.Options{Logger: log.logger()})
	connected(t, server)
	server.Kill()
	log.want(t, down)
	wantStats(t, s, redisstore.Stats{Outages: 1})
}

func TestFailoverKeepsWhatWasReplicated(t *testing.T) {
	t.Parallel()
	g := redistest.Sentinel(t)
	s := open(t, g.URL, redisstore.Options{Timeout: timeout})
	l := newLimiter(t, s)
	wantShared(t, l, "u1", 99)
	key, _ := s.Key(person("u1"), hourly)
	for _, replica := range g.Servers[1:] {
		testenv.Eventually(t, "replication", func() bool { return replica.Client().Exists(context.Background(), key).Val() == 1 })
	}
	g.Servers[0].Freeze()
	testenv.Eventually(t, "a new master", func() bool { return g.Master() != nil })
	testenv.Eventually(t, "shared counting", func() bool { return !decide(t, l, "u2").Fallback })
	wantShared(t, l, "u1", 98)
}
