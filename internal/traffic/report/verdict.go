// Package report presents what calibration found: as a summary for a terminal,
// as an HTML document, and as a policy.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/calibrate"
)

// An entry is a finding with its name: a category's, a named budget's, a tier's or the edge's.
type entry struct {
	*calibrate.Finding
	Name         string
	Edge, Budget bool
	Noun         string // what one of those who have a budget here is called
}

// entries lists the categories and then the named budgets, the busiest first and each
// followed by its tiers, and the edge last.
func entries(r *calibrate.Result) (all []entry) {
	for i, found := range []map[string]*calibrate.Category{r.Categories, r.Budgets} {
		noun := []string{"principal", "key"}[i]
		busiestFirst := func(a, b string) int { return cmp.Or(found[b].Requests-found[a].Requests, cmp.Compare(a, b)) }
		for _, name := range slices.SortedFunc(maps.Keys(found), busiestFirst) {
			c := found[name]
			all = append(all, entry{Finding: &c.Finding, Name: name, Budget: i == 1, Noun: noun})
			for _, tier := range slices.Sorted(maps.Keys(c.Tiers)) {
				all = append(all, entry{Finding: c.Tiers[tier], Name: name + " (" + tier + ")", Budget: i == 1, Noun: noun})
			}
		}
	}
	if r.Edge != nil {
		all = append(all, entry{Finding: r.Edge, Name: "edge", Edge: true, Noun: "address"})
	}
	return all
}

// Measured reports whether there was enough traffic to set the limit by.
func (e entry) Measured() bool { return e.Basis == calibrate.Measured || e.HoldOut != nil }

// Status says in a few words what happens to the policy's limit.
func (e entry) Status() string {
	switch {
	case e.Basis == calibrate.Pinned:
		return "kept: pinned"
	case e.Requests == 0:
		return "kept: no traffic"
	case e.Basis == calibrate.Sparse:
		return "kept: little traffic"
	case e.Basis == calibrate.Unmeasured:
		return "kept: not measured"
	case e.Basis == calibrate.Rough && e.HoldOut != nil:
		return "rough: unstable"
	case e.Basis == calibrate.Rough:
		return "rough: little traffic"
	case !e.Changed && e.Sampled:
		return "kept: sampled"
	case !e.Changed:
		return "confirmed"
	case e.Limited():
		return "changed"
	default:
		return "new"
	}
}

// Limited reports whether the policy had a limit here.
func (e entry) Limited() bool { return e.Current != "" && e.Current != "unlimited" }

// Who counts n of those who have a budget here.
func (e entry) Who(n int) string { return count(n, e.Noun) }

// Plural is what those who have a budget here are called.
func (e entry) Plural() string { return english.PluralWord(2, e.Noun, "") }

// pricesByPeriod parts the prices by the period whose count they vary. No part is empty.
func (e entry) pricesByPeriod() (parts [][]calibrate.Price) {
	for i, p := range e.Prices {
		if i == 0 || p.Period != e.Prices[i-1].Period {
			parts = append(parts, nil)
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], p)
	}
	return parts
}

// per puts a period after a number or a noun.
func per(period string) string {
	if period == calibrate.InFlight {
		return period
	}
	return "per " + period
}

// currentPer is the policy's count for period, or 0.
func (e entry) currentPer(period string) int {
	limits, _ := weir.ParseLimits(e.Current) // none, if it is empty
	for _, l := range limits {
		if calibrate.PeriodName(l) == period {
			return l.Count
		}
	}
	return 0
}

// Place compares the sustained limit with published ones. Those are per
// account or user, so the edge has no place among them.
func (e entry) Place() string {
	if e.Edge || e.Budget || e.Sustained == 0 || !e.Measured() {
		return ""
	}
	return calibrate.Place(e.Sustained)
}

// A verdict is what to do, and what that would have cost.
type verdict struct{ Headline, Cost string }

func judge(r *calibrate.Result, all []entry) verdict {
	var changed, measured, refused, ordinary int
	var inForce calibrate.Refusals
	for _, e := range all {
		if e.Changed {
			changed++
		}
		if e.Measured() {
			measured++
		}
		if e.Edge || e.Budget { // they see the same requests as the categories, so they are counted apart
			continue
		}
		refused, ordinary = refused+e.Refused, ordinary+e.OrdinaryRefused
		if e.InForce != nil {
			inForce.Refused, inForce.OrdinaryRefused = inForce.Refused+e.InForce.Refused, inForce.OrdinaryRefused+e.InForce.OrdinaryRefused
		}
	}

	var v verdict
	switch {
	case measured == 0 && changed == 0:
		v.Headline = "Keep your limits: none could be measured from this traffic."
	case measured == 0:
		v.Headline = "Too little traffic to judge: treat these limits as rough."
	case changed == 0 && slices.ContainsFunc(all, func(e entry) bool { return e.Sampled }):
		v.Headline = "Keep your limits: sampled traffic cannot show that they are too high."
	case changed == 0:
		v.Headline = "Keep your limits: this traffic calls for no change."
	default:
		v.Headline = "Try " + count(changed, "new limit") + " in shadow."
	}

	requests := count(r.Requests, "request")
	if refused == 0 {
		v.Cost = "Replayed, the categories' limits refuse none of " + requests
	} else {
		v.Cost = fmt.Sprintf("Replayed, the categories' limits refuse %s of %s (%s)", number(refused), requests, share(refused, r.Requests))
		if ordinary > 0 {
			v.Cost += ", " + number(ordinary) + " of them ordinary"
		} else {
			v.Cost += ", all from " + refusedAside(&r.SetAside)
		}
	}
	switch refusing := slices.DeleteFunc(slices.Clone(all), func(e entry) bool { return !e.Budget || e.Refused == 0 }); len(refusing) {
	case 0:
	case 1:
		v.Cost += "; " + cut(refusing[0].Name, maxName) + " refuses " + number(refusing[0].Refused)
	default:
		v.Cost += "; " + number(len(refusing)) + " named budgets refuse some"
	}
	if r.Edge != nil && r.Edge.Refused > 0 {
		v.Cost += "; the edge refuses " + number(r.Edge.Refused)
	}
	v.Cost += "."
	if changed > 0 && inForce.Refused > 0 {
		v.Cost += fmt.Sprintf(" The policy's own refuse %s (%s of them ordinary).", number(inForce.Refused), number(inForce.OrdinaryRefused))
	}
	return v
}

// refusedAside counts those set aside that the categories refuse, each once.
func refusedAside(aside *calibrate.SetAside) string {
	n, outliers := 0, 0
	for _, c := range aside.Callers {
		if c.Refused > 0 {
			n++
			if c.Why == "outlier" {
				outliers++
			}
		}
	}
	switch {
	case n == 0 || len(aside.Callers) < aside.Principals:
		return "those who are set aside"
	case n == outliers:
		return count(n, "outlier")
	default:
		return english.Plural(n, "principal that is", "principals that are") + " set aside"
	}
}

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string { return english.Plural(n, noun, "") }

// share never rounds some down to none, or most up to all.
func share(part, whole int) string {
	if part == 0 || whole == 0 {
		return "0%"
	}
	switch percent := 100 * float64(part) / float64(whole); {
	case percent < 0.001:
		return "under 0.001%"
	case percent < 10:
		return fmt.Sprintf("%.2g%%", percent)
	default:
		return fmt.Sprintf("%d%%", int(percent))
	}
}

func moment(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func span(r *calibrate.Result) string {
	const layout = "2006-01-02 15:04"
	return r.From.UTC().Format(layout) + " to " + r.To.UTC().Format(layout) + " UTC"
}
