package envoy

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/node"
)

func TestFloodOfDescriptorsLeavesThePolicyItsRoom(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(rules, []byte("domain: api\ndescriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 1}}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	policy, _ := config.FromLimit("1/hour", "", 0)
	n, err := node.New(node.Options{Policy: policy, EnvoyConfig: rules, MaxPrincipals: 80})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	service := NewService(n, Options{})
	for i := range 500 {
		// Each is over its limit at once, and so cannot be forgotten.
		entries := []*descriptors.RateLimitDescriptor_Entry{{Key: "user", Value: strconv.Itoa(i)}}
		if _, err := service.ShouldRateLimit(t.Context(), &rls.RateLimitRequest{Domain: "api", HitsAddend: 2, Descriptors: []*descriptors.RateLimitDescriptor{{Entries: entries}}}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 10 {
		if d, _ := n.Snapshot().Limiter.Decide(t.Context(), weir.Request{Person: strconv.Itoa(i)}); !d.Allowed {
			t.Errorf("caller %d shares a count with another", i)
		}
	}
}
