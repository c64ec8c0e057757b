package logs

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// stamp returns the request's start, and the text that gave it.
func (r *recordReader) stamp() (stamp, string, error) {
	parse := func(text string) (stamp, error) { return parseStamp(text, r.opts.DateOrder, r.opts.Zone) }
	text, date, end := r.value[colTime], r.value[colDate], r.value[colEndTime]
	colon := strings.IndexByte(text, ':')
	switch {
	case end != "" && !r.mapped(colTime) && r.rank[colTime] != rankUsual:
		s, err := parse(end)
		took := seconds(r.value[colDuration])
		if s.at = s.at.Add(-took); s.ambiguous() {
			s.monthFirst = s.monthFirst.Add(-took)
		}
		return s, end, err
	case text == "" && date == "":
		return stamp{}, "", errors.New("no time")
	case date != "" && (colon == 1 || colon == 2):
		text = dayOf(date) + " " + text
	case date != "" && isSerialDay(date) && dayFractionPattern.MatchString(text):
		text = date + text[1:]
	case text == "", colon < 0 && strings.Contains(date, ":") && !r.mapped(colTime) && len(text) < 9:
		text = date // beside a full date, a short "time" is how long it took
	}
	s, err := parse(text)
	return s, text, err
}

var (
	midnightPattern    = regexp.MustCompile(`(?i)[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?am)$`)
	dayFractionPattern = regexp.MustCompile(`^0[.,]\d{5,}$`) // fewer digits cannot name a second
)

// isSerialDay reports whether a date is a spreadsheet's count of days.
func isSerialDay(date string) bool { return len(date) == 5 && digitsValue(date) >= 0 }

// dayOf makes a date ready to have a time of day put after it. Spreadsheets and
// databases write a date alone as a serial number or as its midnight.
func dayOf(date string) string {
	if isSerialDay(date) {
		return serialTime(digitsValue(date), 0, time.UTC).Format(time.DateOnly)
	}
	if strings.Contains(date, ":") {
		return midnightPattern.ReplaceAllString(date, "")
	}
	return date
}

// seconds reads 0.25 or "250ms". What is not a likely duration counts as none.
func seconds(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if n, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && n >= 0 && n < 1e6 {
		d, err = time.Duration(math.Round(n*1e9)), nil
	}
	if err != nil || d < 0 || d > 1e6*time.Second {
		return 0
	}
	return d
}
