package ledger

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
)

const (
	monthLayout = "2006-01"
	hourLayout  = "2006-01-02T15Z07:00" // daylight saving can repeat an hour
)

// A Span is the days that totals are asked for, or one hour.
type Span struct {
	// Name is a period's, such as 2026-12, or else has both dates.
	Name string
	// Since and Until are dates, and both are included.
	Since, Until string
	// Unit is a quota's period, or 0 for dates.
	Unit time.Duration
}

// PeriodAt returns the period of a quota that t is in, by t's own zone. unit is a rule's period.
func PeriodAt(unit time.Duration, t time.Time) Span {
	first, last := algorithm.Dates(unit.Milliseconds(), t)
	s := Span{Since: first.Format(time.DateOnly), Until: last.Format(time.DateOnly), Unit: unit}
	switch unit.Milliseconds() {
	case algorithm.Hour:
		s.Name = t.Format(hourLayout)
	case algorithm.Day:
		s.Name = s.Since
	case algorithm.Week:
		year, week := t.ISOWeek()
		s.Name = fmt.Sprintf("%d-W%02d", year, week)
	case algorithm.Month:
		s.Name = t.Format(monthLayout)
	case algorithm.Year:
		s.Name = t.Format("2006")
	default: // a month that starts on another day
		return Dates(first, last)
	}
	return s
}

// Dates returns the span from one date to another.
func Dates(since, until time.Time) Span {
	s := Span{Since: since.Format(time.DateOnly), Until: until.Format(time.DateOnly)}
	s.Name = s.Since + ".." + s.Until
	return s
}

// Dates returns Since and Until as midnights in UTC.
func (s Span) Dates() (first, last time.Time) {
	first, _ = time.Parse(time.DateOnly, s.Since) // this package wrote both
	last, _ = time.Parse(time.DateOnly, s.Until)
	return first, last
}

// Beside returns the span of the same kind that is just before s, for -1, or just after it, for 1.
func (s Span) Beside(direction int, zone *time.Location) Span {
	first, last := s.Dates()
	switch {
	case s.Unit == time.Hour:
		start, _ := time.Parse(hourLayout, s.Name) // PeriodAt wrote it
		return PeriodAt(s.Unit, start.Add(time.Duration(direction)*time.Hour).In(zone))
	case s.Unit == 0:
		days := direction * s.Days()
		return Dates(first.AddDate(0, 0, days), last.AddDate(0, 0, days))
	case direction < 0:
		return PeriodAt(s.Unit, first.AddDate(0, 0, -1))
	}
	return PeriodAt(s.Unit, last.AddDate(0, 0, 1))
}

// Days returns how many s has.
func (s Span) Days() int {
	first, last := s.Dates()
	return int((last.Unix()-first.Unix())/(24*60*60)) + 1
}

var periodSyntax = regexp.MustCompile(`^(\d{4})(?:[-/.](W?)(\d\d?)(?:[-/.](\d\d?)(?:[T ](\d\d?)(Z|[+-]\d\d:\d\d)?)?)?)?$`)

// ParsePeriod reads a year, a month, a week, a day or an hour, as someone has typed it.
func ParsePeriod(text string, zone *time.Location) (_ Span, ok bool) {
	m := periodSyntax.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if m == nil {
		return Span{}, false
	}
	layout, spelt, unit := "2006-1-2 15Z07:00", m[1]+"-"+m[3]+"-"+m[4]+" "+m[5]+m[6], int64(algorithm.Hour)
	switch {
	case m[2] != "":
		year, _ := strconv.Atoi(m[1]) // both are digits
		week, _ := strconv.Atoi(m[3])
		inWeek := time.Date(year, time.January, 4+7*(week-1), 0, 0, 0, 0, time.UTC) // 4 January is always in the first
		ofWeek, _ := inWeek.ISOWeek()
		return PeriodAt(algorithm.Week*time.Millisecond, inWeek), ofWeek == year && m[4] == ""
	case m[3] == "":
		layout, unit = "2006-- ", algorithm.Year
	case m[4] == "":
		layout, unit = "2006-1- ", algorithm.Month
	case m[5] == "":
		layout, unit = "2006-1-2 ", algorithm.Day
	case m[6] == "":
		layout = "2006-1-2 15"
	}
	if unit > algorithm.Hour {
		zone = time.UTC // only the date matters, and its midnight may not exist in the zone
	}
	t, err := time.ParseInLocation(layout, spelt, zone)
	return PeriodAt(time.Duration(unit)*time.Millisecond, t.In(zone)), err == nil
}

// ParseDate reads a date that has its year first.
func ParseDate(text string) (_ time.Time, ok bool) {
	s, ok := ParsePeriod(text, time.UTC)
	first, _ := s.Dates()
	return first, ok && s.Unit.Milliseconds() == algorithm.Day
}
