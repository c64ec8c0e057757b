package meter

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxWindow is the most that HTTP's zstd may ask a reader to remember.
const maxWindow = 8 << 20

// decoders are by content coding.
var decoders = map[string]func(*bufio.Reader) (io.Reader, error){
	"gzip":   openGzip,
	"x-gzip": openGzip,
	"br":     func(r *bufio.Reader) (io.Reader, error) { return brotli.NewReader(r), nil },
	"zstd": func(r *bufio.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	},
	"deflate": func(r *bufio.Reader) (io.Reader, error) { return zlib.NewReader(r) },
}

func openGzip(r *bufio.Reader) (io.Reader, error) { return gzip.NewReader(r) }

// Restrict removes from a request's headers the codings that a Meter cannot read.
// The caller could otherwise choose one to hide the cost.
func Restrict(h http.Header) {
	const name = "Accept-Encoding"
	if len(h[name]) == 0 {
		return
	}
	var kept []string
	for offer := range strings.SplitSeq(strings.Join(h[name], ","), ",") {
		coding, _, _ := strings.Cut(offer, ";")
		if decoders[strings.ToLower(strings.TrimSpace(coding))] != nil {
			kept = append(kept, offer)
		}
	}
	if kept == nil {
		kept = []string{"identity"}
	}
	h[name] = []string{strings.TrimSpace(strings.Join(kept, ","))}
}

// codingOf returns an answer's content coding, or "" for none.
func codingOf(h http.Header) string {
	coding := strings.TrimSpace(strings.ToLower(strings.Join(h.Values("Content-Encoding"), ",")))
	if coding == "identity" {
		return ""
	}
	return coding
}

func inflate(coding string, out func([]byte)) pullFunc {
	return func(compressed *bufio.Reader) error {
		open := decoders[coding]
		if open == nil {
			return errors.ErrUnsupported
		}
		r, err := open(compressed)
		for buffer := make([]byte, 8<<10); err == nil; {
			var n int
			n, err = r.Read(buffer)
			out(buffer[:n])
		}
		return err
	}
}

// A pullFunc decodes all of a reader. It returns io.EOF if it found nothing wrong.
type pullFunc func(*bufio.Reader) error

// A puller gives a decoder what is written to it. Decoders pull their input, so
// one runs as a coroutine, which pauses whenever it has taken all there is.
type puller struct {
	input  []byte
	pause  func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()
	whole  bool
}

func newPuller(decode pullFunc) *puller {
	f := new(puller)
	f.resume, f.stop = iter.Pull(func(pause func(struct{}) bool) {
		f.pause = pause
		f.whole = errors.Is(decode(bufio.NewReader(f)), io.EOF)
	})
	return f
}

// Read is the decoder's.
func (f *puller) Read(p []byte) (int, error) {
	for len(f.input) == 0 {
		if !f.pause(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, f.input)
	f.input = f.input[n:]
	return n, nil
}

func (f *puller) write(p []byte) {
	f.input = p
	f.resume()
	f.input = nil
}

// close lets the decoder finish, and reports whether it found nothing wrong.
func (f *puller) close() bool {
	f.stop()
	return f.whole
}
