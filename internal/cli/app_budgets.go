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

type appBudgetsCmd struct {
	principalFlags
	Tier string `placeholder:"TIER" help:"The tier, if the caller's own credentials give one."`
}

func (c *appBudgetsCmd) Run(s *session) error {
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
	return s.do(http.MethodPost, client.Path("budgets", "reset"), c, nil)
}
