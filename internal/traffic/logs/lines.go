package logs

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"strings"
)

const (
	chunkSize  = 256 << 10
	maxWorkers = 8
)

var errLongLine = errors.New("the line is over 16 MiB")

// A chunker cuts text into chunks of whole lines.
type chunker struct {
	r   io.Reader
	buf []byte // read, and not yet returned
	err error
}

// next returns a chunk, errLongLine in place of one line, or what ended the text.
func (c *chunker) next() (string, error) {
	long := false
	for {
		if long {
			if i := bytes.IndexByte(c.buf, '\n'); i >= 0 || c.err != nil {
				c.drop(i + 1)
				if i < 0 {
					c.buf = c.buf[:0]
				}
				return "", errLongLine
			}
			c.buf = c.buf[:0]
		}
		end := bytes.LastIndexByte(c.buf, '\n') + 1
		if end == 0 && len(c.buf) > maxLine {
			long = true
			continue
		}
		if errors.Is(c.err, io.EOF) {
			end = len(c.buf)
		}
		if end > 0 {
			chunk := string(c.buf[:end])
			c.drop(end)
			return chunk, nil
		}
		if c.err != nil {
			return "", c.err
		}
		c.fill()
	}
}

func (c *chunker) drop(n int) { c.buf = c.buf[:copy(c.buf, c.buf[n:])] }

// fill reads until the buffer, which never outgrows the longest line, is full.
func (c *chunker) fill() {
	want := min(max(chunkSize, 2*len(c.buf)), maxLine+1)
	if want > cap(c.buf) {
		c.buf = append(make([]byte, 0, want), c.buf...)
	}
	for len(c.buf) < want && c.err == nil {
		var n int
		n, c.err = c.r.Read(c.buf[len(c.buf):want])
		c.buf = c.buf[:len(c.buf)+n]
	}
}

// trimLine removes the line ending, the spaces before it, and the zero bytes
// that rotation by truncating leaves at the start of a file.
func trimLine(line string) string {
	for line != "" && line[0] == 0 {
		line = line[1:]
	}
	for n := len(line) - 1; n >= 0 && (line[n] == '\n' || line[n] == '\r' || line[n] == ' '); n-- {
		line = line[:n]
	}
	return line
}

// parseChunk numbers the lines from out.lineCount.
func parseChunk(chunk string, parse lineParser, out *output) {
	for line := range strings.Lines(chunk) {
		out.lineCount++
		if line = trimLine(line); line == "" {
			continue
		}
		if err := parse(line, out); err != nil {
			out.skip(out.lineCount, err.Error(), line)
		}
	}
}

// parseLines parses chunks in parallel, and delivers them in order.
func parseLines(f format, src *source, text io.Reader, deliver func(*output) error) error {
	newParser, err := f.lines(src)
	if err != nil {
		return err
	}
	// A ring of slots: a slot's last chunk is delivered before it takes the next.
	type slot struct {
		out  output
		done chan struct{}
	}
	slots := make([]slot, 2*min(runtime.GOMAXPROCS(0), maxWorkers))
	defer func() {
		for i := range slots {
			if slots[i].done != nil {
				<-slots[i].done
			}
		}
	}()
	chunks := chunker{r: text}
	for i, left := 0, len(slots); left > 0; i++ {
		s := &slots[i%len(slots)]
		if s.done != nil {
			<-s.done
			s.done = nil
			if err := deliver(&s.out); err != nil {
				return err
			}
		}
		chunk, err := chunks.next()
		if errors.Is(err, io.EOF) {
			left--
			continue
		}
		if err != nil && !errors.Is(err, errLongLine) {
			return err
		}
		s.out.opts, s.done = src.opts, make(chan struct{})
		parse := newParser()
		go func() {
			defer close(s.done)
			if err != nil {
				s.out.lineCount = 1
				s.out.skip(1, err.Error(), "")
			}
			parseChunk(chunk, parse, &s.out)
		}()
	}
	return nil
}

// parseInOrder is the stream of a format whose lines depend on earlier ones.
func parseInOrder(text io.Reader, parse lineParser, out *output) error {
	chunks := chunker{r: text}
	for {
		chunk, err := chunks.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errLongLine):
			out.lineCount++
			out.skip(out.lineCount, err.Error(), "")
		case err != nil:
			return err
		}
		parseChunk(chunk, parse, out)
		if err := out.flush(); err != nil {
			return err
		}
	}
}
