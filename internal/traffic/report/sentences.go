package report

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/endpoints"
)

// The sentences that the summary and the report share.

func peakText(e calibrate.Episode) string {
	switch {
	case e.Period == calibrate.InFlight:
		return number(e.Peak) + " in flight"
	case e.Period == "hour":
		return number(e.Peak) + " in an hour"
	case strings.Contains(e.Period, " "):
		return number(e.Peak) + " in " + e.Period
	default:
		return number(e.Peak) + " in a " + e.Period
	}
}

// callerText takes the number of days that the logs have.
func callerText(c calibrate.Caller, days int) string {
	name, e := cut(c.Name(), maxCaller), c.Evidence
	if e == nil {
		return name
	}
	parts := []string{name, fmt.Sprintf("on %d of %s", e.Days, count(days, "day"))}
	if len(e.Statuses) > 0 {
		parts = append(parts, share(e.Statuses[0].Requests, e.Requests)+" answered "+e.Statuses[0].Name)
	}
	if e.DistinctUserAgents > 0 {
		parts = append(parts, count(e.DistinctUserAgents, "user agent"))
	}
	return strings.Join(parts, ", ")
}

func setAsideText(a calibrate.SetAside) string {
	if a.Principals == 0 {
		return ""
	}
	var why []string
	if a.Failing > 0 {
		why = append(why, number(a.Failing)+" often answered 4xx")
	}
	if a.Outliers > 0 {
		why = append(why, number(a.Outliers)+" far above the rest")
	}
	text := fmt.Sprintf("%s (%s)", count(a.Principals, "principal"), strings.Join(why, ", "))
	if a.Requests > 0 {
		text = count(a.Requests, "request") + " from " + text
	}
	if len(a.UserAgents) > 0 && 2*a.UserAgents[0].Principals >= a.Principals {
		text += fmt.Sprintf("; %s have the user agent %q", number(a.UserAgents[0].Principals), cut(a.UserAgents[0].UserAgent, 40))
	}
	return text + "."
}

func (e entry) HoldOutText() string {
	h := e.HoldOut
	low, high := 0, 0
	for i, d := range h.Days {
		high = max(high, d.Count)
		if i == 0 || d.Count < low {
			low = d.Count
		}
	}
	refused := "no ordinary request refused"
	if h.OrdinaryRefused > 0 {
		refused = fmt.Sprintf("%s ordinary refused (%s)", number(h.OrdinaryRefused), share(h.OrdinaryRefused, e.OrdinaryRequests))
	}
	if low == high {
		return fmt.Sprintf("%s; each day gives %s %s", refused, number(low), per(h.Period))
	}
	return fmt.Sprintf("%s; days give %s to %s %s", refused, number(low), number(high), per(h.Period))
}

// TighterText says what a replay of the offer refuses.
func (e entry) TighterText() string {
	t := e.Tighter
	var names []string
	for _, few := range t.Except {
		names = append(names, cut(few.Name(), maxCaller))
	}
	text := t.Limit + ", with overrides for " + strings.Join(names, " and ") + ", refuses "
	if len(t.Overrides) < len(t.Except) {
		text = t.Limit + " is too little for " + strings.Join(names, " and ") + ", and an override cannot name such a key. It refuses "
	}
	switch {
	case t.Refused == 0:
		return text + "nothing"
	case t.OrdinaryRefused == 0:
		return text + count(t.Refused, "request") + " from " + e.Who(t.PrincipalsRefused) + ", all set aside"
	}
	return text + count(t.Refused, "request") + " from " + e.Who(t.PrincipalsRefused) + ", " + number(t.OrdinaryRefused) + " of them ordinary"
}

func (e entry) MadeUpByText() string {
	var names []string
	requests := 0
	for _, p := range e.MadeUpBy {
		names, requests = append(names, cut(p.Name(), maxCaller)), requests+p.Requests
		if p.SetAside {
			names[len(names)-1] += " (set aside)"
		}
	}
	return fmt.Sprintf("%s of these requests are from %s: %s.", share(requests, e.Requests), e.Who(len(names)), strings.Join(names, ", "))
}

func (e entry) InForceText() string {
	c := e.InForce
	return fmt.Sprintf("%s refuses %s from %s, and %s from those set aside.", e.Current,
		count(c.OrdinaryRefused, "ordinary request"), e.Who(c.OrdinaryPrincipalsRefused), number(c.Refused-c.OrdinaryRefused))
}

func (e entry) QuotaText(q calibrate.QuotaUse) string {
	return fmt.Sprintf("Of %s, %s asked for the most: %s. In these logs %s passed 80%% of it, and %s all of it",
		q.Limit, cut(q.Fullest.Name(), maxCaller), share(int(q.Share*1e6), 1e6), e.Who(q.Near), number(q.Over))
}

// excludeFlag is ready for a shell: an offer has only plain words, slashes, * and |.
func excludeFlag(o endpoints.Offer) string { return "--exclude '" + o.Exclude + "'" }

func millis(ms float64) string {
	switch {
	case ms >= 1000:
		return fmt.Sprintf("%.1f s", ms/1000)
	case ms >= 10:
		return fmt.Sprintf("%.0f ms", ms)
	default:
		return fmt.Sprintf("%.2g ms", ms)
	}
}
