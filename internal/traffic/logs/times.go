package logs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A stamp is a time read from a column.
type stamp struct {
	at          time.Time
	wholeSecond bool
	noSeconds   bool
	local       bool // it names no zone

	// A date such as 03/09/2025 has two readings. With --date-order unset,
	// at is the day-first one and monthFirst the other.
	monthFirst time.Time
	// proves is "dmy" or "mdy" for a date that reads only one way: 25/03/2025.
	proves string
}

func (s *stamp) ambiguous() bool { return !s.monthFirst.IsZero() }

var (
	errNotTime     = errors.New("is not a date and time")
	errNoTimeOfDay = errors.New("has no time of day")
	errRounded     = errors.New("was rounded, as spreadsheets do; export it again with every digit")
	errNoDate      = errors.New("has no date; name the date's column with --field date=NAME")
	errMinutesOnly = errors.New("is only minutes and seconds, as a spreadsheet saves a time with a fraction; use the original export, or format the cells as yyyy-mm-dd hh:mm:ss.000")
	errShortYear   = errors.New("could have its year first or last; write the year in full, or give --date-order if it is last")

	minutesPattern = regexp.MustCompile(`^\d\d:\d\d[.,]\d$`)
	// Unlike 3/9/25 and 09.03.25, 25-03-09 is often written year first.
	shortYearPattern = regexp.MustCompile(`^\s*\d\d-\d\d-\d\d\D`)
	// No epoch of a likely year has 14 digits, so 20250309140211 is a date.
	compactPattern = regexp.MustCompile(`^((?:19|20)\d{6})[T _-]?(\d\d)(\d\d)(\d\d)(\.\d+)?(Z|[+-][\d:]+)?$`)
	// clockPattern finds a time of day, its seconds, fraction, half of the day, offset and zone. Go adds m=.
	clockPattern = regexp.MustCompile(`(?:^|\D)(\d\d?:\d\d)(?:(:\d\d)(?:[.,:](\d+))?)?[\s\p{Zs}]*(?:([ap])\.?m\b\.?)?` +
		`\s*(z\b|utc|gmt)?\s*(?:([+-]\d\d?):?(\d\d)?\b)?\s*(\([^)]*\)|\[[^\]]*\]|[a-z]{3,5}\b)?(?: m=[+\d.-]+)?`)
	// datePartPattern finds a date's numbers and its month, and passes over the words that say nothing.
	datePartPattern = regexp.MustCompile(`(\d+)(?:st|nd|rd|th|t)?|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at\b|t\b|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|(\pL+)|.`)
)

const localLayout = "02/Jan/2006:15:04:05 -0700"

// serverLayouts are tried first, since they are many times quicker than the patterns.
var serverLayouts = []struct {
	layout string
	at     int // where a text in the layout has the layout's own mark
	local  bool
}{{localLayout, 20, false}, {time.RFC3339, 10, false}, {time.DateTime, 10, true}, {"02/Jan/2006:15:04:05", 11, true}}

// dateLayouts are of a date's parts with spaces between, by the order that they assume.
var dateLayouts = map[string][]string{
	"":    {"2006 1 2", "20060102", "2 Jan 2006", "Jan 2 2006", "2006 Jan 2", "2 Jan 06", "Jan 2 06"},
	"dmy": {"2 1 2006", "2 1 06"},
	"mdy": {"1 2 2006", "1 2 06"},
}

// A timeParser remembers the last time that it read, since lines often share one.
type timeParser struct {
	order string         // "", "dmy" or "mdy"
	zone  *time.Location // of a time that has none

	text      string
	secondsAt int // where text has its seconds, or 0
	stamp     stamp
	err       error
}

// parse reads RFC 3339, the spellings of servers, spreadsheets and databases, and
// epochs. The stamp is good until the next call.
func (p *timeParser) parse(text string) (*stamp, error) {
	if text == p.text && text != "" {
		return &p.stamp, p.err
	}
	// Most lines are in the same minute as the one before.
	if i := p.secondsAt; i > 0 && i+2 <= len(text) && len(text) == len(p.text) && text[:i] == p.text[:i] && text[i+2:] == p.text[i+2:] && isDigits(text[i:i+2]) && text[i] < '6' {
		p.text, p.stamp.at = text, p.stamp.at.Add(time.Duration(digitsValue(text[i:i+2])-digitsValue(p.text[i:i+2]))*time.Second)
		return &p.stamp, p.err
	}
	p.text, p.secondsAt = text, 0
	p.stamp, p.err = p.read(text)
	if seconds := p.stamp.at.Unix(); p.err == nil && (seconds < 0 || seconds > year2200) {
		p.err = errors.New("is not between 1970 and 2200")
	}
	if p.err != nil {
		p.err = fmt.Errorf("the time %.60q %w", text, p.err)
	}
	return &p.stamp, p.err
}

const year2200 = 7_258_118_400 // in Unix seconds

func isStamp(text string) bool {
	_, err := (&timeParser{zone: time.UTC}).parse(text)
	return err == nil
}

func (p *timeParser) read(text string) (stamp, error) {
	for _, l := range serverLayouts {
		if len(text) >= len(time.DateTime) && len(text) > l.at && text[l.at] == l.layout[l.at] {
			if at, err := time.ParseInLocation(l.layout, text, p.zone); err == nil {
				p.secondsAt = strings.Index(l.layout, "05")
				return stamp{at: at, wholeSecond: at.Nanosecond() == 0 && !strings.ContainsAny(text[17:], ".,"), local: l.local}, nil
			}
		}
	}
	if strings.HasPrefix(text, "19") || strings.HasPrefix(text, "20") {
		text = compactPattern.ReplaceAllString(text, "$1 $2:$3:$4$5$6")
	}
	switch {
	case len(text) > 100:
		return stamp{}, errNotTime
	case strings.Contains(text, ":"):
		return p.readCalendar(strings.ToLower(text))
	}
	if plain, _ := parseNumber(text, 0); plain != "" {
		return p.readNumber(plain)
	}
	if _, err := p.readCalendar(strings.ToLower(text) + " 00:00"); err == nil {
		return stamp{}, errNoTimeOfDay
	}
	return stamp{}, errNotTime
}

// readNumber works on digits, since a float64 cannot hold an epoch in nanoseconds.
// The number's size gives its unit.
func (p *timeParser) readNumber(plain string) (stamp, error) {
	digits, exponent, _ := strings.Cut(strings.ToLower(plain), "e")
	whole, fraction, _ := strings.Cut(digits, ".")
	if exponent != "" {
		shift, _ := strconv.Atoi(exponent)
		if len(fraction) <= 5 || shift < 0 { // six digits are what spreadsheets, awk and printf keep
			return stamp{}, errRounded
		}
		fraction += strings.Repeat("0", max(0, shift-len(fraction)))
		whole, fraction = whole+fraction[:shift], fraction[shift:]
	}
	whole = strings.TrimLeft(whole, "0")
	switch n := len(whole); {
	case n == 5 && fraction != "":
		part, _ := strconv.ParseFloat("0."+fraction, 64)
		ms := int(math.Round(part * 86_400_000))
		return stamp{at: serialTime(digitsValue(whole), ms, p.zone), wholeSecond: ms%1000 == 0, local: true}, nil
	case n >= 9 && n <= 19:
		cut := n - (n-9)/3*3 // the digits that count seconds
		seconds, _ := strconv.ParseInt(whole[:cut], 10, 64)
		fraction = whole[cut:] + fraction
		return stamp{at: time.Unix(seconds, int64(fractionNanos(fraction))), wholeSecond: fraction == ""}, nil
	}
	return stamp{}, errNotTime
}

// serialTime counts days as spreadsheets do, from 30 December 1899.
func serialTime(days, ms int, zone *time.Location) time.Time {
	return time.Date(1899, 12, 30+days, 0, 0, ms/1000, ms%1000*1e6, zone)
}

func fractionNanos(digits string) int { return digitsValue((digits + "000000000")[:9]) }

// readCalendar puts lower-case text in a standard form, for time.Parse. It takes out
// the time of day and the zone, and what is left is the date.
func (p *timeParser) readCalendar(text string) (stamp, error) {
	m := clockPattern.FindStringSubmatch(text)
	if m == nil {
		return stamp{}, errNotTime
	}
	clock, fraction, half, utc, hours, minutes, abbreviation := m[1]+cmp.Or(m[2], ":00"), m[3], m[4], m[5], m[6], m[7], m[8]
	before, after, _ := strings.Cut(text, strings.TrimLeftFunc(m[0], isNoDigit))
	date := before + " " + after
	if _, err := time.Parse("Jan", abbreviation[:min(3, len(abbreviation))]); err == nil { // 14:02 Mar 9, 2025
		date, abbreviation = abbreviation+" "+date, ""
	}
	switch {
	case minutesPattern.MatchString(text):
		return stamp{}, errMinutesOnly
	case strings.TrimSpace(date) == "":
		return stamp{}, errNoDate
	case p.order == "" && shortYearPattern.MatchString(date):
		return stamp{}, errShortYear
	}
	layout := " 15:04:05"
	if half != "" {
		layout, clock = " 3:04:05pm", clock+half+"m"
	}
	if utc+hours != "" {
		clock += fmt.Sprintf(" %s%02s%02s", (hours + "+")[:1], strings.TrimLeft(hours, "+-"), minutes)
		layout, abbreviation = layout+" -0700", ""
	}
	date = strings.Join(strings.Fields(datePartPattern.ReplaceAllString(date, " $1$2$3 ")), " ")
	inOrder := func(order string) time.Time {
		for _, dateLayout := range dateLayouts[order] {
			if at, err := time.ParseInLocation(dateLayout+layout, date+" "+clock, p.zone); err == nil {
				return at.Add(time.Duration(fractionNanos(fraction)))
			}
		}
		return time.Time{}
	}

	s := stamp{at: inOrder(""), wholeSecond: fraction == "", noSeconds: m[2] == "", local: utc+hours+abbreviation == ""}
	if s.at.IsZero() {
		switch dayFirst, monthFirst := inOrder("dmy"), inOrder("mdy"); {
		case dayFirst.IsZero() && monthFirst.IsZero():
			return stamp{}, errNotTime
		case p.order != "" && inOrder(p.order).IsZero():
			return stamp{}, fmt.Errorf("is not a date in the order %s; see --date-order", p.order)
		case p.order == "dmy" || dayFirst.Equal(monthFirst):
			s.at = dayFirst
		case p.order == "mdy":
			s.at = monthFirst
		case monthFirst.IsZero():
			s.at, s.proves = dayFirst, "dmy"
		case dayFirst.IsZero():
			s.at, s.proves = monthFirst, "mdy"
		default:
			s.at, s.monthFirst = dayFirst, monthFirst
		}
	}
	if len(text) == len(p.text) && m[2] != "" && !s.ambiguous() {
		p.secondsAt = len(before + m[1] + ":")
	}
	err := cmp.Or(applyAbbreviation(&s.at, abbreviation), applyAbbreviation(&s.monthFirst, abbreviation))
	return s, err
}

// applyAbbreviation moves t to a zone such as CET. Many stand for several zones, so
// one counts only if t's own zone uses it in that year.
func applyAbbreviation(t *time.Time, abbreviation string) error {
	if abbreviation == "" || t.IsZero() {
		return nil
	}
	abbreviation = strings.ToUpper(strings.Trim(abbreviation, "()[]"))
	_, assumed := t.Zone()
	for _, months := range []int{0, 3, 6, 9} {
		if name, offset := t.AddDate(0, months, 0).Zone(); strings.EqualFold(name, abbreviation) {
			*t = t.Add(time.Duration(assumed-offset) * time.Second)
			return nil
		}
	}
	return fmt.Errorf("is in the zone %q; name its place with --timezone, such as Europe/Paris", abbreviation)
}
