package calibrate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/traffic/trace"
)

// offerTighter looks for up to three callers who need twice what the rest do, and finds
// the limit that the rest could have, and what that would refuse.
func (s *subject) offerTighter() {
	main := s.calibrated[0]
	top, _ := s.traffic.topEpisodes(main, fewCallers+1, never)
	// The few end at the widest step down.
	few, widest := 0, 0.0
	for k := 1; k < len(top) && 2*k < s.Principals; k++ {
		if step := float64(top[k-1].peak) / float64(top[k].peak); top[0].peak >= 2*top[k].peak && step > widest {
			few, widest = k, step
		}
	}
	if few == 0 {
		return
	}
	var except []uint32
	for _, e := range top[:few] {
		except = append(except, e.key)
	}
	limits := s.fit(selection{ordinary: true, keys: allBut(except)})
	if slices.Contains(s.limits, main.limit(countIn(limits, main))) {
		return
	}
	if main == sustained && !s.isNamed() && s.tier == "" && 2*countIn(limits, burst) > countIn(limits, sustained) {
		limits = without(limits, burst) // as in wantsBurst
	}
	s.Tighter = &Tighter{Limit: s.text(limits), Overrides: []string{}}
	var overridden []uint32
	for i, e := range top[:few] {
		s.Tighter.Except = append(s.Tighter.Except, s.run.describe(&top[i]))
		if who := overrideFor(s.run.trace.Name(e.key)); who != "" {
			s.Tighter.Overrides = append(s.Tighter.Overrides, fmt.Sprintf("{%s, limits: {%s: %s}}", who, yamlText(s.budget.Name), s.Recommended))
			overridden = append(overridden, e.key)
		}
	}
	s.Tighter.Cost = s.cost(limits, overridden)
}

// overrideFor returns the fields of an override that name a key, or "" if none can.
func overrideFor(key trace.Name) string {
	var fields []string
	add := func(name, text string) {
		if text != "" {
			fields = append(fields, name+": "+strconv.Quote(text))
		}
	}
	add("application", key.Application)
	add("person", key.Person)
	if key.Address.IsValid() {
		add("address", key.Address.String())
	}
	for name, text := range key.Values.All() {
		if strings.Contains(name, ".") { // a part of the path, a header or the query
			return ""
		}
		add("value."+name, text)
	}
	return strings.Join(fields, ", ")
}

// yamlText quotes a budget's name unless it is a plain word.
func yamlText(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-_") == "" && name != "null" && name[0] != '-' {
		return name
	}
	return strconv.Quote(name)
}
