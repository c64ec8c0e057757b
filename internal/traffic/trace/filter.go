package trace

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/route"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/wire/clientaddr"
)

// A Filter leaves requests out of a Trace. The zero Filter keeps all.
type Filter struct {
	// Requests at or after Since and before Until are kept. Either may be zero.
	Since, Until time.Time
	Exclusions   []Exclusion
}

// ParseRange reads --since and --until, either of which may be empty. A date for
// --until lasts to its end. zone is that of a time that names none.
func ParseRange(sinceText, untilText string, zone *time.Location) (since, until time.Time, err error) {
	if since, _, err = parseMoment("--since", sinceText, zone); err != nil {
		return since, until, err
	}
	until, isDate, err := parseMoment("--until", untilText, zone)
	if isDate {
		until = until.AddDate(0, 0, 1)
	}
	if err == nil && !until.IsZero() && !since.Before(until) {
		err = fmt.Errorf("--since %s is not before --until %s", sinceText, untilText)
	}
	return since, until, err
}

func parseMoment(flag, text string, zone *time.Location) (at time.Time, isDate bool, err error) {
	tidy := strings.Join(strings.Fields(strings.ToUpper(strings.ReplaceAll(text, "/", "-"))), " ")
	if tidy == "" {
		return at, false, nil
	}
	if utc, ok := strings.CutSuffix(tidy, "UTC"); ok {
		tidy, zone = strings.TrimSpace(utc), time.UTC
	}
	at, err = time.ParseInLocation("2006-1-2", tidy, zone)
	if err == nil {
		return at, true, nil
	}
	tidy = strings.ReplaceAll(strings.Replace(tidy, " ", "T", 1), " ", "")
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, offset := range []string{"", "Z07:00", "Z0700", "Z07"} {
			at, err = time.ParseInLocation("2006-1-2T"+clock+offset, tidy, zone)
			if err == nil {
				return at, false, nil
			}
		}
	}
	return at, false, fmt.Errorf("%s %.50q: want a date or a time that starts with its year, such as 2026-03-02 or 2026-03-02T08:00", flag, text)
}

// An Exclusion is one --exclude.
type Exclusion struct {
	text    string
	matches matcher
}

// A matcher takes the request's client address too, which may be a forwarded one.
type matcher func(r *logs.Request, address netip.Addr) bool

const (
	exclusionNames = "person, application, address, path, method, host, status or user_agent"
	maxExclusion   = 4096
)

// ParseExclusion reads NAME=PATTERN. docs/reference/logs.md describes the patterns.
func ParseExclusion(text string) (Exclusion, error) {
	name, pattern, _ := strings.Cut(text, "=")
	pattern = strings.TrimSpace(pattern)
	if len(pattern) > 2 && strings.ContainsAny(pattern[:1], `'"`) && pattern[0] == pattern[len(pattern)-1] {
		pattern = pattern[1 : len(pattern)-1] // quotes that the shell did not take off
	}
	choices := strings.Split(pattern, "|")
	for i := range choices {
		choices[i] = strings.TrimSpace(choices[i])
	}
	var (
		m   matcher
		err error
	)
	name, _ = logs.FieldName(name)
	switch {
	case len(text) > maxExclusion:
		err = fmt.Errorf("it is over %d bytes long", maxExclusion)
	case slices.ContainsFunc(choices, func(c string) bool { return strings.Trim(c, ", ") == "" }):
		err = errors.New("want NAME=PATTERN, such as path=/health or status=4xx")
	case name == "person":
		m, err = matchText(choices, `^(%s)$`, func(r *logs.Request) string { return r.Person })
	case name == "application":
		m, err = matchText(choices, `^(%s)$`, func(r *logs.Request) string { return r.Application })
	case name == "method":
		m, err = matchText(splitLists(choices), `(?i)^(%s)$`, func(r *logs.Request) string { return r.Method })
	case name == "host":
		m, err = matchText(splitLists(choices), `(?i)^(%s)\.?(:\d+)?$`, func(r *logs.Request) string { return r.Host })
	case name == "user_agent":
		m, err = matchText(choices, `(?i)%s`, func(r *logs.Request) string { return r.UserAgent })
	case name == "address":
		m, err = matchAddress(splitLists(choices))
	case name == "status":
		m, err = matchStatus(splitLists(choices))
	case name == "path":
		m, err = matchPath(choices)
	default:
		err = errors.New("the name is not one of " + exclusionNames)
	}
	if err != nil {
		return Exclusion{}, fmt.Errorf("--exclude %.100q: %w", text, err)
	}
	return Exclusion{text, m}, nil
}

// splitLists also parts choices at commas, for the fields that cannot hold one.
func splitLists(choices []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(choices, " "), ",", " "))
}

func matchText(choices []string, frame string, field func(*logs.Request) string) (matcher, error) {
	for i, c := range choices {
		choices[i] = strings.ReplaceAll(regexp.QuoteMeta(c), `\*`, `.*`)
	}
	pattern, err := regexp.Compile(fmt.Sprintf(frame, strings.Join(choices, "|")))
	if err != nil {
		return nil, errors.New("it is not valid UTF-8")
	}
	// A regular expression is slow, and a log repeats itself.
	known := map[string]bool{"": false}
	return func(r *logs.Request, _ netip.Addr) bool {
		text := field(r)
		matches, ok := known[text]
		if !ok {
			matches = pattern.MatchString(text)
			if len(known) < 4096 && len(text) < 512 {
				known[strings.Clone(text)] = matches
			}
		}
		return matches
	}, nil
}

func matchAddress(choices []string) (matcher, error) {
	var ranges []netip.Prefix
	for _, c := range choices {
		p, err := config.ParsePrefix(c)
		if err != nil {
			return nil, fmt.Errorf("%.50q is not an address, or a range such as 10.0.0.0/8", c)
		}
		ranges = append(ranges, p)
	}
	return func(_ *logs.Request, a netip.Addr) bool { return clientaddr.Contains(ranges, a) }, nil
}

var statusSyntax = regexp.MustCompile(`(?i)^[1-5](\d\d|\d[x*]|xx|\*\*?)$`)

func matchStatus(choices []string) (matcher, error) {
	var listed [600]bool
	for _, c := range choices {
		if !statusSyntax.MatchString(c) {
			return nil, fmt.Errorf("%.50q is not a status such as 404, or a class such as 4xx", c)
		}
		for status := 100; status < len(listed); status++ {
			listed[status] = listed[status] || strings.HasPrefix(strconv.Itoa(status), strings.TrimRight(c, "xX*"))
		}
	}
	return func(r *logs.Request, _ netip.Addr) bool { return r.Status < len(listed) && listed[r.Status] }, nil
}

func matchPath(choices []string) (matcher, error) {
	var patterns []route.Pattern
	for _, c := range choices {
		if !strings.HasPrefix(c, "/") && !strings.Contains(c, " /") {
			c = "/**/" + strings.TrimPrefix(c, "**/")
		}
		p, err := route.Parse(c, route.EncodedSlashes(false))
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, p)
	}
	table := route.NewTable(patterns, route.EncodedSlashes(false))
	return func(r *logs.Request, _ netip.Addr) bool {
		index, _ := table.Match(r.Method, r.Host, r.Path)
		return index >= 0 && r.Path != ""
	}, nil
}

// excluded is what a Filter has left out.
type excluded struct {
	by          []int // each Exclusion
	first, last int64 // of all requests, if there is a Since or an Until
}

func (x *excluded) keeps(f *Filter, r *logs.Request, address netip.Addr) bool {
	if !f.Since.IsZero() || !f.Until.IsZero() {
		if x.first == 0 {
			x.first = r.Time
		}
		x.first, x.last = min(x.first, r.Time), max(x.last, r.Time)
		if !f.Since.IsZero() && r.Time < f.Since.UnixMilli() || !f.Until.IsZero() && r.Time >= f.Until.UnixMilli() {
			return false
		}
	}
	kept := true
	for i := range f.Exclusions {
		if (kept || x.by[i] == 0) && f.Exclusions[i].matches(r, address) {
			x.by[i], kept = x.by[i]+1, false
		}
	}
	return kept
}

func (x *excluded) nothingLeft(requests int) error {
	if x.first == 0 {
		return fmt.Errorf("--exclude leaves none of the %d requests", requests)
	}
	format := func(at int64) string { return time.UnixMilli(at).UTC().Format(time.DateTime) }
	return fmt.Errorf("--since, --until and --exclude leave none of the %d requests. The logs run from %s to %s UTC", requests, format(x.first), format(x.last))
}

// unused returns a warning for each Exclusion that matched nothing.
func (x *excluded) unused(f *Filter) (warnings []string) {
	for i, n := range x.by {
		if n == 0 {
			warnings = append(warnings, fmt.Sprintf("--exclude %.100q matches no request.", f.Exclusions[i].text))
		}
	}
	return warnings
}
