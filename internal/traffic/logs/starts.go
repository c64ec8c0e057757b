package logs

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// setTime finds the request's start and its duration.
func (r *recordReader) setTime(req *Request) error {
	if r.filled.has(colDuration) {
		req.Duration, req.HasDuration = r.duration()
	}
	text, isEnd := r.timeText()
	if text == "" {
		return errors.New("no time")
	}
	times := &r.times
	if r.saysUTC(colTime) || r.saysUTC(colDate) {
		times = &r.utcTimes
	}
	s, err := times.parse(text)
	if err != nil {
		return err
	}
	if s.noSeconds {
		r.out.note("Some times have no seconds, so a minute's requests seem to arrive at once. Export them again with seconds.")
	}
	if r.filled.has(colFinish) && !req.HasDuration && !isEnd && !s.ambiguous() && !r.opts.given.has(colDuration) {
		if end, err := new(*times).parse(r.value[colFinish]); err == nil && isLikelyDuration(end.at.Sub(s.at)) {
			req.Duration, req.HasDuration, r.from[colDuration] = end.at.Sub(s.at), true, r.from[colFinish]
		}
	}
	req.Time, req.WholeSecond = s.at.UnixMilli(), s.wholeSecond
	if isEnd {
		req.Time = s.at.Add(-req.Duration).UnixMilli()
	}
	if id := r.value[colRequestID]; id != "" || s.local || s.ambiguous() || s.proves != "" {
		req.unsettled = &unsettled{time: *s, text: text, id: id, message: r.value[colMessage]}
		r.out.unsettled = true
	}
	return nil
}

func (r *recordReader) saysUTC(col column) bool {
	return r.filled.has(col) && r.from[col] != nil && r.from[col].saysUTC
}

var (
	collectorsTime     = &meaning{column: colTime, rank: rankUsual, binding: &binding{name: "envelope"}}
	midnightPattern    = regexp.MustCompile(`(?i)[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?am)$`)
	dayFractionPattern = regexp.MustCompile(`^0[.,]\d{5,}$`) // fewer digits cannot name a second
)

// timeText puts the time together from whichever columns have it, and reports
// whether it is that of the request's end, as a collector's is.
func (r *recordReader) timeText() (text string, isEnd bool) {
	named := r.opts.given.has(colTime)
	if r.line.time != "" && !named && (r.collected || r.filled&timeColumns == 0) {
		r.from[colTime], r.from[colDate] = collectorsTime, nil
		return withYear(r.line.time, r.out), true
	}
	text, isEnd = r.value[colTime], r.collected
	// The best name of a start, and what --field says, outrank a known end.
	if r.filled.has(colEndTime) && !named && (text == "" || r.from[colTime].rank >= rankUsual+rankStep) {
		text, isEnd, r.from[colTime] = r.value[colEndTime], true, r.from[colEndTime]
	}
	date := r.value[colDate]
	if date == "" {
		return text, isEnd
	}
	// Spreadsheets and databases write a date alone as a count of days, or as its midnight.
	isSerial := len(date) == 5 && isDigits(date)
	switch colon := strings.IndexByte(text, ':'); {
	case isSerial && (colon == 1 || colon == 2):
		return serialTime(digitsValue(date), 0, time.UTC).Format(time.DateOnly) + " " + text, isEnd
	case isSerial && dayFractionPattern.MatchString(text):
		return date + text[1:], isEnd
	case colon == 1 || colon == 2:
		if strings.Contains(date, ":") {
			date = midnightPattern.ReplaceAllString(date, "")
		}
		return date + " " + text, isEnd
	case text == "", colon < 0 && strings.Contains(date, ":") && !named && len(text) < 9:
		r.from[colTime] = nil // beside a full date, a short "time" is how long it took
		return date, isEnd
	}
	r.from[colDate] = nil
	return text, isEnd
}

// withYear gives a time of syslog's the latest year that is not in the future.
func withYear(text string, out *output) string {
	t, err := time.Parse(time.Stamp, text)
	if err != nil {
		return text
	}
	latest := time.Now().Add(48 * time.Hour)
	year := latest.Year()
	for t.AddDate(year, 0, 0).After(latest) || t.AddDate(year, 0, 0).Day() != t.Day() {
		year--
	}
	out.note("The only times are syslog's, which have no year. They were taken to be in the last twelve months.")
	return fmt.Sprint(year, " ", text)
}

// duration reads "250ms", or a bare number if its unit is known.
func (r *recordReader) duration() (time.Duration, bool) {
	text, from := r.value[colDuration], r.from[colDuration]
	if last := text[len(text)-1]; last == 's' || last == 'm' || last == 'h' {
		if d, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); err == nil && isLikelyDuration(d) {
			return d, true
		}
	}
	switch n, ok := r.number(text, from); {
	case ok && from.unit == 0 || from.fractional && n > 0 && isDigits(text):
		r.out.note(fmt.Sprintf("The column %s has no unit, so durations were left out. Give --field duration_ms=%[1]s, or duration_s, duration_us or duration_ns.", quoteName(from.name)))
	case !ok || n*float64(from.unit) > float64(longestDuration):
		r.noteUnread(colDuration)
	default:
		return time.Duration(n*float64(from.unit) + 0.5), true
	}
	return 0, false
}

// longestDuration is over eleven days. A larger number is something else, such as an epoch.
const longestDuration = 1e6 * time.Second

func isLikelyDuration(d time.Duration) bool { return d >= 0 && d <= longestDuration }
