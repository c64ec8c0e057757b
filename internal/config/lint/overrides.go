package lint

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/plan"
)

// maxOverridesCompared bounds the work on a file in which many overrides name
// the same callers, which is quadratic. Any other needs a few for each override.
const maxOverridesCompared = 3_000_000

// overrides warns of those that can never take effect, or have a part that cannot.
func (w *warner) overrides() {
	r := &ranking{file: w.file}
	for i := 0; i < len(w.file.Policy.Overrides) && !w.full(); i++ {
		o := &w.file.Policy.Overrides[i]
		v := w.root.At("overrides", strconv.Itoa(i))
		w.callers(v, o)
		for _, name := range slices.Sorted(maps.Keys(o.Limits)) {
			if b := w.file.Budget(name); b != nil && b.Mode == weir.Off && w.file.Policy.Mode != weir.Off {
				w.warnf(v.At("limits", name), "these limits cannot apply, because the mode of %s is off: turn it on, or remove them", yamldoc.Quote(name))
			}
		}
		switch {
		case !o.Until.IsZero() && o.Until.Before(time.Now()):
			w.warnf(v.At("until"), "this override ended at %s: remove it", o.Until.Format(time.RFC3339))
		case !o.Block: // nothing beats a block
			w.beaten(v, r, i)
		}
	}
}

// callers warns of a name that the file's identity sources, if it has any, never give.
func (w *warner) callers(v *yamldoc.Value, o *weir.Override) {
	for name := range o.Values.All() {
		w.value(v, name)
	}
	if len(w.file.Identity) == 0 {
		return
	}
	const fault = "no identity source gives %s, so this applies only through /v1/decide or Envoy: name what the sources give, or add it to one"
	if o.Application != "" && !slices.ContainsFunc(w.file.Identity, func(s config.Source) bool { return s.APIKey != nil || s.Names().Application != "" }) {
		w.warnf(v.At("application"), fault, "an application")
	}
	if o.Person != "" && o.Person != o.Application && !slices.ContainsFunc(w.file.Identity, func(s config.Source) bool { return s.Names().Person != "" }) {
		w.warnf(v.At("person"), fault, "a person")
	}
}

// beaten warns of what other overrides always win over.
func (w *warner) beaten(v *yamldoc.Value, r *ranking, i int) {
	o := &w.file.Policy.Overrides[i]
	if r.winner(i, func(*weir.Override) bool { return true }) < 0 {
		return
	}
	line := func(winner int) int { return w.root.At("overrides", strconv.Itoa(winner)).Line }
	const covered = "this %s cannot apply, because the %s on line %d covers its callers%s and always wins: narrow that, or remove this"
	if by := r.winner(i, func(other *weir.Override) bool { return other.Block }); by >= 0 {
		w.warnf(v, covered, nameOf(o), "block", line(by), r.aside(i, by))
		return
	}
	if o.Exempt {
		return
	}
	if by := r.winner(i, func(other *weir.Override) bool { return other.Block || other.Exempt }); by >= 0 {
		w.warnf(v, covered, nameOf(o), nameOf(&w.file.Policy.Overrides[by]), line(by), r.aside(i, by))
		return
	}
	if o.Tier != "" {
		if by := r.winner(i, func(other *weir.Override) bool { return other.Tier != "" }); by >= 0 {
			w.warnf(v.At("tier"), "this tier cannot apply, because the override on line %d gives the same callers%s a tier, and wins: keep one", line(by), r.aside(i, by))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Limits)) {
		if by := r.winnerOfLimits(i, w.file.Budget(name)); by >= 0 {
			w.warnf(v.At("limits", name), "these limits cannot apply, because the override on line %d replaces them for the same callers%s, and wins: keep one", line(by), r.aside(i, by))
		}
	}
}

func nameOf(o *weir.Override) string {
	switch {
	case o.Block:
		return "block"
	case o.Exempt:
		return "exemption"
	}
	return "override"
}

// A ranking asks the engine which of a file's overrides win over which.
type ranking struct {
	file     *config.File
	limiter  *weir.Limiter // made when it is first needed
	compared int
}

// winner returns one of the overrides that between them come before override i for all of
// its callers, for as long as it lasts. It considers those that matter, and returns -1 if
// they leave any caller to i.
func (r *ranking) winner(i int, matters func(*weir.Override) bool) int {
	all := r.file.Policy.Overrides
	if r.limiter == nil && len(all) > 1 {
		r.limiter, _ = weir.New(weir.Options{Policy: r.file.Policy, MaxPrincipals: 1}) // the file has been checked
	}
	if r.limiter == nil {
		return -1
	}
	o := &all[i]
	network := r.networkOf(o)
	// A caller with no more than o names meets only the overrides that all of o's callers do,
	// but for its address. So that moves through o's range, from one winner to the next.
	caller := weir.Request{Application: o.Application, Person: o.Person, Values: o.Values, Address: network.Addr()}
	for r.compared < maxOverridesCompared {
		e, _ := r.limiter.Explain(caller) // it fails only for a category that is not known
		r.compared += 1 + len(e.Overrides)
		ahead := e.Overrides[:max(slices.Index(e.Overrides, i), 0)]
		slices.Reverse(ahead) // the widest first
		found := slices.IndexFunc(ahead, func(j int) bool { return matters(&all[j]) && outlasts(&all[j], o) })
		if found < 0 {
			break
		}
		covered := r.networkOf(&all[ahead[found]])
		if !covered.IsValid() {
			return ahead[found]
		}
		caller.Address = addressAfter(covered)
		if !network.Contains(caller.Address) {
			return ahead[found]
		}
	}
	return -1
}

// winnerOfLimits is winner for every kind of limit that override i gives to b.
func (r *ranking) winnerOfLimits(i int, b *weir.BudgetInfo) int {
	by := -1
	if b == nil {
		return by
	}
	withoutTier := weir.Override{Limits: r.file.Policy.Overrides[i].Limits}
	for _, kind := range config.KindsReplaced(withoutTier, b) {
		by = r.winner(i, func(other *weir.Override) bool { return slices.Contains(config.KindsReplaced(*other, b), kind) })
		if by < 0 {
			break
		}
	}
	return by
}

func outlasts(a, b *weir.Override) bool {
	return a.Until.IsZero() || !b.Until.IsZero() && !a.Until.Before(b.Until)
}

func (r *ranking) networkOf(o *weir.Override) netip.Prefix {
	return plan.Network(o.Address, r.limiter.Policy().IPv6Prefix)
}

// aside explains how a winner covers the callers of override i, if their addresses do not show it.
func (r *ranking) aside(i, winner int) string {
	o, other := &r.file.Policy.Overrides[i], &r.file.Policy.Overrides[winner]
	switch {
	case r.networkOf(other).Bits() > r.networkOf(o).Bits():
		return " (with those for the rest of the range)"
	case o.Address.Addr().Is6() && other.Address.Addr().Is6() && !o.Address.Overlaps(other.Address):
		return " (an IPv6 address stands for its whole ipv6_prefix)"
	}
	return ""
}

// addressAfter returns the first address beyond a network, or the zero Addr if there is none.
func addressAfter(network netip.Prefix) netip.Addr {
	bytes := network.Addr().AsSlice()
	for bit := network.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last.Next()
}
