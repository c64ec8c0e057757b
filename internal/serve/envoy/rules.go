package envoy

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// maxDescriptors fit in one query.
const maxDescriptors = 200

// A check is one descriptor of a call, under the rules of envoyproxy/ratelimit's files.
type check struct {
	rule *envoyconf.Rule // nil if it meets none
	key  []byte
	hits int64 // negative for a refund

	over      bool
	remaining uint32
	reset     time.Duration // in whole seconds
}

func (c *check) limited() bool { return c.rule != nil && c.rule.Unit != 0 }

// matchRules returns a check for each of a call's descriptors. shadow is for the limits that those bring.
func matchRules(domain *envoyconf.Node, call *rls.RateLimitRequest, shadow bool) ([]check, error) {
	if len(call.GetDescriptors()) > maxDescriptors {
		return nil, errors.New("a call can have at most 200 descriptors")
	}
	checks := make([]check, len(call.GetDescriptors()))
	var replaced []string
	for i, d := range call.GetDescriptors() {
		c, entries := &checks[i], make([]byte, 0, 128)
		add := func(key, value string, _ bool) {
			for _, text := range [...]string{key, value} {
				entries = append(binary.AppendUvarint(entries, uint64(len(text))), text...)
			}
		}
		if d.GetLimit() == nil {
			c.rule = envoyconf.Match(domain, d.GetEntries(), add)
		} else {
			c.rule = ruleOf(call.GetDomain(), d.GetLimit(), shadow)
			if c.rule.Unit <= 0 || c.rule.Unit > algorithm.MaxPeriod*time.Millisecond {
				return nil, errors.New("a descriptor's limit needs a unit, and a period of at most 366 days")
			}
			for _, e := range d.GetEntries() {
				add(e.GetKey(), e.GetValue(), false)
			}
		}
		if c.rule == nil {
			continue
		}
		replaced = append(replaced, c.rule.Replaces...)
		c.key = store.AppendPrincipal(nil, call.GetDomain(), string(binary.AppendUvarint(entries, uint64(c.rule.Unit))), netip.Addr{})
		c.hits = int64(max(call.GetHitsAddend(), 1))
		if d.GetHitsAddend() != nil {
			c.hits = int64(min(d.GetHitsAddend().GetValue(), algorithm.MaxQuota))
		}
		if d.GetIsNegativeHits() {
			c.hits = -c.hits
		}
	}
	for i := range checks {
		if c := &checks[i]; c.limited() && slices.Contains(replaced, c.rule.Name) {
			c.rule = nil
		}
	}
	return checks, nil
}

// ruleOf returns the rule that a descriptor brings with it, which has no Index.
func ruleOf(domain string, limit *descriptors.RateLimitDescriptor_RateLimitOverride, shadow bool) *envoyconf.Rule {
	unit := envoyconf.Units[strings.ToLower(limit.GetUnit().String())]
	multiple := min(time.Duration(max(limit.GetUnitMultiplier().GetValue(), 1)), 2*algorithm.MaxPeriod*time.Millisecond/max(unit, time.Second))
	return &envoyconf.Rule{Index: -1, Path: domain + " (override)", Count: limit.GetRequestsPerUnit(), Unit: unit * multiple, Shadow: shadow}
}
