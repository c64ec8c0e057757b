// Package yamldoc reads YAML that people write: strictly, with every value as it
// was typed, and with a line and a fix for each fault.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	maxDepth = 32 // the deepest field of a policy is at 6
	// maxAliased is the most that aliases can add, were they written out, and
	// nodeSize is about the fewest bytes that a value takes to write.
	maxAliased = 4 << 20
	nodeSize   = 4
)

// A Value is a YAML node with its aliases and merge keys resolved. Scalars
// stay as they were typed: 007, 1e3 and off are text until a field says otherwise.
type Value struct {
	parent   *Value
	node     *yaml.Node
	Name     string // its key, or its index in a list
	Line     int
	Kind     yaml.Kind // zero for null
	Text     string
	Children []*Value
	ByName   map[string]*Value // of a mapping
	Faulty   bool              // a fault in it has been reported
	inBraces bool              // a mapping that is written as {a: 1, b: 2}
}

// Field returns the path to v, such as routes[2].match.
func (v *Value) Field() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.Kind == yaml.SequenceNode:
		return v.parent.Field() + "[" + v.Name + "]"
	case v.parent.parent == nil:
		return plain(v.Name)
	}
	return v.parent.Field() + "." + plain(v.Name)
}

// At returns the value at path below v. For a field that the file leaves out,
// it returns a null on the line of the nearest one that is there.
func (v *Value) At(path ...string) *Value {
	for _, name := range path {
		next := v.ByName[name]
		if v.Kind == yaml.SequenceNode {
			if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(v.Children) {
				next = v.Children[i]
			}
		}
		if v.Kind == yaml.ScalarNode && name == "0" {
			next = v // which stands for a list of one
		}
		if next == nil {
			next = &Value{parent: v, Name: name, Line: v.Line, Faulty: v.Faulty}
		}
		v = next
	}
	return v
}

// Scalar returns a single value with the type that YAML gives it. It needs KeepTypes.
func (v *Value) Scalar() (typed any) {
	if v.Kind == yaml.ScalarNode && v.node.ShortTag() != "!!timestamp" && v.node.Decode(&typed) == nil {
		return typed
	} else if v.Kind == 0 {
		return nil
	}
	return v.Text
}

// Has reports whether v is a mapping with that field.
func (v *Value) Has(name string) bool { return v.ByName[name] != nil }

// ReadFile returns a file, or as much of it as shows that it is over limit bytes.
// Its error leaves the path for the caller to give.
func ReadFile(path string, limit int64) (data []byte, err error) {
	f, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, limit+1))
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, e.Err
	}
	return data, err
}

// Documents parses those in data that are not empty.
func Documents(data []byte) (all []*yaml.Node, err error) {
	parser := yaml.NewDecoder(bytes.NewReader(data))
	for {
		doc := new(yaml.Node)
		switch err := parser.Decode(doc); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, err
		case len(doc.Content) > 0 && !IsNull(doc.Content[0]):
			all = append(all, doc)
		}
	}
}

// Document parses the one YAML document in data. It returns nil after a fault
// that leaves nothing to check.
func (d *Decoder) Document(data []byte) *Value {
	docs, err := Documents(data)
	switch {
	case err != nil:
		d.syntax(err, data)
		return nil
	case len(docs) == 0:
		d.Add(0, "", errors.New(d.IfEmpty))
		return nil
	case len(docs) > 1:
		d.Add(docs[1].Line, "", errors.New(`a second YAML document starts here: remove the "---", since a file holds one policy`))
		return nil
	}
	top := docs[0].Content[0]
	if top.Kind != yaml.MappingNode {
		d.Add(top.Line, "", errors.New(d.IfNotFields))
		return nil
	}
	// Measuring first means that a bomb is refused before anything is built.
	m := measurer{anchors: make(map[*yaml.Node]extent)}
	if _, fault := m.measure(top, 0); fault != nil {
		d.Add(fault.Line, "", fault.Err)
		return nil
	}
	root := &Value{Line: top.Line}
	d.fill(root, top)
	return root
}

// syntax reports a YAML error with the likely fix. It never repeats the line,
// which could hold a secret.
func (d *Decoder) syntax(err error, data []byte) {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.Add(0, "", fmt.Errorf("not valid YAML: %w", err))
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
		number++
		switch {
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
	d.Add(line, "", fmt.Errorf("not valid YAML (%s): %s", message, fix))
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
		e, done = m.anchors[n.Alias]
		if !done {
			return e, &Error{Line: n.Line, Err: fmt.Errorf("alias %s is inside its own anchor: move it out", Quote(n.Value))}
		}
		m.added += e.size
		if m.added > maxAliased {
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

// IsNull reports whether n has no value.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// Resolve returns what n stands for, if it is an alias.
func Resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// fill sets v from n.
func (d *Decoder) fill(v *Value, n *yaml.Node) {
	n = Resolve(n)
	if IsNull(n) {
		return
	}
	v.Kind, v.Text = n.Kind, n.Value
	if d.KeepTypes {
		v.node = n
	}
	v.inBraces = n.Style&yaml.FlowStyle != 0
	// YAML drops a tag from the text: "!secret x" must not pass for "x".
	if len(n.Tag) > 1 && n.Tag[0] == '!' && n.Tag[1] != '!' {
		d.Failf(v, `YAML tags are not supported: put quotes around a value that starts with "!"`)
	}
	switch n.Kind {
	case yaml.SequenceNode:
		for i, item := range n.Content {
			child := &Value{parent: v, Name: strconv.Itoa(i), Line: item.Line}
			v.Children = append(v.Children, child)
			d.fill(child, item)
		}
	case yaml.MappingNode:
		v.ByName = make(map[string]*Value, len(n.Content)/2)
		d.fillFields(v, n)
	}
}

// fillFields gives v those fields of the mapping n that it lacks, and then
// those that n merges in with "<<". So the nearest one wins, as YAML has it.
func (d *Decoder) fillFields(v *Value, n *yaml.Node) {
	var merged []*yaml.Node
	lines := make(map[string]int)
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, node := Resolve(n.Content[i]), n.Content[i+1]
		child := &Value{parent: v, Name: key.Value, Line: n.Content[i].Line}
		switch first, duplicate := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.Add(child.Line, v.Field(), errors.New("a field's name must be text: put quotes around a value that has { } or [ ]"))
		case key.ShortTag() == "!!merge":
			sources := []*yaml.Node{node}
			if Resolve(node).Kind == yaml.SequenceNode {
				sources = Resolve(node).Content
			}
			for _, source := range sources {
				source = Resolve(source)
				if source.Kind == yaml.MappingNode {
					merged = append(merged, source)
				} else {
					d.Failf(child, `only fields can be merged: write "<<: *name", where &name marks a set of fields`)
				}
			}
		case duplicate:
			d.Failf(child, "already set on line %d: remove one of the two", first)
		default:
			lines[key.Value] = child.Line
			if !v.Has(key.Value) {
				v.Children, v.ByName[key.Value] = append(v.Children, child), child
				d.fill(child, node)
			}
		}
	}
	for _, source := range merged {
		d.fillFields(v, source)
	}
}
