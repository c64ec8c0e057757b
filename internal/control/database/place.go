package database

import "fmt"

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

// SQL returns the clause that cuts the page out of a query's rows.
func (p Place) SQL() string {
	from, _ := p.Bounds()
	return fmt.Sprint(` LIMIT `, p.Size, ` OFFSET `, from)
}
