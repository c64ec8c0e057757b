package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/mitchellh/go-wordwrap"

	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/logs"
)

// The summary leaves a few lines of a 40 by 100 screen for the next step.
const (
	screenLines   = 36
	screenColumns = 100

	maxRows     = 8
	maxWarnings = 4
	maxOutliers = 2
	maxName     = 24
	maxCaller   = 64
)

// Summary writes the verdict, and as much of the evidence as fits on one
// screen. It says what it left out.
func Summary(w io.Writer, r *calibrate.Result) error {
	all := entries(r)
	v := judge(r, all)
	lines := slices.Concat(wrap("", v.Headline), wrap("", v.Cost))
	source := fmt.Sprintf("From %s, %s", count(r.Principals, "principal"), span(r))
	if r.Skipped > 0 {
		source += "; " + count(r.Skipped, "line") + " skipped"
	}
	if r.Excluded > 0 {
		source += "; " + number(r.Excluded) + " excluded"
	}
	lines = append(lines, wrap("", source+".")...)

	var leftOut []string
	rows := mostTelling(all)
	if n := len(all) - len(rows); n > 0 {
		leftOut = append(leftOut, count(n, "more limit"))
	}
	lines = slices.Concat(lines, []string{""}, table(rows, true))

	if notes := callersAndRoutes(r); notes != nil {
		lines = slices.Concat(lines, []string{""}, notes)
	}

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
		leftOut = append(leftOut, count(n, "warning"))
	}

	// Each limit gets its essentials before any gets its detail.
	var explained [][]string
	var detailed []entry
	left, unexplained := room-len(lines), 0
	for _, e := range rows {
		if !e.Measured() && !e.Changed && e.Refused == 0 && e.Quotas == nil {
			continue // its row says it all
		}
		if text := essentials(e, r.Days); len(text) <= left {
			explained, detailed, left = append(explained, text), append(detailed, e), left-len(text)
		} else {
			unexplained++
		}
	}
	for i, e := range detailed {
		if text := detail(e); len(text) <= left {
			explained[i], left = append(explained[i], text...), left-len(text)
		}
	}
	lines = append(lines, slices.Concat(explained...)...)
	if unexplained > 0 {
		leftOut = append(leftOut, "the evidence for "+count(unexplained, "limit"))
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

// Routes writes the routes that were discovered, with their limits and reasons.
func Routes(w io.Writer, r *calibrate.Result) error {
	var lines []string
	for _, route := range r.Discovered.Routes {
		text := route.Match + " is " + cmp.Or(route.Category, "exempt")
		if c := r.Categories[route.Category]; c != nil {
			text += ", at " + c.Recommended
		}
		if seconds := r.Discovered.Timeouts[route.Resource]; seconds > 0 {
			text += " and with a timeout of " + number(seconds) + "s in shadow"
		}
		lines = slices.Concat(lines, wrap("", text+":"), wrap("  ", route.Reason+"."))
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// timeoutsText describes the timeouts that were discovered, or is empty if there are none.
func timeoutsText(seconds map[string]int) string {
	if len(seconds) == 0 {
		return ""
	}
	var each []string
	for _, resource := range slices.Sorted(maps.Keys(seconds)) {
		each = append(each, number(seconds[resource])+"s for "+resource)
	}
	return strings.Join(each, " and ") + ", in shadow: nothing is cut off."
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

// table leaves out the peaks if long limits need the room.
func table(rows []entry, withPeaks bool) []string {
	peaks := func(second, minute string) string {
		if withPeaks {
			return second + "\t" + minute + "\t"
		}
		return ""
	}
	var b strings.Builder
	t := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "CATEGORY\tRECOMMENDED\tREQUESTS\t"+peaks("PEAK/S", "PEAK/MIN")+"REFUSED\tSTATUS")
	for _, e := range rows {
		status := e.Status()
		if e.Basis == calibrate.Measured && e.Changed && e.Limited() {
			status = "was " + e.Current
		}
		fmt.Fprintf(t, "%s\t%s\t%s\t%s%s\t%s\n", cut(logs.Printable(e.Name), maxName), logs.Printable(e.Recommended),
			number(e.Requests), peaks(number(e.Peak.Second), number(e.Peak.Minute)), number(e.Refused), logs.Printable(status))
	}
	_ = t.Flush() // into memory
	lines := strings.Split(strings.TrimSuffix(b.String(), "\n"), "\n")
	if withPeaks && slices.ContainsFunc(lines, func(line string) bool { return len([]rune(line)) > screenColumns }) {
		return table(rows, false)
	}
	return lines
}

// callersAndRoutes says who was set aside, who always comes, and what was found among the paths.
func callersAndRoutes(r *calibrate.Result) (lines []string) {
	add := func(label, text string) {
		if text != "" {
			wrapped := wrap(label, text)
			lines = append(lines, wrapped[:min(len(wrapped), 3)]...)
		}
	}
	add("Set aside: ", setAsideText(r.SetAside))
	for _, c := range r.Regulars[:min(len(r.Regulars), 2)] { // the busiest is often an uptime check
		add("Regular: ", callerText(c, r.Days))
	}
	if r.Discovered != nil {
		var routes []string
		for _, route := range r.Discovered.Routes {
			routes = append(routes, route.Match+" is "+cmp.Or(route.Category, "exempt"))
		}
		if len(routes) > 4 {
			routes = append(routes[:3], "and "+number(len(routes)-3)+" more")
		}
		add("Discovered: ", cmp.Or(strings.Join(routes, "; "), "no endpoint needs a route of its own")+".")
		add("Timeouts: ", timeoutsText(r.Discovered.Timeouts))
	}
	if r.Unrouted != nil && len(r.Unrouted) == 0 {
		add("No route: ", "every busy or expensive endpoint has one.")
	}
	for _, e := range r.Unrouted {
		add("No route: ", e.Match+", which has "+e.Reason+".")
	}
	for _, o := range r.Excludable {
		// A flag that is cut or wrapped cannot be pasted, so a long one gets a line of its own.
		text, flag := fmt.Sprintf("%s of requests are %s:", share(o.Requests, r.Requests), o.What), excludeFlag(o)
		switch {
		case 100*o.Requests < r.Requests:
		case len(text)+1+len(flag) <= screenColumns:
			lines = append(lines, text+" "+flag)
		case len(flag) <= screenColumns:
			lines = append(lines, text, flag)
		default:
			lines = append(lines, text+" --report has the flag that leaves them out.")
		}
	}
	return lines
}

// facts are lines about one limit.
type facts []string

// add puts the label in the margin. With no text it adds nothing.
func (f *facts) add(label, text string) {
	if text != "" {
		*f = append(*f, wrap(margin(label), text)...)
	}
}

// essentials are why the limit is what it is, and who made it so.
func essentials(e entry, days int) facts {
	lines := slices.Concat(facts{""}, wrap(cut(logs.Printable(e.Name), maxName)+": ", strings.Join(e.Reasons, " ")))
	if len(e.SetBy) > 0 && e.Measured() {
		lines.add("Set by", callerText(e.SetBy[0].Caller, days))
	}
	for _, o := range e.Outliers[:min(len(e.Outliers), maxOutliers)] {
		lines.add("Outlier", fmt.Sprintf("%s: %s at %s, %s refused", cut(o.Name(), maxCaller), peakText(o.Episode), moment(o.Time), number(o.Refused)))
	}
	if n := len(e.Outliers) - maxOutliers; n > 0 {
		lines.add("", "and "+count(n, "smaller one"))
	}
	if e.Tighter != nil {
		lines.add("Could be tighter", e.TighterText())
	}
	if e.HoldOut != nil {
		lines.add("On unseen days", e.HoldOutText())
	}
	for _, q := range e.Quotas {
		lines.add("Quota", e.QuotaText(q))
	}
	return lines
}

// detail is what other limits would cost.
func detail(e entry) (lines facts) {
	if !e.Measured() {
		return nil
	}
	d := e.ActiveMinutes
	lines.add("Active minutes", fmt.Sprintf("median %s, p90 %s, p99 %s, p99.9 %s, maximum %s",
		number(d.Median), number(d.P90), number(d.P99), number(d.P999), number(d.Max)))
	for _, prices := range e.pricesByPeriod() {
		lines = append(lines, priceTable(prices)...)
	}
	lines.add("Refuses nothing", e.RefusesNothing)
	if place := e.Place(); place != "" {
		lines.add("Among published limits", place+"; approximate, as of 2025-2026")
	}
	return lines
}

// priceTable sets each candidate count above its price, and leaves out the
// tightest ones that do not fit on a line.
func priceTable(prices []calibrate.Price) []string {
	counts, costs := margin("Limit "+per(prices[0].Period)), margin("  ordinary refused (who)")
	for _, p := range prices {
		limit, cost := number(p.Count), number(p.OrdinaryRefused)
		if p.Recommended {
			limit = "[" + limit + "]"
		}
		if p.OrdinaryRefused > 0 {
			cost += " (" + number(p.OrdinaryPrincipalsRefused) + ")"
		}
		width := max(len(limit), len(cost))
		counts += fmt.Sprintf("%-*s", width+2, limit)
		costs += fmt.Sprintf("%-*s", width+2, cost)
	}
	lines := []string{strings.TrimRight(counts, " "), strings.TrimRight(costs, " ")}
	if max(len(lines[0]), len(lines[1])) > screenColumns && !prices[0].Recommended {
		return priceTable(prices[1:])
	}
	return lines
}

func margin(label string) string { return fmt.Sprintf("  %-24s ", label) }

// wrap breaks text into lines that hang under the end of label.
func wrap(label, text string) []string {
	indent := len([]rune(label))
	lines := strings.Split(wordwrap.WrapString(logs.Printable(text), uint(screenColumns-indent)), "\n")
	for i := range lines {
		lines[i] = label + lines[i]
		label = strings.Repeat(" ", indent)
	}
	return lines
}

func cut(s string, length int) string {
	if runes := []rune(s); len(runes) > length {
		return string(runes[:length-1]) + "…"
	}
	return s
}
