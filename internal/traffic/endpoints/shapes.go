// Package endpoints groups the paths in logs into patterns such as
// "GET /v1/reports/{id}", and proposes routes for them.
package endpoints

import (
	"hash/fnv"
	"slices"
	"strings"
	"time"
)

// These bound the tree, whatever paths a log has. Past them a segment counts as an id.
const (
	maxShapes = 30_000
	// Failed requests add children from an allowance of their own, so that a
	// scanner's guesses cannot crowd out the real paths.
	maxChildren = 500
	maxDepth    = 10
	maxSegment  = 48
)

// The segments that stand for others.
const (
	anyID   = "{id}"
	anyRest = "**"
)

// Shapes numbers the shapes of requests: each method and path, with whatever looks
// like an id or a static file's name taken out. They form a tree, with the methods
// below the root. Number 0 is the root, and stands for requests with no path.
type Shapes struct {
	all []*shape
}

type shape struct {
	segment  string
	number   uint32
	parent   *shape
	children map[string]*shape // by segment
	guessed  int               // how many children a failed request added
	totals
}

// totals are of some requests.
type totals struct {
	requests int
	answered int // with success, or with no status logged
	time     float64
}

func (t *totals) add(other totals) {
	t.requests, t.answered, t.time = t.requests+other.requests, t.answered+other.answered, t.time+other.time
}

// NewShapes returns Shapes that has only the root.
func NewShapes() *Shapes { return &Shapes{all: []*shape{{}}} }

// Answered reports whether a status is a success. One that was not logged counts as such.
func Answered(status int) bool { return status < 300 || status == 304 }

// Add counts a request, and returns the number of its shape.
func (s *Shapes) Add(method, path string, status int, failed bool, took time.Duration) uint32 {
	at := s.all[0]
	if strings.HasPrefix(path, "/") {
		switch method {
		case "GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
		case "HEAD":
			method = "GET" // as in a route
		default:
			method = ""
		}
		at = s.child(at, method, false)
		for depth, rest := 0, path[1:]; rest != "" && at.segment != anyRest; {
			if rest[0] == '/' {
				rest = rest[1:]
				continue
			}
			segment := anyRest
			depth++
			if depth <= maxDepth {
				segment, rest = cutSegment(rest)
			}
			at = s.child(at, segment, failed)
		}
	}
	at.requests++
	if Answered(status) {
		at.answered++
	}
	if status != 101 { // a WebSocket's time is not the backend's work
		at.time += float64(took.Microseconds())
	}
	return at.number
}

// Hash returns a number that all requests of one shape share, on every node.
func Hash(method, path string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(method)) // it never fails
	for depth, rest := 0, path; depth < maxDepth; depth++ {
		rest = strings.TrimLeft(rest, "/")
		if rest == "" {
			break
		}
		var segment string
		segment, rest = cutSegment(rest)
		_, _ = hash.Write([]byte("/"))
		_, _ = hash.Write([]byte(segment))
	}
	return hash.Sum64() * 0x9e3779b97f4a7c15 // which spreads the last bytes over the high bits
}

func (s *Shapes) child(parent *shape, segment string, failed bool) *shape {
	if c := parent.children[segment]; c != nil {
		return c
	}
	full := len(parent.children)-parent.guessed >= maxChildren || len(s.all) >= maxShapes
	if failed {
		full = parent.guessed >= maxChildren || len(s.all) >= maxShapes/2
	}
	switch {
	case parent.number == 0 || segment == anyRest:
	case len(s.all) >= maxShapes+maxShapes/2:
		return s.child(parent, anyRest, failed)
	case full && segment != anyID && !isStatic(segment):
		return s.child(parent, anyID, failed)
	}
	c := &shape{segment: strings.Clone(segment), number: uint32(len(s.all)), parent: parent}
	if parent.children == nil {
		parent.children = map[string]*shape{}
	}
	s.all, parent.children[c.segment] = append(s.all, c), c
	if failed {
		parent.guessed++
	}
	return c
}

// staticFiles are the segments that stand for the files with each ending.
var staticFiles = strings.Fields("*.css *.js *.mjs *.map *.png *.jpg *.jpeg *.gif *.svg *.ico *.webp *.avif *.woff *.woff2 *.ttf *.otf *.eot")

func isStatic(segment string) bool { return strings.HasPrefix(segment, "*.") }

// cutSegment returns what stands for a path's first segment in a shape, and the rest. That is the segment itself,
// in lower case, only if it is a plain word that a route can name. One with three
// digits or nothing else is an id, and "v2" and "oauth2" are words.
func cutSegment(path string) (segment, rest string) {
	digits, dot, upper, plain, i := 0, -1, false, true, 0
	for ; i < len(path) && path[i] != '/'; i++ {
		switch c := path[i]; {
		case c >= 'a' && c <= 'z' || c == '-' || c == '_' || c == ':' && i > 0 || c == '~':
		case c >= '0' && c <= '9':
			digits++
		case c >= 'A' && c <= 'Z':
			upper = true
		case c == '.':
			dot = i
		default:
			plain = false
		}
	}
	segment, rest = path[:i], path[i:]
	if len(rest) <= 1 && dot > 0 {
		ending := strings.ToLower(segment[dot:])
		if i := slices.IndexFunc(staticFiles, func(files string) bool { return files[1:] == ending }); i >= 0 {
			return staticFiles[i], rest
		}
	}
	switch {
	case !plain || len(segment) > maxSegment || digits >= 3 || digits == len(segment) || segment == "." || segment == "..":
		return anyID, rest
	case upper:
		return strings.ToLower(segment), rest
	default:
		return segment, rest
	}
}

// Example returns a request of that shape. The routes that [Discover] proposes treat
// all requests of one shape alike.
func (s *Shapes) Example(number uint32) (method, path string) {
	if number == 0 {
		return "", ""
	}
	n := s.all[number]
	var segments []string
	for ; n.parent.number != 0; n = n.parent {
		segments = slices.Insert(segments, 0, n.segment)
	}
	return n.segment, examplePath(segments)
}

func examplePath(segments []string) string {
	return "/" + strings.NewReplacer(anyID, "0", anyRest, "0", "*", "0").Replace(strings.Join(segments, "/"))
}
