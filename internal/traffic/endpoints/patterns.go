package endpoints

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// manyNames is how many working names in one place of a path show that they are ids,
// such as users' or articles' names. An API has fewer kinds of resource than that.
const manyNames = 50

// A Pattern is the shapes that are one endpoint.
type Pattern struct {
	// Match is as in a route. It is empty for the requests with no path.
	Match    string
	method   string
	segments []string
	totals
}

// Works reports whether the endpoint ever answered with success.
func (p *Pattern) Works() bool { return p.answered > 0 }

func (p *Pattern) last() string {
	if len(p.segments) == 0 {
		return ""
	}
	return p.segments[len(p.segments)-1]
}

// Patterns are all the endpoints of some logs.
type Patterns struct {
	All     []Pattern
	OfShape []int32 // an index in All, for each shape that a request had
}

// Group makes patterns of the shapes.
func (s *Shapes) Group() *Patterns {
	p := &Patterns{All: []Pattern{{totals: s.all[0].totals}}, OfShape: make([]int32, len(s.all))}
	below := make([]totals, len(s.all))
	for _, n := range slices.Backward(s.all[1:]) { // a child comes after its parent
		below[n.number].add(n.totals)
		below[n.parent.number].add(below[n.number])
	}
	for _, method := range slices.Sorted(maps.Keys(s.all[0].children)) {
		p.group([]*shape{s.all[0].children[method]}, below, method, nil)
	}
	return p
}

// group makes one pattern of some shapes, and goes on to their children.
func (p *Patterns) group(shapes []*shape, below []totals, method string, segments []string) {
	own, children := Pattern{method: method, segments: segments}, map[string][]*shape{}
	var all totals
	sums := map[string]totals{}
	for _, n := range shapes {
		own.add(n.totals)
		p.OfShape[n.number] = int32(len(p.All))
		for _, c := range n.children {
			sum := sums[c.segment]
			sum.add(below[c.number])
			all.add(below[c.number])
			children[c.segment], sums[c.segment] = append(children[c.segment], c), sum
		}
	}
	if own.requests > 0 {
		own.Match = match(method, segments)
		p.All = append(p.All, own)
	}

	working := 0
	for _, sum := range sums {
		working += min(sum.answered, 1)
	}
	for segment, sum := range sums {
		// A name that has a 20th of the requests or the time there is worth its own line.
		minor := 20*sum.requests < all.requests && (20*sum.time < all.time || all.time == 0)
		if working > manyNames && minor && segment != anyID && segment != anyRest && !isStatic(segment) && !slices.Contains(healthWords, segment) {
			children[anyID] = append(children[anyID], children[segment]...)
			delete(children, segment)
		}
	}
	for _, segment := range slices.Sorted(maps.Keys(children)) {
		p.group(children[segment], below, method, append(slices.Clip(segments), segment))
	}
}

// match numbers a path's second and later ids, since each needs a name of its own.
func match(method string, segments []string) string {
	segments, ids := slices.Clone(segments), 0
	for i, s := range segments {
		if s == anyID {
			ids++
			if ids > 1 {
				segments[i] = "{id" + strconv.Itoa(ids) + "}"
			}
		}
	}
	return strings.TrimSpace(method + " /" + strings.Join(segments, "/"))
}
