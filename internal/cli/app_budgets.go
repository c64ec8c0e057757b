package cli

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/client"
)

type principalFlags struct {
	Application string `json:"application" placeholder:"ID" help:"The principal's application."`
	Person      string `json:"person" placeholder:"ID" help:"The principal's person."`
	Address     string `json:"address" placeholder:"IP" help:"An address, in place of both."`
}

// note keeps an application's own budget from passing for that of its people.
func (p principalFlags) note(s *session) {
	if p.Application != "" && p.Person == "" && !s.json {
		fmt.Fprintln(s.env.Stderr, "This is the application acting for itself. Each person who uses it has other budgets: add --person.")
	}
}

type appBudgetsCmd struct {
	principalFlags
	Tier string `placeholder:"TIER" help:"The tier, if the caller's own credentials give one."`
}

func (c *appBudgetsCmd) Run(s *session) error {
	c.note(s)
	query := url.Values{"application": {c.Application}, "person": {c.Person}, "address": {c.Address}, "tier": {c.Tier}}
	return printer[admin.Budget]{"CATEGORY\tMODE\tLIMIT\tREMAINING\tRESET", func(b admin.Budget) []any {
		if b.Trial {
			b.Mode = "trial"
		}
		return []any{b.Category, b.Mode, b.Limit, b.Remaining, fmt.Sprint(b.Reset, "s")}
	}}.print(s, func(item func(admin.Budget)) error {
		var found admin.Budgets
		err := s.do(http.MethodGet, client.Path("budgets")+"?"+query.Encode(), nil, &found)
		for _, b := range found.Budgets {
			item(b)
		}
		return err
	})
}

type appResetCmd struct {
	principalFlags
	because
}

func (c *appResetCmd) Run(s *session) error {
	c.note(s)
	return s.do(http.MethodPost, client.Path("budgets", "reset"), c, nil)
}
