package config

import (
	"bytes"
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
)

// Rewrite returns the policy file in source with what change does to its
// policy. Change may add categories and the edge, and set their limits, tiers,
// trials and modes. The rest of the text stays as it is, except that an alias
// is written out where it would otherwise carry a change to another place.
//
// The result is UTF-8. It is parsed again, and is an error unless it differs
// from source by exactly that change.
func Rewrite(path string, source []byte, change func(*weir.Policy)) ([]byte, error) {
	want, err := Parse(path, source)
	if err != nil {
		return nil, err
	}
	old := want.Policy
	old.Categories = maps.Clone(old.Categories)
	for name, c := range old.Categories {
		c.Tiers, c.Trial.Tiers = maps.Clone(c.Tiers), maps.Clone(c.Trial.Tiers)
		old.Categories[name] = c
	}
	change(&want.Policy)
	if err := want.Policy.Validate(); err != nil {
		return nil, fmt.Errorf("%s: the new limits do not fit this policy: %w", path, err)
	}

	out, err := rewrite(source, &old, &want.Policy)
	if err == nil {
		err = readsAs(path, out, want)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot write the new limits into this file, so set them by hand: %w", path, err)
	}
	return out, nil
}

func readsAs(path string, data []byte, want *File) error {
	got, err := Parse(path, data)
	if err != nil {
		return fmt.Errorf("the result would not load: %w", err)
	}
	if got.outline = want.outline; !reflect.DeepEqual(got, want) {
		return errors.New("the result would not be the intended policy")
	}
	return nil
}

func rewrite(source []byte, from, to *weir.Policy) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), source)
	if err != nil {
		return nil, err
	}
	var top *yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(data)); top == nil || isNull(top); {
		var doc yaml.Node
		if err := parser.Decode(&doc); err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 {
			top = doc.Content[0]
		}
	}

	root := expand(top)
	if from.Edge != to.Edge {
		edge := root.fields("edge")
		edge.setLimit("limit", from.Edge.Limit, to.Edge.Limit)
		if edge.at("trial").kind == yaml.MappingNode {
			edge.at("trial").setLimit("limit", from.Edge.Trial, to.Edge.Trial)
		} else {
			edge.setLimit("trial", from.Edge.Trial, to.Edge.Trial)
		}
		edge.setMode(from.Edge.Mode, to.Edge.Mode)
	}
	for _, name := range slices.Sorted(maps.Keys(to.Categories)) {
		if a, b := from.Categories[name], to.Categories[name]; !reflect.DeepEqual(a, b) {
			c := root.fields("categories").fields(name)
			c.setLimit("limit", a.Limit, b.Limit)
			c.setTiers(a.Tiers, b.Tiers)
			c.setTrial(a.Trial, b.Trial)
			c.setMode(a.Mode, b.Mode)
		}
	}

	e := newEditor(string(data), top)
	e.update(nil, top, root)
	out, err := e.result()
	if bom := "\ufeff"; bytes.HasPrefix(source, []byte(bom)) {
		out = bom + out
	}
	return []byte(out), err
}

// expand returns what n stands for, sharing nothing with any other value.
func expand(n *yaml.Node) *value {
	v := new(value)
	new(decoder).fill(v, n)
	return v
}

// set makes child the field name of v, or removes the field if child is nil.
func (v *value) set(name string, child *value) {
	switch old := v.byName[name]; {
	case child == nil:
		v.children = slices.DeleteFunc(v.children, func(c *value) bool { return c == old })
		delete(v.byName, name)
		return
	case old == nil:
		v.children = append(v.children, child)
	default:
		v.children[slices.Index(v.children, old)] = child
	}
	child.name, v.byName[name] = name, child
}

// fields returns the mapping at name, which replaces whatever else is there.
func (v *value) fields(name string) *value {
	if v.at(name).kind != yaml.MappingNode {
		v.set(name, &value{kind: yaml.MappingNode, byName: make(map[string]*value)})
	}
	return v.byName[name]
}

func scalar(text string) *value { return &value{kind: yaml.ScalarNode, text: text} }

func (v *value) setMode(from, to weir.Mode) {
	if from != to {
		v.set("mode", scalar(string(to)))
	}
}

// setLimit keeps a list of limits a list.
func (v *value) setLimit(name, from, to string) {
	parts := strings.Split(to, ";")
	loose := slices.ContainsFunc(parts, func(s string) bool { return s == "" || s != strings.TrimSpace(s) })
	switch {
	case from == to:
	case to == "":
		v.set(name, nil)
	case v.at(name).kind == yaml.SequenceNode:
		if loose { // As items, these would read back as another text.
			parts = []string{to}
		}
		list := &value{kind: yaml.SequenceNode}
		for _, part := range parts {
			list.children = append(list.children, scalar(part))
		}
		v.set(name, list)
	default:
		v.set(name, scalar(to))
	}
}

func (v *value) setTiers(from, to map[string]string) {
	switch {
	case maps.Equal(from, to):
	case len(to) == 0:
		v.set("tiers", nil)
	default:
		tiers := v.fields("tiers")
		for name := range from {
			if to[name] == "" {
				tiers.set(name, nil)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(to)) {
			tiers.setLimit(name, from[name], to[name])
		}
	}
}

func (v *value) setTrial(from, to weir.Trial) {
	short := v.has("trial") && v.at("trial").kind != yaml.MappingNode
	switch {
	case from.Limit == to.Limit && maps.Equal(from.Tiers, to.Tiers):
	case to.Limit == "" || short && len(to.Tiers) == 0:
		v.setLimit("trial", from.Limit, to.Limit)
	default:
		if short {
			from = weir.Trial{}
		}
		trial := v.fields("trial")
		trial.setLimit("limit", from.Limit, to.Limit)
		trial.setTiers(from.Tiers, to.Tiers)
	}
}

// same reports whether a and b hold the same data. Nil is the same as nothing.
func same(a, b *value) bool {
	if a == nil || b == nil || a.kind != b.kind || a.text != b.text || len(a.children) != len(b.children) {
		return false
	}
	if a.kind == yaml.MappingNode {
		return !slices.ContainsFunc(a.children, func(c *value) bool { return !same(c, b.byName[c.name]) })
	}
	return slices.EqualFunc(a.children, b.children, same)
}
