package algorithm

import "time"

// The periods of a Quota that has a Zone. Each stands for a unit of the
// calendar, whose real length varies.
const (
	Hour  = 60 * 60 * 1000
	Day   = 24 * Hour
	Week  = 7 * Day
	Month = 30 * Day
	Year  = 365 * Day
)

// MonthFrom returns the period of a month that starts on a day from 1 to 31, or on the last
// of a shorter month. Each is a period of its own, and so has a state of its own.
func MonthFrom(day int) int64 { return Month + int64(day) - 1 }

// FirstDay is the reverse of MonthFrom, and 0 for a period that is no month.
func FirstDay(period int64) int {
	if period < Month || period > MonthFrom(31) {
		return 0
	}
	return int(period-Month) + 1
}

// Dates returns the first and the last date of the period that has t's date,
// each as a midnight in UTC.
func Dates(period int64, t time.Time) (first, last time.Time) {
	year, month, day := t.Date()
	today := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch period {
	case Hour, Day:
		return today, today
	case Week:
		first = today.AddDate(0, 0, -(int(t.Weekday())+6)%7) // Monday
		return first, first.AddDate(0, 0, 6)
	case Year:
		first = time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC)
		return first, first.AddDate(1, 0, -1)
	}
	start := func(month time.Month) time.Time {
		lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return time.Date(year, month, min(FirstDay(period), lastDay), 0, 0, 0, 0, time.UTC)
	}
	if today.Before(start(month)) {
		month--
	}
	return start(month), start(month+1).AddDate(0, 0, -1)
}

// WindowEnd returns the end of the Quota's window that t is in.
//
// A day ends when the zone's clocks first show a later date, even where
// daylight saving skips or repeats midnight. An hour that is repeated is two
// windows.
func (r *Rule) WindowEnd(t int64) int64 {
	if r.Zone == nil {
		return windowStart(t, r.Period) + r.Period
	}
	at := time.UnixMilli(t).In(r.Zone)
	boundary := nextBoundary(at, r.Period)
	for {
		_, offset := at.Zone()
		end := boundary.Add(-time.Duration(offset) * time.Second)
		if end.Before(at) {
			return at.UnixMilli() // the clocks have just jumped over the boundary
		}
		_, change := at.ZoneBounds()
		if change.IsZero() || !change.After(at) || end.Before(change) || end.Equal(change) && r.Period == Hour {
			return end.UnixMilli()
		}
		at = change
	}
}

// nextBoundary returns what the clocks show at the start of the unit after t's,
// as a time in UTC.
func nextBoundary(t time.Time, unit int64) time.Time {
	_, last := Dates(unit, t)
	if unit == Hour {
		return last.Add(time.Duration(t.Hour()+1) * time.Hour)
	}
	return last.Add(24 * time.Hour)
}
