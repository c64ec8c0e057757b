package route

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

// maxReread bounds the bytes that the other readings of one path add up to. It
// fits all 54 readings of 2 KiB, and two of 64 KiB. A path that needs more is
// taken to reach every route.
const maxReread = 128 << 10

// A Table matches requests against a list of patterns. Its time grows with the
// length of the path and with how many patterns fit it so far, not with the
// length of the list. It is safe for concurrent use.
type Table struct {
	patterns []Pattern
	base     reading // what every reading of a path starts from
	anyHost  *node
	hosts    map[string]*node
	parents  map[string]*node // "example.com" for "*.example.com"
	loops    int              // how many nodes stand for **
}

// A node is a place in a trie of path segments.
type node struct {
	literals map[string]*node
	partials []partialEdge
	one      *node
	many     *node
	loop     int   // which ** this is, counted from 1, or 0
	routes   []int // the patterns that end here, in order
}

type partialEdge struct {
	segment
	to *node
}

// NewTable returns a table in which the first pattern that matches wins.
func NewTable(patterns []Pattern, slashes EncodedSlashes) *Table {
	t := &Table{
		patterns: slices.Clone(patterns),
		anyHost:  new(node),
		hosts:    map[string]*node{},
		parents:  map[string]*node{},
	}
	if slashes == KeepEncodedSlashes {
		t.base = keepEncodedSlash
	}
	for i, p := range patterns {
		n := t.anyHost
		if parent, ok := strings.CutPrefix(p.host, "*."); ok {
			n = entry(t.parents, parent)
		} else if p.host != "" {
			n = entry(t.hosts, p.host)
		}
		for _, s := range p.segments {
			n = t.child(n, s)
		}
		n.routes = append(n.routes, i)
	}
	return t
}

func entry(m map[string]*node, key string) *node {
	if m[key] == nil {
		m[key] = new(node)
	}
	return m[key]
}

func (t *Table) child(n *node, s segment) *node {
	switch s.kind {
	case one:
		if n.one == nil {
			n.one = new(node)
		}
		return n.one
	case partial:
		i := slices.IndexFunc(n.partials, func(e partialEdge) bool { return e.text == s.text })
		if i < 0 {
			i, n.partials = len(n.partials), append(n.partials, partialEdge{s, new(node)})
		}
		return n.partials[i].to
	case many:
		if n.many == nil {
			t.loops++
			n.many = &node{loop: t.loops}
		}
		return n.many
	default:
		if n.literals == nil {
			n.literals = map[string]*node{}
		}
		return entry(n.literals, s.text)
	}
}

// An Other is where some server might take a path to lead.
type Other struct {
	Index      int // of a pattern, or -1
	Parameters map[string]string
}

// Match returns the index of the first pattern that matches the cleaned path,
// or -1. The path is as it was sent, still escaped; a query string is ignored.
//
// There are others if the path is ambiguous: it has a "..", an encoded slash or
// a backslash, and a server that cleans less would reach another pattern, or
// none, or the same with other parameters, or what precedes the ".." matches
// another pattern.
//
// Match does not allocate for a path of up to 256 bytes and 24 segments that
// is not ambiguous.
func (t *Table) Match(method, host, target string) (index int, others []Other) {
	if len(t.patterns) == 0 {
		return -1, nil
	}
	var (
		text [256]byte
		ends [24]int
	)
	roots := t.roots(host)
	path, withFragment := cutPath(target)
	room := segments{text[:0], ends[:0]}
	if len(withFragment) > len(text) {
		room = segments{make([]byte, 0, len(withFragment)), make([]int, 0, len(withFragment)/2+1)}
	}
	s, steps := t.base.split(room, path)
	index, steps = t.walk(roots, method, s), steps&^t.base
	if steps&doubtful == 0 && path == withFragment {
		return index, nil
	}

	var (
		cleanedText [256]byte
		cleanedEnds [24]int
	)
	cleaned := segments{append(cleanedText[:0], s.text...), append(cleanedEnds[:0], s.ends...)}
	reach := func(i int, s segments) {
		if i == index && (i < 0 || t.patterns[i].sameParameters(s, cleaned)) {
			return
		}
		o := Other{i, t.parameters(i, func(name string) string { return string(t.patterns[i].parameter(s, name)) })}
		if !slices.ContainsFunc(others, func(known Other) bool { return known.Index == i && maps.Equal(known.Parameters, o.Parameters) }) {
			others = append(others, o)
		}
	}
	try := func(r reading, path string) {
		s, steps := (r | t.base).split(room, path)
		if r == 0 && steps&^t.base&doubtful == 0 {
			return
		}
		reach(t.walk(roots, method, s), s)
		// A handler that is mounted at a prefix gets whatever follows it.
		if above, climbs := s.beforeDots(); climbs {
			if i := t.walk(roots, method, above); i >= 0 {
				reach(i, above)
			}
		}
	}
	if steps&doubtful != 0 {
		// Each subset of the steps: one reading for most paths, 54 at worst.
		for r, reread := steps, 0; r != 0; r = (r - 1) & steps {
			if !r.plausible(steps) {
				continue
			}
			reread += len(path)
			if reread > maxReread {
				return index, t.everywhere()
			}
			try(r, path)
		}
	}
	if path != withFragment {
		try(0, withFragment) // to some servers, # is text
	}
	return index, others
}

// everywhere returns each pattern, and none, with parameters that no path has.
func (t *Table) everywhere() []Other {
	var all []Other
	for i := -1; i < len(t.patterns); i++ {
		all = append(all, Other{i, t.parameters(i, func(string) string { return ";" })})
	}
	return all
}

// roots returns the tries that apply to a host. Some may be nil.
func (t *Table) roots(host string) [3]*node {
	if len(t.hosts)+len(t.parents) == 0 {
		return [3]*node{t.anyHost}
	}
	var buf [256]byte
	name := appendHost(buf[:0], host)
	roots := [3]*node{t.anyHost, t.hosts[string(name)]}
	if dot := bytes.IndexByte(name, '.'); dot > 0 {
		roots[2] = t.parents[string(name[dot+1:])]
	}
	return roots
}

// walk follows every branch that fits at once, so it never backtracks and
// visits no node twice for one segment.
func (t *Table) walk(roots [3]*node, method string, s segments) int {
	var (
		a, b [16]*node
		bits [16]uint64
	)
	at, next, entered := a[:0], b[:0], bits[:]
	if words := t.loops/64 + 1; words > len(entered) {
		entered = make([]uint64, words)
	}
	for _, n := range roots {
		at = enter(at, n, entered)
	}

	start := 0
	for _, end := range s.ends {
		if len(at) == 1 && at[0].loop != 0 && at[0].literals == nil && at[0].one == nil && at[0].partials == nil {
			break // a final ** takes whatever is left
		}
		name := s.text[start:end]
		start = end
		if len(name) == 0 {
			continue
		}
		for _, n := range at {
			if n.loop != 0 {
				next = append(next, n)
			}
			if n.literals != nil {
				next = enter(next, n.literals[string(name)], entered)
			}
			for i := range n.partials {
				if edge := &n.partials[i]; edge.matches(name) {
					next = enter(next, edge.to, entered)
				}
			}
			next = enter(next, n.one, entered)
		}
		if len(next) == 0 {
			return -1
		}
		at, next = next, at[:0]
	}

	return t.firstAt(at, func(p *Pattern) bool { return p.hasMethod(method) })
}

// firstAt returns the index of the first pattern that ends at one of the nodes and fits, or -1.
func (t *Table) firstAt(nodes []*node, fits func(*Pattern) bool) int {
	first := -1
	for _, n := range nodes {
		for _, i := range n.routes {
			if first >= 0 && i > first {
				break
			}
			if fits(&t.patterns[i]) {
				first = i
				break
			}
		}
	}
	return first
}

// enter adds n, and the ** that follow it, to a set of nodes. A ** never leaves
// the set, so entered, with a bit for each, keeps it from being added again.
func enter(set []*node, n *node, entered []uint64) []*node {
	for ; n != nil; n = n.many {
		if n.loop != 0 {
			word, bit := n.loop/64, uint64(1)<<(n.loop%64)
			if entered[word]&bit != 0 {
				break
			}
			entered[word] |= bit
		}
		set = append(set, n)
	}
	return set
}
