package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/registry"
)

type overrideAddCmd struct {
	callerFlags
	Block       bool              `help:"Answer 403."`
	Exempt      bool              `help:"Lift every limit."`
	Tier        string            `placeholder:"TIER" help:"Give this tier, whatever else does."`
	Limit       map[string]string `placeholder:"BUDGET=LIMIT" mapsep:"none" help:"Give other limits in a category or budget. May be repeated."`
	MonthStarts int               `placeholder:"DAY" help:"Turn monthly quotas on this day, or on the last of a shorter month."`
	For         string            `placeholder:"1h" xor:"end" help:"How long it lasts, such as 90m, 1h or 7d."`
	Until       string            `placeholder:"DATE" xor:"end" help:"When it ends: a time, or a date that lasts to its end."`
	because
}

func (c *overrideAddCmd) Run(s *session) error {
	body := admin.NewOverride{Who: c.who(), Block: c.Block, Exempt: c.Exempt, Tier: c.Tier, Limits: c.Limit, MonthStarts: c.MonthStarts, Until: c.Until, Reason: c.Reason}
	if c.For != "" {
		length, err := parseLength(c.For)
		if err != nil {
			return usageError(fmt.Errorf("--for %q: %w", c.For, err))
		}
		body.Until = time.Now().Add(length).Format(time.RFC3339Nano)
	}
	var o registry.Override
	if err := s.do(http.MethodPost, client.Path("overrides"), body, &o); err != nil {
		return err
	}
	if s.json {
		return printJSON(s.env.Stdout, o)
	}
	s.tell("Added", registry.Describe(o.Override))
	_, err := fmt.Fprintln(s.env.Stdout, o.ID)
	return err
}

// parseLength reads Go's durations, and the periods of limits, which have days and weeks.
func parseLength(text string) (time.Duration, error) {
	if length, err := time.ParseDuration(text); err == nil && length > 0 {
		return length, nil
	}
	if limits, err := weir.ParseLimits("1/" + text); err == nil && len(limits) == 1 && limits[0].Kind == weir.PerPeriod {
		return limits[0].Period, nil
	}
	return 0, errors.New("want a length of time such as 90m, 1h or 7d")
}

type overrideListCmd struct {
	Search string `placeholder:"TEXT" help:"Only those with this in a name, an address or a value."`
}

func (c *overrideListCmd) Run(s *session) error {
	return printer[registry.Override]{"ID\tWHO\tEFFECT\tUNTIL\tREASON", func(o registry.Override) []any {
		return []any{o.ID, registry.Whom(o.Override), registry.Effect(o.Override), o.Until, o.Reason}
	}}.list(s, client.Path("overrides"), url.Values{"search": {c.Search}})
}

type overrideRemoveCmd struct {
	ID string `arg:"" json:"-" help:"The override's id."`
	because
}

func (c *overrideRemoveCmd) Run(s *session) error {
	return s.do(http.MethodDelete, client.Path("overrides", c.ID), c, nil)
}
