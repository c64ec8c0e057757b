package transport

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A pool keeps idle connections. The newest is used first, so that those left
// over from a burst grow old and are closed.
type pool struct {
	most    int
	timeout time.Duration

	mu      sync.Mutex
	idle    []*conn     // oldest first
	sweeper *time.Timer // nil while none is due
}

// heedKeepAlive has c given up before the server would close it. A request that
// crossed that close would fail, and a write could not be sent again.
func (c *conn) heedKeepAlive(h http.Header) {
	for _, line := range h["Keep-Alive"] {
		for setting := range strings.SplitSeq(line, ",") {
			name, value, _ := strings.Cut(setting, "=")
			if !strings.EqualFold(strings.TrimSpace(name), "timeout") {
				continue
			}
			if seconds, err := strconv.ParseUint(strings.Trim(value, ` "`), 10, 16); err == nil {
				timeout := time.Duration(seconds) * time.Second
				c.keepAlive = min(max(timeout-time.Second, timeout/2), c.pool.timeout)
			}
		}
	}
}

func (p *pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for last := len(p.idle) - 1; last >= 0; last-- {
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		if time.Until(c.expires) > 0 {
			return c
		}
		c.close()
	}
	return nil
}

func (p *pool) put(c *conn) {
	c.expires = time.Now().Add(c.keepAlive)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) >= p.most {
		c.close()
		return
	}
	p.idle = append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(p.timeout/4, p.sweep)
	}
}

// sweep closes the connections that would expire before it runs again.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked(p.timeout / 4)
	if len(p.idle) > 0 {
		p.sweeper.Reset(p.timeout / 4)
	} else {
		p.sweeper = nil
	}
}

func (p *pool) closeAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked(p.timeout)
}

func (p *pool) closeLocked(expiringWithin time.Duration) {
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		expiring := time.Until(c.expires) <= expiringWithin
		if expiring {
			c.close()
		}
		return expiring
	})
}
