package admin

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/registry"
)

const pageSize = 50

// A pager says which part of a list a page shows, and leads to the rest.
type pager struct {
	database.Place
	noun string
	// These are links, and empty where they would lead nowhere.
	First, Previous, Next, Last string
}

// String is such as "12 keys", or "51 to 100 of 263 keys".
func (p pager) String() string {
	if p.Pages() == 1 {
		return count(p.Total, p.noun)
	}
	from, to := p.Bounds()
	return number(int64(from+1)) + " to " + number(int64(to)) + " of " + count(p.Total, p.noun)
}

// pageNumber reads the one that a parameter of the query has.
func (c *call) pageNumber(parameter string) int {
	n, _ := strconv.Atoi(c.query(parameter)) // what is no number stands for the first
	return max(n, 1)
}

func (c *call) pagePaging() registry.Paging {
	return registry.Paging{Number: c.pageNumber("page"), Limit: pageSize}
}

func (c *call) pager(parameter, noun string, place database.Place) pager {
	link := func(n int) string { return c.link(parameter, strconv.Itoa(n)) }
	p := pager{Place: place, noun: noun}
	if place.Number > 1 {
		p.First, p.Previous = link(1), link(place.Number-1)
	}
	if place.Number < place.Pages() {
		p.Next, p.Last = link(place.Number+1), link(place.Pages())
	}
	return p
}

// link leads to this page, with each name in the query given the text after it.
func (c *call) link(namesAndTexts ...string) string {
	return linkTo(c.r.URL.Path, c.r.URL.Query(), namesAndTexts...)
}

// linkTo gives each name in query the text after it, or removes it for "".
func linkTo(path string, query url.Values, namesAndTexts ...string) string {
	for pair := range slices.Chunk(namesAndTexts, 2) {
		if pair[1] == "" {
			query.Del(pair[0])
		} else {
			query.Set(pair[0], pair[1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// A listing is one page of a list, with each item as the page shows it.
type listing[T any] struct {
	Rows   []T
	Pager  pager
	Search string
	// Add is the form that adds to the list.
	Add *form
}

func listOf[T, Row any](c *call, noun string, page database.Page[T], row func(T) Row) listing[Row] {
	l := listing[Row]{Pager: c.pager("page", noun, page.Place), Search: c.search()}
	for _, item := range page.Items {
		l.Rows = append(l.Rows, row(item))
	}
	return l
}
