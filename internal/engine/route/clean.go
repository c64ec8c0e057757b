package route

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A reading is one way to split a path into segments. The zero reading cleans
// the path fully, and each bit leaves out a step that some servers leave out.
type reading uint8

const (
	keepEncodedSlash     reading = 1 << iota // %2F is text
	keepEncodedBackslash                     // %5C is text
	keepBackslash                            // \ is text
	keepDots                                 // . and .. are names
	keepEncodedDots                          // %2E%2E is a name
	keepParameterDots                        // ..;x is a name
	keepEmpty                                // the .. in /a//.. removes the empty segment, not a

	// doubtful are the steps that make a path worth reading in other ways.
	doubtful = keepEncodedSlash | keepEncodedBackslash | keepBackslash | keepDots
)

// plausible reports whether r is a reading that a server might have, and is
// not the same as a simpler one.
func (r reading) plausible(within reading) bool {
	if r&keepDots != 0 && r&(keepEncodedDots|keepParameterDots|keepEmpty) != 0 {
		return false
	}
	// Nothing splits at %5C and not at a bare backslash.
	return r&keepBackslash == 0 || r&keepEncodedBackslash == within&keepEncodedBackslash
}

// segments is a path's decoded and folded segments, end to end.
type segments struct {
	text []byte
	ends []int
}

func (s segments) at(i int) []byte {
	if i == 0 {
		return s.text[:s.ends[0]]
	}
	return s.text[s.ends[i-1]:s.ends[i]]
}

// cutPath returns a request target without its query, both without and with
// its fragment.
func cutPath(target string) (path, withFragment string) {
	withFragment, _, _ = strings.Cut(target, "?")
	path, _, _ = strings.Cut(withFragment, "#")
	return path, withFragment
}

// beforeDots returns the segments ahead of the first "..", if one was kept.
func (s segments) beforeDots() (_ segments, found bool) {
	start := 0
	for i, end := range s.ends {
		if string(s.text[start:end]) == ".." {
			return segments{s.text, s.ends[:i]}, true
		}
		start = end
	}
	return s, false
}

// split appends the segments of path to the empty s. It also returns the steps
// that this path gave it cause to take.
func (r reading) split(s segments, path string) (segments, reading) {
	var (
		steps reading
		start int     // of this segment in s.text
		dots  reading // what would make this segment a name, were it dots
		bits  byte    // of all its bytes, to tell whether it is ASCII
	)
	for i := 0; i <= len(path); i++ {
		if dots&keepParameterDots == 0 {
			// Most of a path is copied as it is.
			from := i
			for i < len(path) && ordinary[path[i]] {
				i++
			}
			s.text = append(s.text, path[from:i]...)
		}
		c := byte('/')
		if i < len(path) {
			c = path[i]
		}
		encoded := c == '%' && i+2 < len(path) && unhex(path[i+1])|unhex(path[i+2]) < 16
		if encoded {
			c = unhex(path[i+1])<<4 | unhex(path[i+2])
			i += 2
		}

		ends := false
		switch c {
		case '/', '\\':
			step := separator(c, encoded)
			steps |= step
			ends = r&step == 0
		case ';':
			dots |= keepParameterDots
		}
		if !ends {
			if dots&keepParameterDots == 0 {
				if encoded {
					dots |= keepEncodedDots
				}
				bits |= c
				s.text = append(s.text, lower(c))
			}
			continue
		}

		name := s.text[start:]
		up := string(name) == ".."
		isDots := up || string(name) == "."
		if isDots {
			steps |= dots
		}
		if up {
			steps |= keepDots
		}
		switch {
		case isDots && r&(keepDots|dots) == 0:
			if up && len(s.ends) > 0 {
				s.ends = s.ends[:len(s.ends)-1]
				start = 0
				if len(s.ends) > 0 {
					start = s.ends[len(s.ends)-1]
				}
			}
			s.text = s.text[:start]
		case len(name) == 0 && r&keepEmpty == 0:
			if i > 0 && i < len(path) {
				steps |= keepEmpty
			}
		default:
			if bits >= utf8.RuneSelf {
				s.text = fold(s.text, start)
			}
			start = len(s.text)
			s.ends = append(s.ends, start)
		}
		dots, bits = 0, 0
	}
	return s, steps
}

// ordinary marks the bytes that no step of cleaning changes or looks for.
var ordinary = func() (is [256]bool) {
	for c := range byte(utf8.RuneSelf) {
		is[c] = c == lower(c) && c != '%' && c != '/' && c != '\\' && c != ';'
	}
	return is
}()

// separator returns the bit that makes text of a slash or backslash.
func separator(c byte, encoded bool) reading {
	switch {
	case c == '\\' && encoded:
		return keepEncodedBackslash
	case c == '\\':
		return keepBackslash
	case encoded:
		return keepEncodedSlash
	}
	return 0
}

// unhex returns the value of a hex digit, and 16 for any other byte.
func unhex(c byte) byte {
	c = lower(c)
	switch {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= c && c <= 'f':
		return c - 'a' + 10
	}
	return 16
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// fold gives b[start:] one letter case, leaving bytes that are not UTF-8 alone.
// Going up and then down joins letters such as ς, σ and Σ.
func fold(b []byte, start int) []byte {
	end := len(b)
	for i := start; i < end; {
		r, n := utf8.DecodeRune(b[i:end])
		if n == 1 {
			b = append(b, lower(b[i]))
		} else {
			b = utf8.AppendRune(b, unicode.ToLower(unicode.ToUpper(r)))
		}
		i += n
	}
	return b[:start+copy(b[start:], b[end:])]
}

// appendHost appends host in lower case, without port, brackets or trailing dot.
func appendHost(b []byte, host string) []byte {
	if inner, ok := strings.CutPrefix(host, "["); ok {
		host, _, _ = strings.Cut(inner, "]")
	} else if name, port, _ := strings.Cut(host, ":"); !strings.Contains(port, ":") {
		host = name
	}
	host = strings.TrimRight(host, ".")
	for i := range len(host) {
		b = append(b, lower(host[i]))
	}
	return b
}
