package logs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	maxListed = 200 // names in an error
	fewListed = 30  // past this many, they are shortened
	maxShown  = 3   // columns that one field was taken from
)

// usage is which columns gave a reader's requests their fields.
type usage struct {
	offered  bool // some record might have been a request
	requests int
	used     []use
	last     [colPart]*meaning // the latest of each field, which most requests have too
}

// A use is a column that gave a field, as --field calls that.
type use struct {
	field string
	*meaning
}

// countRequest notes the columns of a record that its request has kept something of.
func (u *usage) countRequest(r *record, req *Request) {
	u.requests += 1 + int(req.copies)
	for _, p := range r.parts {
		if p.from.rank < rankUsual {
			u.used = addOnce(u.used, use{p.from.part, p.from}, maxBindings)
		}
	}
	unused := [colPart]bool{
		colMethod: req.Method == "", colPath: req.Path == "", colForwardedFor: req.ForwardedFor == "",
		colCategory: req.Category == "", colCost: req.Cost == 0, colDuration: !req.HasDuration,
		// These only serve to find other fields.
		colRequest: true, colService: true, colQuery: true, colRequestID: true, colMessage: true,
	}
	for col, m := range r.from[:colPart] {
		if m != nil && m != u.last[col] && !unused[col] {
			u.used = addOnce(u.used, use{fieldNames[col], m}, maxBindings)
			u.last[col] = m
		}
	}
}

// layouts describes the records that gave requests, and then their messages.
func (how *reading) layouts(file string) (layouts []Layout) {
	var around []string
	names := listNames(how.bindings())
	for ; how != nil; how = how.messages {
		for _, e := range how.envelopes {
			around = append(around, e.name)
		}
		layout := Layout{Format: how.name, Envelopes: slices.Compact(slices.Clone(around)), Columns: map[string][]string{}, Names: names, File: file, Files: 1}
		var used []use
		for _, r := range how.readers {
			layout.Requests += r.requests
			used = append(used, r.used...)
		}
		slices.SortStableFunc(used, func(a, b use) int { return a.rank - b.rank })
		for _, u := range used {
			layout.Columns[u.field] = addOnce(layout.Columns[u.field], u.name, maxShown)
		}
		if layout.Requests > 0 {
			layouts = append(layouts, layout)
		}
		around = append(around, "the messages of "+how.name)
	}
	return layouts
}

// bindings returns the columns that a reading has met, those of messages included.
func (how *reading) bindings() (met []*binding) {
	for ; how != nil; how = how.messages {
		for _, r := range how.readers {
			met = slices.AppendSeq(met, maps.Values(r.bindings))
		}
	}
	return met
}

// checkColumns is for when the whole file is read, since any record of JSON may be
// the first with a column.
func (how *reading) checkColumns() error {
	offered, timed := false, false
	for inner := how; inner != nil; inner = inner.messages {
		for _, r := range inner.readers {
			offered, timed = offered || r.offered, timed || r.requests > 0
		}
	}
	if !offered {
		return nil
	}
	return how.missingColumn(how.bindings(), timed)
}

// missingColumn returns an error if some columns lack one that is needed. timed says
// that the time may come from elsewhere.
func (s *schema) missingColumn(columns []*binding, timed bool) error {
	present := columnsOf(columns)
	unmatched := slices.IndexFunc(s.opts.mappings, func(m mapping) bool {
		return !slices.ContainsFunc(columns, func(b *binding) bool { return slices.Contains(b.fields, m.field) })
	})
	var problem string
	switch {
	case unmatched >= 0:
		m := s.opts.mappings[unmatched]
		problem = fmt.Sprintf("--field %s=%s matches no column.", Printable(m.field), Printable(m.name))
	case present&timeColumns == 0 && !timed:
		problem = "no column holds the time. Name it with --field time=NAME."
	case present&callerColumns == 0:
		problem = "no column holds an identity or an address, so there is nobody to count requests by. " +
			"Name one with --field person=NAME (or application=, or address=)."
	default:
		return nil
	}
	problem += " The columns are: " + listNames(columns)
	if s.style == logged && s.opts.LogFormat == "" && s.name != "w3c" {
		problem += ". To name other parts of a line, describe it with --log-format"
	}
	return unusable{error: errors.New(problem), columns: present}
}

func columnsOf(bindings []*binding) (present columnSet) {
	for _, b := range bindings {
		present |= b.columns
	}
	return present
}

// listNames keeps a long list readable. It drops Datadog's wrappers, which --field
// does not need, and lets one name stand for all of a host's tags.
func listNames(columns []*binding) string {
	names, short := map[string]bool{}, map[string]bool{}
	for _, b := range columns {
		name := excerpt(b.name)
		names[name] = true
		if rest, wrapped := strings.CutPrefix(name, "attributes."); wrapped {
			name = strings.TrimPrefix(strings.TrimPrefix(rest, "attributes."), "custom.")
		}
		if strings.HasPrefix(name, "tags.") {
			name = "tags.NAME"
		}
		short[name] = true
	}
	if len(names) > fewListed {
		names = short
	}
	maps.DeleteFunc(names, func(name string, _ bool) bool { return fold(name) == "" })
	return Printable(strings.Join(slices.Sorted(maps.Keys(names))[:min(len(names), maxListed)], ", "))
}
