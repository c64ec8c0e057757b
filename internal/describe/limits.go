package describe

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/route"
)

// counting says how each algorithm counts a rate.
var counting = map[weir.Algorithm]string{
	weir.SlidingWindow:        "A request counts for up to one period after it is made.",
	weir.SlidingLog:           "A request counts for exactly one period after it is made.",
	weir.FixedWindow:          "A period starts with your first request. When it ends, you have the whole limit again.",
	weir.TokenBucket:          "You can use the whole limit, or the burst if there is one, at once. It then refills evenly.",
	weir.SlidingWindowCounter: "The count is an estimate over the last period, so spread your requests evenly.",
}

func (p *page) limits() {
	if p.budgets != nil {
		rows := [][]string{append([]string{"Limit", "Counted for", "Allows"}, each(p.tiers, func(tier string) string { return "In the tier " + code(tier) })...)}
		var (
			notes   []string
			sharing = map[string][]string{} // the limits that each note is of
		)
		for _, b := range p.budgets {
			row := []string{code(b.Name), countedFor(b), limitWords(b.Limits[""])}
			for _, tier := range p.tiers {
				limits, listed := b.Limits[tier]
				if !listed {
					limits = b.Limits[""]
				}
				row = append(row, limitWords(limits))
			}
			note := strings.Join(p.notes(b), " ")
			if sharing[note] == nil {
				notes = append(notes, note)
			}
			rows, sharing[note] = append(rows, row), append(sharing[note], code(b.Name))
		}
		p.add(table(rows))
		p.add(strings.Join(each(notes, func(note string) string { return "- " + english.WordSeries(sharing[note], "and") + ": " + note }), "\n"))
	}
	if p.edge != nil {
		p.addf("Requests from one IP address are limited to %s, whoever sends them and whatever they are for. That includes those that another limit refuses.", limitWords(p.edge.Limits[""]))
	}
}

func limitWords(limits []weir.Limit) string {
	return cmp.Or(english.WordSeries(each(limits, func(l weir.Limit) string {
		if l.Kind == weir.InFlight {
			return thousands(l.Count) + " at once"
		}
		burst := l.Burst
		l.Burst = 0
		_, period, _ := strings.Cut(l.String(), "/")
		if l.Kind == weir.Quota {
			period = "calendar " + strings.TrimPrefix(period, "calendar ")
		}
		if burst > 0 {
			period += " (in bursts of up to " + thousands(burst) + ")"
		}
		return thousands(l.Count) + " per " + period
	}), "and"), "Unlimited")
}

func thousands(n int) string { return humanize.Comma(int64(n)) }

func countedFor(b *weir.BudgetInfo) string {
	if slices.Contains(b.Per, "everyone") {
		return "All callers together"
	}
	return "Each " + english.WordSeries(each(b.Per, func(part string) string {
		switch kind, name, _ := strings.Cut(part, "."); kind {
		case "principal":
			return "caller"
		case "address":
			return "IP address"
		case "value":
			return code(name)
		case "path":
			return code("{"+name+"}") + " in the path"
		case "header":
			return "value of the header " + code(name)
		case "query":
			return "value of the query parameter " + code(name)
		}
		return part
	}), "and")
}

func (p *page) notes(b *weir.BudgetInfo) (sentences []string) {
	say := func(when bool, sentence string) {
		if when {
			sentences = append(sentences, sentence)
		}
	}
	if s := b.Settle; s != nil {
		say(b.ReadsTokens, "It counts the tokens of each POST, input and output together.")
		say(!b.ReadsTokens && (len(s.From) > 0 || len(s.KeepOn) == 0), "It counts what each request turns out to cost.")
		say(len(s.KeepOn) > 0, "It counts only requests that are answered "+english.WordSeries(each(s.KeepOn, strconv.Itoa), "or")+".")
		if s.Reserve != nil && *s.Reserve > 0 {
			say(true, "A request is charged "+thousands(*s.Reserve)+" as it begins, and that is corrected when it ends.")
		}
	}
	say(hasKind(b, weir.PerPeriod), counting[b.Algorithm])
	say(hasKind(b, weir.Quota), "A calendar period turns by the time in "+text(p.file.Zone().String())+".")
	say(hasKind(b, weir.InFlight), "A request is among those at once until its answer ends.")
	say(b.Wait > 0, "A request that is over the limit may be held for up to "+b.Wait.String()+" before it is served or refused.")
	return sentences
}

// met returns the limits that a route's requests meet. One that is counted per a part of the path needs a route that has it.
func (p *page) met(category, match string) (names []string) {
	lacks := func(part string) bool {
		name, inPath := strings.CutPrefix(part, "path.")
		return inPath && !strings.Contains(match, "{"+name+"}")
	}
	for _, b := range p.budgets {
		covers := b.Categories == nil || slices.Contains(b.Categories, category)
		if covers && !slices.ContainsFunc(b.Per, lacks) {
			names = append(names, code(b.Name))
		}
	}
	return names
}

// A routeRow is a row of the table of routes.
type routeRow struct {
	requests, category string
	limits             []string
	cost               int
	exempt             bool
}

// shownRoutes ends with the requests that match none. It leaves out a route whose limits are all in
// shadow, since to call it unlimited would invite what is about to be refused.
func (p *page) shownRoutes() (all []routeRow) {
	for _, r := range p.policy.Routes {
		category := cmp.Or(r.Category, "default")
		limits := p.met(category, r.Match)
		if r.Exempt {
			limits = nil
		}
		if r.Exempt || p.enforces(category) || limits != nil {
			all = append(all, routeRow{matchWords(r.Match), category, limits, max(r.Cost, 1), r.Exempt})
		}
	}
	if limits := p.met("default", ""); p.enforces("default") || limits != nil {
		all = append(all, routeRow{otherRequests, "default", limits, 1, false})
	}
	return all
}

const otherRequests = "Any other"

func matchWords(match string) string {
	methods, host, path := route.Split(match)
	return strings.TrimSpace(english.WordSeries(each(methods, text), "or") + " " + code(host+path))
}

func (p *page) routes() {
	if p.budgets == nil {
		return
	}
	all := p.shownRoutes()
	if len(all) == 1 && all[0].requests == otherRequests {
		if met := all[0].limits; met != nil {
			p.addf("Every request counts against %s.", english.WordSeries(met, "and"))
		}
		return
	}
	hasCosts := slices.ContainsFunc(all, func(r routeRow) bool { return r.cost > 1 })
	rows := [][]string{{"Request", "Counts against"}}
	if hasCosts {
		rows[0] = append(rows[0], "Counts as")
	}
	for _, r := range all {
		row := []string{r.requests, cmp.Or(english.WordSeries(r.limits, "and"), "Nothing")}
		if hasCosts {
			row = append(row, thousands(r.cost))
		}
		rows = append(rows, row)
	}
	p.add("## Routes")
	p.add("The first row that matches applies, and a request must be within all of its limits. In a path, `*` or a name in braces matches within one segment, and `**` any number of segments. GET includes HEAD.")
	p.add(table(rows))
}
