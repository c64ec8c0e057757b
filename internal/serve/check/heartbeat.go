package check

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/weir/weir/internal/periodic"
	"github.com/weir/weir/internal/serve/node"
)

const (
	// beatEvery leaves room for a late beat within a caller's timeout of a second.
	beatEvery = 400 * time.Millisecond
	// beatsPastWait is how long beats go on past the policy's longest wait, for the
	// identity provider and the store. A decision that takes longer is stuck.
	beatsPastWait = 10 * time.Second
)

// startHeartbeat writes a space now and then ahead of a JSON answer. So the caller can keep
// a short timeout on silence, and still tell a request that waits from a weir that hangs.
// stop returns once nothing more will be written.
func startHeartbeat(w http.ResponseWriter, s *node.Snapshot) (stop func()) {
	var longestWait time.Duration
	for i := range s.File.Budgets {
		longestWait = max(longestWait, s.File.Budgets[i].Wait)
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestWait+beatsPastWait)
	ended := make(chan struct{})
	firstBeat := time.AfterFunc(beatEvery, func() {
		defer close(ended)
		for range periodic.Ticks(ctx, beatEvery) {
			// A caller that has gone needs no beat, and its decision ends soon.
			_, _ = io.WriteString(w, " ")
			_ = http.NewResponseController(w).Flush()
		}
	})
	return func() {
		cancel()
		if !firstBeat.Stop() {
			<-ended
		}
	}
}
