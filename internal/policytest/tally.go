package policytest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
)

// The fields of expect: numbers of requests, and names.
var (
	counts = []string{"allowed", "refused", "would_refuse", "waited"}
	names  = []string{"category", "resource", "by", "budget"}
)

// none stands for a name that the decisions do not have.
const none = "none"

// A tally is what has come of a test's requests, by the fields of expect.
type tally struct {
	counts map[string]int
	names  map[string][]string // each that was seen, in order
}

func newTally() *tally { return &tally{map[string]int{}, map[string][]string{}} }

func (t *tally) add(d weir.Decision) {
	t.counts[d.Outcome.String()]++
	if d.Waited > 0 {
		t.counts["waited"]++
	}
	t.note("category", d.Category)
	t.note("resource", cmp.Or(d.Resource, "default"))
	if d.Outcome != weir.Allowed {
		t.note("by", d.By.String())
		t.note("budget", d.Budget)
	}
}

func (t *tally) note(field, name string) {
	name = cmp.Or(name, none)
	if !slices.Contains(t.names[field], name) {
		t.names[field] = append(t.names[field], name)
	}
}

func (t *tally) value(field string) string {
	if slices.Contains(counts, field) {
		return strconv.Itoa(t.counts[field])
	}
	return cmp.Or(strings.Join(t.names[field], " and "), none)
}

// A Failure is how a test's outcome differs from what it expects.
type Failure struct {
	// Line is that of the first expectation that was not met.
	Line int
	// Want has those that were not met. Got is all that happened, as expect would say it.
	Want, Got string
}

func (t *tally) compare(expect []expectation) *Failure {
	unmet := slices.DeleteFunc(slices.Clone(expect), func(e expectation) bool { return t.value(e.field) == e.want })
	if len(unmet) == 0 {
		return nil
	}
	var want, got []string
	for _, e := range unmet {
		want = append(want, e.field+": "+e.want)
	}
	for _, field := range slices.Concat(counts, names) {
		value := t.value(field)
		isPlain := value == "0" || value == none || field == "resource" && value == "default"
		if !isPlain || slices.ContainsFunc(expect, func(e expectation) bool { return e.field == field }) {
			got = append(got, field+": "+value)
		}
	}
	return &Failure{unmet[0].line, "{" + strings.Join(want, ", ") + "}", "{" + strings.Join(got, ", ") + "}"}
}
