package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/mitchellh/go-wordwrap"

	"github.com/weir/weir/internal/traffic/calibrate"
)

// The summary leaves a few lines of a 40 by 100 screen for the next step.
const (
	screenLines   = 36
	screenColumns = 100

	maxRows     = 8
	maxWarnings = 4
	maxOutliers = 2
	maxName     = 24
)

// Summary writes the verdict, and as much of the evidence as fits on one
// screen. It says what it left out.
func Summary(w io.Writer, r *calibrate.Result) error {
	all := entries(r)
	v := judge(r, all)
	lines := slices.Concat(wrap("", v.Headline), wrap("", v.Cost))
	source := fmt.Sprintf("From %s, %s", count(r.Principals, "principal", "principals"), span(r))
	if r.Skipped > 0 {
		source += "; " + count(r.Skipped, "line", "lines") + " skipped"
	}
	lines = append(lines, wrap("", source+".")...)

	var leftOut []string
	rows := mostTelling(all)
	if n := len(all) - len(rows); n > 0 {
		leftOut = append(leftOut, count(n, "more limit", "more limits"))
	}
	lines = slices.Concat(lines, []string{""}, table(rows))

	const room = screenLines - 2 // for saying what was left out
	warned := 0
	for _, warning := range r.Warnings {
		text := wrap("Warning: ", warning)
		if warned == 0 {
			text = slices.Insert(text, 0, "")
		}
		if warned == maxWarnings || len(lines)+len(text) > room {
			break
		}
		lines = append(lines, text...)
		warned++
	}
	if n := len(r.Warnings) - warned; n > 0 {
		leftOut = append(leftOut, count(n, "warning", "warnings"))
	}

	unexplained := 0
	for _, e := range rows {
		if !e.Measured() && !e.Changed && e.Refused == 0 {
			continue // its row says it all
		}
		if text := evidence(e); len(lines)+len(text) <= room {
			lines = append(lines, text...)
		} else {
			unexplained++
		}
	}
	if unexplained > 0 {
		leftOut = append(leftOut, "the evidence for "+count(unexplained, "limit", "limits"))
	}
	if len(leftOut) > 0 {
		lines = append(lines, "", "Left out: "+strings.Join(leftOut, ", ")+". See --report or --json.")
	}

	var b strings.Builder
	for _, line := range lines {
		b.WriteString(cut(line, screenColumns) + "\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// mostTelling keeps maxRows of all, in their order: those that refuse, then
// those that change, then the busiest.
func mostTelling(all []entry) []entry {
	rank := func(e entry) int {
		switch {
		case e.Refused > 0:
			return 0
		case e.Changed:
			return 1
		default:
			return 2
		}
	}
	best := slices.SortedStableFunc(slices.Values(all), func(a, b entry) int { return rank(a) - rank(b) })
	best = best[:min(len(best), maxRows)]
	return slices.DeleteFunc(slices.Clone(all), func(e entry) bool { return !slices.Contains(best, e) })
}

func table(rows []entry) []string {
	var b strings.Builder
	t := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "CATEGORY\tRECOMMENDED\tREQUESTS\tPEAK/S\tPEAK/MIN\tREFUSED\tSTATUS")
	for _, e := range rows {
		status := e.Status()
		if e.Measured() && e.Changed && e.Limited() {
			status = "was " + e.Current
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", cut(printable(e.Name), maxName), printable(e.Recommended),
			number(e.Requests), number(e.Peak.Second), number(e.Peak.Minute), number(e.Refused), printable(status))
	}
	_ = t.Flush() // into memory
	return strings.Split(strings.TrimSuffix(b.String(), "\n"), "\n")
}

func evidence(e entry) []string {
	lines := slices.Concat([]string{""}, wrap(cut(printable(e.Name), maxName)+": ", strings.Join(e.Reasons, " ")))
	add := func(label, text string) { lines = append(lines, wrap(margin(label), text)...) }

	for _, o := range e.Outliers[:min(len(e.Outliers), maxOutliers)] {
		add("Outlier", fmt.Sprintf("%s: %s in a %s at %s, %s refused",
			cut(o.Principal.String(), 64), number(o.Peak), o.Period, moment(o.Time), number(o.Refused)))
	}
	if n := len(e.Outliers) - maxOutliers; n > 0 {
		add("", "and "+count(n, "smaller one", "smaller ones"))
	}
	if !e.Measured() {
		return lines
	}
	d := e.ActiveMinutes
	add("Active minutes", fmt.Sprintf("median %s, p90 %s, p99 %s, p99.9 %s, maximum %s",
		number(d.Median), number(d.P90), number(d.P99), number(d.P999), number(d.Max)))
	for _, period := range periods {
		lines = append(lines, priceTable(e, period)...)
	}
	if e.RefusesNothing != "" {
		add("Refuses nothing", e.RefusesNothing)
	}
	if place := e.Place(); place != "" {
		add("Among published limits", place+"; approximate, as of 2025-2026")
	}
	return lines
}

// periods are those that a recommendation can have a count for.
var periods = []string{"minute", "second"}

// priceTable sets each candidate count above its price, and leaves out the
// tightest ones that do not fit on a line.
func priceTable(e entry, period string) []string {
	for prices := e.PricesPer(period); len(prices) > 0; prices = prices[1:] {
		if lines := priceRows(e, period, prices); len(lines[0]) <= screenColumns && len(lines[1]) <= screenColumns || prices[0].Recommended {
			return lines
		}
	}
	return nil
}

func priceRows(e entry, period string, prices []calibrate.Price) []string {
	who := "principals"
	if e.Edge {
		who = "addresses"
	}
	counts, costs := margin("Limit per "+period), margin("  refused ("+who+")")
	for _, p := range prices {
		limit, cost := number(p.Count), number(p.Refused)
		if p.Recommended {
			limit = "[" + limit + "]"
		}
		if p.Refused > 0 {
			cost += " (" + number(p.PrincipalsRefused) + ")"
		}
		width := max(len(limit), len(cost))
		counts += fmt.Sprintf("%-*s", width+2, limit)
		costs += fmt.Sprintf("%-*s", width+2, cost)
	}
	return []string{strings.TrimRight(counts, " "), strings.TrimRight(costs, " ")}
}

func margin(label string) string { return fmt.Sprintf("  %-24s", label) }

// wrap breaks text into lines that hang under the end of label.
func wrap(label, text string) []string {
	indent := len([]rune(label))
	lines := strings.Split(wordwrap.WrapString(printable(text), uint(screenColumns-indent)), "\n")
	for i := range lines {
		lines[i] = label + lines[i]
		label = strings.Repeat(" ", indent)
	}
	return lines
}

// printable replaces whatever a terminal would obey rather than show.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

func cut(s string, length int) string {
	if runes := []rune(s); len(runes) > length {
		return string(runes[:length-1]) + "…"
	}
	return s
}
