//go:build !race || lint

package weir_test

import (
	"testing"

	"github.com/weir/weir"
)

func TestDecideAllocatesNothing(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
		g := rigOf(t, weir.Policy{
			Algorithm: a, Edge: weir.Edge{Limit: "20/second"},
			Categories: categories{"read": {Limit: "5/second;60/minute", Trial: weir.Trial{Limit: "30/minute"}}},
			Assign:     map[string][]weir.Assignee{"verified": {{Application: "acme"}}},
			Routes:     []weir.Route{{Match: "GET /v1/**", Category: "read"}},
		})
		r := weir.Request{Application: "acme", Person: "u1", Address: fromAddress.Address, Method: "GET", Path: "/v1/things/7"}
		ctx, seen := t.Context(), [4]int{}
		// One run of many decisions, because AllocsPerRun rounds its mean down.
		allocs := testing.AllocsPerRun(1, func() {
			for range 10_000 {
				g.clock.Add(40)
				d, _ := g.Decide(ctx, r)
				seen[d.Outcome]++
			}
		})
		expect(t, "allocations", allocs, 0)
		expect(t, "every outcome came up", min(seen[weir.Allowed], seen[weir.Refused], seen[weir.WouldRefuse]) > 0, true)
	})
}
