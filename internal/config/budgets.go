package config

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/keypart"
)

// limitFields are those that a category and a named budget both have.
func (d *decoder) limitFields(b *weir.Budget) yamldoc.Fields {
	return yamldoc.Fields{
		"limit":            yamldoc.Into(&b.Limit, d.limit),
		"tiers":            yamldoc.Into(&b.Tiers, d.tiers),
		"trial":            yamldoc.Into(&b.Trial, d.trial),
		"mode":             yamldoc.Into(&b.Mode, yamldoc.OneOf(d.Decoder, modes)),
		"algorithm":        yamldoc.Into(&b.Algorithm, yamldoc.OneOf(d.Decoder, algorithms)),
		"wait":             yamldoc.Into(&b.Wait, d.DurationOrZero),
		"pinned":           yamldoc.Into(&b.Pinned, d.Boolean),
		"metered":          yamldoc.Into(&b.Metered, d.Boolean),
		"on_store_failure": yamldoc.Into(&b.OnStoreFailure, yamldoc.OneOf(d.Decoder, storeFailures)),
	}
}

func (d *decoder) category(v *yamldoc.Value) weir.Category {
	var (
		b        weir.Budget
		required *bool
	)
	fields := d.limitFields(&b)
	fields["identity_required"] = yamldoc.Into(&required, d.optionalBoolean)
	d.Section(v, "limit: 60/minute", fields)
	return weir.Category{
		Limit: b.Limit, Tiers: b.Tiers, Trial: b.Trial, Mode: b.Mode, Algorithm: b.Algorithm, Pinned: b.Pinned,
		Wait: b.Wait, Metered: b.Metered, OnStoreFailure: b.OnStoreFailure, IdentityRequired: required,
	}
}

func (d *decoder) budget(v *yamldoc.Value) (b weir.Budget) {
	fields := d.limitFields(&b)
	fields["per"] = yamldoc.Into(&b.Per, d.someOf("value.org", d.keyPart))
	fields["when_missing"] = yamldoc.Into(&b.WhenMissing, yamldoc.OneOf(d.Decoder, []weir.WhenMissing{weir.StandIn, weir.Skip}))
	fields["categories"] = yamldoc.Into(&b.Categories, d.someOf("default", d.Text))
	fields["settle"] = yamldoc.Into(&b.Settle, d.settle)
	d.Section(v, "per: value.org, limit: 1000/minute", fields)
	return b
}

func (d *decoder) settle(v *yamldoc.Value) *weir.Settle {
	s := new(weir.Settle)
	d.Section(v, "reserve: 500, from: llm", yamldoc.Fields{
		"reserve": func(v *yamldoc.Value) { s.Reserve = new(d.Between(0, algorithm.MaxCount)(v)) },
		"from":    yamldoc.Into(&s.From, d.someOf("json.usage.total_tokens", d.Text)),
		"keep_on": func(v *yamldoc.Value) {
			s.KeepOn = yamldoc.Each(d.Between(100, 599))(v)
			if len(s.KeepOn) == 0 {
				d.Failf(v, "is empty: list the statuses that keep the charge, as in [401, 403], or remove it")
			}
		},
	})
	return s
}

// someOf returns a reader of a list whose default is far from what an empty one might mean.
func (d *decoder) someOf(example string, read func(*yamldoc.Value) string) func(*yamldoc.Value) []string {
	return func(v *yamldoc.Value) []string {
		if v.Kind == 0 {
			d.Failf(v, "has no value: give one such as %s, or remove it", example)
		}
		return yamldoc.Each(read)(v)
	}
}

// keyPart adds a suggestion to what the engine would say of a misspelt part.
func (d *decoder) keyPart(v *yamldoc.Value) string {
	text := d.Text(v)
	if _, err := keypart.Parse(text); errors.Is(err, keypart.ErrUnknown) {
		word, name, named := strings.Cut(text, ".")
		meant := map[string]string{"values": "value", "claim": "value", "param": "path", "global": "everyone", "all": "everyone"}[strings.ToLower(word)]
		if meant == "" {
			meant = cmp.Or(synonyms[strings.ToLower(word)], yamldoc.Nearest(word, keypart.Sources))
		}
		if named {
			meant += "." + name
		}
		if _, unknown := keypart.Parse(meant); unknown == nil {
			d.Failf(v, "%w; did you mean %s?", err, yamldoc.Quote(meant))
		}
	}
	return text
}

// override returns the reader of an entry. There can be very many, so they share one set of fields.
func (d *decoder) override() func(*yamldoc.Value) weir.Override {
	var (
		o      weir.Override
		values []string
	)
	fields := yamldoc.Fields{
		"application":  yamldoc.Into(&o.Application, d.Verbatim),
		"person":       yamldoc.Into(&o.Person, d.Verbatim),
		"address":      yamldoc.Into(&o.Address, d.prefix),
		"block":        yamldoc.Into(&o.Block, d.Boolean),
		"exempt":       yamldoc.Into(&o.Exempt, d.Boolean),
		"tier":         yamldoc.Into(&o.Tier, d.Text),
		"until":        yamldoc.Into(&o.Until, d.until),
		"month_starts": yamldoc.Into(&o.MonthStarts, d.Between(1, 31)),
		"limits": func(v *yamldoc.Value) {
			if v.Kind == yaml.ScalarNode {
				d.Failf(v, "must say which category or budget each is for, as in {default: 600/minute}")
			}
			o.Limits = yamldoc.Named(d.Decoder, "default: 600/minute", d.limit)(v)
		},
		"value.NAME": func(v *yamldoc.Value) { d.Failf(v, "put the value's own name in place of NAME, as in value.org") },
	}
	return func(v *yamldoc.Value) weir.Override {
		o, values = weir.Override{}, nil
		for _, child := range v.Children {
			if name, ok := strings.CutPrefix(child.Name, "value."); ok && fields[child.Name] == nil {
				fields[child.Name] = func(v *yamldoc.Value) { values = append(values, name, d.Verbatim(v)) }
				defer delete(fields, child.Name)
			}
		}
		d.Section(v, "person: u1, block: true", fields)
		o.Values = weir.NewValues(values...)
		return o
	}
}

func (d *decoder) until(v *yamldoc.Value) time.Time {
	t, err := ParseUntil(d.Text(v), d.zone)
	if err != nil {
		d.Failf(v, "%w", err)
	}
	return t
}

// ParseUntil reads when an override ends: a time, or a date, which lasts to its
// end. One that names no offset is in the given zone.
func ParseUntil(text string, zone *time.Location) (time.Time, error) {
	spelt := strings.ToUpper(strings.Join(strings.Fields(text), " "))
	if day, err := time.Parse("2006-1-2", spelt); err == nil {
		noon := time.Date(day.Year(), day.Month(), day.Day(), 12, 0, 0, 0, zone)
		return time.UnixMilli((&algorithm.Rule{Period: algorithm.Day, Zone: zone}).WindowEnd(noon.UnixMilli())).UTC(), nil
	}
	spelt = strings.NewReplacer(" UTC", "Z", " ", "").Replace(strings.Replace(spelt, " ", "T", 1))
	for _, layout := range []string{"2006-1-2T15:04:05Z07:00", "2006-1-2T15:04Z07:00", "2006-1-2T15:04:05", "2006-1-2T15:04"} {
		if t, err := time.ParseInLocation(layout, spelt, zone); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errors.New(yamldoc.Quote(text) + " is not a date or a time: write one such as 2027-03-31 or 2027-03-31T17:00:00Z")
}

// checkBudgetNames adds suggestions to what the engine would say of names that are not there.
func (d *decoder) checkBudgetNames(root *yamldoc.Value, p *weir.Policy) {
	categories := slices.Sorted(maps.Keys(p.Categories))
	for _, name := range slices.Sorted(maps.Keys(p.Budgets)) {
		for i, category := range p.Budgets[name].Categories {
			d.reference(root.At("budgets", name, "categories", strconv.Itoa(i)), "category", category, root.At("categories"), categories)
		}
	}
	all := slices.AppendSeq(append(categories, "edge"), maps.Keys(p.Budgets))
	for i, o := range p.Overrides {
		for name := range o.Limits {
			if slices.Contains(all, name) {
				continue
			}
			if near := yamldoc.DidYouMean(name, all); near != "" {
				d.Failf(root.At("overrides", strconv.Itoa(i), "limits", name), "there is no such category or budget%s", near)
			}
		}
	}
}
