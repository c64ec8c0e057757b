package importer

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir/internal/table"
)

// knownFields counts the fields that a header names, if the id is one.
func knownFields(_ string, cells []string) int {
	known := map[int]bool{}
	for _, cell := range cells {
		if field, ok := fields[table.Fold(cell)]; ok {
			known[field] = true
		}
	}
	if !known[id] {
		return 0
	}
	return len(known)
}

func (l *List) readTable(text string) {
	lines := strings.SplitN(text, "\n", table.MaxTitleLines+1)
	found := table.FindHeader(lines, knownFields)
	skipped, separator := found.Index, rune(found.Separator)
	if found.Known == 0 {
		if above, _, found := strings.Cut(text, "\n{"); found {
			l.fail(1, "there is text above the JSON on line %d: remove it", strings.Count(above, "\n")+2)
		} else if strings.TrimSpace(text) != "" {
			l.fail(1, "there is no header with an id column: the columns are id, name, owner and tier")
		}
		return
	}
	r := csv.NewReader(strings.NewReader(strings.SplitAfterN(text, "\n", skipped+1)[skipped]))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	header, broken := r.Read()
	columns, err := l.columns(header)
	if err := cmp.Or(broken, err); err != nil {
		l.fail(skipped+1, "%v", err)
		return
	}
	filled := func(cell string) bool { return strings.TrimFunc(cell, blank) != "" }
	names := folded(header)
	for more := true; more; {
		cells, err := r.Read()
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			more = l.fail(skipped+broken.StartLine, "%v", broken.Err)
			continue
		} else if errors.Is(err, io.EOF) {
			return
		}
		line, _ := r.FieldPos(0)
		line += skipped
		switch {
		case !slices.ContainsFunc(cells, filled), rule.MatchString(strings.Join(cells, "")):
		case len(cells) > 1 && len(cells) == len(header) && slices.Equal(folded(cells), names): // exports were joined
			columns, _ = l.columns(cells) // the header had no fault
		case len(cells) > len(header) && slices.ContainsFunc(cells[len(header):], filled):
			more = l.fail(line, "the row has more cells than the header: quote a value that holds %q", separator)
		case len(cells) == 1 && len(header) > 1:
			more = l.fail(line, "the row is one cell, like a note: remove it, or give it the header's separators")
		default:
			more = l.addRow(line, recordOf(columns, cells))
		}
	}
}

// folded returns what is left of a header without its order and spelling.
func folded(cells []string) []string {
	all := make([]string, len(cells))
	for i, cell := range cells {
		all[i] = table.Fold(cell)
	}
	slices.Sort(all)
	return all
}

var (
	// mangled matches what a spreadsheet makes of a number or a formula:
	// 1.2E+15, 12.0, 1,234 and #REF!.
	mangled = regexp.MustCompile(`^(\d([.,]\d+)?E\+\d+|\d[.,]\d+e\+\d+|\d+[.,]0+|[1-9]\d{0,2}([.,'’\p{Zs}]\d{3})+([.,]0+)?|#[A-Z/0]+[!?]|#N/A|###+)$`)
	// rule matches a line drawn across a table, as in Markdown or by psql.
	rule  = regexp.MustCompile(`^[\s:+]*[-=][-=:+\s]*$`)
	total = regexp.MustCompile(`(?i)^((grand |sub)?totals?|sum):?$`)
)

// addRow is add, for a record that may have been through a spreadsheet.
func (l *List) addRow(line int, r record) bool {
	if total.MatchString(r[id]) && !strings.ContainsFunc(r[name], unicode.IsLetter) {
		return l.fail(line, "the row looks like a total: remove it, or give the application %q a name", r[id])
	}
	for _, value := range []string{r[id], r[owner], r[tier]} {
		if mangled.MatchString(value) {
			return l.fail(line, "a spreadsheet seems to have changed a value to %.40q: format the column as text and export it again, or use JSON Lines if the value is right", value)
		}
	}
	return l.add(line, r)
}
