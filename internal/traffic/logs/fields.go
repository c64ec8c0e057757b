package logs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// NoColumn is the value in Options.Fields that turns a field off.
const NoColumn = "-"

// SettledField goes before a budget's name, in the field of its real costs.
const SettledField = "settled."

// fieldNames are the left sides of --field, indexed by column.
var fieldNames = []string{
	"time", "date", "method", "host", "path", "request", "status", "address", "forwarded_for",
	"application", "person", "tier", "category", "cost", "service", "query", "duration", "user_agent", "request_id", "message",
}

// durationFields are the left sides that also give the unit of bare numbers.
var durationFields = []string{"duration_s", "duration_ms", "duration_us", "duration_ns"}

// A mapping is one --field that names a column.
type mapping struct {
	field        string
	column       column
	unit         time.Duration
	name, folded string
}

// A fieldMap is all that --field says.
type fieldMap struct {
	fields   map[string]string // by FieldName
	mappings []mapping
	given    columnSet // the field is named, so its usual columns do not count
	off      columnSet
}

// FieldName returns the one spelling of the left side of a --field, under which
// it belongs in Options.Fields.
func FieldName(field string) (string, error) {
	field = strings.TrimSpace(field)
	switch kind, name, _ := strings.Cut(field, "."); {
	case name != "" && (strings.EqualFold(kind, "value") || strings.EqualFold(kind+".", SettledField)):
		return strings.ToLower(kind) + "." + name, nil
	case name != "" && strings.EqualFold(kind, "header"):
		return strings.ToLower(field), nil
	}
	names := slices.Concat(fieldNames, durationFields)
	if i := slices.IndexFunc(names, func(name string) bool { return fold(name) == fold(field) }); i >= 0 {
		return names[i], nil
	}
	return "", fmt.Errorf("--field NAME=COLUMN: the name %q is not one of %s, value.NAME, header.NAME, settled.BUDGET", strings.ToLower(field), strings.Join(names, ", "))
}

func parseFields(fields map[string]string) (fieldMap, error) {
	f := fieldMap{fields: map[string]string{}}
	for _, typed := range slices.Sorted(maps.Keys(fields)) {
		field, err := FieldName(typed)
		if err != nil {
			return f, err
		}
		m := mapping{field: field, column: colPart, name: strings.TrimSpace(fields[typed]), folded: fold(fields[typed])}
		if i := slices.Index(fieldNames, field); i >= 0 {
			m.column = column(i)
		} else if slices.Contains(durationFields, field) {
			m.column, m.unit = colDuration, unitOfName(field)
		}
		if f.given.has(m.column) {
			return f, fmt.Errorf("--field gives the %s twice: keep %s or the other", fieldNames[m.column], field)
		}
		f.fields[field] = m.name
		f.given |= 1 << m.column &^ (1 << colPart)
		if m.name == NoColumn {
			f.off |= 1 << m.column
		} else {
			f.mappings = append(f.mappings, m)
		}
	}
	return f, nil
}

// namedAs returns what --field says that a column holds.
func (f *fieldMap) namedAs(name string) (columns columnSet) {
	for _, m := range f.mappings {
		if m.folded != "" && m.folded == fold(name) {
			columns |= 1 << m.column
		}
	}
	return columns
}

func (f *fieldMap) knowsColumn(name string) bool {
	return len(name) <= maxName && usualVocabulary.columns(name)|f.namedAs(name) != 0
}
