package meter

import (
	"bytes"
	"encoding/json"
	"math/bits"
	"strconv"

	"github.com/weir/weir/internal/engine/plan"
)

// maxText bounds a name or a number as written. An escape takes six bytes.
const maxText = 6*plan.MaxSourceName + 2

// anyIndex, in a path, stands for each element of an array. A policy's own paths cannot have it.
const anyIndex = "*"

// A scanner finds the values at some paths in JSON that it is given in pieces.
// encoding/json would hold each string whole, and one can be the entire answer.
//
// It takes any number of documents, and reports each value of a path that
// is not null. The elements of an outermost array are documents too, unless a
// path starts with an index. It does not check that the JSON is valid.
type scanner struct {
	paths [][]string
	// onValue is given a path's index and its value's text, without quotes.
	onValue func(path int, text []byte)
	// onText, if set, is given the length of every string that is a value, and the name before it.
	onText func(name []byte, bytes int)
	// takesDocuments is set if no path starts with an index.
	takesDocuments bool

	depth  int
	levels [plan.MaxSourceDepth + 2]level // by depth, as far as a path can reach

	inString, escaped, inScalar bool
	keep                        bool // the string or scalar is gathered in text
	text, name                  []byte
	length                      int // of the string
}

// A level is an object or an array that is open, or else the outside.
type level struct {
	// Each of these has a bit for each path that leads to the container,
	// and to the value in it that is being read.
	container, value pathSet
	step             int // the index in those paths of the name that chooses a value here
	array            bool
	wantsName        bool
	index            int
}

// A pathSet has room for 8 sources in each of 16 budgets, and for llmFields.
type pathSet [3]uint64

func (s *pathSet) add(i int) { s[i/64] |= 1 << (i % 64) }

func (s *pathSet) all(yield func(int) bool) {
	for word, rest := range s {
		for ; rest != 0; rest &= rest - 1 {
			if !yield(64*word + bits.TrailingZeros64(rest)) {
				return
			}
		}
	}
}

func newScanner(paths [][]string, onValue func(path int, text []byte)) *scanner {
	s := &scanner{paths: paths, onValue: onValue, takesDocuments: true}
	s.levels[0].step = -1
	for i, path := range paths {
		if path != nil {
			s.levels[0].value.add(i)
			s.takesDocuments = s.takesDocuments && (path[0][0] < '0' || path[0][0] > '9')
		}
	}
	return s
}

// restart forgets a document that was left unfinished.
func (s *scanner) restart() { s.depth, s.inString, s.escaped, s.inScalar = 0, false, false, false }

// level returns the innermost, or nil if no path reaches that deep.
func (s *scanner) level() *level {
	if s.depth >= len(s.levels) {
		return nil
	}
	return &s.levels[s.depth]
}

func (s *scanner) write(p []byte) {
	for len(p) > 0 {
		if s.inString {
			p = s.readString(p)
			continue
		}
		c := p[0]
		p = p[1:]
		switch c {
		case '"', '{', '[', '}', ']', ',', ':', ' ', '\t', '\r', '\n':
			if s.inScalar {
				s.inScalar = false
				s.endValue()
			}
			s.punctuation(c)
		default:
			if !s.inScalar {
				s.inScalar = true
				s.beginText()
			}
			s.gather([]byte{c})
		}
	}
}

func (s *scanner) punctuation(c byte) {
	switch l := s.level(); {
	case c == '"':
		s.inString = true
		s.beginText()
	case c == '{' || c == '[':
		s.depth++
		if s.level() != nil {
			*s.level() = level{container: l.value, step: l.step + 1, array: c == '['}
			s.nextValue(s.level())
		}
	case c == '}' || c == ']':
		s.depth = max(s.depth-1, 0)
	case c == ',' && l != nil && s.depth > 0:
		l.index++
		s.nextValue(l)
	}
}

func (s *scanner) nextValue(l *level) {
	l.value, l.wantsName = (pathSet{}), !l.array
	switch {
	case !l.array || l.container == pathSet{}:
	case s.depth == 1 && s.takesDocuments:
		l.value, l.step = l.container, -1
	default:
		s.choose(l, strconv.AppendInt(s.text[:0], int64(l.index), 10))
	}
}

// choose notes which paths go on by that name or index.
func (s *scanner) choose(l *level, name []byte) {
	for i := range l.container.all {
		if path := s.paths[i]; l.step < len(path) && (path[l.step] == string(name) || l.array && path[l.step] == anyIndex) {
			l.value.add(i)
		}
	}
}

func (s *scanner) beginText() {
	l := s.level()
	s.text, s.keep = s.text[:0], l != nil && (l.value != pathSet{} || l.wantsName && (l.container != pathSet{} || s.onText != nil))
	s.length = 0
}

// gather keeps one byte more than maxText, which marks the text as cut short.
func (s *scanner) gather(p []byte) {
	s.length += len(p)
	if s.keep {
		s.text = append(s.text, p[:min(len(p), maxText+1-len(s.text))]...)
	}
}

// readString reads up to the end of the open string, and returns the rest of p.
func (s *scanner) readString(p []byte) (rest []byte) {
	for from := 0; ; {
		end := len(p)
		if i := bytes.IndexByte(p[from:], '"'); i >= 0 {
			end = from + i
		}
		// An odd number of backslashes escapes what follows, and they may have begun in the last piece.
		slashes := end - from - len(bytes.TrimRight(p[from:end], `\`))
		s.escaped = (slashes%2 == 1) != (s.escaped && slashes == end-from)
		if end == len(p) {
			s.gather(p)
			return nil
		}
		if !s.escaped {
			s.gather(p[:end])
			s.inString = false
			s.endString()
			return p[end+1:]
		}
		s.escaped, from = false, end+1
	}
}

func (s *scanner) endString() {
	l := s.level()
	if l == nil || !l.wantsName {
		if s.onText != nil {
			s.onText(s.name, s.length)
		}
		s.endValue()
		return
	}
	l.wantsName = false
	if bytes.IndexByte(s.text, '\\') >= 0 {
		var name string
		_ = json.Unmarshal([]byte(`"`+string(s.text)+`"`), &name) // a broken name matches no path
		s.text = append(s.text[:0], name...)
	}
	s.name = append(s.name[:0], s.text...)
	s.choose(l, s.text)
}

func (s *scanner) endValue() {
	if !s.keep || string(s.text) == "null" {
		return
	}
	if len(s.text) > maxText {
		s.text = append(s.text[:0], "too long"...)
	}
	l := s.level()
	for i := range l.value.all {
		if l.step == len(s.paths[i])-1 {
			s.onValue(i, s.text)
		}
	}
}
