package admin

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/rewrite"
	"github.com/weir/weir/internal/control/history"
)

// enforced returns the text of the file with w in force.
func enforced(file *config.File, w history.Watch) ([]byte, error) {
	if w.IsResource() {
		return rewrite.EnforceResource(file.Path, file.Source, w.Resource)
	}
	return rewrite.Policy(file.Path, file.Source, func(p *weir.Policy) { enforce(p, w) })
}

// allEnforced returns the text of the file with enforce as its own mode.
func allEnforced(file *config.File) ([]byte, error) {
	return rewrite.Policy(file.Path, file.Source, func(p *weir.Policy) { p.Mode = weir.Enforce })
}

// enforce puts a budget's w in force, and nothing else.
func enforce(p *weir.Policy, w history.Watch) {
	apply := func(mode *weir.Mode, limit *string, tiers *map[string]string, trial *weir.Trial) {
		if w.Of.Mode != weir.Enforce {
			*mode = weir.Enforce
		}
		if w.Trial {
			*limit, *tiers, *trial = trial.Limit, trial.Tiers, weir.Trial{}
		}
	}
	switch name := w.Of.Name; w.Of.Kind {
	case weir.EdgeBudget:
		trial := weir.Trial{Limit: p.Edge.Trial}
		apply(&p.Edge.Mode, &p.Edge.Limit, new(map[string]string), &trial)
		p.Edge.Trial = trial.Limit
	case weir.CategoryBudget:
		c := p.Categories[name]
		apply(&c.Mode, &c.Limit, &c.Tiers, &c.Trial)
		p.Categories[name] = c
	default:
		b := p.Budgets[name]
		apply(&b.Mode, &b.Limit, &b.Tiers, &b.Trial)
		p.Budgets[name] = b
	}
}

// An edit is a change to one field of a budget or a resource, as the API gives it. From and To
// are YAML. An empty From adds the field, and an empty To removes it.
type edit struct {
	Line  int    `json:"line"`
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// enforcing returns the edits that put w in force, and nothing else.
func (c *call) enforcing(w history.Watch) (edits []edit) {
	at := config.FieldOf(w.Of)
	change := func(name, from, to string) {
		if field := append(slices.Clip(at), name); from != to {
			edits = append(edits, edit{c.file.Line(field...), strings.Join(field, "."), from, to})
		}
	}
	if w.Trial {
		change("limit", yamlText(w.Of.Limit), yamlText(w.Limit))
		change("tiers", yamlTiers(w.Of.Tiers), yamlTiers(w.Tiers))
		change("trial", "…", "")
	}
	if w.Of.Mode != weir.Enforce {
		change("mode", strings.ToLower(c.file.Outline().At(at...).At("mode").Text), string(weir.Enforce))
	}
	return edits
}

// plain matches text that needs no quotes, even between braces.
var plain = regexp.MustCompile(`^(\w[\w./; -]*)?$`)

func yamlText(s string) string {
	if !plain.MatchString(s) || strings.EqualFold(s, "null") {
		return strconv.Quote(s)
	}
	return s
}

// yamlTiers writes all tiers on one line, which is right whether or not the
// category had any.
func yamlTiers(tiers map[string]string) string {
	if len(tiers) == 0 {
		return ""
	}
	var pairs []string
	for _, tier := range slices.Sorted(maps.Keys(tiers)) {
		pairs = append(pairs, yamlText(tier)+": "+yamlText(tiers[tier]))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}
