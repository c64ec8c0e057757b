package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/control/database"
)

// Paging asks for one page of a list.
type Paging struct {
	// After is the Next of the page before, or empty for the first.
	After string
	// Limit is how many items at most. The default is 100, and the most 1,000.
	Limit int
	// Number, if set, asks for a page by that in place of After, and for its Place.
	// That takes a second query.
	Number int
}

// Size returns how many items the page is to have.
func (p Paging) Size() (int, error) {
	if p.Limit < 0 || p.Limit > 1000 {
		return 0, Faultf(ErrInvalid, "limit is from 1 to 1000")
	}
	return cmp.Or(p.Limit, 100), nil
}

var errAfter = Faultf(ErrInvalid, "after must be the next of the page before")

// A Page is part of a list. Next is empty on the last.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
	// Place is set if Paging had a Number.
	Place database.Place `json:"-"`
}

// A clause is SQL with a ? for each of its arguments.
type clause struct {
	sql  string
	args []any
}

func where(sql string, args ...any) clause { return clause{sql, args} }

func (c clause) and(other clause) clause {
	if c.sql == "" || other.sql == "" {
		return clause{c.sql + other.sql, slices.Concat(c.args, other.args)}
	}
	return clause{c.sql + " AND " + other.sql, slices.Concat(c.args, other.args)}
}

// numberBelow selects what follows the page before, in a list by a falling number.
func numberBelow(column string, p Paging) (clause, error) {
	if p.After == "" {
		return clause{}, nil
	}
	n, err := strconv.ParseInt(p.After, 10, 64)
	if err != nil {
		return clause{}, errAfter
	}
	return where(column+` < ?`, n), nil
}

// A list says how to read something a page at a time.
type list[T any] struct {
	columns, table, order string
	// filter selects the list's rows, and after those that follow the page before.
	filter, after clause
	// search is what someone has typed, if anything, and searchIn the expression that must have it.
	search, searchIn string

	scan     func(database.Scan, *T) error
	position func(T) string
}

var errPageFull = errors.New("the page is full")

func (l list[T]) page(ctx context.Context, db *database.DB, p Paging) (page Page[T], err error) {
	l.search = strings.TrimSpace(l.search)
	size, err := p.Size()
	if err = cmp.Or(err, checkText("after", p.After, 2*maxWord), checkWord("search", l.search)); err != nil {
		return page, err
	}
	if p.Number > 0 {
		total, err := l.count(ctx, db)
		if err != nil {
			return page, err
		}
		page.Place = database.PlaceOf(p.Number, size, total)
	}
	skip, _ := page.Place.Bounds()
	rest := ` ORDER BY ` + l.order
	if l.search == "" { // otherwise the database does not know which rows count
		rest += fmt.Sprint(` LIMIT `, size+1, ` OFFSET `, skip)
		skip = 0
	}
	page.Items = []T{}
	err = l.each(ctx, db, l.columns, l.filter.and(l.after), rest, func(scan database.Scan) error {
		switch {
		case skip > 0:
			skip--
			return nil
		case len(page.Items) == size:
			page.Next = l.position(page.Items[size-1])
			return errPageFull
		}
		page.Items = append(page.Items, *new(T))
		return l.scan(scan, &page.Items[len(page.Items)-1])
	})
	if err != nil && !errors.Is(err, errPageFull) {
		return Page[T]{}, err
	}
	return page, nil
}

func (l list[T]) count(ctx context.Context, db *database.DB) (n int64, err error) {
	if l.search == "" {
		err = l.each(ctx, db, `COUNT(*)`, l.filter, "", database.Into(&n))
	} else {
		err = l.each(ctx, db, `1`, l.filter, "", func(database.Scan) error { n++; return nil })
	}
	return n, err
}

// each calls row for those that pass filter and the search. SQLite and
// PostgreSQL share no way to ignore accents, so the database decides only for
// ASCII, and hands over every other row to be compared here.
// Quotation marks are left out of both, since pages put some names in them.
func (l list[T]) each(ctx context.Context, db *database.DB, columns string, filter clause, rest string, row func(database.Scan) error) error {
	if l.search != "" {
		l.search, l.searchIn = strings.ReplaceAll(l.search, `"`, ""), `REPLACE(`+l.searchIn+`, '"', '')`
		filter = filter.and(where(fmt.Sprintf(`(LOWER(%[1]s) LIKE ? ESCAPE '!' OR OCTET_LENGTH(%[1]s) > LENGTH(%[1]s))`, l.searchIn), database.LikePattern(l.search)))
		row, columns = l.ifMatching(strings.Count(columns, ",")+1, row), columns+", "+l.searchIn
	}
	condition := cmp.Or(filter.sql, "1 = 1")
	for i := range filter.args {
		condition = strings.Replace(condition, "?", fmt.Sprint("$", i+1), 1)
	}
	return db.Each(ctx, row, `SELECT `+columns+` FROM `+l.table+` WHERE `+condition+rest, filter.args...)
}

// ifMatching calls row if the column after its n has the search.
func (l list[T]) ifMatching(n int, row func(database.Scan) error) func(database.Scan) error {
	var text string
	onlyText, wanted := append(slices.Repeat([]any{new(any)}, n), &text), database.Fold(l.search)
	return func(scan database.Scan) error {
		if err := scan(onlyText...); err != nil || !strings.Contains(database.Fold(text), wanted) {
			return err
		}
		return row(func(dest ...any) error { return scan(append(dest, &text)...) })
	}
}
