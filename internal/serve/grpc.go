package serve

import (
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/weir/weir/internal/serve/envoy"
)

// grpcDrainTimeout is ample for a decision. It is not the drain timeout, which
// a health watch, since it never ends, would always wait out.
const grpcDrainTimeout = 2 * time.Second

// A grpcListener is Envoy's service on one socket.
type grpcListener struct {
	*envoy.Server
	socket  net.Listener
	log     *slog.Logger
	serving sync.WaitGroup
}

// start serves in the background. If the socket fails it says so on failed.
func (l *grpcListener) start(failed chan<- error) {
	l.log.Info("listening", "listener", "grpc", "address", l.socket.Addr().String())
	l.serving.Go(func() {
		if err := l.Serve(l.socket); err != nil {
			failed <- fmt.Errorf("grpc listener: %w", err)
		}
	})
}

// drain answers calls for delay while health checks fail, and then stops.
func (l *grpcListener) drain(delay time.Duration) {
	l.Drain()
	time.Sleep(delay)
	l.Stop(grpcDrainTimeout)
	l.serving.Wait()
}
