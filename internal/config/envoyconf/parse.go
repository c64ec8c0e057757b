package envoyconf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/config/yamldoc"
)

// anywhere are the fields that envoyproxy/ratelimit takes at any level, and ignores where they mean nothing.
var anywhere = strings.Fields(`domain key value descriptors rate_limit unit requests_per_unit unlimited shadow_mode quota_mode
	name replaces detailed_metric value_to_metric share_threshold metadata`)

type parser struct {
	*yamldoc.Decoder
	config *Config
	shadow bool
}

// Parse checks the files, which may be inside ConfigMaps. Those of one domain are merged.
// With shadow, every rule is in shadow_mode. The error joins one for each fault, with its file and line.
func Parse(files []File, shadow bool) (*Config, error) {
	files, err := unwrap(files)
	if err != nil {
		return nil, err
	}
	c := &Config{Domains: map[string]*Node{}}
	var faults []error
	for _, f := range files {
		p := parser{&yamldoc.Decoder{Path: f.Path, KeepTypes: true}, c, shadow}
		p.IfEmpty = `the file is empty: it needs a "domain" and its "descriptors"`
		p.IfNotFields = `this is not a rate limit configuration: one has a "domain" and its "descriptors"`
		if root := p.Document([]byte(f.Text)); root != nil {
			p.file(root)
		}
		faults = append(faults, p.Err())
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		c.Warnings = append(c.Warnings, &yamldoc.Error{Err: errors.New("the folder of Envoy's configuration has no files, so it limits nothing")})
	}
	return c, nil
}

func (p parser) warnf(v *yamldoc.Value, format string, args ...any) {
	if len(p.config.Warnings) < 2*yamldoc.MaxFaults {
		p.config.Warnings = append(p.config.Warnings, &yamldoc.Error{File: p.Path, Line: v.Line, Field: v.Field(), Err: fmt.Errorf(format, args...)})
	}
}

// section checks that v has only the fields named, or ones that are merely out of place.
func (p parser) section(v *yamldoc.Value, example, names string) {
	fields := yamldoc.Fields{}
	for name := range strings.FieldsSeq(names) {
		fields[name] = func(*yamldoc.Value) {}
	}
	for _, child := range v.Children {
		if fields[child.Name] == nil && slices.Contains(anywhere, child.Name) {
			fields[child.Name] = func(v *yamldoc.Value) {
				p.warnf(v, "has no effect here, where the fields are %s: check its indentation", strings.Join(strings.Fields(names), ", "))
			}
		}
	}
	p.Section(v, example, fields)
}

func (p parser) text(v *yamldoc.Value) string {
	if v.Kind == yaml.MappingNode || v.Kind == yaml.SequenceNode {
		p.Failf(v, "must be a single value: put quotes around it if it starts with { or [")
	}
	return v.Text
}

// flag reads YAML 1.1's y and n too, as the service does.
func (p parser) flag(v *yamldoc.Value) bool {
	return v.Kind != 0 && !strings.EqualFold(v.Text, "n") && (strings.EqualFold(v.Text, "y") || p.Boolean(v))
}

func (p parser) file(root *yamldoc.Value) {
	p.section(root, "domain: shop", "domain descriptors")
	domain := p.text(root.At("domain"))
	if domain == "" {
		p.Failf(root.At("domain"), `is required: give the one in Envoy's filter, as in "domain: shop"`)
	}
	if p.config.Domains[domain] == nil {
		p.config.Domains[domain] = new(Node)
	}
	p.descriptors(root.At("descriptors"), p.config.Domains[domain], domain)
}

func (p parser) descriptors(list *yamldoc.Value, parent *Node, path string) {
	yamldoc.List(p.Decoder, "key: remote_address", func(v *yamldoc.Value) *Node {
		p.section(v, "key: remote_address", "key value rate_limit descriptors shadow_mode quota_mode share_threshold detailed_metric value_to_metric metadata")
		key, value := p.text(v.At("key")), p.text(v.At("value"))
		name := key
		if value != "" {
			name += "_" + value
		}
		n := &Node{place: p.Path + ":" + strconv.Itoa(v.Line)}
		detailed, valued := p.flag(v.At("detailed_metric")), p.flag(v.At("value_to_metric"))
		n.shown = detailed || valued || key == "remote_address"
		switch first := parent.children[name]; {
		case key == "":
			p.Failf(v.At("key"), "is required: give the key of the entry that Envoy sends")
		case first != nil:
			p.Failf(v, "%s is at %s too: keep one", yamldoc.Quote(name), first.place)
		}
		if strings.Contains(name, "*") {
			n.pattern, parent.wildcards = strings.Split(name, "*"), append(parent.wildcards, n)
		}
		if p.flag(v.At("share_threshold")) {
			n.pooled = cmp.Or(value, name)
			if n.pattern == nil {
				p.Failf(v.At("share_threshold"), "pools the values that match a pattern: put a * in the value, or remove it")
			}
		}
		if parent.children == nil {
			parent.children = map[string]*Node{}
		}
		parent.children[name] = n
		if v.At("rate_limit").Kind != 0 {
			n.rule = p.rule(v, path+"."+name)
		}
		p.descriptors(v.At("descriptors"), n, path+"."+name)
		return n
	})(list)
}

func (p parser) rule(descriptor *yamldoc.Value, path string) *Rule {
	v := descriptor.At("rate_limit")
	p.section(v, "unit: minute, requests_per_unit: 60", "unit requests_per_unit unlimited name replaces")
	r := &Rule{
		Index: len(p.config.Rules), Path: path, File: p.Path, Line: descriptor.At("shadow_mode").Line, Name: p.text(v.At("name")),
		Unit: Units[strings.ToLower(p.text(v.At("unit")))], OwnShadow: p.flag(descriptor.At("shadow_mode")), QuotaMode: p.flag(descriptor.At("quota_mode")),
	}
	r.Shadow = r.OwnShadow || p.shadow
	p.config.Rules = append(p.config.Rules, r)
	if r.Index == maxRules {
		p.Failf(v, "there are over 100,000 rules: use a pattern, or a descriptor with no value")
	}
	units, count := slices.Sorted(maps.Keys(Units)), v.At("requests_per_unit")
	switch unlimited := p.flag(v.At("unlimited")); {
	case unlimited && r.Unit != 0:
		p.Failf(v.At("unit"), "an unlimited rule has no unit: keep one or the other")
	case !unlimited && r.Unit == 0:
		p.Failf(v.At("unit"), "must be one of %s, not %s%s", strings.Join(units, ", "), yamldoc.Quote(v.At("unit").Text), yamldoc.DidYouMean(v.At("unit").Text, units))
	case !unlimited && count.Kind == 0:
		p.warnf(count, "is missing, so this refuses everything: write 0 if that is meant")
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(cmp.Or(p.text(count), "0"), "+"), 0, 32)
	r.Count = uint32(n)
	if err != nil {
		p.Failf(count, "must be a whole number from 0 to 4294967295, not %s", yamldoc.Quote(count.Text))
	}
	r.Replaces = yamldoc.List(p.Decoder, "name: base", func(v *yamldoc.Value) string {
		p.section(v, "name: base", "name")
		name := p.text(v.At("name"))
		if name == "" || name == r.Name {
			p.Failf(v.At("name"), "must be the name of another rule")
		}
		return name
	})(v.At("replaces"))
	if metadata := descriptor.At("metadata"); metadata.Kind != 0 {
		r.Metadata, _ = plain(metadata).(map[string]any)
		if r.Metadata == nil {
			p.Failf(metadata, "must hold fields, as in {backend: gpu}")
		}
	}
	return r
}

// plain returns a value as encoding/json would.
func plain(v *yamldoc.Value) any {
	switch v.Kind {
	case yaml.MappingNode:
		fields := map[string]any{}
		for _, child := range v.Children {
			fields[child.Name] = plain(child)
		}
		return fields
	case yaml.SequenceNode:
		return yamldoc.Each(plain)(v)
	default:
		return v.Scalar()
	}
}
