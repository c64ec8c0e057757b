package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/ledger"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/algorithm"
)

// catchUpPatience is how long an export waits for what this node has yet to add to the database.
const catchUpPatience = 45 * time.Second

// A Usage is a page of GET /v1/usage.
type Usage struct {
	database.Page[ledger.Total]
	// Parts names those that the budget's keys can be expected to have, whatever has been served.
	Parts []string `json:"parts"`
	// Tokens is set if the budget counts a language model's.
	Tokens bool `json:"tokens"`
}

// usage lists what each key of a budget was served.
func (c *call) usage() (any, error) {
	q, err := c.usageQuestion(c.query("budget"))
	if err != nil {
		return nil, err
	}
	return c.totals(q)
}

// metered returns the policy's budget of that name if it has a ledger, or nil.
func (c *call) metered(name string) *weir.BudgetInfo {
	for _, b := range ledger.Metered(c.limiter) {
		if b.Name == name {
			return &b
		}
	}
	return nil
}

func (c *call) meteredNames() (names []string) {
	for _, b := range ledger.Metered(c.limiter) {
		names = append(names, b.Name)
	}
	return names
}

func (c *call) totals(q ledger.Question) (page Usage, err error) {
	if err := c.checkLedgerIsWhole(q); err != nil {
		return page, err
	}
	b := c.metered(q.Budget)
	page.Items, page.Next, err = c.Ledger.Totals(c.ctx, q)
	switch {
	case err != nil:
		return page, err
	case len(page.Items) > 0 || q.Search != "": // an earlier policy may have had such a budget
	case b == nil:
		return page, c.notMetered(q.Budget)
	case q.Span.Unit == time.Hour && !slices.Contains(b.QuotaPeriods, time.Hour):
		return page, invalid("%q has no quota per calendar hour, so its ledger is by the day: write a period such as %s", q.Budget, q.Span.Since)
	default:
		page.Items = []ledger.Total{}
	}
	page.Parts, page.Tokens = c.partsOf(q.Budget, page.Items), b != nil && b.ReadsTokens
	return page, nil
}

func (c *call) notMetered(name string) error {
	names := c.meteredNames()
	if len(names) == 0 {
		return registry.Faultf(registry.ErrNotFound, "a ledger is kept for a budget that has a quota, such as 1000/month, or metered: true, and the policy has none")
	}
	return registry.Faultf(registry.ErrNotFound, "the policy has no category or budget %.80q with a ledger: those that have one are %s", name, strings.Join(names, ", "))
}

// usageQuestion reads the query, which is about a budget.
func (c *call) usageQuestion(budget string) (q ledger.Question, err error) {
	paging, b := c.paging(), c.metered(budget)
	q = ledger.Question{Budget: budget, By: strings.ToLower(strings.TrimSpace(c.query("by"))), After: paging.After}
	if q.Size, err = paging.Size(); err != nil {
		return q, err
	}
	if strings.ContainsFunc(q.Budget+q.After, func(r rune) bool { return r < ' ' || r > '~' }) {
		return q, invalid("that is not a budget's name, or not the next of a page")
	}
	if q.By != "" && q.By != ledger.ByDay && q.By != ledger.ByModel {
		return q, invalid("totals can be by day or by model, and not by %.40q", q.By)
	}
	unit := algorithm.Month * time.Millisecond
	if b != nil && len(b.QuotaPeriods) > 0 {
		unit = b.QuotaPeriods[0]
	}
	q.Span, err = parseSpan(c.query("period"), c.query("since"), c.query("until"), unit, time.Now().In(c.file.Zone()))
	return q, err
}

// maxSpan is longer than the ledger is kept.
const maxSpan = 3 * 366 * 24 * time.Hour

// parseSpan reads a period, or dates. With neither, it is the present period of a unit.
func parseSpan(period, since, until string, unit time.Duration, now time.Time) (ledger.Span, error) {
	if first, last, isDates := strings.Cut(period, ".."); isDates && since+until == "" { // as a span of dates is named
		period, since, until = "", first, last
	}
	switch {
	case period+since+until == "":
		return ledger.PeriodAt(unit, now), nil
	case period != "" && since+until != "":
		return ledger.Span{}, invalid("give a period, or since and until")
	case period != "":
		span, ok := ledger.ParsePeriod(period, now.Location())
		if !ok {
			return span, invalid("%.40q is not a period: write one such as 2026-12, 2026, 2026-W52, 2026-12-26 or 2026-12-26T09", period)
		}
		return span, nil
	}
	var dates [2]time.Time
	for i, text := range []string{since, until} {
		var ok bool
		dates[i], ok = ledger.ParseDate(text)
		if !ok && text != "" {
			return ledger.Span{}, invalid("%.40q is not a date: write its year first, as in 2026-12-26", text)
		}
	}
	first, last := dates[0], dates[1]
	if until == "" {
		today, _ := algorithm.Dates(algorithm.Day, now)
		last = slices.MaxFunc([]time.Time{first, today}, time.Time.Compare)
	}
	if last.Before(first) {
		return ledger.Span{}, invalid("the last day is before the first")
	}
	if last.Sub(first) > maxSpan {
		first = last.Add(-maxSpan)
	}
	return ledger.Dates(first, last), nil
}

// checkLedgerIsWhole keeps a bill from being made of part of what was served. It looks only before the first page.
func (c *call) checkLedgerIsWhole(q ledger.Question) error {
	if q.After != "" || c.query("partial") == "true" {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, catchUpPatience)
	defer cancel()
	err := c.Ledger.CatchUp(ctx)
	if waiting := c.Ledger.Stats().Waiting; err != nil && ctx.Err() != nil && waiting > 0 {
		return registry.Faultf(registry.ErrConflict, "this node is still adding %d MB of the ledger to the database: ask again in a minute", waiting>>20)
	}
	if err == nil {
		err = c.Ledger.CheckWhole(c.ctx, q.Budget, q.Span)
	}
	if _, partial := errors.AsType[*ledger.PartialError](err); partial {
		return registry.Faultf(registry.ErrConflict, "%v. Give every node the same PostgreSQL. For the days until then, add up what --partial gives from each database", err)
	}
	return err
}

// partsOf names the parts of a budget's keys. For one that the policy no longer has, it goes by some totals.
func (c *call) partsOf(budget string, some []ledger.Total) []string {
	parts := []string{}
	if b := c.file.Budget(budget); b != nil {
		parts = append(parts, b.Per...)
		if slices.Contains(b.Per, "principal") {
			parts = append(parts, principalParts(c.file.Identity)...)
		}
	} else {
		for _, t := range some {
			parts = slices.AppendSeq(parts, maps.Keys(t.Parts))
		}
	}
	slices.Sort(parts)
	return slices.DeleteFunc(slices.Compact(parts), func(part string) bool { return part == "principal" || part == "everyone" })
}

// principalParts returns what the identity sources can say of a caller. With none, anything may be said.
func principalParts(sources []config.Source) (parts []string) {
	for _, source := range sources {
		if source.Names().Application != "" || source.APIKey != nil {
			parts = append(parts, "application")
		}
		if source.Names().Person != "" {
			parts = append(parts, "person")
		}
	}
	if len(parts) == 0 {
		return []string{"address", "application", "person"}
	}
	return parts
}
