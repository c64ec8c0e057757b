package replay

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/logs"
)

// CheckEvidence returns an error if a gate's passing would say nothing of the
// policy, because the logs could not have been refused by its limits.
func (r *Result) CheckEvidence() error {
	if r.untested != nil {
		return fmt.Errorf("the gate fails, since these logs cannot test the policy: %w", r.untested)
	}
	return nil
}

// judgeEvidence warns of each named budget that applied to no request, and
// records whether the logs can test the policy.
func (r *Result) judgeEvidence(p *player, sum *tally) {
	r.untested = p.trace.Untested()
	for _, b := range p.limiter.Budgets() {
		if b.Kind != weir.NamedBudget || r.Budgets[b.Name].Requests > 0 {
			continue
		}
		problem := "budget " + b.Name + " applied to no request, since "
		switch field := p.trace.MissingField(b.Per...); {
		case sum.lackedKey[b.Name] == 0:
			problem += "none met one of its limits"
		case field == "":
			problem += "none that met it had all of its key: " + strings.Join(b.Per, ", ")
		case p.trace.TurnedOff(field):
			problem += field + " is turned off"
		default:
			problem += fmt.Sprintf("none has all of its key: %s. Name the column with --field %s=COLUMN, or go without the budget with --field %[2]s=%s",
				strings.Join(b.Per, ", "), field, logs.NoColumn)
			r.untested = cmp.Or(r.untested, errors.New("the "+problem))
		}
		r.Warnings = append(r.Warnings, "The "+problem+".")
	}

	switch {
	case r.untested != nil, sum.anyChecked:
	case len(r.Categories) > 0 && r.NoCategory.Requests == r.Requests:
		r.untested = errors.New("no request falls in a category. If the paths were misread, name their column with --field path=COLUMN")
	case p.hasEdge && !p.trace.HasAddresses():
		r.untested = errors.New("the only limit is the edge's, and no request has an address. Name its column with --field address=COLUMN")
	default:
		r.untested = errors.New("no limit applies to any request")
	}
}
