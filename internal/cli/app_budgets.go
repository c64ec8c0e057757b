package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/engine/keypart"
)

type callerFlags struct {
	Application string            `placeholder:"ID" help:"The caller's application."`
	Person      string            `placeholder:"ID" help:"The caller's person."`
	Address     string            `placeholder:"IP" help:"The caller's address."`
	Value       map[string]string `placeholder:"NAME=TEXT" mapsep:"none" help:"A value such as org=acme, or another part of a key such as path.project=maps. May be repeated."`
}

func (f callerFlags) who() admin.Who {
	return admin.Who{Application: f.Application, Person: f.Person, Address: f.Address, Values: f.Value}
}

type budgetFlags struct {
	callerFlags
	Budget string `placeholder:"NAME" help:"Only this category or budget."`
}

// note keeps an application's own budget from passing for that of its people.
func (f budgetFlags) note(s *session) {
	if f.Application != "" && f.Person == "" && f.Budget == "" && !s.json {
		fmt.Fprintln(s.env.Stderr, "This is the application acting for itself. Each person who uses it has other budgets: add --person.")
	}
}

// lookUp asks what the caller has left. tier may be empty.
func (f budgetFlags) lookUp(s *session, tier string) (found admin.Budgets, err error) {
	query := url.Values{"application": {f.Application}, "person": {f.Person}, "address": {f.Address}, "tier": {tier}, "budget": {f.Budget}}
	parts, err := keypart.Spell(f.Value) // so that no secret gets into a URL
	if err != nil {
		return found, usageError(fmt.Errorf("--value: %w", err))
	}
	for pair := range slices.Chunk(parts, 2) {
		query.Set(keypart.OfValuesName(pair[0]), pair[1])
	}
	err = s.do(http.MethodGet, client.Path("budgets")+"?"+query.Encode(), nil, &found)
	return found, err
}

func (s *session) tellRelated(found admin.Budgets) {
	for _, p := range found.Related {
		s.tell("a recent principal like it:", registry.Readable(p.String()))
	}
}

type appBudgetsCmd struct {
	budgetFlags
	Tier string `placeholder:"TIER" help:"The tier, if the caller's own credentials give one."`
}

func (c *appBudgetsCmd) Run(s *session) error {
	c.note(s)
	found, err := c.lookUp(s, c.Tier)
	if err != nil {
		return err
	}
	if isTerminal(s.env.Stderr) && !s.json && !found.Healthy {
		s.tell(found.Summary)
		s.tellRelated(found)
	}
	for _, o := range found.Overrides {
		s.tell("override:", o)
	}
	for _, note := range found.Notes {
		s.tell("note:", note)
	}
	return printer[admin.Budget]{"BUDGET\tMODE\tLIMIT\tREMAINING\tRESET\tKEY", func(b admin.Budget) []any {
		if b.Trial {
			b.Mode = "trial"
		}
		return []any{b.Name(), b.Mode, b.Limit, b.Remaining, fmt.Sprint(b.Reset, "s"), b.Key}
	}}.some(s, found.Budgets...)
}

type appResetCmd struct {
	budgetFlags
	KeepQuotas bool `help:"Leave quotas spent. Without it they are refunded."`
	because
}

func (c *appResetCmd) Run(s *session) error {
	c.note(s)
	before, unknown := c.lookUp(s, "") // if the flags are at fault, the reset says so
	err := s.do(http.MethodPost, client.Path("budgets", "reset"), admin.Reset{Who: c.who(), Budget: c.Budget, KeepQuotas: c.KeepQuotas, Reason: c.Reason}, nil)
	if err != nil || s.json {
		return err
	}
	if unknown == nil && before.Summary != "" && !before.Counted {
		s.tell("Nothing was counted under this exact name. A caller who is still refused is counted under another.")
		s.tellRelated(before)
	} else {
		s.tell("Reset", cmp.Or(c.Budget, "the caller's own budgets")+".")
	}
	if !c.KeepQuotas {
		c.tellRefunds(s, before)
	}
	return nil
}

// tellRefunds names the quotas that the reset has given back.
func (c *appResetCmd) tellRefunds(s *session, before admin.Budgets) {
	for _, b := range before.Budgets {
		limits, _ := weir.ParseLimits(b.Limit) // the server wrote it
		wasReset := c.Budget != "" || b.Key == "" || strings.TrimSuffix(b.Key, " (stand-in)") == before.Principal.String()
		if wasReset && len(limits) == 1 && limits[0].Kind == weir.Quota && !b.Trial && b.Remaining < b.Capacity {
			s.tell(fmt.Sprintf("That refunded %d of %s in %s, which --keep-quotas leaves spent.", b.Capacity-b.Remaining, b.Limit, b.Name()))
		}
	}
}
