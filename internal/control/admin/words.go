package admin

import (
	"cmp"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
)

var templateFuncs = template.FuncMap{
	"chart":     newChart,
	"number":    number,
	"count":     count,
	"int64":     func(n int) int64 { return int64(n) },
	"share":     share,
	"length":    length,
	"when":      when,
	"date":      date,
	"width":     width,
	"readable":  registry.Readable,
	"shown":     shown,
	"refuser":   refuser,
	"lately":    lately,
	"category":  categoryName,
	"spaced":    func(s string) string { return strings.ReplaceAll(s, "_", " ") },
	"principal": func(p weir.Principal) string { return keyLink("", history.KeyOf(p)) },
	"key":       keyLink,
	"isRule":    func(budget string) bool { return strings.HasPrefix(budget, envoyconf.Prefix) },
	"whom":      registry.Whom,
	"effect":    registry.Effect,
	"join":      strings.Join,
	"trimRight": strings.TrimRight,
	"split":     strings.Split,
	"refusedBy": refusedBy,
	"refused":   refusedLink,
	"span":      spanName,
}

func number(n int64) string { return humanize.Comma(n) }

func count(n int64, noun string) string {
	return number(n) + " " + english.PluralWord(int(n), noun, "")
}

// share never rounds some to none, or most to all.
func share(part, whole int64) string {
	switch p := 100 * float64(part) / float64(max(whole, 1)); {
	case part == 0:
		return "0%"
	case p < 0.01:
		return "under 0.01%"
	case p > 99.9 && part < whole:
		return "over 99.9%"
	case p < 1:
		return strconv.FormatFloat(p, 'f', 2, 64) + "%"
	default:
		return strconv.FormatFloat(p, 'f', 1, 64) + "%"
	}
}

// length rounds down to the largest unit of which there are two, or exactly one.
func length(d time.Duration) string {
	switch day := 24 * time.Hour; {
	case d >= 2*day || d == day:
		return count(int64(d/day), "day")
	case d >= 2*time.Hour || d == time.Hour:
		return count(int64(d/time.Hour), "hour")
	default:
		return count(int64(d/time.Minute), "minute")
	}
}

// wait writes a length of time in its two largest units.
func wait(d time.Duration) string {
	units := []struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}}
	for i, u := range units[:3] {
		if next := units[i+1]; d >= u.length && d%u.length >= next.length {
			return count(int64(d/u.length), u.name) + " " + count(int64(d%u.length/next.length), next.name)
		} else if d >= u.length {
			return count(int64(d/u.length), u.name)
		}
	}
	return count(int64(d/time.Second), "second")
}

// when tells the last hour by how long ago it was, and any other time by its
// date. It does not put in the future what a node with a fast clock wrote.
func when(t time.Time) string {
	switch since := time.Since(t); {
	case since < 5*time.Second:
		return "just now"
	case since < time.Hour:
		return humanize.Time(t)
	}
	return date(t)
}

func date(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04 MST") }

// width returns a share as an SVG length.
func width(part, whole int64) string {
	if part >= whole {
		return "100%"
	}
	return strconv.FormatInt((100*part+whole-1)/whole, 10) + "%"
}

// shown says how much of a list a page has.
func shown(n int, total int64, noun string) string {
	if int64(n) >= total {
		return count(total, noun)
	}
	return number(int64(n)) + " of " + count(total, noun)
}

// keyLink leads to what a key has left in a budget, or with "" in all.
func keyLink(budget string, key weir.Key) string {
	if budget == "" {
		return "/principal?" + database.KeyQuery(key)
	}
	return "/principal?budget=" + url.QueryEscape(budget) + "&" + database.KeyQuery(key)
}

// refusedLink leads to a refused key, and starts its actions on the budget that refused it.
func refusedLink(r history.Refusal) string {
	if r.Budget != "" {
		return keyLink(r.Budget, r.Parts)
	}
	return keyLink(strings.Trim(r.Category, "()"), history.KeyOf(r.Principal))
}

// refusedBy names what refused a row of a list.
func refusedBy(r history.Refusal) string {
	return cmp.Or(refusers[r.By], r.Budget, categoryName(r.Category))
}

func categoryName(name string) string {
	switch name {
	case history.Edge:
		return "the edge"
	case "":
		return "no category"
	}
	return strings.Trim(name, "()")
}
