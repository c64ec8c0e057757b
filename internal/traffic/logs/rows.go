package logs

import (
	"errors"
	"strings"
)

// A row is the cells of CSV, taken a line at a time. Unlike encoding/csv, it
// lets its caller give up on a quote that never closes, which would otherwise
// swallow the rest of the file.
type row struct {
	separator byte
	cells     []string
	open      bool   // inside a quoted cell
	quoted    []byte // that cell so far
}

func (r *row) feed(line string) {
	padding := " \t"
	if r.separator == '\t' {
		padding = " "
	}
	if r.open {
		r.quoted = append(r.quoted, '\n')
	}
	for more := true; more && len(r.cells) <= maxColumns; {
		if !r.open {
			r.quoted = r.quoted[:0]
			line, r.open = strings.CutPrefix(strings.TrimLeft(line, padding), `"`)
		}
		wasQuoted := r.open
		for r.open {
			text, rest, found := strings.Cut(line, `"`)
			if r.quoted = append(r.quoted, text...); !found {
				return
			}
			if line, r.open = strings.CutPrefix(rest, `"`); r.open {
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

func splitLine(line string, separator byte) []string {
	r := row{separator: separator}
	r.feed(line)
	return r.cells
}

// A brokenRow is the reason to skip a line.
type brokenRow string

func (b brokenRow) Error() string { return string(b) }

type numberedLine struct {
	number int
	text   string
	long   bool // over maxLine, so text is empty
}

// A rowReader reads rows, which may span lines.
type rowReader struct {
	chunks chunker
	chunk  string
	count  int
	unread []numberedLine
	row    row
	width  int // of the header
}

func (r *rowReader) line() (numberedLine, error) {
	if len(r.unread) > 0 {
		line := r.unread[0]
		r.unread = r.unread[1:]
		return line, nil
	}
	var err error
	if r.chunk == "" {
		if r.chunk, err = r.chunks.next(); err != nil && !errors.Is(err, errLongLine) {
			return numberedLine{}, err
		}
	}
	var text string
	text, r.chunk, _ = strings.Cut(r.chunk, "\n")
	r.count++
	return numberedLine{number: r.count, text: trimLine(text), long: err != nil}, nil
}

// next returns a row's first line and its cells, which the next call reuses.
// After a quote that does not close properly, it starts again at the next line.
func (r *rowReader) next() (numberedLine, []string, error) {
	first, err := r.line()
	if err != nil {
		return first, nil, err
	}
	if first.long {
		return first, nil, brokenRow(errLongLine.Error())
	}
	r.row.cells, r.row.open = r.row.cells[:0], false
	r.row.feed(first.text)
	var later []numberedLine
	size, sound := len(first.text), true
	for r.row.open && sound {
		line, err := r.line()
		if err != nil { // the chunker will return it again
			sound = false
			break
		}
		later, size = append(later, line), size+len(line.text)
		r.row.feed(line.text)
		sound = !line.long && closesCleanly(line.text, r.row.separator) &&
			size <= maxLine && len(later) < maxRecordLines && len(r.row.cells) <= r.width
	}
	if !sound {
		r.unread = append(later, r.unread...)
		return first, nil, brokenRow("a quote is never closed")
	}
	return first, r.row.cells, nil
}

// closesCleanly reports whether a line that starts inside a quoted cell either
// stays in it or leaves it at the end of a cell. If not, the quote that seems
// to close it opens a cell of another row.
func closesCleanly(line string, separator byte) bool {
	_, rest, found := strings.Cut(strings.ReplaceAll(line, `""`, ""), `"`)
	rest = strings.TrimLeft(rest, " ")
	return !found || rest == "" || rest[0] == separator
}
