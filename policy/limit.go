package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
)

// A Limit is a count per period, per unit of the calendar, or in flight. The zero
// Limit stands for no limit.
type Limit struct {
	Count int
	// Period is 30 days for a quota per month, 365 for one per year, and zero
	// for places in flight.
	Period time.Duration
	// Burst is what a token bucket holds, if that is not Count.
	Burst int
	Kind  LimitKind `json:",omitzero"`
}

// A LimitKind says what a [Limit] counts over.
type LimitKind uint8

// The kinds.
const (
	// PerPeriod is counted by the budget's Algorithm.
	PerPeriod LimitKind = iota
	// Quota turns at the calendar's boundary in the policy's Timezone.
	Quota
	// InFlight counts the requests that have begun and not finished: see weir.Limiter.Begin.
	InFlight
)

const (
	day   = 24 * time.Hour
	month = algorithm.Month * time.Millisecond
	year  = algorithm.Year * time.Millisecond
)

type unit struct {
	length time.Duration
	names  []string // the first is the one that String writes
}

// calendarUnits differ in length from one to the next, so only a quota has them.
var calendarUnits = []unit{
	{year, []string{"year", "years", "y", "yr", "yrs"}},
	{month, []string{"month", "months", "mo"}},
}

var units = []unit{
	{7 * day, []string{"week", "weeks", "w", "wk", "wks"}},
	{day, []string{"day", "days", "d"}},
	{time.Hour, []string{"hour", "hours", "h", "hr", "hrs"}},
	{time.Minute, []string{"minute", "minutes", "m", "min", "mins"}},
	{time.Second, []string{"second", "seconds", "s", "sec", "secs"}},
}

// String returns the limit as [ParseLimits] reads it, such as "60/minute".
func (l Limit) String() string {
	switch count := strconv.Itoa(l.Count); {
	case l.Kind == InFlight:
		return count + " in flight"
	case l.Period == 0:
		return "unlimited"
	case l.Burst > 0:
		return count + "/" + l.period() + " burst " + strconv.Itoa(l.Burst)
	default:
		return count + "/" + l.period()
	}
}

// period spells what follows the slash.
func (l Limit) period() string {
	prefix := ""
	if l.Kind == Quota {
		if i := slices.IndexFunc(calendarUnits, func(u unit) bool { return u.length == l.Period }); i >= 0 {
			return calendarUnits[i].names[0]
		}
		prefix = "calendar "
	}
	for _, u := range units {
		if l.Period == u.length {
			return prefix + u.names[0]
		} else if l.Period%u.length == 0 {
			return strconv.FormatInt(int64(l.Period/u.length), 10) + " " + u.names[1]
		}
	}
	return l.Period.String()
}

// maxLimitText is several times what eight limits need.
const maxLimitText = 1024

var (
	// A comma between a digit and three more belongs to a number. A limit
	// that ends in a burst is the one place where it could also part two.
	groupedNumber = regexp.MustCompile(`\b[1-9]\d{0,2}(?:[,_]\d{3})+(?:\b|[a-z])`)
	burstThenRate = regexp.MustCompile(`burst ?\d+,\d[\d,]* ?(?:r|/|per)`)
	limitSyntax   = regexp.MustCompile(`^(\d+) ?(?:r|reqs?|requests?)? ?(?:/|per) ?(\d*) ?(calendar[ _-]?)?([a-z]+?)(?: ?burst ?=? ?(\d+))?$`)
	placesSyntax  = regexp.MustCompile(`^(\d+) ?(?:reqs?|requests?)? ?in[ _-]?flight$`)
)

// ParseLimits reads one or more limits, joined by ";", "," or "|".
//
// A limit is written "60/minute", "60 per minute", "5/10 seconds", "100/1h",
// "20/s", "20r/s" or "1,000/day", in any letter case. The units are second,
// minute, hour, day and week. "10/second burst 40" is for [TokenBucket].
// "unlimited" gives no limits, and a count of 0 refuses everything.
//
// "1000/month", "/year", "/calendar week", "/calendar day" and "/calendar hour"
// are quotas, of up to 10^12. "3 in flight" allows up to 100,000.
//
// There can be 8 limits. Those per period each have a different one, of at most
// 366 days, and a count of at most 1,000,000,000.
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
		part = strings.TrimSpace(part)
		if part == "" {
			continue
		}
		l, err := parseLimit(part)
		if err != nil {
			return nil, err
		}
		for _, other := range limits {
			if other.Kind == InFlight && l.Kind == InFlight {
				return nil, fmt.Errorf("%v and %v count the same thing: keep one", other, l)
			}
			if other.Kind == l.Kind && other.Period == l.Period {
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

// number reads digits. The only error is one of range, which gives the largest
// value, and that fails whatever bound the caller has.
func number(digits string, absent int64) int64 {
	if digits == "" {
		return absent
	}
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func parseLimit(s string) (Limit, error) {
	if m := placesSyntax.FindStringSubmatch(s); m != nil && number(m[1], 0) > algorithm.MaxInFlight {
		return Limit{}, fmt.Errorf("%q: there can be at most 100,000 in flight", s)
	} else if m != nil {
		return Limit{Count: int(number(m[1], 0)), Kind: InFlight}, nil
	}
	m := limitSyntax.FindStringSubmatch(s)
	switch {
	case s == "unlimited":
		return Limit{}, errors.New(`"unlimited" cannot be joined with other limits: keep one or the other`)
	case m == nil:
		return Limit{}, fmt.Errorf(`%q is not a limit: write a whole count per period, such as "60/minute" or "5/10 seconds", or one such as "3 in flight"`, s)
	}
	count, multiple, hasBurst, burst := number(m[1], 0), number(m[2], 1), m[5] != "", number(m[5], 0)
	all := slices.Concat(calendarUnits, units)
	i := slices.IndexFunc(all, func(u unit) bool { return slices.Contains(u.names, m[4]) })
	if i < 0 {
		return Limit{}, fmt.Errorf("%q: %q is not a unit: use second, minute, hour, day, week, month or year", s, m[4])
	}
	length := all[i].length

	if m[3] != "" || i < len(calendarUnits) {
		switch {
		case length < time.Hour:
			return Limit{}, fmt.Errorf(`%q: a quota is per hour, day, week, month or year: leave out "calendar"`, s)
		case multiple != 1:
			return Limit{}, fmt.Errorf(`%q: a quota is per one unit of the calendar: write that, or a period such as "90 days"`, s)
		case hasBurst:
			return Limit{}, fmt.Errorf(`%q: a quota has no burst: join a second limit, as in "10/second;1000/month"`, s)
		case count > min(algorithm.MaxQuota, math.MaxInt):
			return Limit{}, fmt.Errorf("%q: a quota can be at most 1,000,000,000,000", s)
		}
		return Limit{Count: int(count), Period: length, Kind: Quota}, nil
	}

	switch {
	case count > algorithm.MaxCount || burst > algorithm.MaxCount:
		return Limit{}, fmt.Errorf(`%q: a count can be at most 1,000,000,000: use a shorter period, or "unlimited"`, s)
	case multiple == 0 || multiple > algorithm.MaxPeriod/length.Milliseconds():
		return Limit{}, fmt.Errorf("%q: a period is from 1 second to 366 days", s)
	case hasBurst && (burst == 0 || count == 0):
		return Limit{}, fmt.Errorf("%q: with a burst, the count and the burst are at least 1", s)
	}
	l := Limit{Count: int(count), Period: time.Duration(multiple) * length, Burst: int(burst)}
	bucket := algorithm.Rule{Count: count, Capacity: cmp.Or(burst, count), Period: l.Period.Milliseconds()}
	if !bucket.Refills() {
		return Limit{}, fmt.Errorf("%q: the bucket would take over 366 days to refill: lower the burst", s)
	}
	return l, nil
}
