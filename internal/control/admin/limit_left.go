package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
)

// A limitLeft is what a caller has left of one limit.
type limitLeft struct {
	Budget
	Of    *weir.BudgetInfo
	Parts weir.Key
	// Lifted is set if an override keeps it from being consulted, and Unsure if it
	// depends on a tier that is not known.
	Lifted, Unsure bool
	// Refused is set if the caller's latest refusal was by this budget, under this key.
	Refused bool

	limit weir.Limit
	cost  int // of the request that was refused, or else 0
	// only has the categories that it counts, unless that is all of them.
	only []string
}

// Spent returns how much of the limit is used.
func (l limitLeft) Spent() int64 { return int64(l.Capacity - l.Remaining) }

func (l limitLeft) isQuota() bool { return l.limit.Kind == weir.Quota }

// needed returns how much has to be left for a request like the refused one to pass.
func (l limitLeft) needed() int {
	switch settle := l.Of.Settle; {
	case l.limit.Kind == weir.InFlight || l.Of.Kind == weir.EdgeBudget:
		return 1
	case settle != nil && settle.Reserve != nil:
		return max(*settle.Reserve, 1)
	}
	return max(l.cost, 1)
}

// noteRefusal sets Refused, if r was this budget's, and is not so old that this limit has turned since.
func (l *limitLeft) noteRefusal(r *history.LastRefusal) {
	if !lately(r.At) && time.Since(r.At) > l.limit.Period {
		return
	}
	l.Refused = r.By == weir.ByLimit.String() && r.Budget == l.Name() && (l.Of.Kind == weir.CategoryBudget || r.Key == l.Parts)
	if l.Of.Kind == weir.EdgeBudget {
		l.Refused = r.By == weir.ByEdge.String()
	}
	if l.Refused {
		l.cost = r.Cost
	}
}

// Exhausted reports whether the limit objects to the caller's next request.
func (l limitLeft) Exhausted() bool { return l.Remaining < l.needed() && !l.Lifted && !l.Unsure }

// Refusing reports whether it is exhausted and enforced.
func (l limitLeft) Refusing() bool { return l.Exhausted() && l.Mode == weir.Enforce }

// Resets says when there is more, or "" if nothing is spent.
func (l limitLeft) Resets() string {
	switch {
	case l.Capacity == 0:
		return "never"
	case l.Spent() == 0:
		return ""
	case l.limit.Kind == weir.InFlight:
		return "when a request ends"
	}
	return "in " + wait(time.Duration(l.Reset)*time.Second)
}

// limitsOf returns what r has left, at the edge and then in every budget that it has a key in.
func (c *call) limitsOf(r weir.Request) (all []limitLeft, err error) {
	edge := c.limiter.EdgeUsage(r.Address)
	usage, err := c.limiter.UsageOf(c.ctx, r)
	for i, u := range slices.Concat(edge, usage) {
		l := limitLeft{Parts: u.Key, limit: u.Limit, Budget: Budget{
			Category: u.Category, Budget: u.Budget, Trial: u.Trial, Limit: u.Limit.String(),
			Capacity: cmp.Or(u.Limit.Burst, u.Limit.Count), Remaining: u.Remaining, Reset: int((u.Reset + time.Second - 1) / time.Second),
		}}
		l.Of = c.file.Budget(l.Name())
		if i < len(edge) {
			l.Of = c.file.Edge() // a category may have its name
		}
		l.Mode = l.Of.Mode
		if u.Trial {
			l.Mode = weir.Shadow
		}
		if l.Of.Kind != weir.CategoryBudget {
			l.Key = u.Key.String()
		}
		l.only = c.onlyCategories(l.Of)
		all = append(all, l)
	}
	return all, err
}

// onlyCategories returns the categories that b counts, or nil if there is no other.
func (c *call) onlyCategories(b *weir.BudgetInfo) []string {
	counted := history.CategoriesOf(b)
	for _, other := range c.file.Budgets {
		if other.Kind == weir.CategoryBudget && !slices.Contains(counted, other.Name) {
			return counted
		}
	}
	return nil
}

// Title names the limit's budget.
func (l limitLeft) Title() string {
	if l.Of.Kind == weir.EdgeBudget {
		return "the edge"
	}
	return l.Name()
}

func (l limitLeft) describe() string {
	text := l.Title()
	if l.Of.Kind != weir.EdgeBudget {
		text = budgetNamed(text)
	}
	text += ", at " + l.Limit
	if l.Key != "" {
		text += " for " + registry.Readable(l.Key)
	}
	if l.Remaining > 0 {
		text += ": a request costs " + number(int64(l.needed())) + ", with " + number(int64(l.Remaining)) + " left"
	}
	switch {
	case l.Capacity < l.needed():
		return text + ". Waiting will not help."
	case l.needed() > 1:
		return text + ". More comes free " + l.Resets() + "."
	}
	return text + ". It has room again " + l.Resets() + "."
}
