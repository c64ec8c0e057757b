package logs

import (
	"cmp"
	"fmt"
	"strings"
)

// maxUndated requests, about 300 MB, may wait for a date that shows whether
// the day or the month comes first.
const maxUndated = 1_000_000

// An undated request has its day-first time, and waits with the other.
type undated struct {
	Request
	monthFirst int64
}

// addInOrder holds requests back from the first date whose day and month could
// be swapped until a date shows which comes first.
func (r *recordReader) addInOrder(req Request, s stamp, text string, out *output) {
	r.swappable = r.swappable || s.swappable
	if s.proves != "" && s.proves != r.order {
		if r.order != "" {
			out.fail(fmt.Errorf("the dates %q and %q put day and month in different orders. Give --date-order dmy or --date-order mdy to keep one kind", r.proof, text))
			return
		}
		r.order, r.proof = s.proves, strings.Clone(text)
		for _, u := range r.undated {
			if r.order == "mdy" {
				u.Time = u.monthFirst
			}
			out.add(u.Request)
		}
		r.undated = nil
	}
	monthFirst := req.Time
	if s.ambiguous() {
		monthFirst = s.monthFirst.UnixMilli()
	}
	if r.order == "" && (s.ambiguous() || r.undated != nil) {
		r.firstUndated = cmp.Or(r.firstUndated, text)
		// Without a stream, no other chunk's dates can be seen from here.
		if r.undated = append(r.undated, undated{req, monthFirst}); len(r.undated) > maxUndated || out.deliver == nil {
			out.fail(r.dateOrderError())
		}
		return
	}
	if r.order == "mdy" {
		req.Time = monthFirst
	}
	out.add(req)
}

func (r *recordReader) dateOrderError() error {
	return fmt.Errorf("day and month could be swapped in dates such as %q. Give --date-order dmy or --date-order mdy", r.firstUndated)
}
