//go:build unix

package redisstore_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

func TestLostScriptIsLoadedAndChargedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	l := newLimiter(t, open(t, server.URL(), redisstore.Options{}))
	connected(t, server)
	wantShared(t, l, "u1", 99)
	do(t, server, "script", "flush")
	wantShared(t, l, "u1", 98)
	server.Restart()
	wantShared(t, l, "u1", 99)
	wantShared(t, l, "u1", 98)
}

// A loss takes the reply to the next write that holds some text, and leaves the
// way clear for a retry. toxiproxy cannot single out one reply.
type loss struct {
	text atomic.Pointer[string]
	err  error
}

func (l *loss) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &lossyConn{Conn: conn, loss: l}, nil
}

type lossyConn struct {
	net.Conn
	loss    *loss
	lost    bool
	arrived sync.Once
}

func (c *lossyConn) Write(b []byte) (int, error) {
	if text := c.loss.text.Load(); text != nil && bytes.Contains(b, []byte(*text)) {
		c.lost = c.loss.text.CompareAndSwap(text, nil)
	}
	return c.Conn.Write(b)
}

func (c *lossyConn) Read(b []byte) (int, error) {
	if !c.lost {
		return c.Conn.Read(b)
	}
	c.arrived.Do(func() { _, _ = c.Conn.Read(b) })
	return 0, c.loss.err
}

func TestRetryingClientNeverSendsAChargeAgain(t *testing.T) {
	t.Parallel()
	one, cluster := single(t), redistest.Cluster(t)
	for name, c := range map[string]struct {
		*redistest.Group
		err error
	}{
		"single, cut off": {one, io.EOF}, "single, timed out": {one, os.ErrDeadlineExceeded},
		"cluster, cut off": {cluster, io.EOF}, "cluster, timed out": {cluster, os.ErrDeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			loss := &loss{err: c.err}
			client := redis.NewUniversalClient(&redis.UniversalOptions{
				Addrs: []string{c.Servers[0].Addr}, IsClusterMode: c.Group == cluster, Dialer: loss.dial, MaxRetries: 5,
			})
			for _, server := range c.Servers {
				do(t, server, "flushall")
			}
			s := openOn(t, client, redisstore.Options{})

			loss.text.Store(new("plain-incr"))
			if n, err := client.Incr(t.Context(), "plain-incr").Result(); n != 2 {
				t.Fatalf("this client should have run INCR twice: got %d, %v", n, err)
			}

			// On a Cluster, two slots make a pipeline.
			names := people(s, 0, 3)
			for _, batch := range [][]string{names[:1], names[1:]} {
				if err := s.DecideTogether(t.Context(), charges(batch...)); err != nil {
					t.Fatal(err)
				}
				key, _ := s.Key(person(batch[0]), hourly)
				loss.text.Store(&key)
				if err := s.DecideTogether(t.Context(), charges(batch...)); !errors.Is(err, c.err) {
					t.Errorf("with the reply lost, the error is %v", err)
				}
				for _, name := range batch {
					if got := spent(t, c.URL, name); got != 2 {
						t.Errorf("two requests in batches of %d were charged %d", len(batch), got)
					}
				}
			}
		})
	}
}

func TestSilentRedisGetsOneChargeAndAFallback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ownClient bool
		ctx       context.Context
	}{
		"alone":                              {false, context.Background()},
		"in a batch":                         {false, t.Context()},
		"on a client that ignores deadlines": {true, context.Background()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Single(t)
			p, opts := newProxy(t, server), redisstore.Options{Timeout: timeout}
			var s *redisstore.Store
			if c.ownClient {
				s = openOn(t, redis.NewClient(&redis.Options{Addr: p.Listen, MaxRetries: 5, ReadTimeout: -1}), opts)
			} else {
				s = open(t, p.url(), opts)
			}
			connected(t, server)
			l := newLimiter(t, s)
			wantShared(t, l, "u1", 99)

			p.silence()
			began := time.Now()
			d, err := l.Decide(c.ctx, request("u1"))
			if took := time.Since(began); err != nil || !d.Allowed || !d.Fallback || took > 2*timeout {
				t.Errorf("after %v: allowed %t, fallback %t, error %v", took, d.Allowed, d.Fallback, err)
			}
			p.mend()
			testenv.Eventually(t, "shared counting", func() bool { return !decide(t, l, "u2").Fallback })
			if got := spent(t, server.URL(), "u1"); got != 2 {
				t.Errorf("two requests were charged %d", got)
			}
		})
	}
}
