package node

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/identity"
)

// A Snapshot is one policy and everything made from it. It never changes.
// Successive snapshots share what principals have spent.
type Snapshot struct {
	File     *config.File
	Limiter  *weir.Limiter
	LoadedAt time.Time
	// AddressHeader is the policy's client_address_header, in canonical form.
	AddressHeader string
	// IdentityHeaders are the headers that the identity sources read, in
	// canonical form.
	IdentityHeaders []string

	own      *weir.Limiter                       // of the routes that weir serves itself
	observe  func(weir.Decision, weir.Principal) // may be nil
	identity *identity.Resolver
	counters *decisionCounters
	enforces bool
}

func newSnapshot(file *config.File, limiter, own *weir.Limiter, resolver *identity.Resolver, m *metrics) *Snapshot {
	return &Snapshot{
		File:            file,
		Limiter:         limiter,
		AddressHeader:   http.CanonicalHeaderKey(cmp.Or(file.Policy.ClientAddressHeader, "X-Forwarded-For")),
		IdentityHeaders: identityHeaders(file.Identity),
		LoadedAt:        time.Now(),
		own:             own,
		identity:        resolver,
		counters:        newDecisionCounters(m.decisions, file),
		enforces:        enforces(&file.Policy),
	}
}

// StripForged removes from h the identity headers that peer may not set. A
// policy that enforces nothing removes nothing, so that putting weir in front
// of an API in shadow cannot break it.
func (s *Snapshot) StripForged(peer netip.Addr, h http.Header) {
	if s.enforces {
		s.identity.StripForged(peer, h)
	}
}

// enforces reports whether the edge or any category of p is enforced.
func enforces(p *weir.Policy) bool {
	enforced := func(own weir.Mode) bool { return cmp.Or(own, p.Mode, weir.Enforce) == weir.Enforce }
	if p.Edge.Limit != "" && enforced(p.Edge.Mode) {
		return true
	}
	for _, c := range p.Categories {
		if enforced(c.Mode) {
			return true
		}
	}
	return false
}

func identityHeaders(sources []config.Source) []string {
	var names []string
	add := func(name string) {
		if name = http.CanonicalHeaderKey(name); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, s := range sources {
		switch {
		case s.Header != nil:
			add(s.Header.Application)
			add(s.Header.Person)
			add(s.Header.Tier)
		case s.APIKey != nil:
			add(s.APIKey.Header)
		default:
			add("Authorization")
		}
	}
	return names
}
