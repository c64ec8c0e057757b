package logs

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	separators     = ",\t;|"
	maxTitleLines  = 50     // above the header
	maxRecordLines = 10_000 // of one row whose cells hold line breaks
	maxColumns     = 16_384 // a spreadsheet's own limit
)

var tableFormats = []format{
	{name: "csv", stream: readTable, recognise: func(src *source) bool {
		h := findHeader(src)
		return h.likely && h.separator != '\t'
	}},
	{name: "tsv", stream: readTable, recognise: func(src *source) bool { return findHeader(src).likely }},
}

// A header says where a table starts.
type header struct {
	line      int // from 1
	separator byte
	likely    bool // that the file is a table at all
}

// findHeader picks the line and separator that give the most known column
// names, or else the first of two lines that are equally wide.
func findHeader(src *source) header {
	mappings, _ := parseMappings(src.opts.Fields) // readTable reports the error
	lines := strings.SplitN(strings.ReplaceAll(src.head, lineEnding(src), "\n"), "\n", maxTitleLines+1)
	lines = lines[:min(len(lines), maxTitleLines)]
	candidates := separators
	if declared, ok := strings.CutPrefix(strings.ToLower(strings.Trim(lines[0], "\"\r")), "sep="); ok && declared != "" {
		candidates, lines[0] = declared[:1], ""
	}
	best, bestScore := header{line: 1, separator: candidates[0]}, 0
	for i, line := range lines {
		for _, separator := range []byte(candidates) {
			cells := splitLine(line, separator)
			score := 2 * knownNames(cells, mappings)
			if score > 0 && len(cells) > 1 {
				score++
			}
			if score == 0 && i+1 < len(lines) && looksLikeNames(cells) && len(splitLine(lines[i+1], separator)) == len(cells) {
				score = 1
			}
			if score > bestScore {
				best, bestScore = header{line: i + 1, separator: separator, likely: true}, score
			}
		}
	}
	return best
}

// lineEnding is "\r" for what Excel calls a Macintosh CSV.
func lineEnding(src *source) string {
	if strings.Count(src.head, "\r") > 2*strings.Count(src.head, "\n") {
		return "\r"
	}
	return "\n"
}

func knownNames(cells []string, mappings []mapping) int {
	n := 0
	for _, cell := range cells {
		name := fold(cell)
		if _, ok := usualVocabulary[name]; ok || name != "" && slices.ContainsFunc(mappings, func(m mapping) bool { return m.folded == name }) {
			n++
		}
	}
	return n
}

func looksLikeNames(cells []string) bool {
	return len(cells) > 1 && !slices.ContainsFunc(cells, func(cell string) bool {
		return cell == "" || len(cell) > 64 || printable(cell) != cell || strings.Count(cell, " ") > 3
	})
}

// A table reads the rows of one file.
type table struct {
	*recordReader
	out     *output
	columns [][]meaning
	logs    bool // Datadog's export of logs, which holds more than requests
}

func readTable(src *source, text io.Reader, out *output) error {
	r, err := newRecordReader(src.opts, usualVocabulary)
	if err != nil {
		return err
	}
	if lineEnding(src) == "\r" {
		raw := text
		text = readerFunc(func(p []byte) (int, error) {
			n, err := raw.Read(p)
			for i := range p[:n] {
				if p[i] == '\r' {
					p[i] = '\n'
				}
			}
			return n, err
		})
	}
	h, t := findHeader(src), &table{recordReader: r, out: out}
	rows := rowReader{chunks: chunker{r: text}, row: row{separator: h.separator}, width: maxColumns}
	for range h.line - 1 {
		_, _ = rows.line() // these are in the head, which has been read
	}
	for {
		line, cells, err := rows.next()
		var broken brokenRow
		switch {
		case errors.Is(err, io.EOF):
			if rows.count == h.line {
				src.hint = "It has a header and no rows."
			}
			return r.finish(out)
		case errors.As(err, &broken):
		case err != nil:
			return err
		case !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }):
			continue
		case t.columns == nil || t.isHeader(cells):
			if err := t.setHeader(cells); err != nil {
				return err
			}
			rows.width = len(cells)
		default:
			err = t.readRow(cells)
		}
		// A row may start with # too, as in #1042 or #VALUE!.
		comment := strings.HasPrefix(line.text, "# ") || strings.HasPrefix(line.text, "#") && len(cells) != len(t.columns)
		if err != nil && !comment {
			out.skip(line.number, err.Error(), line.text)
		}
		if err := out.flush(); err != nil {
			return err
		}
	}
}

// isHeader finds a header in the middle of exports that were joined.
func (t *table) isHeader(cells []string) bool {
	for _, cell := range cells {
		if cell != "" && cell[0] >= '0' && cell[0] <= '9' {
			return false
		}
	}
	return knownNames(cells, t.mappings) >= 2 && slices.ContainsFunc(cells, func(cell string) bool {
		m, ok := usualVocabulary[fold(cell)]
		return ok && (m.column <= colDate || m.column == colEndTime) ||
			slices.ContainsFunc(t.mappings, func(m mapping) bool { return m.column <= colDate && m.folded == fold(cell) })
	})
}

// In Datadog's exports, Host is the machine that served the request.
var exportVocabulary = newVocabulary(usualNames, spellings{colHost: spanNames[colHost]})

// totalNames, folded, mark an export of a chart or a pivot table.
var totalNames = []string{"count", "hits", "requests", "requestcount", "numrequests", "totalrequests"}

func (t *table) setHeader(cells []string) error {
	has := func(name string) bool {
		return slices.ContainsFunc(cells, func(cell string) bool { return fold(cell) == name })
	}
	t.sampled = has("date") && has("resource") && (has("service") || has("duration"))
	t.logs = has("date") && has("service") && (has("content") || has("message")) && !t.sampled
	t.hops = t.logs || t.sampled && has("service")
	if t.vocabulary = usualVocabulary; t.hops {
		t.vocabulary = exportVocabulary
	}
	t.columns, t.present = make([][]meaning, len(cells)), [columnCount]bool{}
	for i, cell := range cells {
		folded := appendFolded(nil, cell)
		t.columns[i] = t.meanings(nil, []byte(cell), folded, folded)
		if len(t.columns[i]) == 0 && slices.Contains(totalNames, string(folded)) {
			t.out.note(fmt.Sprintf("The column %q suggests that a row sums up several requests. weir takes each row for one, "+
				"so the peaks would be far too low: export a row for each request.", excerpt(cell)))
		}
	}
	if t.present[colMessage] && t.hasTime() && !t.hasIdentity() {
		t.offered = true // the messages may yet hold addresses
		return nil
	}
	if !t.hasTime() && slices.ContainsFunc(cells, isStamp) {
		return errors.New("the table has no header. Add a first line that names its columns, such as time,user,method,path")
	}
	return t.missingColumn()
}

func isStamp(cell string) bool {
	_, err := parseStamp(cell, "", nil)
	return err == nil
}

func (t *table) readRow(cells []string) error {
	if extra := cells[min(len(cells), len(t.columns)):]; slices.ContainsFunc(extra, func(cell string) bool { return cell != "" }) {
		return fmt.Errorf("%d cells, but the header has %d", len(cells), len(t.columns))
	}
	t.record = record{}
	for i, cell := range cells[:min(len(cells), len(t.columns))] {
		for _, m := range t.columns[i] {
			t.offer(m, cell)
		}
	}
	t.unpackMessage()
	v := &t.value
	// Beside requests, logs hold an application's other messages, and traces
	// its queries and calls.
	http := v[colMethod] != "" || v[colPath] != ""
	method, _, _ := strings.Cut(v[colRequest], " ")
	if t.logs && !http && v[colRequest]+v[colPerson]+v[colApplication]+v[colAddress] == "" ||
		t.sampled && !http && t.present[colMethod] && !isHTTPMethod(method) {
		t.out.ignore()
		return nil
	}
	return t.emit(t.out)
}
