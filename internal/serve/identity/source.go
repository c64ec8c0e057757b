package identity

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/config"
)

// A tokenSource is what the JWT and introspection sources both have. It owns their goroutines.
type tokenSource struct {
	names    config.Names
	cache    *tokenCache
	provider *provider
	stats    *Stats
	logger   *slog.Logger
	// sometimes spaces out the lines that any request could cause.
	sometimes rate.Sometimes
	// A token may rightly lack either part, so each is noted only once. If all
	// lack it the name is wrong, and nothing else would show that.
	noApplication, noPerson sync.Once

	ctx     context.Context
	cancel  context.CancelFunc
	startMu sync.Mutex // keeps a goroutine from being started as the rest are waited for
	running sync.WaitGroup
}

func newTokenSource(names config.Names, opts Options, stats *Stats) *tokenSource {
	ctx, cancel := context.WithCancel(context.Background())
	return &tokenSource{
		names: names, cache: newTokenCache(), provider: newProvider(opts.transport), stats: stats,
		logger: opts.Logger, sometimes: rate.Sometimes{Interval: time.Minute}, ctx: ctx, cancel: cancel,
	}
}

// start runs f in a goroutine, unless the source has ended.
func (s *tokenSource) start(f func(context.Context)) bool {
	s.startMu.Lock()
	defer s.startMu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.running.Go(func() { f(s.ctx) })
	return true
}

// end stops the goroutines, and waits for them. The cache still answers.
func (s *tokenSource) end() {
	s.startMu.Lock()
	s.cancel()
	s.startMu.Unlock()
	s.running.Wait()
	s.cache.good.StopAllGoroutines()
	s.cache.bad.StopAllGoroutines()
	s.provider.client.CloseIdleConnections()
}
