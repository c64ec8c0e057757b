package identity

import (
	"context"
	"sync"
)

// A lifetime owns the goroutines of a source.
type lifetime struct {
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex // keeps one from being started as the rest are waited for
	running sync.WaitGroup
}

func newLifetime() *lifetime {
	ctx, cancel := context.WithCancel(context.Background())
	return &lifetime{ctx: ctx, cancel: cancel}
}

// start runs f in a goroutine, unless the lifetime has ended.
func (l *lifetime) start(f func(context.Context)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	l.running.Go(func() { f(l.ctx) })
	return true
}

// atEnd has cleanup run as the lifetime ends.
func (l *lifetime) atEnd(cleanup func()) {
	l.start(func(ctx context.Context) {
		<-ctx.Done()
		cleanup()
	})
}

// end stops the goroutines, and waits for them.
func (l *lifetime) end() {
	l.mu.Lock()
	l.cancel()
	l.mu.Unlock()
	l.running.Wait()
}
