package weir

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
)

// A Limit is a count per period. The zero Limit stands for no limit.
type Limit struct {
	Count  int
	Period time.Duration
	// Burst is what a token bucket holds, if that is not Count.
	Burst int
}

const day = 24 * time.Hour

var units = []struct {
	length time.Duration
	names  []string // the first is the one that String writes
}{
	{7 * day, []string{"week", "weeks", "w", "wk", "wks"}},
	{day, []string{"day", "days", "d"}},
	{time.Hour, []string{"hour", "hours", "h", "hr", "hrs"}},
	{time.Minute, []string{"minute", "minutes", "m", "min", "mins"}},
	{time.Second, []string{"second", "seconds", "s", "sec", "secs"}},
}

// String returns the limit as [ParseLimits] reads it, such as "60/minute".
func (l Limit) String() string {
	if l.Period == 0 {
		return "unlimited"
	}
	period := l.Period.String()
	for _, u := range units {
		if l.Period%u.length == 0 {
			if period = u.names[0]; l.Period != u.length {
				period = strconv.FormatInt(int64(l.Period/u.length), 10) + " " + u.names[1]
			}
			break
		}
	}
	if l.Burst > 0 {
		period += " burst " + strconv.Itoa(l.Burst)
	}
	return strconv.Itoa(l.Count) + "/" + period
}

// maxLimitText is several times what eight limits need.
const maxLimitText = 1024

var (
	// A comma between a digit and three more belongs to a number. A limit
	// that ends in a burst is the one place where it could also part two.
	groupedNumber = regexp.MustCompile(`\b[1-9]\d{0,2}(?:[,_]\d{3})+(?:\b|[a-z])`)
	burstThenRate = regexp.MustCompile(`burst ?\d+,\d[\d,]* ?(?:r|/|per)`)
	limitSyntax   = regexp.MustCompile(`^(\d+) ?(?:r|reqs?|requests?)? ?(?:/|per) ?(\d*) ?([a-z]+?)(?: ?burst ?=? ?(\d+))?$`)
)

// ParseLimits reads one or more limits, joined by ";", "," or "|".
//
// A limit is written "60/minute", "60 per minute", "5/10 seconds", "100/1h",
// "20/s", "20r/s" or "1,000/day", in any letter case. The units are second,
// minute, hour, day and week. "10/second burst 40" is for [TokenBucket].
// "unlimited" gives no limits, and a count of 0 refuses everything.
//
// There can be 8 limits, each with a different period of at most 366 days and
// a count of at most 1,000,000,000.
func ParseLimits(s string) ([]Limit, error) {
	if len(s) > maxLimitText {
		return nil, fmt.Errorf("the limit is %d bytes long, and can be at most %d", len(s), maxLimitText)
	}
	text := strings.Join(strings.Fields(strings.ToLower(s)), " ")
	if text == "unlimited" {
		return nil, nil
	}
	if burstThenRate.MatchString(text) {
		return nil, fmt.Errorf(`in %q the comma after the burst could be part of a number: join the limits with ";"`, s)
	}
	text = groupedNumber.ReplaceAllStringFunc(text, strings.NewReplacer(",", "", "_", "").Replace)

	var limits []Limit
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == ',' || r == '|' }) {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		l, err := parseLimit(part)
		if err != nil {
			return nil, err
		}
		for _, other := range limits {
			if other.Period == l.Period {
				return nil, fmt.Errorf("%v and %v have the same period: keep one", other, l)
			}
		}
		limits = append(limits, l)
	}
	switch {
	case len(limits) == 0:
		return nil, errors.New(`no limit is given: write one such as "60/minute", or "unlimited"`)
	case len(limits) > algorithm.MaxRules:
		return nil, fmt.Errorf("%d limits are joined, and there can be at most %d", len(limits), algorithm.MaxRules)
	}
	return limits, nil
}

func parseLimit(s string) (Limit, error) {
	m := limitSyntax.FindStringSubmatch(s)
	switch {
	case s == "unlimited":
		return Limit{}, errors.New(`"unlimited" cannot be joined with other limits: keep one or the other`)
	case m == nil:
		return Limit{}, fmt.Errorf(`%q is not a limit: write a whole count per period, such as "60/minute" or "5/10 seconds"`, s)
	}
	unit, err := parseUnit(m[3])
	if err != nil {
		return Limit{}, fmt.Errorf("%q: %w", s, err)
	}

	// These are digits, so the only error is one of range, which gives the
	// largest value, and that fails its bound below.
	number := func(digits string, absent int64) int64 {
		if digits == "" {
			return absent
		}
		n, _ := strconv.ParseInt(digits, 10, 64)
		return n
	}
	count, multiple, burst := number(m[1], 0), number(m[2], 1), number(m[4], 0)
	switch {
	case count > algorithm.MaxCount || burst > algorithm.MaxCount:
		return Limit{}, fmt.Errorf(`%q: a count can be at most 1,000,000,000: use a shorter period, or "unlimited"`, s)
	case multiple == 0 || multiple > algorithm.MaxPeriod/unit.Milliseconds():
		return Limit{}, fmt.Errorf("%q: a period is from 1 second to 366 days", s)
	case m[4] != "" && (burst == 0 || count == 0):
		return Limit{}, fmt.Errorf("%q: with a burst, the count and the burst are at least 1", s)
	}
	l := Limit{Count: int(count), Period: time.Duration(multiple) * unit, Burst: int(burst)}
	if !l.rule(algorithm.Bucket).Refills() {
		return Limit{}, fmt.Errorf("%q: the bucket would take over 366 days to refill: lower the burst", s)
	}
	return l, nil
}

func parseUnit(name string) (time.Duration, error) {
	for _, u := range units {
		for _, n := range u.names {
			if n == name {
				return u.length, nil
			}
		}
	}
	switch name {
	case "month", "months", "mo":
		return 0, errors.New(`months differ in length: write "30 days"`)
	case "year", "years", "y", "yr":
		return 0, errors.New(`years differ in length: write "365 days"`)
	}
	return 0, fmt.Errorf("%q is not a unit: use second, minute, hour, day or week", name)
}

func (l Limit) rule(kind algorithm.Kind) algorithm.Rule {
	r := algorithm.Rule{Kind: kind, Count: int64(l.Count), Capacity: int64(l.Count), Period: l.Period.Milliseconds()}
	if l.Burst > 0 {
		r.Capacity = int64(l.Burst)
	}
	return r
}
