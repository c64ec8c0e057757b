package logs

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"runtime"
	"strings"
	"sync"
)

const (
	chunkSize  = 256 << 10
	headSize   = 1 << 20 // searched for a line that shows the format
	maxWorkers = 8
)

var errLongLine = errors.New("the line is over 16 MiB")

// A chunker cuts text into chunks of whole lines.
type chunker struct {
	text *bufio.Reader // of headSize
	head string        // the start of the text, which may end inside a line
}

// newChunker reads text through buffer, which serves one file after another.
func newChunker(text io.Reader, buffer *bufio.Reader) (*chunker, error) {
	buffer.Reset(text)
	for {
		head, err := buffer.Peek(headSize)
		switch zeros := len(head) - len(bytes.TrimLeft(head, "\x00")); {
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case zeros > 0: // which rotation by truncating leaves
			_, _ = buffer.Discard(zeros)
		case bytes.Count(head, []byte("\r")) > 2*bytes.Count(head, []byte("\n")): // what Excel calls a Macintosh CSV
			return newChunker(readerFunc(func(p []byte) (int, error) {
				n, err := buffer.Read(p)
				return copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n"))), err
			}), bufio.NewReaderSize(nil, headSize))
		default:
			return &chunker{buffer, string(head)}, nil
		}
	}
}

// next returns a chunk, errLongLine in place of one line, or what ended the text. The
// lines of a JSON document may be of any length, since it can be cut after an object.
func (c *chunker) next(document bool) (string, error) {
	start, err := c.text.Peek(chunkSize)
	if err != nil && (len(start) == 0 || !errors.Is(err, io.EOF)) {
		return "", err
	}
	end := bytes.LastIndexByte(start, '\n') + 1
	if document && end == 0 {
		end = bytes.LastIndexByte(start, '}') + 1
	}
	if end > 0 {
		defer c.text.Discard(end) //nolint:errcheck // They are in the buffer.
		return string(start[:end]), nil
	}
	var pieces []string
	size := 0
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		start, err = c.text.ReadSlice('\n')
		size += len(bytes.TrimSuffix(start, []byte("\n")))
		if size <= maxLine {
			pieces = append(pieces, string(start))
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	} else if size > maxLine {
		return "", errLongLine
	}
	return strings.Join(pieces, ""), nil
}

var colourPattern = regexp.MustCompile("\x1b\\[[\\d;]*[mK]")

// trim removes a terminal's colours, the line's ending, the spaces before that, and the
// zero bytes that a crash may leave. The spaces are counted,
// since they matter in a piece of a longer line.
func (l *line) trim() {
	text, spaces := l.text, int32(0)
	if strings.IndexByte(text, '\x1b') >= 0 {
		text = colourPattern.ReplaceAllString(text, "")
	}
	for text != "" && text[0] == 0 {
		text = text[1:]
	}
	for n := len(text) - 1; n >= 0 && (text[n] == '\n' || text[n] == '\r' || text[n] == ' '); n-- {
		if text[n] == ' ' {
			spaces++
		}
		text = text[:n]
	}
	l.text, l.spaces = text, spaces
}

// eachLine yields the lines of text that are not blank. number is the first's.
func eachLine(text string, number int) iter.Seq[line] {
	return func(yield func(line) bool) {
		for text := range strings.Lines(text) {
			l := line{number: number, text: text}
			l.trim()
			if l.text != "" && !yield(l) {
				return
			}
			number++
		}
	}
}

// A worker parses one chunk at a time.
type worker struct {
	parser
	out  output
	done chan struct{}
}

// parseAll parses chunks while earlier ones are being delivered, which is done in
// order. Unless the reading is ordered, several are parsed at once.
func parseAll(chunks *chunker, how *reading, deliver func(*output) error) error {
	var (
		busy    []*worker // the earliest first
		running sync.WaitGroup
	)
	defer running.Wait()
	ordered, most := how.ordered(), 2*min(runtime.GOMAXPROCS(0), maxWorkers)
	for next := 1; ; {
		chunk, err := chunks.next(how.src.document && !how.wrapped)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, errLongLine) {
			return err
		}
		number := next // of its first line
		next += strings.Count(chunk, "\n")
		if err != nil {
			next++
		}
		w := &worker{}
		if len(busy) == most {
			w, busy = busy[0], busy[1:]
			<-w.done
			if err := deliver(&w.out); err != nil {
				return err
			}
		}
		var before chan struct{} // of the chunk that must be parsed first, if any
		if ordered && len(busy) > 0 {
			w.parser, before = busy[0].parser, busy[len(busy)-1].done
		} else if w.parse == nil {
			w.parser = how.newParser()
		}
		w.done = make(chan struct{})
		busy = append(busy, w)
		running.Go(func() {
			defer close(w.done)
			if before != nil {
				<-before
			}
			w.out.report(line{number: number}, err)
			for l := range eachLine(chunk, number) {
				if err := w.parse(l, &w.out); err != nil {
					w.out.report(l, err)
				}
			}
		})
	}
	running.Wait()
	for i, w := range busy {
		if !ordered || i == len(busy)-1 {
			w.finish(&w.out)
		}
		if err := deliver(&w.out); err != nil {
			return err
		}
	}
	return nil
}
