package importer

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

const maxTitleLines = 50 // above the header

func newReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

// findHeader picks, among the lines with an id column, the one and the
// separator that give the most known names.
func findHeader(text string) (offset, skipped int, separator rune) {
	best, at := 0, 0
	lines := strings.SplitAfterN(text, "\n", maxTitleLines+1)
	for i, line := range lines[:min(len(lines), maxTitleLines)] {
		for _, candidate := range ",;\t|" {
			cells, _ := newReader(line, candidate).Read() // a title need not be CSV
			known := map[int]bool{}
			for _, cell := range cells {
				if field, ok := fields[fold(cell)]; ok {
					known[field] = true
				}
			}
			if known[id] && len(known) > best {
				best, offset, skipped, separator = len(known), at, i, candidate
			}
		}
		at += len(line)
	}
	return offset, skipped, separator
}

func (l *List) readTable(text string) {
	offset, skipped, separator := findHeader(text)
	if separator == 0 {
		if strings.TrimSpace(text) != "" {
			l.fail(1, "there is no header with an id column: the columns are id, name, owner and tier")
		}
		return
	}
	r := newReader(text[offset:], separator)
	header, _ := r.Read() // findHeader has read it
	columns, err := l.columns(header)
	if err != nil {
		l.fail(skipped+1, "%v", err)
		return
	}
	filled := func(cell string) bool { return strings.TrimSpace(cell) != "" }
	for more := true; more; {
		cells, err := r.Read()
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			more = l.fail(skipped+broken.StartLine, "%v", broken.Err)
			continue
		} else if errors.Is(err, io.EOF) {
			return
		}
		line, _ := r.FieldPos(0)
		switch line += skipped; {
		case !slices.ContainsFunc(cells, filled), len(cells) > 1 && slices.Equal(cells, header):
		case len(cells) > len(header) && slices.ContainsFunc(cells[len(header):], filled):
			more = l.fail(line, "the row has more cells than the header: quote a value that holds %q", separator)
		case len(cells) == 1 && len(header) > 1:
			more = l.fail(line, "the row is one cell, like a note: remove it, or give it the header's separators")
		default:
			more = l.add(line, columns, cells)
		}
	}
}
