package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/trace"
)

// knownEnds says, for each budget that depends on how requests end, what the logs
// tell of the ends of those that met it.
type knownEnds map[string]*knownEnd

type knownEnd struct {
	places                          bool // it has a limit in flight
	settle                          *weir.Settle
	met, durations, statuses, costs bool
}

func newKnownEnds(l *weir.Limiter) knownEnds {
	known := knownEnds{}
	for _, b := range l.Budgets() {
		limits := slices.Concat(slices.AppendSeq(slices.Collect(maps.Values(b.Limits)), maps.Values(b.Trials))...)
		for _, o := range l.Policy().Overrides {
			own, _ := weir.ParseLimits(o.Limits[b.Name]) // it fails if the override does not name b
			limits = append(limits, own...)
		}
		places := slices.ContainsFunc(limits, func(l weir.Limit) bool { return l.Kind == weir.InFlight })
		if places || b.Settle != nil {
			known[b.Name] = &knownEnd{places: places, settle: b.Settle}
		}
	}
	return known
}

func (known knownEnds) add(d *weir.Decision, e *trace.Ending) {
	if len(known) == 0 {
		return
	}
	if e.AddedCost {
		for _, k := range known {
			k.costs = true
		}
		return
	}
	add := func(name string, limit, trial weir.Outcome) {
		// A request that is not seen to end makes no check of a limit in flight.
		if k := known[name]; k != nil && (limit != 0 || trial != 0 || e.Unseen) {
			k.met, k.durations, k.statuses = true, k.durations || e.HasDuration && !e.Unseen, k.statuses || e.Status != 0 && !e.Unseen
			k.costs = k.costs || slices.ContainsFunc(e.Settled, func(s logs.Settlement) bool { return s.Budget == name })
		}
	}
	add(d.Category, d.Checks.Limit, d.Checks.Trial)
	for c := range d.Budgets() {
		if !c.LacksKey {
			add(c.Budget, c.Limit, c.Trial)
		}
	}
}

// judgeEnds warns where the logs lack what a budget is finished by. They then cannot
// test the policy, unless the user has turned that field off.
func (r *Result) judgeEnds(p *player, known knownEnds) {
	anyPlaces, anyDurations := false, false
	lacks := func(field, problem string) {
		if !p.trace.TurnedOff(field) {
			problem += fmt.Sprintf(". Name the column with --field %s=COLUMN, or go without with --field %[1]s=%s", field, logs.NoColumn)
			r.untested = cmp.Or(r.untested, errors.New("the "+problem))
		}
		r.Warnings = append(r.Warnings, "The "+problem+".")
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		k := known[name]
		if !k.met {
			continue
		}
		anyPlaces, anyDurations = anyPlaces || k.places && k.durations, anyDurations || k.durations
		if k.places && !k.durations {
			lacks("duration", "logs have no durations, so no request holds one of the places in flight of "+name)
		}
		if k.settle != nil && len(k.settle.KeepOn) > 0 && !k.statuses {
			lacks("status", "logs have no statuses, so every request keeps its charge in "+name)
		}
		if k.settle != nil && len(k.settle.From) > 0 && !k.costs {
			lacks(logs.SettledField+name, "logs have no real costs, so requests cost only their reserve in "+name)
		}
	}
	for _, field := range p.trace.Fields() {
		if name, ok := strings.CutPrefix(field, logs.SettledField); ok && (known[name] == nil || known[name].settle == nil) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("--field %s changes nothing: the policy has no settled budget named %q.", field, name))
		}
	}
	if anyDurations && p.unended > 0 {
		r.Warnings = append(r.Warnings, "Requests with no duration, which were taken to end at once: "+number(p.unended)+".")
	}
	if anyPlaces && p.trace.WholeSeconds() {
		r.Warnings = append(r.Warnings, "With whole-second times, requests that followed each other seem to overlap, so places in flight refuse too many.")
	}
}
