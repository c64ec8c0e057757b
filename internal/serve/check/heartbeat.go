package check

import (
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/serve/node"
)

const (
	// beatEvery leaves room for a late beat within a caller's timeout of a second.
	beatEvery = 400 * time.Millisecond
	// beatsPastWait is how long beats go on past the policy's longest wait, for the
	// identity provider and the store. A decision that takes longer is stuck.
	beatsPastWait = 10 * time.Second
)

// A heartbeat writes a space now and then ahead of a JSON answer. So the caller can keep
// a short timeout on silence, and still tell a request that waits from a weir that hangs.
type heartbeat struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	timer *time.Timer
	ended bool
}

func (h *heartbeat) start(s *node.Snapshot) {
	began := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(beatEvery, func() { h.beat(time.Since(began) < longestWait(s)+beatsPastWait) })
}

func longestWait(s *node.Snapshot) (longest time.Duration) {
	for i := range s.File.Budgets {
		longest = max(longest, s.File.Budgets[i].Wait)
	}
	return longest
}

func (h *heartbeat) beat(again bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return
	}
	_, _ = io.WriteString(h.w, " ") // Flush fails too
	if http.NewResponseController(h.w).Flush() == nil && again {
		h.timer.Reset(beatEvery)
	}
}

// stop returns once nothing more will be written.
func (h *heartbeat) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ended = true
	h.timer.Stop()
}
