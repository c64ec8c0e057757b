package direct

import (
	"slices"
	"sync"
	"time"
)

// A pool keeps idle connections by host. The newest is used first, so that
// those left over from a burst grow old and are closed.
type pool struct {
	most    int // for each host
	timeout time.Duration

	mu      sync.Mutex
	idle    map[string][]*conn // oldest first
	sweeper *time.Timer        // nil while none is due
}

func (p *pool) take(host string) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[host]
	if len(idle) == 0 {
		return nil
	}
	c := idle[len(idle)-1]
	p.idle[host] = slices.Delete(idle, len(idle)-1, len(idle))
	return c
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[c.host]
	if len(idle) >= p.most {
		c.close()
		return
	}
	p.idle[c.host] = append(idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(p.timeout/4, p.sweep)
	}
}

// sweep closes the connections that would outlast the timeout before it runs again.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closeLocked(p.timeout * 3 / 4); len(p.idle) > 0 {
		p.sweeper.Reset(p.timeout / 4)
	} else {
		p.sweeper = nil
	}
}

func (p *pool) closeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked(0)
}

func (p *pool) closeLocked(age time.Duration) {
	for host, idle := range p.idle {
		p.idle[host] = slices.DeleteFunc(idle, func(c *conn) bool {
			old := time.Since(c.idleSince) >= age
			if old {
				c.close()
			}
			return old
		})
		if len(p.idle[host]) == 0 {
			delete(p.idle, host)
		}
	}
}
