// Package envoy is Envoy's RateLimitService v3, and the gRPC listener that serves
// it with gRPC health. A call becomes one request under the policy, or else items
// for the engine under the rules of envoyproxy/ratelimit's files.
package envoy

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	maxMessageBytes = 256 << 10 // four times the headers that Envoy accepts by default
	maxStreams      = 4096      // on one connection
	// workers keep their grown stacks between calls. Calls beyond them get a
	// goroutine each.
	workers = 128
	// ageGrace is how long the calls on a connection that has grown too old have to finish.
	// Only a health watch, which never ends, needs more than a few seconds.
	ageGrace = time.Minute
	// stopTimeout is ample for a decision. It is not the drain timeout, which
	// a health watch would always wait out.
	stopTimeout = 2 * time.Second
)

// A Server serves only the policy's check_from.
type Server struct {
	grpc   *grpc.Server
	health *health.Server
}

// New returns a Server that is not yet serving. tlsConfig may be nil. Callers are asked to
// connect again after maxAge, give or take a tenth, or never if that is 0.
func New(service *Service, tlsConfig *tls.Config, maxAge time.Duration) *Server {
	s, n, security := &Server{health: health.NewServer()}, service.node, insecure.NewCredentials()
	if tlsConfig != nil {
		security = credentials.NewTLS(tlsConfig)
	}
	s.grpc = grpc.NewServer(
		grpc.Creds(security),
		grpc.ForceServerCodecV2(lenientCodec{encoding.GetCodecV2(proto.Name)}),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.NumStreamWorkers(workers),
		grpc.ConnectionTimeout(10*time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: maxAge, MaxConnectionAgeGrace: ageGrace}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) { // as any call or stream opens
			if !n.Believes(n.Snapshot(), peerOf(ctx)) {
				return ctx, status.Error(codes.PermissionDenied, "the caller is not in the policy's check_from")
			}
			return ctx, nil
		}),
	)
	rls.RegisterRateLimitServiceServer(s.grpc, service)
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	// Probes that were written for envoyproxy/ratelimit ask for the second name.
	for _, name := range []string{rls.RateLimitService_ServiceDesc.ServiceName, "ratelimit"} {
		s.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	return s
}

// Serve answers calls on socket, and returns nil once Drain has ended.
func (s *Server) Serve(socket net.Listener) error { return s.grpc.Serve(socket) }

// Drain answers calls for delay while health checks fail, and then stops.
func (s *Server) Drain(delay time.Duration) {
	s.health.Shutdown()
	time.Sleep(delay)
	defer time.AfterFunc(stopTimeout, s.grpc.Stop).Stop()
	s.grpc.GracefulStop()
}

func peerOf(ctx context.Context) netip.Addr {
	if p, ok := peer.FromContext(ctx); ok {
		if tcp, ok := p.Addr.(*net.TCPAddr); ok {
			return tcp.AddrPort().Addr().Unmap().WithZone("")
		}
	}
	return netip.Addr{}
}
