package table

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

const (
	// MaxColumns is a spreadsheet's own limit.
	MaxColumns = 16_384
	// MaxRowLines and maxRowSize bound a row whose cells hold line breaks.
	MaxRowLines = 10_000
	maxRowSize  = 16 << 20
)

// A row is the cells of CSV, taken a line at a time. Unlike encoding/csv, it
// lets its caller give up on a quote that never closes, which would otherwise
// swallow the rest of the file.
type row struct {
	separator byte
	cells     []string
	open      bool   // inside a quoted cell
	quoted    []byte // that cell so far
	size      int    // of its lines
}

func (r *row) feed(line string) {
	r.size += len(line)
	padding := " \t"
	if r.separator == '\t' {
		padding = " "
	}
	if r.open {
		r.quoted = append(r.quoted, '\n')
	}
	for more := true; more && len(r.cells) <= MaxColumns; {
		if !r.open {
			r.quoted = r.quoted[:0]
			line, r.open = strings.CutPrefix(strings.TrimLeft(line, padding), `"`)
		}
		wasQuoted := r.open
		for r.open {
			text, rest, found := strings.Cut(line, `"`)
			r.quoted = append(r.quoted, text...)
			if !found {
				return
			}
			line, r.open = strings.CutPrefix(rest, `"`)
			if r.open {
				r.quoted = append(r.quoted, '"')
			}
		}
		var cell string
		cell, line, more = strings.Cut(line, string(r.separator))
		if len(r.quoted) > 0 {
			cell = string(r.quoted) + cell
		} else if wasQuoted { // ""x"", whose first two were read as an empty cell
			cell = strings.TrimSuffix(strings.TrimSpace(cell), `""`)
		}
		r.cells = append(r.cells, unwrapCell(cell))
	}
}

// unwrapCell removes padding, Datadog's second pair of quotes, and the ="007"
// that keeps a spreadsheet from reading text as a number.
func unwrapCell(cell string) string {
	cell = strings.TrimSpace(cell)
	if n := len(cell); n >= 2 && cell[n-1] == '"' {
		if inner, ok := strings.CutPrefix(strings.TrimPrefix(cell[:n-1], "="), `"`); ok {
			return inner
		}
	}
	return cell
}

// Split returns the cells of one line.
func Split(line string, separator byte) []string {
	r := row{separator: separator}
	r.feed(line)
	return r.cells
}

var errOpenQuote = errors.New("a quote is never closed")

// Rows gathers lines into rows, since a quoted cell may hold line breaks. After a quote
// that does not close properly, it starts again at the next line. L tells where a line is.
type Rows[L any] struct {
	Separator byte
	// Width is the header's, once it is known.
	Width int
	// Yield takes where a row starts, and either its cells, which are then reused, or
	// the reason that it is broken.
	Yield func(first L, cells []string, err error)

	row   row
	lines []line[L] // of the row so far
}

type line[L any] struct {
	text  string
	where L
}

// Add takes the next line.
func (r *Rows[L]) Add(text string, where L) {
	r.lines = append(r.lines, line[L]{text, where})
	r.readFrom(len(r.lines) - 1)
}

// End is called after the last line.
func (r *Rows[L]) End() {
	for len(r.lines) > 0 {
		r.Yield(r.lines[0].where, nil, errOpenQuote)
		r.lines = r.lines[1:]
		r.readFrom(0)
	}
}

// readFrom reads the lines from that index on, and keeps those of a row that is still open.
func (r *Rows[L]) readFrom(i int) {
	first := 0 // of the row
	for ; i < len(r.lines); i++ {
		if i == first {
			r.row = row{separator: r.Separator, cells: r.row.cells[:0], quoted: r.row.quoted}
		}
		r.row.feed(r.lines[i].text)
		tooLarge := r.row.size > maxRowSize || i-first >= MaxRowLines || len(r.row.cells) > cmp.Or(r.Width, MaxColumns)
		switch {
		case i > first && (tooLarge || !closesCleanly(r.lines[i].text, r.Separator)):
			r.Yield(r.lines[first].where, nil, errOpenQuote)
			i = first // the lines after it are read again
			first++
		case !r.row.open:
			r.Yield(r.lines[first].where, r.row.cells, nil)
			first = i + 1
		}
	}
	r.lines = slices.Delete(r.lines, 0, first)
}

// closesCleanly reports whether a line that starts inside a quoted cell either
// stays in it or leaves it at the end of a cell. If not, the quote that seems
// to close it opens a cell of another row.
func closesCleanly(line string, separator byte) bool {
	_, rest, found := strings.Cut(strings.ReplaceAll(line, `""`, ""), `"`)
	rest = strings.TrimLeft(rest, " ")
	return !found || rest == "" || rest[0] == separator
}
