package rewrite

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weir/weir/internal/config/yamldoc"
)

// An editor changes YAML by splicing its text, since encoding the nodes again
// would lose blank lines, alignment and line endings.
type editor struct {
	sourceText
	top     *yaml.Node
	step    int                           // the file's indentation
	anchors map[*yaml.Node]*yamldoc.Value // what each one that remains now stands for
	splices []splice
}

type splice struct {
	from, to int
	text     string
}

func newEditor(text string, top *yaml.Node) *editor {
	e := &editor{sourceText: newSourceText(text), top: top, step: 2, anchors: make(map[*yaml.Node]*yamldoc.Value)}
	for i := 1; i < len(top.Content); i += 2 {
		if n := top.Content[i]; n.Kind == yaml.MappingNode && !isFlow(n) {
			e.step = max(1, n.Content[0].Column-top.Content[0].Column)
			break
		}
	}
	return e
}

func (e *editor) splice(from, to int, text string) {
	e.splices = append(e.splices, splice{from, to, strings.ReplaceAll(text, "\n", e.newline)})
}

func (e *editor) result() (string, error) {
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	var out strings.Builder
	at := 0
	for _, s := range e.splices {
		if s.from < at || s.to < s.from {
			return "", errors.New("two changes overlap")
		}
		out.WriteString(string(e.text[at:s.from]) + s.text)
		at = s.to
	}
	return out.String() + string(e.text[at:]), nil
}

// update makes n, the value of key if it has one, stand for want. It goes
// through the nodes in the file's order, so an anchor is settled before its aliases.
func (e *editor) update(key, n *yaml.Node, want *yamldoc.Value) {
	switch {
	case n.Kind == yaml.AliasNode:
		if !yamldoc.Same(e.anchors[n.Alias], want) {
			e.replace(key, n, want)
		}
	case yamldoc.IsNull(n) && want.Kind == 0:
	case n.Kind == yaml.ScalarNode && n.Value == want.Text && want.Kind == yaml.ScalarNode:
	case n.Kind == yaml.MappingNode && want.Kind == n.Kind:
		e.updateMapping(key, n, want)
	case n.Kind == yaml.SequenceNode && want.Kind == n.Kind:
		e.updateList(key, n, want)
	default:
		e.replace(key, n, want)
		if n.Kind != yaml.ScalarNode || yamldoc.IsNull(n) {
			return // The anchor may have gone with it.
		}
	}
	if n.Anchor != "" {
		e.anchors[n] = want
	}
}

func isMerge(key *yaml.Node) bool { return yamldoc.Resolve(key).ShortTag() == "!!merge" }

func (e *editor) updateMapping(key, n *yaml.Node, want *yamldoc.Value) {
	own := make(map[string]bool)
	merges := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(n.Content, 2) {
		if isMerge(pair[0]) {
			merges.Content = append(merges.Content, pair...)
		} else {
			own[yamldoc.Resolve(pair[0]).Value] = true
		}
	}
	// A merged field can be overridden but not removed, so then the merge goes.
	merged := yamldoc.Expand(merges)
	unmerge := slices.ContainsFunc(merged.Children, func(c *yamldoc.Value) bool { return !want.Has(c.Name) })
	gone := func(k *yaml.Node) bool {
		if isMerge(k) {
			return unmerge
		}
		return !want.Has(yamldoc.Resolve(k).Value)
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if isFlow(n) && gone(pair[0]) {
			e.replace(key, n, want)
			return
		}
	}

	var after *yaml.Node // what new fields follow
	for pair := range slices.Chunk(n.Content, 2) {
		k, v := pair[0], pair[1]
		name := yamldoc.Resolve(k).Value
		switch {
		case gone(k):
			e.removeLines(e.start(k), e.end(v))
		case isMerge(k):
			e.update(k, v, yamldoc.Expand(v))
		default:
			e.update(k, v, want.ByName[name])
		}
		if n != e.top || name == "version" || name == "mode" || name == "algorithm" {
			after = v
		}
	}
	if after == nil && len(n.Content) > 0 {
		after = n.Content[len(n.Content)-1]
	}

	for i, c := range want.Children {
		switch {
		case own[c.Name] || !unmerge && yamldoc.Same(merged.ByName[c.Name], c):
		case !isFlow(n):
			text := e.block(c, n.Content[0].Column-1)
			if n == e.top {
				text = "\n" + text
			}
			at := e.lineEnd(e.end(after))
			e.splice(at, at, text)
		case after != nil:
			e.splice(e.end(after), e.end(after), ", "+flowField(c))
		default:
			at := e.content(n) + 1
			e.splice(at, at, strings.Repeat(", ", min(i, 1))+flowField(c))
		}
	}
}

func (e *editor) updateList(key, n *yaml.Node, want *yamldoc.Value) {
	items := n.Content
	if isFlow(n) && (len(want.Children) < len(items) || len(items) == 0 && len(want.Children) > 0) {
		e.replace(key, n, want)
		return
	}
	for i, item := range items {
		if i < len(want.Children) {
			e.update(nil, item, want.Children[i])
		} else {
			e.removeLines(e.skip(e.end(items[i-1]), ""), e.end(item))
		}
	}
	for _, c := range want.Children[min(len(items), len(want.Children)):] {
		last := items[len(items)-1]
		at, lead := e.end(last), ", "
		if !isFlow(n) {
			dash := e.content(n)
			at, lead = e.lineEnd(at), "\n"+strings.Repeat(" ", dash-e.lineStart(dash))+"- "
		}
		e.splice(at, at, lead+flow(c, last.Style))
	}
}

// replace writes want on one line in place of n, and moves the comments that
// were inside n above it.
func (e *editor) replace(key, n *yaml.Node, want *yamldoc.Value) {
	from, to, text := e.content(n), e.end(n), flow(want, n.Style)
	if collection := n.Kind == yaml.MappingNode || n.Kind == yaml.SequenceNode; key != nil && (yamldoc.IsNull(n) || collection && !isFlow(n)) {
		from, text = e.skip(e.end(key), "")+1, " "+text
	}
	line := e.lineStart(from)
	for _, comment := range e.comments(from, to) {
		e.splice(line, line, e.indentation(line)+comment+"\n")
	}
	e.splice(from, to, text)
}

// removeLines removes the lines that from and to are on and those between,
// but for their comments.
func (e *editor) removeLines(from, to int) {
	from, to = e.lineStart(from), e.lineEnd(to)
	var kept strings.Builder
	for _, comment := range e.comments(from, to) {
		kept.WriteString("\n" + e.indentation(from) + comment)
	}
	e.splice(e.lineEnd(e.lineStart(from-1)), to, kept.String())
}

// block writes the field v on new lines.
func (e *editor) block(v *yamldoc.Value, indent int) string {
	var out strings.Builder
	out.WriteString("\n" + strings.Repeat(" ", indent))
	if v.Kind == yaml.SequenceNode && len(v.Children) > 0 && v.Children[0].Kind == yaml.MappingNode {
		out.WriteString(flow(yamldoc.Scalar(v.Name), 0) + ":")
		for _, item := range v.Children {
			out.WriteString("\n" + strings.Repeat(" ", indent+e.step) + "- " + flow(item, 0))
		}
		return out.String()
	}
	if v.Kind != yaml.MappingNode || len(v.Children) == 0 {
		return out.String() + flowField(v)
	}
	out.WriteString(flow(yamldoc.Scalar(v.Name), 0) + ":")
	for _, c := range v.Children {
		out.WriteString(e.block(c, indent+e.step))
	}
	return out.String()
}

var needsNoQuotes = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_./; -]*[A-Za-z0-9])?$`)

func flowField(v *yamldoc.Value) string { return flow(yamldoc.Scalar(v.Name), 0) + ": " + flow(v, 0) }

// flow writes v on one line. A scalar gets the quotes of style.
func flow(v *yamldoc.Value, style yaml.Style) string {
	var parts []string
	switch v.Kind {
	case 0:
		return "null"
	case yaml.MappingNode:
		for _, c := range v.Children {
			parts = append(parts, flowField(c))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case yaml.SequenceNode:
		for _, c := range v.Children {
			parts = append(parts, flow(c, 0))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	switch {
	case style&yaml.DoubleQuotedStyle != 0 || !needsNoQuotes.MatchString(v.Text) || strings.EqualFold(v.Text, "null"):
		return strconv.Quote(v.Text)
	case style&yaml.SingleQuotedStyle != 0:
		return "'" + v.Text + "'"
	}
	return v.Text
}
