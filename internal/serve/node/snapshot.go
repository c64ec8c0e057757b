package node

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/serve/identity"
	"github.com/weir/weir/internal/wire/clientaddr"
)

// A Snapshot is one policy and everything made from it. It never changes.
// Successive snapshots share what principals have spent.
type Snapshot struct {
	File     *config.File
	Limiter  *weir.Limiter
	LoadedAt time.Time
	// AddressHeader is the policy's client_address_header, in canonical form.
	AddressHeader string
	Identity      *identity.Resolver

	// Values are the names of those that budgets and overrides use.
	Values map[string]bool

	// CostSources are where the gateway finds each settled budget's real cost.
	CostSources map[string][]plan.Source
	// NeedFinish are the budgets that are settled or have a limit in flight.
	NeedFinish []string
	// Waiting are those that have a wait.
	Waiting []string
	// UpstreamHeaders are each resource's headers_env, with their values. They are secret.
	UpstreamHeaders map[string]http.Header

	node          *Node
	readingTokens []*weir.BudgetInfo
	observe       func(*weir.Record) // may be nil
	advisor       *clientaddr.Advisor
	counters      *decisionCounters
	enforces      bool
}

func (n *Node) newSnapshot(file *config.File, resolver *identity.Resolver) *Snapshot {
	s := &Snapshot{
		CostSources:   map[string][]plan.Source{},
		File:          file,
		AddressHeader: clientaddr.HeaderOf(&file.Policy),
		LoadedAt:      time.Now(),
		Identity:      resolver,
		advisor:       new(clientaddr.Advisor),
		counters:      newDecisionCounters(n.metrics, file),
		node:          n,
		enforces:      slices.ContainsFunc(file.Budgets, func(b weir.BudgetInfo) bool { return b.Mode == weir.Enforce && b.Limit != "" }),
	}
	for _, b := range file.Budgets {
		all := slices.Concat(slices.AppendSeq(slices.Collect(maps.Values(b.Limits)), maps.Values(b.Trials))...)
		if b.Mode != weir.Off && (b.Settle != nil || slices.ContainsFunc(all, func(l weir.Limit) bool { return l.Kind == weir.InFlight })) {
			s.NeedFinish = append(s.NeedFinish, b.Name)
		}
		if b.ReadsTokens {
			s.readingTokens = append(s.readingTokens, &b)
		}
		if b.Mode != weir.Off && b.Wait > 0 {
			s.Waiting = append(s.Waiting, b.Name)
		}
		for i := 0; b.Settle != nil && i < len(b.Settle.From); i++ {
			source, _ := plan.ParseSource(b.Settle.From[i]) // the engine has checked it
			s.CostSources[b.Name] = append(s.CostSources[b.Name], source)
		}
	}
	return s
}

// upstreamHeaders reads the variables that a policy's resources name. Its error shows no value.
func upstreamHeaders(file *config.File, getenv func(string) string) (map[string]http.Header, error) {
	all := map[string]http.Header{}
	for resource, settings := range file.Resources {
		for name, variable := range settings.HeadersEnv {
			value := strings.TrimSpace(getenv(variable))
			if value == "" || strings.ContainsFunc(value, unicode.IsControl) {
				return nil, fmt.Errorf("resources.%s.headers_env.%s: the variable %s is empty, or is not one line of text", resource, name, variable)
			}
			if all[resource] == nil {
				all[resource] = http.Header{}
			}
			all[resource].Set(name, value)
		}
	}
	return all, nil
}

// ReadsTokens reports whether a category's requests go to a language model. It is empty for those that have none.
func (s *Snapshot) ReadsTokens(category string) bool {
	return slices.ContainsFunc(s.readingTokens, func(b *weir.BudgetInfo) bool {
		return b.Categories == nil || slices.Contains(b.Categories, cmp.Or(category, plan.DefaultCategory))
	})
}

// Record gives a finished request to all that reads them: the ledger, the decision log, the
// metrics and the Observer. The Limiter calls it for every request that it decides.
func (s *Snapshot) Record(r *weir.Record) {
	if s.node.opts.Ledger != nil {
		s.node.opts.Ledger(r)
	}
	if s.node.decisions != nil {
		s.node.decisions.Add(r)
	}
	// A route that weir serves itself is no request to the API, so it is counted
	// only if the edge refuses it.
	if plan.BuiltIn(r.Decision.Category) {
		if r.Decision.Checks.Edge != weir.Refused {
			return
		}
		r = new(*r)
		r.Decision.Category = ""
	}
	if s.node.opts.Demand != nil && r.Kind != weir.EnvoyCall {
		s.node.opts.Demand.Record(r, cmp.Or(s.File.Policy.IPv6Prefix, plan.DefaultIPv6Prefix))
	}
	s.counters.count(r)
	if s.observe != nil {
		s.observe(r)
	}
}

// StripForged removes from h the identity headers that peer may not set. A
// policy that enforces nothing removes nothing, so that putting weir in front
// of an API in shadow cannot break it.
func (s *Snapshot) StripForged(peer netip.Addr, h http.Header) {
	if s.enforces {
		s.Identity.StripForged(peer, h)
	}
}
