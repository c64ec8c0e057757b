package importer

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// readJSON reads objects, one after another or in an array.
func (l *List) readJSON(text string) {
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber() // a long id keeps its digits
	inArray := strings.TrimSpace(text)[0] == '['
	if inArray {
		_, _ = dec.Token() // the bracket
	}
	line, counted := 1, 0
	advance := func() {
		rest := text[dec.InputOffset():]
		next := len(text) - len(strings.TrimLeft(rest, ", \t\n"))
		line, counted = line+strings.Count(text[counted:next], "\n"), next
	}
	for dec.More() {
		advance()
		var object map[string]any
		if err := dec.Decode(&object); err != nil {
			l.fail(line, "want one JSON object for each application: %v", err)
			return
		}
		if !l.addObject(line, object) {
			return
		}
	}
	advance()
	if strings.TrimSpace(text[counted:]) != map[bool]string{true: "]"}[inArray] {
		l.fail(line, "the JSON is cut short, or has text after its end")
	}
}

func (l *List) addObject(line int, object map[string]any) bool {
	names := slices.Sorted(maps.Keys(object))
	columns, err := l.columns(names)
	if err != nil {
		return l.fail(line, "%v", err)
	}
	cells := make([]string, len(names))
	for i, name := range names {
		switch value := object[name].(type) {
		case string:
			cells[i] = value
		case json.Number:
			cells[i] = value.String()
			if columns[i] >= 0 && strings.ContainsAny(cells[i], ".eE") {
				return l.fail(line, "%.40q is the number %.40s, which may have been rounded or reformatted: write it as text", name, value)
			}
		default:
			if value != nil && columns[i] >= 0 {
				return l.fail(line, "%.40q must be text", name)
			}
		}
	}
	return l.add(line, recordOf(columns, cells))
}
