package envoy

import (
	"os"
	"path/filepath"
	"testing"

	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	types "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/serve/node"
)

func TestADescriptorsOwnLimitIsInShadowWithTheRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.yaml")
	if err := os.WriteFile(path, []byte("domain: shop\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var record weir.Record
	n, err := node.New(node.Options{EnvoyConfig: path, EnvoyShadow: true, Ledger: func(r *weir.Record) { record = *r }})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()

	res, err := NewService(n, Options{Shadow: true}).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
		Domain: "shop", HitsAddend: 2,
		Descriptors: []*descriptors.RateLimitDescriptor{{
			Entries: []*descriptors.RateLimitDescriptor_Entry{{Key: "user", Value: "a"}},
			Limit:   &descriptors.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 1, Unit: types.RateLimitUnit_HOUR},
		}},
	})
	if err != nil || res.OverallCode != rls.RateLimitResponse_OK {
		t.Fatalf("got %v and the error %v, want OK", res, err)
	}
	if call, rule := record.Decision.Outcome, record.Budgets[0].Limit; call != weir.WouldRefuse || rule != weir.WouldRefuse {
		t.Errorf("the call is recorded as %v and its limit as %v, want would_refuse for both", call, rule)
	}
}
