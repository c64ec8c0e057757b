package admin

import (
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/history"
)

var templateFuncs = template.FuncMap{
	"chart":     newChart,
	"number":    number,
	"count":     count,
	"share":     share,
	"length":    length,
	"ago":       humanize.Time,
	"category":  categoryName,
	"spaced":    func(s string) string { return strings.ReplaceAll(s, "_", " ") },
	"principal": func(p weir.Principal) string { return "/principal?" + history.Query(p) },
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

func categoryName(name string) string {
	switch name {
	case history.Edge:
		return "edge"
	case "":
		return "no category"
	}
	return name
}
