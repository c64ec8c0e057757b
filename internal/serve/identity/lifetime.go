package identity

import (
	"context"
	"sync"
)

// A lifetime owns the goroutines of a source, and ends them when the last
// Resolver that shares the source lets go.
type lifetime struct {
	ctx     context.Context
	cancel  context.CancelFunc
	cleanup func()
	running sync.WaitGroup

	mu     sync.Mutex
	owners int
}

// newLifetime returns a lifetime with one owner. Cleanup runs at its end.
func newLifetime(cleanup func()) *lifetime {
	ctx, cancel := context.WithCancel(context.Background())
	return &lifetime{ctx: ctx, cancel: cancel, cleanup: cleanup, owners: 1}
}

// retain adds an owner, unless the lifetime has ended.
func (l *lifetime) retain() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owners == 0 {
		return false
	}
	l.owners++
	return true
}

func (l *lifetime) release() {
	l.mu.Lock()
	l.owners--
	last := l.owners == 0
	l.mu.Unlock()
	if last {
		l.cancel()
		l.running.Wait()
		l.cleanup()
	}
}

// start runs f in a goroutine, unless the lifetime has ended.
func (l *lifetime) start(f func(context.Context)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owners == 0 {
		return false
	}
	l.running.Go(func() { f(l.ctx) })
	return true
}
