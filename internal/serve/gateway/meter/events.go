package meter

import (
	"bytes"
	"strings"
)

// events gives a scanner the data of each event in a text/event-stream.
type events struct {
	json *scanner
	// terminal is set at the line "data: [DONE]".
	terminal *bool
	data     []byte // the start of the line's, as far as it could be that
	// field is the start of the line, until that is known to be "data:" or not.
	field    []byte
	skipping bool // the rest of the line
	afterCR  bool
}

const (
	dataField     = "data:"
	doneData      = "[DONE]"
	byteOrderMark = "\ufeff"
)

func (e *events) write(p []byte) {
	for len(p) > 0 {
		c, crlf := p[0], e.afterCR && p[0] == '\n'
		n := 1
		e.afterCR = c == '\r'
		switch {
		case crlf:
		case c == '\r' || c == '\n':
			if len(e.field) == 0 {
				e.json.restart() // an empty line ends the event
			} else if !e.skipping {
				e.json.write([]byte{'\n'})
				*e.terminal = *e.terminal || string(bytes.TrimSpace(e.data)) == doneData
			}
			e.field, e.data, e.skipping = e.field[:0], e.data[:0], false
		case e.skipping || string(e.field) == dataField:
			n = lineLength(p)
			if !e.skipping {
				e.json.write(p[:n])
				e.data = append(e.data, p[:min(n, 2*len(doneData)-len(e.data))]...)
			}
		default:
			e.field = append(e.field, c)
			if string(e.field) == byteOrderMark {
				e.field = e.field[:0]
			}
			e.skipping = !strings.HasPrefix(dataField, string(e.field)) && !strings.HasPrefix(byteOrderMark, string(e.field))
		}
		p = p[n:]
	}
}

func lineLength(p []byte) int {
	if n := bytes.IndexAny(p, "\r\n"); n >= 0 {
		return n
	}
	return len(p)
}
