package admin

import (
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
)

// fitBesideChart is how many rows a shortList has.
const fitBesideChart = 6

// A shortList has those who were refused most, and one row for all the rest.
type shortList struct {
	Heading string // of the counts
	Rows    []history.Refusal
	// Others are the rest who are listed, at the link All. Rest is all the refusals that Rows lack.
	Others, Rest int64
	All          string
}

// newShortList takes the first of a list that has so many principals, and the number of refusals.
func newShortList(heading string, first []history.Refusal, principals, refusals int64, all string) shortList {
	l := shortList{Heading: heading, Rows: first[:min(len(first), fitBesideChart)], Rest: refusals, All: all}
	l.Others = principals - int64(len(l.Rows))
	for _, r := range l.Rows {
		l.Rest = max(l.Rest-r.Requests, 0)
	}
	return l
}

// refusedPage has the whole of a shortList: a review's, or else that of the last hours.
func (c *call) refusedPage() (view, error) {
	var (
		data struct {
			shortList
			Pager pager
			// Review is nil for the last hours, which began at Period.Since.
			Review  *history.Review
			Earlier bool
			Period  history.Period
		}
		list history.Refusals
	)
	span, err := c.span()
	if err != nil {
		return view{}, err
	}
	if id := c.query("review"); id == "" {
		data.Heading, data.Period = "Refused", history.Listed(span)
		list, err = c.History.Refused(c.ctx, data.Period, c.pageNumber("page"), pageSize)
	} else {
		data.Heading, data.Earlier = "Would refuse", c.query("earlier") != ""
		data.Review, list, err = c.affected(id, data.Earlier)
	}
	data.Rows, data.Pager = list.Items, c.pager("page", "caller", list.Place)
	return view{Page: "refused", Title: "Who was refused", Data: data}, err
}

func (c *call) affected(id string, earlier bool) (*history.Review, history.Refusals, error) {
	w := c.watch(id)
	if w == nil {
		return nil, history.Refusals{}, registry.Faultf(registry.ErrNotFound, "that review has ended, since the policy has changed: Shadow has those that go on")
	}
	read := c.History.Review
	if earlier {
		read = c.History.Earlier
	}
	r, err := read(c.ctx, *w)
	if err != nil {
		return nil, history.Refusals{}, err
	}
	list, err := c.History.Affected(c.ctx, r, c.pageNumber("page"), pageSize)
	return &r, list, err
}
