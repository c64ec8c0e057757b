package logs

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/internal/table"
)

var csvFormat, tsvFormat = tableFormat("csv"), tableFormat("tsv")

func tableFormat(name string) *format {
	return &format{dialect: dialect{name: name, names: usualNames, hint: "It has a header and no rows."}, isTable: true, newParser: newTableParser}
}

// valuePattern finds the values that JSON, logfmt, LTSV or a row would have, and a header would not.
var valuePattern = regexp.MustCompile(`":|\w=|:-|^"?\d[^;|\t]*\d:\d`)

func findHeader(lines []string, opts *settings) table.Header {
	return table.FindHeader(lines, func(line string, cells []string) int {
		if mentionsRequest(line) || valuePattern.MatchString(line) {
			return 0
		}
		return count(cells, opts.knowsColumn)
	})
}

// namesColumns reports whether cells are surely a header: they name a time or a message, and more.
func namesColumns(cells []string, opts *settings) bool {
	return count(cells, opts.knowsColumn) >= 2 && slices.ContainsFunc(cells, func(cell string) bool {
		return (usualVocabulary.columns(cell)|opts.namedAs(cell))&(timeColumns|1<<colMessage) != 0
	})
}

// tableFormat returns the format that the source is in, if it is a table.
func (s *source) tableFormat() *format {
	if s.opts.named != nil && s.opts.named.isTable {
		return s.opts.named
	}
	if s.header.Separator == '\t' {
		return tsvFormat
	}
	return csvFormat
}

func newTableParser(src *source, r *recordReader) parser {
	var (
		header []*binding
		begun  = src.header.Index >= len(src.lines) // whether the lines above the header are past
		rows   = table.Rows[line]{Separator: src.header.Separator}
	)
	filled := func(cell string) bool { return cell != "" }
	numeric := func(cell string) bool { return cell != "" && cell[0]-'0' <= 9 }
	rows.Yield = func(l line, cells []string, err error) {
		switch {
		case err != nil, !slices.ContainsFunc(cells, filled):
		case header == nil, !slices.ContainsFunc(cells, numeric) && namesColumns(cells, r.opts): // exports may have been joined
			header, rows.Width = r.readHeader(cells, l), len(cells)
		case slices.ContainsFunc(cells[min(len(cells), len(header)):], filled):
			err = fmt.Errorf("%d cells, but the header has %d", len(cells), len(header))
		default:
			err = r.readRow(header, cells, l)
		}
		// A row may start with # too, as in #1042 or #VALUE!.
		if comment := strings.HasPrefix(l.text, "# ") || strings.HasPrefix(l.text, "#") && len(cells) != len(header); !comment {
			r.out.report(l, err)
		}
	}
	return parser{
		parse: func(l line) error {
			begun = begun || l.text == src.lines[src.header.Index].text
			if begun {
				rows.Add(l.text, l)
			}
			return nil
		},
		end: rows.End,
	}
}

// totalNames, folded, mark an export of a chart or a pivot table.
var totalNames = []string{"count", "hits", "requests", "requestcount", "numrequests", "totalrequests", "itemcount"}

func (r *recordReader) readHeader(cells []string, l line) []*binding {
	if slices.ContainsFunc(cells, isStamp) && !namesColumns(cells, r.opts) {
		r.out.fail(errors.New("the table has no header. Add a first line that names its columns, such as time,user,method,path"))
	}
	header := r.bindHeader(cells, l)
	for _, b := range header {
		if b.columns == 0 && slices.Contains(totalNames, fold(b.name)) && !all(r.schema.sample[fold(b.name)], func(v string) bool { return v == "1" }) {
			r.out.note(fmt.Sprintf("The column %q suggests that a row sums up several requests. weir takes each row for one, "+
				"so the peaks would be far too low: export a row for each request.", excerpt(b.name)))
		}
	}
	return header
}
