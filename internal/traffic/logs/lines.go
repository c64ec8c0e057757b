package logs

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"
	"runtime"
	"slices"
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
	text := l.text
	if strings.IndexByte(text, '\x1b') >= 0 {
		text = colourPattern.ReplaceAllString(text, "")
	}
	text = strings.TrimLeft(text, "\x00")
	l.text = strings.TrimRightFunc(text, func(r rune) bool { return r == '\n' || r == '\r' || r == ' ' })
	l.spaces = int32(strings.Count(text[len(l.text):], " "))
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
	out     output
	running sync.WaitGroup
}

// parseAll parses chunks while earlier ones are being delivered, which is done in
// order. Unless the reading is ordered, several are parsed at once.
func parseAll(chunks *chunker, how *reading, deliver func(*output) error) error {
	most := 2*min(runtime.GOMAXPROCS(0), maxWorkers) - 1 // and one more chunk is being delivered
	if how.ordered() {
		most = 1
	}
	var busy []*worker // the earliest first
	var parsed output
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
		if len(busy) < most {
			busy = slices.Insert(busy, 0, &worker{})
			busy[0].parser, _ = how.newParser(&busy[0].out)
			defer busy[0].running.Wait()
		}
		w := busy[0]
		w.running.Wait()
		busy = append(busy[1:], w)
		parsed, w.out = w.out, parsed
		w.running.Go(func() {
			w.out.report(line{number: number}, err)
			for l := range eachLine(chunk, number) {
				if err := w.parse(l); err != nil {
					w.out.report(l, err)
				}
			}
		})
		if err := deliver(&parsed); err != nil {
			return err
		}
	}
	for _, w := range busy {
		w.running.Wait()
		w.finish()
		if err := deliver(&w.out); err != nil {
			return err
		}
	}
	return nil
}
