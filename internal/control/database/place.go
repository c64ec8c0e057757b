package database

import (
	"context"
	"fmt"
)

// A Place is where one numbered page lies in a list of Total items.
type Place struct {
	// Number counts from 1, and each page but the last has Size items.
	Number, Size int
	Total        int64
}

// PlaceOf returns the page with that number, or the nearest that the list has.
// A list can shrink while someone is reading its last page.
func PlaceOf(number, size int, total int64) Place {
	p := Place{Size: size, Total: total}
	p.Number = min(max(number, 1), p.Pages())
	return p
}

// Pages returns how many the list has. An empty list has one.
func (p Place) Pages() int { return max(1, int((p.Total+int64(p.Size)-1)/int64(max(p.Size, 1)))) }

// Bounds returns the indexes that the page's items have in the list, as for a slice.
func (p Place) Bounds() (from, to int) {
	from = max(p.Number-1, 0) * p.Size
	return from, int(min(int64(from+p.Size), p.Total))
}

// A Page is part of a list. Next is empty on the last.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
	// Place is set, in place of Next, for a page that was asked for by its number.
	Place Place `json:"-"`
}

// Numbered returns one page of what read makes of a query's rows, in an order.
func Numbered[T any](ctx context.Context, q Querier, read func(Scan, *T) error, number, size int, query, order string, args ...any) (page Page[T], err error) {
	var total int64
	if err := q.Each(ctx, Into(&total), `SELECT COUNT(*) FROM (`+query+`) AS listed`, args...); err != nil {
		return page, err
	}
	page.Place = PlaceOf(number, size, total)
	from, _ := page.Place.Bounds()
	page.Items, err = All(ctx, q, read, fmt.Sprint(query, ` ORDER BY `, order, ` LIMIT `, size, ` OFFSET `, from), args...)
	return page, err
}
