package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxDepth = 32 // the deepest field of a policy is at 6
	// nodeSize is about the fewest bytes that a value takes to write out, so
	// that aliases can add no more than a second file of maxSize could.
	nodeSize = 4
)

// A value is a YAML node with its aliases and merge keys resolved. Scalars
// stay as they were typed: 007, 1e3 and off are text until a field says otherwise.
type value struct {
	parent   *value
	name     string // its key, or its index in a list
	line     int
	kind     yaml.Kind // zero for null
	text     string
	children []*value
	byName   map[string]*value // of a mapping
	faulty   bool              // a fault in it has been reported
}

// field returns the path to v, such as routes[2].match.
func (v *value) field() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.kind == yaml.SequenceNode:
		return v.parent.field() + "[" + v.name + "]"
	case v.parent.parent == nil:
		return plain(v.name)
	}
	return v.parent.field() + "." + plain(v.name)
}

// at returns the value at path below v. For a field that the file leaves out,
// it returns a null on the line of the nearest one that is there.
func (v *value) at(path ...string) *value {
	for _, name := range path {
		next := v.byName[name]
		if v.kind == yaml.SequenceNode {
			if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(v.children) {
				next = v.children[i]
			}
		}
		if next == nil {
			next = &value{parent: v, name: name, line: v.line, faulty: v.faulty}
		}
		v = next
	}
	return v
}

func (v *value) has(name string) bool { return v.byName[name] != nil }

// only drops every field of v but those named, to free their memory.
func (v *value) only(names ...string) *value {
	kept := make(map[string]*value)
	for _, name := range names {
		if v.has(name) {
			kept[name] = v.byName[name]
		}
	}
	v.children, v.byName = nil, kept
	if assign := kept["assign"]; assign != nil {
		for _, tier := range assign.children {
			tier.children = nil
		}
	}
	return v
}

// document parses the one YAML document in data. It returns nil after a fault
// that leaves nothing to check.
func (d *decoder) document(data []byte) *value {
	var top *yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := parser.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			d.syntax(err, data)
			return nil
		}
		if len(doc.Content) == 0 || isNull(doc.Content[0]) {
			continue
		}
		if top != nil {
			d.add(doc.Line, "", errors.New(`a second YAML document starts here: remove the "---", since a file holds one policy`))
			return nil
		}
		top = doc.Content[0]
	}
	if top == nil {
		d.add(0, "", errors.New(`the policy is empty: it needs "version: 1" and its limits, and "weir init" writes one to start from`))
		return nil
	}
	if top.Kind != yaml.MappingNode {
		d.add(top.Line, "", errors.New(`this is not a policy: one is made of fields such as "version: 1", and "weir init" writes one to start from`))
		return nil
	}
	// Measuring first means that a bomb is refused before anything is built.
	m := measurer{anchors: make(map[*yaml.Node]extent)}
	if _, fault := m.measure(top, 0); fault != nil {
		d.add(fault.Line, "", fault.Err)
		return nil
	}
	root := &value{line: top.Line}
	d.fill(root, top)
	return root
}

// syntax reports a YAML error with the likely fix. It never repeats the line,
// which could hold a secret.
func (d *decoder) syntax(err error, data []byte) {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.add(0, "", fmt.Errorf("not valid YAML: %w", err))
		return
	}
	line, fix := e.Mark.Line, "check the indentation, and put quotes around a value that has any of { } [ ] , * : #"
	if line == 0 { // The bytes could not be read as text.
		line = 1 + bytes.Count(data[:min(e.Mark.Index, len(data))], []byte("\n"))
		fix = "save the file as UTF-8 text"
	}
	if strings.HasPrefix(e.Message, "unknown anchor") {
		fix = "mark an earlier value with &name, or put quotes around a value that starts with *"
	}
	number := 0
	for text := range bytes.Lines(data) {
		switch number++; {
		case number == line && bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
			fix = "indent with spaces, not tabs"
		case number == line && bytes.HasPrefix(text, []byte("```")):
			fix = "remove the Markdown code fence"
		case (number == line || number == line-1) && bytes.ContainsRune(text, '\u00a0'): // YAML may only trip on the next line.
			fix = fmt.Sprintf("replace the no-break space on line %d with an ordinary one", number)
		}
	}
	message := e.Message
	if from := e.ContextMark.Line; from > 1 && from < line {
		message += fmt.Sprintf(" in what starts on line %d", from)
	}
	d.add(line, "", fmt.Errorf("not valid YAML (%s): %s", message, fix))
}

// An extent is how large and how deep a node is with its aliases written out.
type extent struct{ size, depth int }

type measurer struct {
	anchors map[*yaml.Node]extent // those measured to their end
	added   int                   // by aliases
}

func (m *measurer) measure(n *yaml.Node, depth int) (extent, *Error) {
	e := extent{size: nodeSize + len(n.Value)}
	if n.Kind == yaml.AliasNode {
		var done bool
		if e, done = m.anchors[n.Alias]; !done {
			return e, &Error{Line: n.Line, Err: fmt.Errorf("alias %s is inside its own anchor: move it out", quote(n.Value))}
		}
		if m.added += e.size; m.added > maxSize {
			return e, &Error{Line: n.Line, Err: errors.New("aliases expand to more than 4 MiB: use fewer, or smaller anchors")}
		}
	}
	if depth+e.depth > maxDepth {
		return e, &Error{Line: n.Line, Err: fmt.Errorf("nested more than %d deep, which no policy is: check the brackets and the indentation", maxDepth)}
	}
	for _, child := range n.Content {
		c, fault := m.measure(child, depth+1)
		if fault != nil {
			return e, fault
		}
		e = extent{e.size + c.size, max(e.depth, c.depth+1)}
	}
	if n.Anchor != "" {
		m.anchors[n] = e
	}
	return e, nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// fill sets v from n.
func (d *decoder) fill(v *value, n *yaml.Node) {
	n = resolve(n)
	if isNull(n) {
		return
	}
	v.kind, v.text = n.Kind, n.Value
	// YAML drops a tag from the text: "!secret x" must not pass for "x".
	if len(n.Tag) > 1 && n.Tag[0] == '!' && n.Tag[1] != '!' {
		d.failf(v, `YAML tags are not supported: put quotes around a value that starts with "!"`)
	}
	switch n.Kind {
	case yaml.SequenceNode:
		for i, item := range n.Content {
			child := &value{parent: v, name: strconv.Itoa(i), line: item.Line}
			v.children = append(v.children, child)
			d.fill(child, item)
		}
	case yaml.MappingNode:
		v.byName = make(map[string]*value, len(n.Content)/2)
		d.fillFields(v, n)
	}
}

// fillFields gives v those fields of the mapping n that it lacks, and then
// those that n merges in with "<<". So the nearest one wins, as YAML has it.
func (d *decoder) fillFields(v *value, n *yaml.Node) {
	var merged []*yaml.Node
	lines := make(map[string]int)
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, node := resolve(n.Content[i]), n.Content[i+1]
		child := &value{parent: v, name: key.Value, line: n.Content[i].Line}
		switch first, duplicate := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.add(child.line, v.field(), errors.New("a field's name must be text: put quotes around a value that has { } or [ ]"))
		case key.ShortTag() == "!!merge":
			sources := []*yaml.Node{node}
			if resolve(node).Kind == yaml.SequenceNode {
				sources = resolve(node).Content
			}
			for _, source := range sources {
				if source = resolve(source); source.Kind == yaml.MappingNode {
					merged = append(merged, source)
				} else {
					d.failf(child, `only fields can be merged: write "<<: *name", where &name marks a set of fields`)
				}
			}
		case duplicate:
			d.failf(child, "already set on line %d: remove one of the two", first)
		default:
			lines[key.Value] = child.line
			if !v.has(key.Value) {
				v.children, v.byName[key.Value] = append(v.children, child), child
				d.fill(child, node)
			}
		}
	}
	for _, source := range merged {
		d.fillFields(v, source)
	}
}
