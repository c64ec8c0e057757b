package replay

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
)

const (
	maxRows    = 5  // of a table, so that the summary fits one screen
	maxName    = 44 // characters of a principal
	chartWidth = 60
)

// WriteSummary writes r for a terminal. It leaves out the warnings.
func (r *Result) WriteSummary(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "Replayed %s from %s, %s UTC.\n", count(r.Requests, "request"), count(r.Principals, "principal"), span(r.From, r.To))
	if r.Excluded > 0 {
		fmt.Fprintf(&b, "Excluded: %s.\n", count(r.Excluded, "request"))
	}
	if r.Refused == 0 {
		b.WriteString("Nothing would be refused.\n")
	} else {
		fmt.Fprintf(&b, "%s (%s) would be refused, from %s.\n", count(r.Refused, "request"), share(r.Refused, r.Requests), count(r.PrincipalsRefused, "principal"))
	}
	if r.Waited > 0 {
		fmt.Fprintf(&b, "%s (%s) would wait, and then pass.\n", count(r.Waited, "request"), share(r.Waited, r.Requests))
	}
	if r.TrialRefused > 0 {
		fmt.Fprintf(&b, "Trials would refuse %s of these, and are the only cause of %s.\n", number(r.TrialRefused), number(r.RefusedBy[weir.ByTrial.String()]))
	}

	categories := maps.Clone(r.Categories)
	if r.NoCategory.Requests > 0 {
		categories["(none)"] = &r.NoCategory
	}
	writeTotals(&b, "CATEGORY", categories)
	writeTotals(&b, "BUDGET", r.Budgets)
	table(&b, "LIMIT\tREFUSED\tWHEN", r.ByLimit, func(l LimitRefusals) string {
		return l.describe() + "\t" + number(l.Refused) + "\t" + span(l.First, l.Last)
	})
	if r.Against != nil {
		r.Against.write(&b)
	} else {
		table(&b, "PRINCIPAL\tREFUSED\tOF\tWHEN", r.ByPrincipal, func(p PrincipalRefusals) string {
			return name(p.Principal) + "\t" + number(p.Refused) + "\t" + number(p.Requests) + "\t" + span(p.First, p.Last)
		})
	}
	r.chart(&b)
	_, err := io.WriteString(w, b.String())
	return err
}

func writeTotals(b *strings.Builder, head string, totals map[string]*Totals) {
	names := slices.SortedFunc(maps.Keys(totals), func(a, b string) int {
		return cmp.Or(totals[b].Refused-totals[a].Refused, totals[b].Requests-totals[a].Requests, cmp.Compare(a, b))
	})
	table(b, head+"\tREFUSED\tOF\tSHARE", names, func(name string) string {
		t := totals[name]
		return name + "\t" + number(t.Refused) + "\t" + number(t.Requests) + "\t" + share(t.Refused, t.Requests)
	})
}

func (d *Decider) describe() string {
	switch d.By {
	case weir.ByEdge.String(), weir.ByLimit.String():
		return cmp.Or(d.Budget, d.Category, "edge") + " " + d.Limit
	case weir.ByTrial.String():
		return cmp.Or(d.Budget, d.Category, "edge") + " " + d.Limit + " (trial)"
	case weir.ByPath.String():
		return cmp.Or(d.Category, "(none)") + " (ambiguous path)"
	default:
		return cmp.Or(d.Budget, d.Category, "(none)") + " (" + d.By + ")"
	}
}

func (c *Comparison) write(b *strings.Builder) {
	fmt.Fprintf(b, "\nThe old policy refuses %s, from %s.\n", count(c.Refused, "request"), count(c.PrincipalsRefused, "principal"))
	fmt.Fprintf(b, "Newly refused: %s, %s. Freed: %s, %s.\n",
		count(c.RequestsNewlyRefused, "request"), count(len(c.NewlyRefused), "principal"),
		count(c.RequestsFreed, "request"), count(len(c.Freed), "principal"))

	// The three lists share a table, and each is sure of some rows in it.
	var rows []string
	for _, list := range []struct {
		label   string
		changes []Change
		rows    int
	}{{"newly refused", c.NewlyRefused, 3}, {"freed", c.Freed, 3}, {"still refused", c.StillRefused, 2}} {
		shown := min(len(list.changes), list.rows)
		for _, p := range list.changes[:shown] {
			rows = append(rows, name(p.Principal)+"\t"+number(p.RefusedBefore)+"\t"+number(p.Refused)+"\t"+list.label)
		}
		if rest := len(list.changes) - shown; rest > 0 {
			rows = append(rows, "and "+number(rest)+" more\t\t\t"+list.label)
		}
	}
	align(b, "PRINCIPAL\tBEFORE\tNOW\tCHANGE", rows)
}

// chart draws the refusals over the time that the logs cover.
func (r *Result) chart(b *strings.Builder) {
	if len(r.ByMinute) == 0 {
		return
	}
	b.WriteByte('\n')
	start := r.From.Truncate(time.Minute).Unix()
	if minutes := (r.To.Unix()-start)/60 + 1; minutes > 1 {
		step := (minutes + chartWidth - 1) / chartWidth
		columns := make([]int, (minutes+step-1)/step)
		for _, m := range r.ByMinute {
			columns[(m.Time.Unix()-start)/60/step] += m.Refused
		}
		bars, most := []rune(" ▁▂▃▄▅▆▇█"), slices.Max(columns)
		b.WriteByte('|')
		for _, n := range columns {
			b.WriteRune(bars[(n*(len(bars)-1)+most-1)/most])
		}
		fmt.Fprintf(b, "| refusals per %s\n", strings.TrimPrefix(count(int(step), "minute"), "1 "))
	}
	worst := slices.MaxFunc(r.ByMinute, func(a, b Minute) int { return a.Refused - b.Refused })
	fmt.Fprintf(b, "The worst minute is %s, with %s.\n", worst.Time.Format("2006-01-02 15:04"), count(worst.Refused, "refusal"))
}

// table writes the first few items, and says how many it left out.
func table[T any](b *strings.Builder, head string, items []T, row func(T) string) {
	shown := len(items)
	if shown > maxRows+1 {
		shown = maxRows
	}
	var rows []string
	for _, item := range items[:shown] {
		rows = append(rows, row(item))
	}
	if rest := len(items) - shown; rest > 0 {
		rows = append(rows, "and "+number(rest)+" more, which --json lists")
	}
	align(b, head, rows)
}

func align(b *strings.Builder, head string, rows []string) {
	if len(rows) == 0 {
		return
	}
	w := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\n%s\n%s\n", head, strings.Join(rows, "\n"))
	_ = w.Flush() // a Builder never fails
}

// name is safe for a terminal, because String escapes whatever does not print.
// A long one loses its middle: identifiers often differ only at the end.
func name(p weir.Principal) string {
	s := []rune(p.String())
	if len(s) > maxName {
		s = slices.Concat(s[:maxName/2], []rune("…"), s[len(s)-maxName/2+1:])
	}
	return string(s)
}

func span(from, to time.Time) string {
	first, last := from.Format(time.DateTime), to.Format(time.DateTime)
	switch {
	case first == last:
		return first
	case from.Format(time.DateOnly) == to.Format(time.DateOnly):
		return first + " to " + to.Format(time.TimeOnly)
	default:
		return first + " to " + last
	}
}

// share returns part as a percentage of whole, and never rounds some to none.
func share(part, whole int) string {
	percent := 100 * float64(part) / float64(max(whole, 1))
	switch {
	case part == 0:
		return "0%"
	case percent < 0.0001:
		return "<0.0001%"
	case percent < 0.1:
		return strconv.FormatFloat(percent, 'g', 2, 64) + "%"
	default:
		return strconv.FormatFloat(percent, 'f', 2, 64) + "%"
	}
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }

func number(n int) string { return humanize.Comma(int64(n)) }
