package envoy

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/serve/node"
)

// decideByRules answers a call as envoyproxy/ratelimit would. domain is nil if the files lack it.
func (s *Service) decideByRules(ctx context.Context, snapshot *node.Snapshot, domain *envoyconf.Node, call *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	if call.GetDomain() == "" || len(call.GetDescriptors()) == 0 {
		return nil, status.Error(codes.InvalidArgument, "a call needs a domain and at least one descriptor")
	}
	began := time.Now()
	checks := make([]check, len(call.GetDescriptors()))
	if domain == nil {
		s.node.Misconfigured(peerOf(ctx), "Envoy names a domain that no file has, so nothing is limited", fmt.Sprintf("add a file for %.100q, or correct the filter's domain", call.GetDomain()))
	} else {
		var err error
		checks, err = matchRules(domain, call, s.opts.Shadow)
		if err == nil {
			err = s.counter.count(context.WithoutCancel(ctx), checks)
		}
		if err != nil {
			s.node.Misconfigured(peerOf(ctx), "Envoy sends a call that cannot be decided", err.Error())
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
	}

	res := &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK, Statuses: make([]*rls.RateLimitResponse_DescriptorStatus, len(checks))}
	for i := range checks {
		res.Statuses[i] = checks[i].status()
	}
	refusing := refusers(checks)
	outcome := weir.Allowed
	switch {
	case len(refusing) > 0 && !s.opts.Shadow:
		res.OverallCode, outcome = rls.RateLimitResponse_OVER_LIMIT, weir.Refused
		if wait := waitFor(refusing); wait > 0 {
			res.ResponseHeadersToAdd = []*core.HeaderValue{{Key: "Retry-After", Value: seconds(wait)}}
		}
	case slices.ContainsFunc(checks, func(c check) bool { return c.over && c.rule.Shadow }):
		outcome = weir.WouldRefuse
	}
	if s.opts.Headers != nil {
		res.ResponseHeadersToAdd = append(res.ResponseHeadersToAdd, limitHeaders(s.opts.Headers, checks)...)
	}
	res.DynamicMetadata = rulesMetadata(call, checks)
	if domain != nil {
		s.node.TimeDecision(began)
		snapshot.Record(recordOf(domain, call, checks, outcome))
	}
	return res, nil
}

// refuses reports whether c's own code is OVER_LIMIT. With everything in shadow, as in
// the service, only the overall code is changed.
func (c *check) refuses() bool { return c.over && !c.rule.OwnShadow }

func (c *check) status() *rls.RateLimitResponse_DescriptorStatus {
	state := &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
	switch {
	case c.limited():
		state.CurrentLimit = currentLimit(c.rule.Count, c.rule.Unit)
		state.CurrentLimit.Name, state.LimitRemaining, state.DurationUntilReset = c.rule.Name, c.remaining, durationpb.New(c.reset)
	case c.rule != nil:
		state.LimitRemaining = math.MaxUint32
	}
	if c.refuses() {
		state.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	return state
}

// refusers returns the checks that refuse the call. Those in quota_mode do so only all together.
func refusers(checks []check) (all []*check) {
	quotaLeft := slices.ContainsFunc(checks, func(c check) bool { return c.limited() && c.rule.QuotaMode && !c.refuses() })
	for i := range checks {
		if c := &checks[i]; c.refuses() && (!c.rule.QuotaMode || !quotaLeft) {
			all = append(all, c)
		}
	}
	return all
}

// waitFor returns how long until a call that these refuse would pass, or 0 if it never would.
func waitFor(refusing []*check) (wait time.Duration) {
	const never = math.MaxInt64
	quotas, firstQuota := false, time.Duration(never)
	for _, c := range refusing {
		own := c.reset
		if c.hits > int64(c.rule.Count) {
			own = never
		}
		if c.rule.QuotaMode {
			quotas, firstQuota = true, min(firstQuota, own)
		} else {
			wait = max(wait, own)
		}
	}
	if quotas {
		wait = max(wait, firstQuota)
	}
	if wait == never {
		return 0
	}
	return wait
}

func seconds(d time.Duration) string { return strconv.FormatInt(int64(d/time.Second), 10) }

// limitHeaders describe the last descriptor that is over, or else the first with the least remaining.
func limitHeaders(names []string, checks []check) []*core.HeaderValue {
	var shown *check
	least := uint32(math.MaxUint32) // which means unlimited
	for i := range checks {
		c := &checks[i]
		if c.limited() && (c.remaining < least || c.refuses() && !c.rule.QuotaMode) {
			shown, least = c, c.remaining
		}
	}
	if shown == nil {
		return nil
	}
	return []*core.HeaderValue{
		{Key: names[0], Value: fmt.Sprint(shown.rule.Count)},
		{Key: names[1], Value: fmt.Sprint(shown.remaining)},
		{Key: names[2], Value: seconds(shown.reset)},
	}
}

// rulesMetadata has the metadata of the rules that passed, or is nil if they have none.
func rulesMetadata(call *rls.RateLimitRequest, checks []check) *structpb.Struct {
	var merged map[string]any
	for _, c := range checks {
		if c.limited() && len(c.rule.Metadata) > 0 && !c.refuses() {
			merged = merge(merged, c.rule.Metadata)
		}
	}
	if merged == nil {
		return nil
	}
	all, _ := structpb.NewStruct(map[string]any{"domain": call.GetDomain(), "metadata": merged}) // they are YAML's plain values
	return all
}

// merge returns the fields of both, at every level, and the first's where they differ.
func merge(first, second map[string]any) map[string]any {
	both := maps.Clone(second)
	for name, value := range first {
		own, isFields := value.(map[string]any)
		if other, alsoFields := second[name].(map[string]any); isFields && alsoFields {
			value = merge(own, other)
		}
		both[name] = value
	}
	return both
}

// recordOf describes a call under its domain, and each descriptor under its rule.
func recordOf(domain *envoyconf.Node, call *rls.RateLimitRequest, checks []check, outcome weir.Outcome) *weir.Record {
	r := &weir.Record{Kind: weir.EnvoyCall, Time: time.Now()}
	r.Decision = weir.Decision{Allowed: outcome != weir.Refused, Outcome: outcome, Category: envoyconf.Prefix + call.GetDomain()}
	for i, c := range checks {
		if c.rule == nil || c.hits < 0 {
			continue
		}
		r.Decision.Cost = max(r.Decision.Cost, int(min(c.hits, math.MaxInt)))
		rule := weir.BudgetRecord{BudgetCheck: weir.BudgetCheck{Budget: envoyconf.Prefix + c.rule.Path, Limit: weir.Allowed}, Kind: weir.NamedBudget}
		if c.over {
			rule.Limit, rule.Key = weir.Refused, keyOf(domain, call.GetDescriptors()[i].GetEntries())
			if c.rule.Shadow {
				rule.Limit = weir.WouldRefuse
			}
		}
		if rule.Limit == outcome && outcome != weir.Allowed {
			r.Decision.By, r.Decision.Budget = weir.ByLimit, rule.Budget
		}
		r.Budgets = append(r.Budgets, rule)
	}
	return r
}

// keyOf describes a descriptor for people to read.
func keyOf(domain *envoyconf.Node, entries []*descriptors.RateLimitDescriptor_Entry) weir.Key {
	var words []string
	envoyconf.Match(domain, entries, func(key, value string, shown bool) {
		if !shown { // it may be a credential
			value = keypart.Hash(value)
		}
		words = append(words, key+"="+value)
	})
	return weir.Key{Values: weir.NewValues("descriptor", strings.Join(words, " "))}
}
