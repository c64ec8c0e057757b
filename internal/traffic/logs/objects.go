package logs

import (
	"errors"
	"strings"
)

var errLongObject = errors.New("the JSON object is over 16 MiB; if it wraps a list of records, write one a line, as jq -c does")

// An objectCutter cuts JSON into its outermost objects, and holds one at a time. It also
// passes on any other text, and an unfinished last object, which will not parse. Unlike
// a json.Decoder, it goes on after a fault.
type objectCutter struct {
	read            func(line) error
	out             *output
	start           line // where the object began
	text            []byte
	number          int // of the last line, which a chunk may have ended inside
	depth           int
	quoted, escaped bool
}

func (c *objectCutter) write(l line) {
	if l.number != c.number {
		c.number, c.quoted = l.number, false
	}
	for i := range len(l.text) {
		b := l.text[i]
		if len(c.text) == 0 {
			if strings.IndexByte("[], \t\r", b) >= 0 {
				continue
			}
			c.start = l
		}
		if len(c.text) <= maxLine {
			c.text = append(c.text, b)
		}
		switch {
		case c.escaped:
			c.escaped = false
		case c.quoted:
			c.escaped, c.quoted = b == '\\', b != '"'
		case b == '"':
			c.quoted = true
		case b == '{', b == '[':
			c.depth++
		case b == '}', b == ']':
			c.depth--
		}
		if c.depth <= 0 && (c.text[0] == '{' || i == len(l.text)-1 || b == ',' && !c.quoted) {
			c.end()
		}
	}
}

func (c *objectCutter) end() {
	if len(c.text) == 0 {
		return
	}
	if c.quoted { // gjson can read the start of an object, but not of a string
		c.text = append(c.text, ` "`...)
	}
	object, err := c.start, errLongObject
	object.text = string(c.text)
	if len(c.text) <= maxLine {
		err = c.read(object)
	}
	c.out.report(object, err)
	*c = objectCutter{read: c.read, out: c.out, text: c.text[:0], number: c.number}
}
