// Package rewrite changes the limits and modes in a policy file, and keeps the rest of its text.
package rewrite

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/policy"
)

// Policy returns the policy file in source with what change does to its
// policy. Change may set its mode, add categories and the edge, and set the limits, tiers,
// trials and modes of those and of budgets. The rest of the text stays as it is, except that an alias
// is written out where it would otherwise carry a change to another place.
//
// The result is UTF-8. It is parsed again, and is an error unless it differs
// from source by exactly that change.
func Policy(path string, source []byte, change func(*weir.Policy)) ([]byte, error) {
	want, err := config.Parse(path, source)
	if err != nil {
		return nil, err
	}
	old := weir.Policy(plan.Clone(policy.Policy(want.Policy)))
	change(&want.Policy)
	if err := want.Policy.Validate(); err != nil {
		return nil, fmt.Errorf("%s: the new limits do not fit this policy: %w", path, err)
	}

	out, err := rewriteAs(want, func(root *yamldoc.Value) { setPolicy(root, &old, &want.Policy) })
	if err != nil {
		return nil, fmt.Errorf("%s: cannot write the new limits into this file, so set them by hand: %w", path, err)
	}
	return out, nil
}

// EnforceResource returns the policy file in source with the guards of one
// resource enforced. It keeps and checks the rest as [Policy] does.
func EnforceResource(path string, source []byte, name string) ([]byte, error) {
	want, err := config.Parse(path, source)
	if err != nil {
		return nil, err
	}
	resource, listed := want.Resources[name]
	if !listed {
		return nil, fmt.Errorf("%s has no resource %q", path, name)
	}
	resource.Shadow = false
	want.Resources[name] = resource

	return rewriteAs(want, func(root *yamldoc.Value) {
		setMode(root.MappingAt("resources").MappingAt(name), weir.Shadow, weir.Enforce)
	})
}

// AddOverrides returns the policy file in source with more overrides after its own.
// Each is given as YAML. The result has been parsed again.
func AddOverrides(path string, source []byte, overrides []string) ([]byte, error) {
	var added yaml.Node
	if err := yaml.Unmarshal([]byte("["+strings.Join(overrides, ", ")+"]"), &added); err != nil {
		return nil, err
	}
	out, err := rewrite(source, func(root *yamldoc.Value) {
		all := slices.Concat(root.At("overrides").Children, yamldoc.Expand(added.Content[0]).Children)
		root.Set("overrides", &yamldoc.Value{Kind: yaml.SequenceNode, Children: all})
	})
	if err == nil {
		_, err = config.Parse(path, out)
	}
	return out, err
}

// rewriteAs rewrites want's source, and checks that the result reads as want.
func rewriteAs(want *config.File, change func(root *yamldoc.Value)) ([]byte, error) {
	out, err := rewrite(want.Source, change)
	if err != nil {
		return nil, err
	}
	got, err := config.Parse(want.Path, out)
	if err != nil {
		return nil, fmt.Errorf("the result would not load: %w", err)
	}
	if !got.Equal(want) {
		return nil, errors.New("the result would not be the intended policy")
	}
	return out, nil
}

// rewrite returns source with what change does to its document.
func rewrite(source []byte, change func(root *yamldoc.Value)) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		return nil, err
	}
	docs, err := yamldoc.Documents(data)
	if len(docs) == 0 {
		return nil, cmp.Or(err, errors.New("the policy is empty"))
	}
	top := docs[0].Content[0]

	root := yamldoc.Expand(top)
	change(root)

	e := newEditor(string(data), top)
	e.update(nil, top, root)
	out, err := e.result()
	if bom := "\ufeff"; bytes.HasPrefix(source, []byte(bom)) {
		out = bom + out
	}
	return []byte(out), err
}

func setPolicy(root *yamldoc.Value, from, to *weir.Policy) {
	setMode(root, from.Mode, to.Mode)
	if from.Edge != to.Edge {
		edge := root.MappingAt("edge")
		setLimit(edge, "limit", from.Edge.Limit, to.Edge.Limit)
		if edge.At("trial").Kind == yaml.MappingNode {
			setLimit(edge.At("trial"), "limit", from.Edge.Trial, to.Edge.Trial)
		} else {
			setLimit(edge, "trial", from.Edge.Trial, to.Edge.Trial)
		}
		setMode(edge, from.Edge.Mode, to.Edge.Mode)
	}
	limitsOf := func(c weir.Category) weir.Budget {
		return weir.Budget{Limit: c.Limit, Tiers: c.Tiers, Trial: c.Trial, Mode: c.Mode}
	}
	for _, name := range slices.Sorted(maps.Keys(to.Categories)) {
		setBudget(root, "categories", name, limitsOf(from.Categories[name]), limitsOf(to.Categories[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(to.Budgets)) {
		setBudget(root, "budgets", name, from.Budgets[name], to.Budgets[name])
	}
}

func setBudget(root *yamldoc.Value, section, name string, from, to weir.Budget) {
	if !reflect.DeepEqual(from, to) {
		v := root.MappingAt(section).MappingAt(name)
		setLimit(v, "limit", from.Limit, to.Limit)
		setTiers(v, from.Tiers, to.Tiers)
		setTrial(v, from.Trial, to.Trial)
		setMode(v, from.Mode, to.Mode)
	}
}

func setMode(v *yamldoc.Value, from, to weir.Mode) {
	if from != to {
		v.Set("mode", yamldoc.Scalar(string(to)))
	}
}

// setLimit keeps a list of limits a list.
func setLimit(v *yamldoc.Value, name, from, to string) {
	parts := strings.Split(to, ";")
	loose := slices.ContainsFunc(parts, func(s string) bool { return s == "" || s != strings.TrimSpace(s) })
	switch {
	case from == to:
	case to == "":
		v.Set(name, nil)
	case v.At(name).Kind == yaml.SequenceNode:
		if loose { // As items, these would read back as another text.
			parts = []string{to}
		}
		list := &yamldoc.Value{Kind: yaml.SequenceNode}
		for _, part := range parts {
			list.Children = append(list.Children, yamldoc.Scalar(part))
		}
		v.Set(name, list)
	default:
		v.Set(name, yamldoc.Scalar(to))
	}
}

func setTiers(v *yamldoc.Value, from, to map[string]string) {
	switch {
	case maps.Equal(from, to):
	case len(to) == 0:
		v.Set("tiers", nil)
	default:
		tiers := v.MappingAt("tiers")
		for name := range from {
			if to[name] == "" {
				tiers.Set(name, nil)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(to)) {
			setLimit(tiers, name, from[name], to[name])
		}
	}
}

func setTrial(v *yamldoc.Value, from, to weir.Trial) {
	short := v.Has("trial") && v.At("trial").Kind != yaml.MappingNode
	switch {
	case from.Limit == to.Limit && maps.Equal(from.Tiers, to.Tiers):
	case to.Limit == "" || short && len(to.Tiers) == 0:
		setLimit(v, "trial", from.Limit, to.Limit)
	default:
		if short {
			from = weir.Trial{}
		}
		trial := v.MappingAt("trial")
		setLimit(trial, "limit", from.Limit, to.Limit)
		setTiers(trial, from.Tiers, to.Tiers)
	}
}
