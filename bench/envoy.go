package main

import (
	"context"
	"math/rand/v2"

	descriptor "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func envoySuite() []contest {
	// A decision that Redis did not make is refused, and ends the run.
	const policy = "on_store_failure: refuse\ncategories: {default: {limit: 1000000/second;100000000/minute}}\n"
	return []contest{{
		title: "Envoy's service, 64 callers over 10,000 principals", unit: "calls a second",
		ours:  []entrant{envoyCallers("weir on Redis", startNode("--grpc-listen", policy, "--redis", "redis://"+startRedis(), "--redis-timeout", "5s").addr)},
		peers: []entrant{envoyCallers("weir in memory", startNode("--grpc-listen", policy).addr)},
	}}
}

func envoyCallers(name, addr string) entrant {
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	stops = append(stops, func() { _ = conn.Close() })
	client := rls.NewRateLimitServiceClient(conn)
	_, people := shuffledKeys(redisKeys)
	calls := make([]*rls.RateLimitRequest, len(people))
	for i, person := range people {
		calls[i] = &rls.RateLimitRequest{Domain: "api", Descriptors: []*descriptor.RateLimitDescriptor{{Entries: []*descriptor.RateLimitDescriptor_Entry{
			{Key: "method", Value: "GET"}, {Key: "path", Value: "/v1/items/7"}, {Key: "person", Value: person},
		}}}}
	}
	return entrant{name, func() float64 {
		return 1e9 / timeBatches(64, *loadTime, func(_, _ int) {
			if must(client.ShouldRateLimit(context.Background(), calls[rand.IntN(len(calls))])).GetOverallCode() != rls.RateLimitResponse_OK {
				panic(name + " refused a call")
			}
		})
	}}
}
