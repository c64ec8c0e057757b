package route

import "strings"

// maxCoverStates bounds the search in Covers. Real patterns need a few dozen
// states; only one with many wildcards after a ** can need more.
const maxCoverStates = 4096

// FirstCovering returns the index of the first pattern that covers p, or -1. It tries only
// those that match p's shortest paths, in which each ** takes nothing.
func (t *Table) FirstCovering(p Pattern) int {
	var at []*node
	entered := make([]uint64, t.loops/64+1)
	for _, n := range t.roots(p.host) {
		at = enter(at, n, entered)
	}
	for _, s := range p.segments {
		if s.kind == many {
			continue
		}
		var next []*node
		for _, n := range at {
			if n.loop != 0 {
				next = append(next, n)
			}
			if s.kind == literal {
				next = enter(next, n.literals[s.text], entered)
			}
			for _, edge := range n.partials {
				if edge.covers(&s) {
					next = enter(next, edge.to, entered)
				}
			}
			next = enter(next, n.one, entered)
		}
		at = next
	}
	return t.firstAt(at, func(candidate *Pattern) bool { return candidate.Covers(p) })
}

// Covers reports whether p matches every request that other matches. When two
// patterns are too intricate to compare quickly, it reports false.
func (p Pattern) Covers(other Pattern) bool {
	return p.coversMethods(other) && p.coversHost(other) && p.coversPath(other)
}

func (p Pattern) coversMethods(other Pattern) bool {
	for _, m := range other.methods {
		if !p.hasMethod(m) {
			return false
		}
	}
	return p.methods == nil || other.methods != nil
}

func (p Pattern) coversHost(other Pattern) bool {
	if p.host == "" || p.host == other.host {
		return true
	}
	_, parent, ok := strings.Cut(other.host, ".")
	return ok && p.host == "*."+parent
}

// coversPath runs p over the paths that other matches. The hardest of those
// fill each wildcard with segments that equal none of p's literals, so only
// the number of segments in each ** is left to search.
func (p Pattern) coversPath(other Pattern) bool {
	at, rest := p.skipMany(1), other.segments
	for len(rest) > 0 && rest[0].kind != many && at != 0 {
		at, rest = p.step(at, rest[0]), rest[1:]
	}
	if at == 0 {
		return false
	}

	type state struct {
		at   uint64
		done int
	}
	seen := map[state]bool{}
	var covers func(at uint64, done int) bool
	covers = func(at uint64, done int) bool {
		if done == len(rest) {
			return at&(1<<len(p.segments)) != 0
		}
		if seen[state{at, done}] {
			return true
		}
		if len(seen) == maxCoverStates {
			return false
		}
		seen[state{at, done}] = true
		next := p.step(at, rest[done])
		if rest[done].kind == many {
			return covers(at, done+1) && covers(next, done)
		}
		return covers(next, done+1)
	}
	return covers(at, 0)
}

// step moves a set of positions in p, one bit each, past a segment.
func (p Pattern) step(at uint64, s segment) uint64 {
	var next uint64
	for i, own := range p.segments {
		switch {
		case at&(1<<i) == 0:
		case own.kind == many:
			next |= 1 << i
		case own.covers(&s):
			next |= 1 << (i + 1)
		}
	}
	return p.skipMany(next)
}

// covers reports whether s, which is not **, matches whatever other may put in
// one segment.
func (s *segment) covers(other *segment) bool {
	switch {
	case s.kind == one:
		return true
	case other.kind == literal:
		return s.matches([]byte(other.text))
	default:
		return s.kind == partial && other.kind == partial && s.glob.covers(other.glob)
	}
}

// skipMany adds the positions reached when a ** matches nothing.
func (p Pattern) skipMany(at uint64) uint64 {
	for i, own := range p.segments {
		if own.kind == many && at&(1<<i) != 0 {
			at |= 1 << (i + 1)
		}
	}
	return at
}
