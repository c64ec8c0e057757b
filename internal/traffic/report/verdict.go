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

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/calibrate"
)

// An entry is a finding with its name: a category's, a tier's or the edge's.
type entry struct {
	*calibrate.Finding
	Name string
	Edge bool
}

// entries lists the busiest category first, each followed by its tiers, and
// the edge last.
func entries(r *calibrate.Result) []entry {
	names := slices.Sorted(maps.Keys(r.Categories))
	slices.SortStableFunc(names, func(a, b string) int {
		return cmp.Compare(r.Categories[b].Requests, r.Categories[a].Requests)
	})
	var all []entry
	for _, name := range names {
		c := r.Categories[name]
		all = append(all, entry{Finding: &c.Finding, Name: name})
		for _, tier := range slices.Sorted(maps.Keys(c.Tiers)) {
			all = append(all, entry{Finding: c.Tiers[tier], Name: name + " (" + tier + ")"})
		}
	}
	if r.Edge != nil {
		all = append(all, entry{Finding: r.Edge, Name: "edge", Edge: true})
	}
	return all
}

// Measured reports whether there was enough traffic to set the limit by.
func (e entry) Measured() bool { return e.Basis == calibrate.Measured }

// Status says in a few words what happens to the policy's limit.
func (e entry) Status() string {
	switch {
	case e.Basis == calibrate.Pinned:
		return "kept: pinned"
	case e.Requests == 0:
		return "kept: no traffic"
	case e.Basis == calibrate.Sparse:
		return "kept: little traffic"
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
func (e entry) Who(n int) string {
	if e.Edge {
		return count(n, "address", "addresses")
	}
	return count(n, "principal", "principals")
}

// PricesPer returns the prices that vary the count for period.
func (e entry) PricesPer(period string) []calibrate.Price {
	return slices.DeleteFunc(slices.Clone(e.Prices), func(p calibrate.Price) bool { return p.Period != period })
}

// currentPer is the policy's count for period, or 0.
func (e entry) currentPer(period string) int {
	length := map[string]time.Duration{"second": time.Second, "minute": time.Minute}[period]
	limits, _ := weir.ParseLimits(e.Current) // none, if it is empty
	for _, l := range limits {
		if l.Period == length {
			return l.Count
		}
	}
	return 0
}

// Place compares the sustained limit with published ones. Those are per
// account or user, so the edge has no place among them.
func (e entry) Place() string {
	if e.Edge || e.Sustained == 0 || !e.Measured() {
		return ""
	}
	return calibrate.Place(e.Sustained)
}

// A verdict is what to do, and what that would have cost.
type verdict struct{ Headline, Cost string }

func judge(r *calibrate.Result, all []entry) verdict {
	var changed, measured, refused, ofOutliers, outliers int
	for _, e := range all {
		if e.Changed {
			changed++
		}
		if e.Measured() {
			measured++
		}
		if e.Edge { // it sees the same requests as the categories, so it is counted apart
			continue
		}
		refused += e.Refused
		for _, o := range e.Outliers {
			if o.Refused > 0 {
				ofOutliers += o.Refused
				outliers++
			}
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
		v.Headline = "Try " + count(changed, "new limit", "new limits") + " in shadow."
	}

	requests := count(r.Requests, "request", "requests")
	if refused == 0 {
		v.Cost = "Replayed, the categories' limits refuse none of " + requests
	} else {
		v.Cost = fmt.Sprintf("Replayed, the categories' limits refuse %s of %s (%s)", number(refused), requests, share(refused, r.Requests))
		if ofOutliers == refused {
			v.Cost += ", all from " + count(outliers, "outlier", "outliers")
		}
	}
	if r.Edge != nil && r.Edge.Refused > 0 {
		v.Cost += "; the edge refuses " + number(r.Edge.Refused)
	}
	v.Cost += "."
	return v
}

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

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
