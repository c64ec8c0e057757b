package envoy

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/stores"
)

// The model is envoyproxy/ratelimit's rule. A descriptor is over if its count and its hits are above
// the limit. With STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT, if any is over, only those are charged.
func TestCounterAgreesWithTheService(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := &counter{
			stores:  stores.Open(nil, stores.Options{Now: func() time.Time { return time.Unix(2e9, 0) }}),
			opts:    Options{AllOrNothing: rapid.Bool().Draw(t, "all or nothing")},
			budgets: map[algorithm.Rule]*store.Budget{},
		}
		limits := rapid.SliceOfN(rapid.Int64Range(0, 12), 1, 40).Draw(t, "limits")
		counts := make([]int64, len(limits))
		for range 12 {
			keys := rapid.SliceOfNDistinct(rapid.IntRange(0, len(limits)-1), 1, len(limits), rapid.ID).Draw(t, "keys")
			checks, over := make([]check, len(keys)), make([]bool, len(keys))
			for i, k := range keys {
				rule := &envoyconf.Rule{Count: uint32(limits[k]), Unit: time.Hour}
				checks[i] = check{rule: rule, key: []byte{byte(k)}, hits: rapid.Int64Range(0, 5).Draw(t, "hits")}
				over[i] = counts[k]+checks[i].hits > limits[k]
			}
			if err := n.count(t.Context(), checks); err != nil {
				t.Fatal(err)
			}
			for i, k := range keys {
				if !n.opts.AllOrNothing || over[i] || !slices.Contains(over, true) {
					counts[k] += checks[i].hits
				}
				if c := checks[i]; c.over != over[i] || int64(c.remaining) != max(limits[k]-counts[k], 0) {
					t.Fatalf("key %d has spent %d of %d, and over is %t: got %+v", k, counts[k], limits[k], over[i], c)
				}
			}
		}
	})
}
