package admin

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/ledger"
	"github.com/weir/weir/internal/control/registry"
)

// A Reset is the body of POST /v1/budgets/reset. With no Budget it is of all a principal's.
type Reset struct {
	Who
	Budget     string `json:"budget,omitempty"`
	KeepQuotas bool   `json:"keep_quotas,omitempty"`
	Reason     string `json:"reason"`
}

func (c *call) postReset() (any, error) {
	var body Reset
	if err := c.readWithParts(&body, &body.Who); err != nil {
		return nil, err
	}
	return nil, c.reset(c.cause(body.Reason), body, nil)
}

// reset does what in asks. If check is set, it runs first, under the registry's lock, and can stop that.
func (c *call) reset(why registry.Cause, in Reset, check func(weir.Request) error) error {
	r, err := c.request(in.Who, in.Budget)
	switch {
	case err != nil:
		return err
	case in.Budget == "" && in.isTwoPrincipals():
		return errWhom
	case in.Budget == "" && r.Values != (weir.Values{}):
		return invalid("others may share a budget that is counted per a value, so name the one to reset")
	}
	key := history.KeyOf(c.explainRequest(r).Principal)
	key.Values = r.Values
	keys := c.limiter.ResetKeys(in.Budget, r)
	in.KeepQuotas = in.KeepQuotas && slices.ContainsFunc(c.limiter.Budgets(), func(b weir.BudgetInfo) bool {
		_, isReset := keys[b.Name]
		return isReset && len(b.QuotaPeriods) > 0
	})
	reset := func(ctx context.Context, tx *database.Tx) error {
		if check != nil {
			if err := check(r); err != nil {
				return err
			}
		}
		if err := c.resetStore(in, r); err != nil || tx == nil || in.KeepQuotas {
			return err
		}
		return c.Ledger.Reset(ctx, tx, keys)
	}
	action := "budgets.reset" // which the ledger takes for a refund of quotas
	if in.KeepQuotas {
		action = "rates.reset"
	}
	if c.Registry == nil {
		err = reset(c.ctx, nil)
	} else {
		err = c.Registry.Audited(c.ctx, why, action, key.Application, strings.TrimSpace(in.Budget+" "+key.String()), reset)
		if err == nil && !in.KeepQuotas && ledger.HasMetered(c.limiter) {
			_ = c.resetStore(in, r) // until the commit, a node could still restore the count from the ledger
		}
	}
	if err == nil {
		c.Logger.Info("budgets reset", "principal", key.String(), "budget", in.Budget, "keep_quotas", in.KeepQuotas, "by", c.user.String())
	}
	return err
}

func (c *call) resetStore(in Reset, r weir.Request) (err error) {
	switch {
	case in.KeepQuotas:
		err = c.limiter.ResetRates(c.ctx, in.Budget, r)
	case in.Budget == "":
		err = c.limiter.Reset(c.ctx, c.explainRequest(r).Principal)
	default:
		err = c.limiter.ResetBudget(c.ctx, in.Budget, r)
	}
	if errors.Is(err, weir.ErrNoSuchKey) {
		return invalid("the budget %q is counted per %s: give each of those", in.Budget, strings.Join(c.file.Budget(in.Budget).Per, " and "))
	}
	return err
}

// reached returns those of some limits that a reset of a budget reaches, or with "" one of r's principal.
func (c *call) reached(limits []limitLeft, budget string, r weir.Request) []limitLeft {
	keys := c.limiter.ResetKeys(budget, r)
	return slices.DeleteFunc(slices.Clone(limits), func(l limitLeft) bool {
		key, ok := keys[l.Name()]
		return !ok || key != l.Parts
	})
}

func (c *call) resetAction(why registry.Cause) error {
	q, who, err := c.chosen("what")
	if err != nil {
		return err
	}
	in := Reset{Who: who, Budget: q.Get("budget"), KeepQuotas: q.Has("keep_quotas")}
	isForgotten := func(l limitLeft) bool { return l.Spent() > 0 && (!in.KeepQuotas || !l.isQuota()) }
	err = c.reset(why, in, func(r weir.Request) error {
		// What is spent is kept apart for each period, so it shows only under a tier that has the period.
		for _, r.Tier = range append(c.file.Tiers(), "") {
			limits, err := c.limitsOf(r)
			if err != nil || slices.ContainsFunc(c.reached(limits, in.Budget, r), isForgotten) {
				return err
			}
		}
		return registry.Faultf(registry.ErrConflict, "nothing is counted there, so there is nothing to reset")
	})
	if err == nil && c.Registry == nil { // the one change that needs no database, and then has no entry
		c.sent.Done = &registry.Entry{Action: "budgets.reset"}
	}
	return err
}

// resetForm offers each budget by its own key, and starts at the one that the trouble is with.
// It starts on a refund of quotas only if one of those is used up.
func (c *call) resetForm(l *lookup) *form {
	if len(l.Limits) == 0 && c.sent == nil {
		return nil
	}
	what, focus := field{Name: "what", Label: "What to reset", Radios: true}, l.focus()
	for i, left := range l.Limits {
		if i > 0 && l.Limits[i-1].Of == left.Of {
			continue
		}
		label := left.Title()
		if left.Key != "" {
			label += ", for " + registry.Readable(left.Key)
		}
		if left.Of.Kind == weir.EdgeBudget {
			label += ", on this node only"
		}
		limits := slices.DeleteFunc(slices.Clone(l.Limits), func(other limitLeft) bool { return other.Of != left.Of })
		rates, all := resetOptions("budget="+url.QueryEscape(left.Name())+"&"+database.KeyQuery(left.Parts), label, limits)
		what.Options = slices.Concat(what.Options, rates, all)
		switch {
		case focus == nil || focus.Of != left.Of:
		case focus.isQuota() && focus.Exhausted() && all != nil:
			what.Value = all[0].Value
		case rates != nil:
			what.Value = rates[0].Value
		}
	}
	if l.IsPrincipal {
		const label = "All of this principal's own budgets"
		query := database.KeyQuery(history.KeyOf(l.Principal))
		rates, all := resetOptions(query, label, c.reached(l.Limits, "", l.Request))
		if rates == nil && all == nil {
			rates = []option{{query + "&keep_quotas=true", label, "Nothing is known to be spent there. Quotas stay as they are."}}
		}
		what.Options = slices.Concat(what.Options, rates, all)
		if what.Value == "" && rates != nil {
			what.Value = rates[0].Value
		}
	}
	if len(what.Options) == 0 {
		return nil
	}
	return c.offer(form{Do: "reset", Summary: "Reset", Question: "Forget what has been spent?", Button: "Reset", Fields: []field{what}})
}

// resetOptions returns the option that resets the rates among some limits, and the one that
// also refunds the quotas. Each is left out if it would have nothing to forget.
func resetOptions(query, label string, limits []limitLeft) (rates, all []option) {
	var ofRates, ofQuotas []string
	for _, l := range limits {
		spent := number(l.Spent()) + " of " + l.Limit
		if l.Unsure {
			spent = "whatever is spent of " + l.Limit
		}
		if l.Trial {
			spent += " on trial"
		}
		if limits[0].Of != limits[len(limits)-1].Of {
			spent += " in " + l.Title()
		}
		switch {
		case l.Spent() == 0 && !l.Unsure:
		case l.isQuota():
			ofQuotas = append(ofQuotas, spent)
		default:
			ofRates = append(ofRates, spent)
		}
	}
	var forgets, leaves string
	if ofRates != nil {
		forgets = "Forgets " + strings.Join(ofRates, ", ") + "."
	}
	if ofQuotas != nil {
		leaves = " Leaves " + strings.Join(ofQuotas, ", ") + " spent."
		all = []option{{query, label + ", with a refund of the quota", strings.TrimSpace("Refunds " + strings.Join(ofQuotas, ", ") + ". " + forgets)}}
	}
	if ofRates != nil {
		rates = []option{{query + "&keep_quotas=true", label, forgets + leaves}}
	}
	return rates, all
}
