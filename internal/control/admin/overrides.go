package admin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/wire/jsonbody"
)

// A NewOverride is the body of POST /v1/overrides.
type NewOverride struct {
	Who
	Block       bool              `json:"block"`
	Exempt      bool              `json:"exempt"`
	Tier        string            `json:"tier"`
	Limits      map[string]string `json:"limits"`
	MonthStarts int               `json:"month_starts,omitempty"`
	Until       string            `json:"until"`
	Reason      string            `json:"reason"`
}

// readWithParts reads a body in which the parts of a key may be fields of their
// own, such as "value.org", and adds those to who's values.
func (c *call) readWithParts(body any, who *Who) error {
	var fields map[string]json.RawMessage
	if err := c.read(&fields); err != nil {
		return err
	}
	parts := map[string]string{}
	for name, raw := range fields {
		if strings.Contains(name, ".") {
			var text string
			if json.Unmarshal(raw, &text) != nil {
				return invalid("%.80s must be a JSON string", name)
			}
			parts[name] = text
			delete(fields, name)
		}
	}
	if len(fields) > 0 {
		rest, _ := json.Marshal(fields) // it was JSON already
		if err := jsonbody.Decode(rest, body); err != nil {
			return invalid("%v", err)
		}
	}
	maps.Copy(parts, who.Values)
	who.Values = parts
	return nil
}

func (c *call) postOverride() (any, error) {
	var body NewOverride
	if err := c.readWithParts(&body, &body.Who); err != nil {
		return nil, err
	}
	o, err := c.addOverride(c.cause(body.Reason), &body)
	return created{o}, err
}

func (c *call) addOverride(why registry.Cause, in *NewOverride) (_ registry.Override, err error) {
	if !c.Node.HasPolicy() {
		return registry.Override{}, errOnlyEnvoyFiles
	}
	o := weir.Override{Application: in.Application, Person: in.Person, Block: in.Block, Exempt: in.Exempt, Tier: in.Tier, Limits: in.Limits, MonthStarts: in.MonthStarts}
	if o.Values, err = in.values(); err != nil {
		return registry.Override{}, err
	}
	if in.Address != "" {
		if o.Address, err = config.ParsePrefix(in.Address); err != nil {
			return registry.Override{}, invalid("%.100q is not an address or a range such as 10.0.0.0/8", in.Address)
		}
	}
	if in.Until != "" {
		if o.Until, err = config.ParseUntil(in.Until, c.file.Zone()); err != nil {
			return registry.Override{}, invalid("until: %v", err)
		}
	}
	if tiers := c.file.Tiers(); o.Tier != "" && !slices.Contains(tiers, o.Tier) {
		return registry.Override{}, invalid("no category or budget lists the tier %.80q, so it would change no limit: the tiers are %s", o.Tier, cmp.Or(strings.Join(tiers, ", "), "none"))
	}
	if fault := c.unfit(o)[0]; fault != nil {
		return registry.Override{}, invalid("the override cannot be used: %v", fault)
	}
	// With no identity source, values come from the caller's own code, under any name.
	for name := range o.Values.All() {
		if names := c.file.ValueNames(); len(c.file.Identity) > 0 && !slices.Contains(names, name) {
			return registry.Override{}, invalid("the policy names no value %.80q, so no request would match: its values are %s", name, cmp.Or(strings.Join(names, ", "), "none"))
		}
	}
	return c.Registry.AddOverride(c.ctx, why, o)
}

// unfit says, by index, which of some overrides the policy cannot use, and why.
func (c *call) unfit(overrides ...weir.Override) map[int]error {
	p := c.file.Policy
	p.Overrides, p.Assign = nil, nil                                     // they make no difference, and can be many
	faults, _ := config.AddOverrides(p, overrides, weir.Policy.Validate) // the policy itself is valid
	return faults
}
