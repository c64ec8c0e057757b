package lint

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/keypart"
)

// Below smallCount, the sliding counter's one extra request is a quarter of the
// limit or more.
const smallCount = 5

// capacity is the most that l lets through at one instant.
func capacity(l weir.Limit) int { return cmp.Or(l.Burst, l.Count) }

// budget checks the limits of every tier, and of the trial.
func (w *warner) budget(b *weir.BudgetInfo) {
	v := w.root.At(config.FieldOf(b)...)
	w.tiers(v, b, b.Limits, b.Limit, b.Tiers)
	w.tiers(v.At("trial"), b, b.Trials, b.Trial.Limit, b.Trial.Tiers)
}

func (w *warner) tiers(v *yamldoc.Value, b *weir.BudgetInfo, limits map[string][]weir.Limit, text string, tierTexts map[string]string) {
	w.limits(cmp.Or(v.ByName["limit"], v), b, limits[""], text)
	for _, tier := range slices.Sorted(maps.Keys(tierTexts)) {
		w.limits(v.At("tiers", tier), b, limits[tier], tierTexts[tier])
		if counts(limits[""]) && counts(limits[tier]) && !slices.EqualFunc(limits[""], limits[tier], samePeriod) {
			w.warnf(v.At("tiers", tier), "its periods differ from those of %s: a tier replaces all of the limits, and usage carries over a change of tier only where the period is the same, so give it the same periods", yamldoc.Quote(text))
		}
	}
}

func samePeriod(a, b weir.Limit) bool { return a.Period == b.Period && a.Kind == b.Kind }

// counts reports whether limits keep usage: they neither allow nor refuse everything.
func counts(limits []weir.Limit) bool {
	return len(limits) > 0 && !slices.ContainsFunc(limits, func(l weir.Limit) bool { return l.Count == 0 })
}

// nginxBurst matches either of the spellings that mark a burst as copied from nginx.
var nginxBurst = regexp.MustCompile(`(?i)burst\s*=|\dr/[sm]\s*burst`)

// limits checks one set of limits, which was written as text.
func (w *warner) limits(v *yamldoc.Value, b *weir.BudgetInfo, limits []weir.Limit, text string) {
	for _, l := range limits {
		if l.Kind == weir.InFlight {
			continue
		}
		if l.Kind == weir.PerPeriod && b.Algorithm == weir.SlidingWindowCounter && l.Count > 0 && l.Count < smallCount {
			w.warnf(v, "%s is a very small count for sliding-window-counter, which can let one extra request through when a window turns: use sliding-log, which is exact", l)
		}
		if l.Burst > 0 && nginxBurst.MatchString(text) {
			w.warnf(v, `this lets %d requests through at once, where nginx's burst=%[1]d lets %d: write "%s" to do as nginx does, or "%s" to say that %[1]d is meant`,
				l.Burst, l.Burst+1, weir.Limit{Count: l.Count, Period: l.Period, Burst: l.Burst + 1}, l)
		}
		// A shorter period always has the faster rate at the same count, so
		// it only binds if it holds less.
		if i := slices.IndexFunc(limits, func(long weir.Limit) bool {
			return long.Period > l.Period && long.Count <= l.Count && capacity(long) <= capacity(l)
		}); i >= 0 {
			w.warnf(v, "the burst limit %s can never bind, because %s runs out first: lower it or remove it", l, limits[i])
		}
	}
}

func meets(b *weir.BudgetInfo, category string) bool {
	return b.Kind != weir.EdgeBudget && (b.Categories == nil || slices.Contains(b.Categories, category))
}

// costs warns of a route that some tier can never afford, unless that tier is
// meant to be refused everything.
func (w *warner) costs(b *weir.BudgetInfo) {
	var (
		tightest weir.Limit
		who      string
	)
	for _, tier := range slices.Sorted(maps.Keys(b.Limits)) {
		for _, l := range b.Limits[tier] {
			if l.Count > 0 && l.Kind != weir.InFlight && (tightest.Count == 0 || capacity(l) < capacity(tightest)) {
				tightest, who = l, "the tier "+yamldoc.Quote(tier)
				if tier == "" {
					who = "principals with no tier"
				}
			}
		}
	}
	if b.Settle != nil && b.Settle.Reserve != nil {
		if reserve := *b.Settle.Reserve; tightest.Count > 0 && reserve > capacity(tightest) {
			w.warnf(w.root.At("budgets", b.Name, "settle", "reserve"), "a reserve of %d can never fit %s, so %s can never pass: lower the reserve or raise the limit", reserve, tightest, who)
		} else if reserve == 0 && len(b.Settle.KeepOn) > 0 && len(b.Settle.From) == 0 {
			w.warnf(w.root.At("budgets", b.Name, "settle", "reserve"), "keep_on keeps the reserve, so with none the gateway never charges this budget: remove the reserve")
		}
		return
	}
	for i, r := range w.file.Policy.Routes {
		if !r.Exempt && meets(b, cmp.Or(r.Category, "default")) && tightest.Count > 0 && r.Cost > capacity(tightest) {
			w.warnf(w.root.At("routes", strconv.Itoa(i), "cost"), "a cost of %d can never fit %s, so %s can never use this route: lower the cost or raise the limit", r.Cost, tightest, who)
		}
	}
}

// settle warns of what lets a settled budget's requests cost less than they should, or overspend without bound.
func (w *warner) settle(b *weir.BudgetInfo) {
	if b.Settle == nil || len(b.Settle.From) == 0 || b.Mode == weir.Off {
		return
	}
	v := w.root.At("budgets", b.Name, "settle")
	if slices.Contains(b.Settle.From, "json.usage.total_tokens") {
		w.warnf(v.At("from"), `json.usage.total_tokens is missing from most streams and from all of Anthropic's answers, which then cost only the reserve: for a language model write "from: llm"`)
	}
	categories := slices.Sorted(maps.Keys(w.file.Policy.Categories))
	if len(categories) == 0 {
		categories = []string{"default"}
	}
	for _, category := range categories {
		if meets(b, category) && !w.boundsInFlight(category) {
			w.warnf(v, `nothing bounds how many requests of %s can be unsettled at once, and each may cost far more than its reserve: add a limit such as "3 in flight"`, yamldoc.Quote(category))
			return
		}
	}
}

// boundsInFlight reports whether a limit in flight, or their resources', holds for a category's requests.
func (w *warner) boundsInFlight(category string) bool {
	isInFlight := func(l weir.Limit) bool { return l.Kind == weir.InFlight }
	if slices.ContainsFunc(w.file.Budgets, func(b weir.BudgetInfo) bool {
		return meets(&b, category) && b.Mode != weir.Off && slices.ContainsFunc(b.Limits[""], isInFlight)
	}) {
		return true
	}
	return !slices.ContainsFunc(append(slices.Clip(w.file.Policy.Routes), weir.Route{}), func(r weir.Route) bool {
		return !r.Exempt && cmp.Or(r.Category, "default") == category && w.file.Resources[cmp.Or(r.Resource, "default")].MaxInFlight == 0
	})
}

// chosenPart returns a part of a key that callers choose, or "".
func chosenPart(per []string) string {
	for _, text := range per {
		if part, _ := keypart.Parse(text); part.ChosenByCaller() {
			return text
		}
	}
	return ""
}

// key warns of parts that would leave a named budget limiting nobody.
func (w *warner) key(b *weir.BudgetInfo) {
	v := w.root.At("budgets", b.Name, "per")
	for _, category := range append(slices.Sorted(maps.Keys(w.file.Policy.Categories)), "default") {
		if chosenPart(b.Per) != "" && b.Mode != weir.Off && meets(b, category) && !slices.ContainsFunc(w.file.Budgets, func(other weir.BudgetInfo) bool {
			return (other.Kind == weir.EdgeBudget || meets(&other, category)) && len(other.Limits[""]) > 0 && chosenPart(other.Per) == "" &&
				(other.Mode == weir.Enforce || other.Mode == b.Mode)
		}) {
			w.warnf(v, "callers choose %s, and get a fresh budget with each new one, and nothing else limits the requests of %s: give that category a limit too", chosenPart(b.Per), yamldoc.Quote(category))
			break
		}
	}
	for _, text := range b.Per {
		if name, isValue := strings.CutPrefix(text, "value."); isValue {
			w.value(v, name)
		}
	}
}

// value warns of one that the file's identity sources, if it has any, do not give.
func (w *warner) value(v *yamldoc.Value, name string) {
	var given []string
	for _, s := range w.file.Identity {
		for own := range s.Names().Values.All() {
			given = append(given, own)
		}
	}
	if len(w.file.Identity) > 0 && !slices.Contains(given, name) {
		w.warnf(v, `no identity source gives the value %s, so only /v1/decide or Envoy can: add "values: {%s: ...}" to one%s`, yamldoc.Quote(name), name, yamldoc.DidYouMean(name, given))
	}
}

func (w *warner) unusedTiers() {
	listed := w.file.Tiers()
	check := func(v *yamldoc.Value, tier string) {
		if _, found := slices.BinarySearch(listed, tier); !found && !w.full() {
			w.warnf(v, "no category or budget lists the tier %s, so it changes no limit: add it under their tiers%s", yamldoc.Quote(tier), yamldoc.DidYouMean(tier, listed))
		}
	}
	for _, tier := range slices.Sorted(maps.Keys(w.file.Policy.Assign)) {
		check(w.root.At("assign", tier), tier)
	}
	if v := w.file.Verification; v != nil {
		check(w.root.At("verification", "tier"), v.Tier)
	}
	for i, o := range w.file.Policy.Overrides {
		if o.Tier != "" {
			check(w.root.At("overrides", strconv.Itoa(i), "tier"), o.Tier)
		}
	}
}

// OneMaster returns the budgets whose counts a Redis Cluster would keep all on
// one master, because keys that are charged together have no part in common.
func OneMaster(f *config.File) (names []string) {
	for _, b := range f.Budgets {
		if len(b.SpreadBy) == 0 && b.Mode != weir.Off {
			names = append(names, b.Name)
		}
	}
	return names
}
