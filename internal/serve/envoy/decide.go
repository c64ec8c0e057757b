package envoy

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/wire/respond"
)

// decideByPolicy makes one decision for all of a call's descriptors.
func (s *Service) decideByPolicy(ctx context.Context, snapshot *node.Snapshot, call *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	q := readQuestion(call, snapshot)
	peer, req, credentials := peerOf(ctx), q.request(), q.credentials(snapshot)
	policy := &snapshot.File.Policy

	// Envoy lets a request pass when its call is late. So an identity provider gets
	// only part of the time, and the request is otherwise counted by its address.
	if deadline, ok := ctx.Deadline(); ok && credentials != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*2/3)
		defer cancel()
	}
	s.warnOf(q, peer)

	d := weir.Decision{Allowed: true, Outcome: weir.Allowed}
	_, listed := policy.Categories[req.Category]
	switch {
	case q.isEmpty():
		s.node.Misconfigured(peer, "Envoy sends no descriptor entry that weir knows, so nothing is limited",
			"send method, path, host, remote_address, application, person, tier, category or authorization")
	case req.Category != "" && !listed:
		fault := fmt.Sprintf("the policy has no category %.100q", req.Category)
		s.node.Misconfigured(peer, "Envoy names an unknown category", fault+": add it, or correct the descriptor")
		return nil, status.Error(codes.InvalidArgument, fault)
	case q.address() != "" && !req.Address.IsValid():
		fault := fmt.Sprintf("remote_address is %.100q", q.address())
		s.node.Misconfigured(peer, "Envoy sends a remote_address that is no address", fault+": use the remote_address action")
		return nil, status.Error(codes.InvalidArgument, fault+", not an IP address")
	case q.refund, q.settle && q.cost == 0: // weir gives no refund for hits
	case q.settle:
		settled, _ := snapshot.Limiter.AddCost(s.node.Prepare(ctx, snapshot, req, peer, credentials)) // the store's failures are counted there
		if settled.Budget == "" {
			s.node.Misconfigured(peer, "Envoy sends a settle entry for a request that meets no settled budget, so its hits are not counted",
				"give the budget a settle section, and send the entries that its key and its categories need")
		}
	case q.peek:
		d, _ = snapshot.Limiter.Peek(s.node.Prepare(ctx, snapshot, req, peer, credentials)) // d says all that the error does
	default:
		d = s.node.Decide(ctx, snapshot, req, peer, credentials)
	}

	// Envoy lets a request pass on an error, so whatever is not allowed is over.
	state := descriptorStatus(&d)
	res := &rls.RateLimitResponse{
		OverallCode:     state.Code,
		Statuses:        slices.Repeat([]*rls.RateLimitResponse_DescriptorStatus{state}, len(call.GetDescriptors())),
		DynamicMetadata: metadata(&d),
	}
	for name, value := range respond.Relayed(&d, policy.CORS, q.entries["origin"], nil) {
		res.ResponseHeadersToAdd = append(res.ResponseHeadersToAdd, &core.HeaderValue{Key: name, Value: value})
	}
	if !d.Allowed {
		res.RawBody = []byte(d.Body())
	}
	return res, nil
}

// warnOf logs what a call says that is decided otherwise than its sender would expect.
func (s *Service) warnOf(q *question, peer netip.Addr) {
	if q.peek && !s.sawPeek.Load() {
		s.sawPeek.Store(true)
	}
	if q.cost > 1 && !q.settle && s.sawPeek.Load() {
		s.node.Misconfigured(peer, "Envoy checks with 0 hits and reports others later, but a report that does not fit is not charged",
			"give the budget a settle section, and add an entry named settle to the later descriptor")
	}
	if q.otherCategory {
		s.node.Misconfigured(peer, "Envoy names two categories in one call, and only the first counts",
			"send one, and make the other a named budget that lists it under categories")
	}
	caller := cmp.Or(q.address(), q.entries["application"], q.entries["person"], q.entries["authorization"], q.entries["api_key"])
	if !q.isEmpty() && caller == "" && len(q.values)+len(q.header) == 0 {
		s.node.Misconfigured(peer, "Envoy sends nothing that names a caller, so everyone shares one budget",
			"add the remote_address action. A route's own rate_limits replace its virtual host's, so they need it too")
	}
}

// units are those that Envoy can name, the longest first.
var units = []struct {
	length time.Duration
	name   rls.RateLimitResponse_RateLimit_Unit
}{
	{365 * 24 * time.Hour, rls.RateLimitResponse_RateLimit_YEAR}, {30 * 24 * time.Hour, rls.RateLimitResponse_RateLimit_MONTH},
	{7 * 24 * time.Hour, rls.RateLimitResponse_RateLimit_WEEK}, {24 * time.Hour, rls.RateLimitResponse_RateLimit_DAY},
	{time.Hour, rls.RateLimitResponse_RateLimit_HOUR}, {time.Minute, rls.RateLimitResponse_RateLimit_MINUTE}, {time.Second, rls.RateLimitResponse_RateLimit_SECOND},
}

func currentLimit(count uint32, period time.Duration) *rls.RateLimitResponse_RateLimit {
	limit := &rls.RateLimitResponse_RateLimit{RequestsPerUnit: count}
	for _, u := range units {
		if period > 0 && period%u.length == 0 {
			limit.Unit = u.name
			if period > u.length {
				limit.UnitMultiplier = wrapperspb.UInt32(uint32(period / u.length))
			}
			break
		}
	}
	return limit
}

// descriptorStatus says no more than the headers do, since Envoy can make
// headers of it.
func descriptorStatus(d *weir.Decision) *rls.RateLimitResponse_DescriptorStatus {
	state := &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
	if !d.Allowed {
		state.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	if limit, remaining, reset := d.Shown(); limit != (weir.Limit{}) {
		narrow := func(n int) uint32 { return uint32(min(int64(n), math.MaxUint32)) }
		state.CurrentLimit = currentLimit(narrow(cmp.Or(limit.Burst, limit.Count)), limit.Period)
		state.LimitRemaining, state.DurationUntilReset = narrow(remaining), durationpb.New(reset)
	}
	return state
}

var allowed = &structpb.Struct{Fields: map[string]*structpb.Value{"outcome": structpb.NewStringValue(weir.Allowed.String())}}

func metadata(d *weir.Decision) *structpb.Struct {
	if d.Outcome == weir.Allowed {
		return allowed
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{
		"outcome":  structpb.NewStringValue(d.Outcome.String()),
		"by":       structpb.NewStringValue(d.By.String()),
		"category": structpb.NewStringValue(d.Category),
		"budget":   structpb.NewStringValue(d.Budget),
	}}
}
