// Package describe writes a page about a policy for the API's callers. The page is
// public, so it has only what is enforced, and nothing from overrides or assign.
package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
)

type page struct {
	file   *config.File
	policy weir.Policy // with its defaults filled in
	// edge and budgets are enforced, and limit somebody.
	edge       *weir.BudgetInfo
	budgets    []*weir.BudgetInfo
	tiers      []string
	paragraphs []string
}

// Markdown returns the page.
func Markdown(file *config.File) (string, error) {
	limiter, err := weir.New(weir.Options{Policy: file.Policy, MaxPrincipals: 1})
	if err != nil {
		return "", err
	}
	p := &page{file: file, policy: limiter.Policy()}
	for _, b := range limiter.Budgets() {
		switch {
		case b.Mode != weir.Enforce || len(allLimits(&b)) == 0:
		case b.Kind == weir.EdgeBudget:
			p.edge = &b
		default:
			p.budgets, p.tiers = append(p.budgets, &b), slices.AppendSeq(p.tiers, maps.Keys(b.Tiers))
		}
	}
	slices.Sort(p.tiers)
	p.tiers = slices.Compact(p.tiers)

	p.add("# Rate limits")
	if p.edge == nil && p.budgets == nil {
		p.add("This API enforces no rate limit.")
	} else {
		p.limits()
		p.routes()
		p.callers()
		p.verification()
		p.headers()
		p.refusal()
	}
	p.otherAnswers()
	return strings.Join(p.paragraphs, "\n\n") + "\n", nil
}

func (p *page) add(paragraph string)            { p.paragraphs = append(p.paragraphs, paragraph) }
func (p *page) addf(format string, args ...any) { p.add(fmt.Sprintf(format, args...)) }

// allLimits returns those of every tier, the unlisted one's first.
func allLimits(b *weir.BudgetInfo) (all []weir.Limit) {
	for _, tier := range slices.Sorted(maps.Keys(b.Limits)) {
		all = append(all, b.Limits[tier]...)
	}
	return all
}

func hasKind(b *weir.BudgetInfo, kind weir.LimitKind) bool {
	return slices.ContainsFunc(allLimits(b), func(l weir.Limit) bool { return l.Kind == kind })
}

// enforces reports whether a category, or "" for none, is in the mode enforce.
func (p *page) enforces(category string) bool {
	return cmp.Or(p.policy.Categories[category].Mode, p.policy.Mode) == weir.Enforce
}
