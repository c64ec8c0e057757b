package e2e

import (
	"bytes"
	"context"
	"math"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/internal/serve/identity/identitytest"
	"github.com/weir/weir/internal/testenv"
)

var grpcArgs = []string{"--grpc-listen", "127.0.0.1:0"}

// An envoy calls the gRPC listener as Envoy's filter would.
type envoy struct {
	t    *testing.T
	conn *grpc.ClientConn
}

func (g *gateway) envoy() envoy {
	conn, err := grpc.NewClient("passthrough:///"+g.listener("grpc"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { _ = conn.Close() })
	return envoy{g.t, conn}
}

func entries(keysAndValues ...string) *descriptors.RateLimitDescriptor {
	d := new(descriptors.RateLimitDescriptor)
	for pair := range slices.Chunk(keysAndValues, 2) {
		d.Entries = append(d.Entries, &descriptors.RateLimitDescriptor_Entry{Key: pair[0], Value: pair[1]})
	}
	return d
}

func (e envoy) try(hits uint32, all ...*descriptors.RateLimitDescriptor) (*rls.RateLimitResponse, error) {
	return rls.NewRateLimitServiceClient(e.conn).ShouldRateLimit(e.t.Context(), &rls.RateLimitRequest{Domain: "weir", HitsAddend: hits, Descriptors: all})
}

func (e envoy) ask(hits uint32, all ...*descriptors.RateLimitDescriptor) *rls.RateLimitResponse {
	e.t.Helper()
	res, err := e.try(hits, all...)
	if err != nil || len(res.Statuses) != len(all) {
		e.t.Fatalf("got %v, %v; want %d statuses", res, err, len(all))
	}
	return res
}

// relayed returns what Envoy's client would get.
func relayed(res *rls.RateLimitResponse) answer {
	a := answer{http.StatusOK, http.Header{}, string(res.RawBody)}
	if res.OverallCode == rls.RateLimitResponse_OVER_LIMIT {
		a.status = http.StatusTooManyRequests
	}
	for _, h := range res.ResponseHeadersToAdd {
		a.header.Add(h.Key, h.Value)
	}
	return a
}

func TestEnvoyDescriptorsMakeOneDecision(t *testing.T) {
	t.Parallel()
	const secret = "a-secret-of-thirty-two-characters"
	g := start(t, setup{policy: proxiedPolicy, args: grpcArgs, env: []string{"JWT_SECRET=" + secret}})
	e := g.envoy()
	route := entries("method", "GET", "path", "/items?page=2", "remote_address", "203.0.113.7", "generic_key", "ignored")
	token := entries("authorization", "Bearer "+identitytest.HS256(t, secret, claims("acme", "u1")))

	res := e.ask(0, route, token)
	wantAllowed(t, relayed(res), 3, 2)
	if s := res.Statuses[1]; s.Code != rls.RateLimitResponse_OK || s.LimitRemaining != 2 || s.DurationUntilReset.Seconds != 3600 ||
		s.CurrentLimit.RequestsPerUnit != 3 || s.CurrentLimit.Unit != rls.RateLimitResponse_RateLimit_HOUR {
		t.Errorf("got status %v, want 2 of 3 an hour", s)
	}
	wantAllowed(t, relayed(e.ask(2, route, entries("application", "acme"), entries("person", "u1"))), 3, 0)
	res = e.ask(0, route, token)
	if wantRefused(t, relayed(res), 3); string(res.RawBody) != `{"message":"common.tooOften"}` || res.Statuses[0].Code != rls.RateLimitResponse_OVER_LIMIT {
		t.Errorf("got %v, want the policy's refusal", res)
	}
	wantAllowed(t, relayed(e.ask(0, route)), 3, 2)
	g.wantMetric(4, "weir_decisions_total")

	for _, bad := range [][]string{{"category", "nope"}, {"remote_address", "somewhere"}} {
		if _, err := e.try(0, entries(bad...)); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%q: got %v, want InvalidArgument", bad, err)
		}
	}
	wantUntouched(t, relayed(e.ask(0, entries("generic_key", "x"))))
	g.WaitFor("no descriptor entry that weir knows")
}

// withHits returns a descriptor of the person u1 that states its hits.
func withHits(hits uint64, negative bool, more ...string) *descriptors.RateLimitDescriptor {
	d := entries(append(more, "person", "u1")...)
	d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(hits), negative
	return d
}

func TestEnvoyHits(t *testing.T) {
	t.Parallel()
	e := start(t, setup{policy: limited("10/hour", "routes: [{match: /export, category: default, cost: 3}]"), args: grpcArgs}).envoy()
	wantAllowed(t, relayed(e.ask(5, withHits(2, false))), 10, 8)
	wantAllowed(t, relayed(e.ask(5, withHits(0, false))), 10, 8)
	wantUntouched(t, relayed(e.ask(5, withHits(2, true))))
	wantAllowed(t, relayed(e.ask(1, entries("person", "u1", "method", "GET", "path", "/export"))), 10, 5)
	if res := e.ask(0, withHits(math.MaxUint64, false)); res.OverallCode != rls.RateLimitResponse_OVER_LIMIT || relayed(res).header.Get("Retry-After") != "" {
		t.Errorf("got %v, want over the limit with no wait", res)
	}
	wantAllowed(t, relayed(e.ask(5, entries("person", "u1"))), 10, 0)
	wantRefused(t, relayed(e.ask(0, withHits(0, false))), 10)
}

func TestEnvoyHitsBelongToEachDescriptor(t *testing.T) {
	t.Parallel()
	e := start(t, setup{policy: limited("12/hour", "routes: [{match: /export, category: default, cost: 3}]"), args: grpcArgs}).envoy()
	ordinary := entries("method", "GET")
	wantAllowed(t, relayed(e.ask(0, ordinary, withHits(0, false))), 12, 11)
	wantAllowed(t, relayed(e.ask(0, withHits(9, true), ordinary)), 12, 10)
	wantAllowed(t, relayed(e.ask(0, entries("path", "/export"), withHits(0, false))), 12, 7)
	wantAllowed(t, relayed(e.ask(0, ordinary, withHits(2, false))), 12, 5)
	wantAllowed(t, relayed(e.ask(5, ordinary, withHits(2, false))), 12, 0)
	wantRefused(t, relayed(e.ask(0, ordinary, withHits(0, false))), 12)
	wantRefused(t, relayed(e.ask(0, ordinary, withHits(9, true))), 12)
}

func TestEnvoyHitsBeyond32Bits(t *testing.T) {
	t.Parallel()
	const policy = `version: 1
categories: {default: {limit: 10000000000/year}, most: {limit: 1000000000000/year}, bytes: {limit: unlimited}}
budgets: {sent: {limit: 10000000000/year, categories: [bytes], settle: {reserve: 0}}}
`
	e := start(t, setup{policy: policy, args: grpcArgs}).envoy()
	wantAllowed(t, relayed(e.ask(0, withHits(9e9, false))), 1e10, 1e9)
	wantStatus(t, relayed(e.ask(0, withHits(math.MaxUint64, false, "category", "most"))), http.StatusTooManyRequests)

	bytes := entries("person", "u1", "category", "bytes")
	e.ask(0, bytes, withHits(9e9, false, "settle", "1"))
	e.ask(0, bytes, withHits(1e9-1, false, "settle", "1"))
	e.ask(0, bytes, withHits(0, false, "settle", "1"))
	wantStatus(t, relayed(e.ask(0, bytes)), http.StatusOK)
	e.ask(0, bytes, withHits(1, false, "settle", "1"))
	wantStatus(t, relayed(e.ask(0, bytes)), http.StatusTooManyRequests)
}

func TestEnvoyIsAskedToConnectAgain(t *testing.T) {
	t.Parallel()
	e := start(t, setup{policy: limited("1/hour"), args: append(grpcArgs, "--grpc-max-connection-age", "100ms")}).envoy()
	from := map[string]bool{}
	testenv.Eventually(t, "a second connection", func() bool {
		var p peer.Peer
		if _, err := health.NewHealthClient(e.conn).Check(t.Context(), &health.HealthCheckRequest{}, grpc.Peer(&p)); err == nil {
			from[p.LocalAddr.String()] = true
		}
		return len(from) > 1
	})
}

func TestEnvoyShadowShowsOnlyInMetadata(t *testing.T) {
	t.Parallel()
	e := start(t, setup{policy: limited("1/hour", "mode: shadow"), args: grpcArgs}).envoy()
	for _, want := range []string{"allowed", "would_refuse"} {
		res := e.ask(0, entries("person", "u1"))
		if wantUntouched(t, relayed(res)); res.Statuses[0].CurrentLimit != nil || res.DynamicMetadata.AsMap()["outcome"] != want {
			t.Errorf("got %v, want the outcome %s and no limit", res, want)
		}
	}
}

func TestEnvoyHealthAndStrangers(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1/hour"), args: slices.Concat(grpcArgs, checkArgs, []string{"--drain-delay", "3s"})})
	e := g.envoy()
	serving := func(name string) (bool, error) {
		res, err := health.NewHealthClient(e.conn).Check(t.Context(), &health.HealthCheckRequest{Service: name})
		return res.GetStatus() == health.HealthCheckResponse_SERVING, err
	}
	for _, name := range []string{"", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"} {
		if ok, err := serving(name); !ok {
			t.Fatalf("%q is not serving: %v", name, err)
		}
	}
	g.reload(limited("1/hour", "check_from: [192.0.2.1]"))
	_, healthErr := serving("")
	if _, err := e.try(0, entries("person", "u1")); status.Code(err) != codes.PermissionDenied || status.Code(healthErr) != codes.PermissionDenied {
		t.Errorf("a stranger got %v and %v, want PermissionDenied", err, healthErr)
	}
	g.reload(limited("1/hour"))
	g.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "health to fail while draining", func() bool { ok, err := serving("ratelimit"); return !ok && err == nil })
	wantStatus(t, g.do("GET", "http://"+g.listener("check"), "/healthcheck"), http.StatusInternalServerError)
}

// rawCall sends bytes as they are, as Envoy does and Go's protobuf will not.
type rawCall struct{ encoding.CodecV2 }

func (c rawCall) Marshal(v any) (mem.BufferSlice, error) {
	wire, err := proto.Marshal(v.(proto.Message))
	return mem.BufferSlice{mem.SliceBuffer(bytes.ReplaceAll(wire, []byte("~"), []byte{0xe9}))}, err
}

func TestEnvoyValueThatIsNotUTF8(t *testing.T) {
	t.Parallel()
	e := start(t, setup{policy: limited("1/hour"), args: grpcArgs}).envoy()
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		call := &rls.RateLimitRequest{Domain: "w~", Descriptors: []*descriptors.RateLimitDescriptor{entries("person", "u~", "origin", "https://caf~.example", "path", "/~", "~", "x")}}
		res, err := rls.NewRateLimitServiceClient(e.conn).ShouldRateLimit(t.Context(), call, grpc.ForceCodecV2(rawCall{encoding.GetCodecV2("proto")}))
		if err != nil {
			t.Fatal(err)
		}
		wantStatus(t, relayed(res), want)
	}
}

func TestEnvoyIsAnsweredBeforeItsDeadline(t *testing.T) {
	t.Parallel()
	provider := identitytest.NewProvider(t)
	provider.Hang()
	policy := limited("1/hour", "identity: [{introspection: {url: "+provider.IntrospectionURL+", person: sub, timeout: 20s}}]")
	e := start(t, setup{policy: policy, args: grpcArgs}).envoy()
	wantAllowed(t, relayed(e.ask(0, entries("remote_address", "203.0.113.7"))), 1, 0)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	res, err := rls.NewRateLimitServiceClient(e.conn).ShouldRateLimit(ctx, &rls.RateLimitRequest{
		Descriptors: []*descriptors.RateLimitDescriptor{entries("remote_address", "203.0.113.7", "authorization", "Bearer new")},
	})
	if err != nil {
		t.Fatal(err)
	}
	wantRefused(t, relayed(res), 1)
}

func TestEnvoyCallsThatDoNotMeanWhatTheySeemTo(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: "version: 1\ncategories: {default: {limit: 1000/hour}, a: {limit: 5/10 seconds}}", args: grpcArgs})
	e := g.envoy()
	limit := e.ask(0, entries("category", "a"), entries("category", "default")).Statuses[0].CurrentLimit
	if limit.Unit != rls.RateLimitResponse_RateLimit_SECOND || limit.UnitMultiplier.GetValue() != 10 {
		t.Errorf("5/10 seconds is %v", limit)
	}
	g.WaitFor("two categories", "named budget")
	g.WaitFor("nothing that names a caller", "remote_address")

	for _, network := range []string{"203.0.113.0/24", "198.51.100.0/24", "2001:db8::/48"} {
		wantAllowed(t, relayed(e.ask(0, entries("masked_remote_address", network))), 1000, 999)
	}
	before := entries("person", "u1")
	before.HitsAddend = wrapperspb.UInt64(0)
	e.ask(0, before)
	e.ask(600, entries("person", "u1"))
	g.WaitFor("reports others later", "settle")
	e.ask(600, entries("person", "u1", "settle", "1"))
	g.WaitFor("meets no settled budget")
}
