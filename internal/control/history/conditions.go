package history

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/envoyconf"
)

// What a Watch sees depends on more than its own limits: on the budgets that refuse requests
// before it counts them, on the routes and their costs, and on how callers are told apart.
// Those are its conditions. A change to one starts its review again, and a change to the rest
// of the policy does not.

func digest(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// surroundings are the parts of one policy that conditions are made of.
type surroundings struct {
	file *config.File
	// These are digests. The overrides can be very many, so they are read once for all watches.
	addresses, identity string
	lifted              string            // who is blocked or exempt
	tiers               string            // who has which tier
	overridden          map[string]string // who has other limits, by budget
}

func newSurroundings(file *config.File) *surroundings {
	p := &file.Policy
	s := &surroundings{file: file, tiers: digest(fmt.Sprintf("%q", p.Assign)), overridden: map[string]string{}}
	s.addresses = digest(fmt.Sprint(p.TrustedProxies, p.IPv6Prefix), p.ClientAddressHeader)
	for _, source := range file.Identity {
		names := source.Names()
		s.identity = digest(s.identity, fmt.Sprint(source.APIKey != nil), names.Application, names.Person, names.Tier, names.Values.String())
	}
	for _, o := range p.Overrides {
		whom := fmt.Sprintf("%q %q %v %v %d", o.Application, o.Person, o.Address, o.Values, o.Until.Unix())
		if o.Block || o.Exempt {
			s.lifted = digest(s.lifted, whom, fmt.Sprint(o.Block))
		}
		if o.Tier != "" || o.MonthStarts != 0 {
			s.tiers = digest(s.tiers, whom, o.Tier, fmt.Sprint(o.MonthStarts))
		}
		for name, limit := range o.Limits {
			s.overridden[name] = digest(s.overridden[name], whom, limit)
		}
	}
	return s
}

// conditionsOf returns a digest of w's. Each of Envoy's rules counts alone, and has none.
func (s *surroundings) conditionsOf(w Watch) string {
	if strings.HasPrefix(w.Budget, envoyconf.Prefix) {
		return ""
	}
	parts := []string{s.addresses, s.lifted}
	if !w.IsResource() {
		parts = append(parts, s.counting(w.Of))
	}
	if w.Category != Edge { // which comes before identity and routes
		parts = append(parts, s.identity, s.routesTo(w))
	}
	// A neighbour's mode is left out: enforcing one review leaves the others standing.
	for i := range s.file.Budgets {
		if other := &s.file.Budgets[i]; w.comesAfter(other) {
			parts = append(parts, limitsDigest(other, false), s.counting(other))
		}
	}
	return digest(parts...)
}

// counting describes what besides its limits decides whom a budget refuses.
func (s *surroundings) counting(b *weir.BudgetInfo) string {
	parts := []string{b.Name, b.Wait.String(), string(b.WhenMissing), s.overridden[b.Name]}
	hasQuota := len(b.QuotaPeriods) > 0
	if hasQuota {
		parts = append(parts, s.file.Policy.Timezone)
	}
	if hasQuota || len(b.Tiers)+len(b.Trial.Tiers) > 0 {
		parts = append(parts, s.tiers)
	}
	if b.Kind == weir.CategoryBudget {
		required, _ := s.file.IdentityRequired(b.Name)
		parts = append(parts, fmt.Sprint(required))
	}
	return digest(parts...)
}

// routesTo describes those that lead to w, and those that take requests which otherwise could.
func (s *surroundings) routesTo(w Watch) string {
	leadsTo := func(r weir.Route) bool {
		if w.IsResource() {
			return orDefault(r.Resource) == w.Resource
		}
		categories := CategoriesOf(w.Of)
		return !r.Exempt && (len(categories) == 0 || slices.Contains(categories, orDefault(r.Category)))
	}
	var parts []string
	needed := 0
	for _, r := range slices.Concat(s.file.Policy.Routes, []weir.Route{{}}) { // the last is for what matches none
		parts = append(parts, r.Match)
		if leadsTo(r) {
			parts = append(parts, fmt.Sprint(orDefault(r.Category), r.Exempt, max(r.Cost, 1)))
			needed = len(parts)
		}
	}
	return digest(parts[:needed]...)
}

func orDefault(name string) string { return cmp.Or(name, "default") }

// comesAfter reports whether w goes uncharged for a request that other refuses, or in shadow would.
func (w Watch) comesAfter(other *weir.BudgetInfo) bool {
	switch own := w.Of; {
	case w.IsResource():
		return other.Mode == weir.Enforce
	case other.Mode == weir.Off || own.Kind == weir.EdgeBudget || SeriesOf(other) == SeriesOf(own):
		return false
	case other.Kind == weir.EdgeBudget:
		return true
	case own.Mode == weir.Enforce && other.Mode == weir.Shadow: // the trial of an enforced budget waits only for enforced ones
		return false
	}
	a, b := CategoriesOf(w.Of), CategoriesOf(other)
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// CategoriesOf returns those whose requests meet b, or none for all.
func CategoriesOf(b *weir.BudgetInfo) []string {
	if b.Kind == weir.CategoryBudget {
		return []string{b.Name}
	}
	return b.Categories
}
