package admin

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/rewrite"
	"github.com/weir/weir/internal/control/history"
)

// A paste is the text that replaces the lines First to Last of the policy file.
type paste struct {
	First, Last int
	Old, New    string
}

// A pasteCache keeps those of the latest policy. Making one parses the file
// three times, and the page is asked for every few seconds.
type pasteCache struct {
	mu     sync.Mutex
	file   *config.File
	pastes map[pasteOf]*paste
}

type pasteOf struct {
	category, budget, resource string
	trial                      bool
}

// of returns the paste that enforces w, or nil if the policy has no text that can be rewritten.
func (c *pasteCache) of(file *config.File, w history.Watch) *paste {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != file {
		c.file, c.pastes = file, map[pasteOf]*paste{}
	}
	key := pasteOf{w.Category, w.Budget, w.Resource, w.Trial}
	if _, known := c.pastes[key]; !known {
		c.pastes[key] = newPaste(file, w)
	}
	return c.pastes[key]
}

func newPaste(file *config.File, w history.Watch) *paste {
	edited, err := enforced(file, w)
	if err != nil || !utf8.Valid(file.Source()) {
		return nil
	}
	before, after := slices.Collect(strings.Lines(string(file.Source()))), slices.Collect(strings.Lines(string(edited)))
	// Lines that both have are left out. If lines are only added or removed, the one before them stays, to show where.
	first := 0
	for first < min(len(before), len(after))-1 && before[first] == after[first] {
		first++
	}
	for len(before) > first && len(after) > first && before[len(before)-1] == after[len(after)-1] {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	if first > 0 && (len(before) == first || len(after) == first) {
		first--
	}
	return &paste{first + 1, len(before), strings.Join(before[first:], ""), strings.Join(after[first:], "")}
}

// enforced returns the text of the file with w in force.
func enforced(file *config.File, w history.Watch) ([]byte, error) {
	if w.IsResource() {
		return rewrite.EnforceResource(file.Path(), file.Source(), w.Resource)
	}
	return rewrite.Policy(file.Path(), file.Source(), func(p *weir.Policy) { enforce(p, w) })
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
