package logs

import (
	"errors"
	"math"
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
		text = date + " " + text
	case text == "", colon < 0 && strings.Contains(date, ":") && !r.mapped(colTime) && len(text) < 9:
		text = date // beside a full date, a short "time" is how long it took
	}
	s, err := parse(text)
	return s, text, err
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
