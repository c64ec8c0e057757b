package envoy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/serve/node"
)

// Options say how the domains of envoyproxy/ratelimit's files are decided.
type Options struct {
	// AllOrNothing charges a refused call only to the descriptors that are over their limit.
	AllOrNothing bool
	// Shadow makes every overall code OK.
	Shadow bool
	// Headers, if set, name the three that have a limit, what remains of it, and the seconds until it resets.
	Headers []string
}

// A Service is Envoy's RateLimitService, by gRPC or as JSON. A node has one.
type Service struct {
	node    *node.Node
	opts    Options
	counter counter
	sawPeek atomic.Bool
}

// NewService returns n's Service.
func NewService(n *node.Node, opts Options) *Service {
	return &Service{node: n, opts: opts, counter: counter{stores: n.Stores(), opts: opts, budgets: map[algorithm.Rule]*store.Budget{}}}
}

// ShouldRateLimit decides a call by Envoy's files if they have its domain, and otherwise by the policy.
func (s *Service) ShouldRateLimit(ctx context.Context, call *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	snapshot := s.node.Snapshot()
	if files := snapshot.File.Envoy; files != nil && (files.Domains[call.GetDomain()] != nil || !s.node.HasPolicy()) {
		return s.decideByRules(ctx, snapshot, files.Domains[call.GetDomain()], call)
	}
	return s.decideByPolicy(ctx, snapshot, call)
}

// ServeHTTP serves POST /json, which takes and returns the same messages.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var (
		call rls.RateLimitRequest
		res  *rls.RateLimitResponse
	)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessageBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "A call holds at most 256 KiB.", http.StatusRequestEntityTooLarge)
		return
	}
	if err == nil {
		err = protojson.Unmarshal(body, &call)
	}
	if from, _ := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		res, err = s.ShouldRateLimit(peer.NewContext(r.Context(), &peer.Peer{Addr: net.TCPAddrFromAddrPort(from)}), &call)
	}
	if err != nil {
		http.Error(w, status.Convert(err).Message(), http.StatusBadRequest)
		return
	}
	body, _ = protojson.Marshal(res) // its text is all UTF-8
	w.Header().Set("Content-Type", "application/json")
	if res.OverallCode == rls.RateLimitResponse_OVER_LIMIT {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(body) // a caller that has gone needs no answer
}
