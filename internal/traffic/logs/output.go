package logs

import (
	"cmp"
	"errors"
	"slices"
)

// An output collects what one chunk of a file holds.
type output struct {
	requests  []Request
	unsettled bool // some request is, so the file's sequence must see them
	Summary
	err error // see fail
}

// next adds a request to fill in place, which spares a copy.
func (o *output) next() *Request {
	n := len(o.requests)
	o.requests = slices.Grow(o.requests, 1)[:n+1]
	o.requests[n] = Request{}
	return &o.requests[n]
}

// report counts a record by the error that its parser returned.
func (o *output) report(l line, err error) {
	if errors.Is(err, errNoRequest) {
		o.Ignored++
	} else if err != nil {
		o.Skipped++
		o.Broken = addOnce(o.Broken, Broken{Line: l.number, Reason: err.Error(), Text: excerpt(l.text)}, maxBroken)
	}
}

// fail ends the reading of the file with err. It is how a parser reports what
// is worse than a broken line.
func (o *output) fail(err error) { o.err = cmp.Or(o.err, err) }

func (o *output) reset() { *o = output{requests: o.requests[:0]} }
