package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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

// below reads After for a list in the order of a falling number.
func (p Paging) below() (int64, error) {
	if p.After == "" {
		return math.MaxInt64, nil
	}
	n, err := strconv.ParseInt(p.After, 10, 64)
	if err != nil {
		return 0, errAfter
	}
	return n, nil
}

// A list says how to read something a page at a time.
type list[T any] struct {
	// where, with its args, selects the rows that follow the page before.
	columns, table, where, order string
	args                         []any
	// search is what someone has typed, if anything, and searchIn the expression that must have it.
	search, searchIn string

	scan     func(database.Scan, *T) error
	position func(T) string
}

var errPageFull = errors.New("the page is full")

func (l list[T]) page(ctx context.Context, db *database.DB, p Paging) (page database.Page[T], err error) {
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
	err = l.each(ctx, db, l.columns, rest, func(scan database.Scan) error {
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
		return database.Page[T]{}, err
	}
	return page, nil
}

func (l list[T]) count(ctx context.Context, db *database.DB) (n int64, err error) {
	if l.search == "" {
		err = l.each(ctx, db, `COUNT(*)`, "", database.Into(&n))
	} else {
		err = l.each(ctx, db, `1`, "", func(database.Scan) error { n++; return nil })
	}
	return n, err
}

// each calls row for those that pass where and the search. SQLite and
// PostgreSQL share no way to ignore accents, so the database decides only for
// ASCII, and hands over every other row to be compared here.
// Quotation marks are left out of both, since pages put some names in them.
func (l list[T]) each(ctx context.Context, db *database.DB, columns, rest string, row func(database.Scan) error) error {
	from := ` FROM ` + l.table + ` WHERE ` + l.where
	if l.search == "" {
		return db.Each(ctx, row, `SELECT `+columns+from+rest, l.args...)
	}
	wanted, in := database.Fold(strings.ReplaceAll(l.search, `"`, "")), `REPLACE(`+l.searchIn+`, '"', '')`
	from += fmt.Sprintf(` AND (LOWER(%[1]s) LIKE $%d ESCAPE '!' OR OCTET_LENGTH(%[1]s) > LENGTH(%[1]s))`, in, len(l.args)+1)
	var text string
	onlyText := append(slices.Repeat([]any{new(any)}, strings.Count(columns, ",")+1), &text)
	return db.Each(ctx, func(scan database.Scan) error {
		if err := scan(onlyText...); err != nil || !strings.Contains(database.Fold(text), wanted) {
			return err
		}
		return row(func(dest ...any) error { return scan(append(dest, &text)...) })
	}, `SELECT `+columns+`, `+in+from+rest, append(l.args, database.LikePattern(wanted))...)
}
