package meter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/internal/engine/plan"
)

// read gives a Meter a body in pieces of that size, and describes the sum.
func read(from string, h http.Header, body []byte, size int, whole bool) string {
	var sources []plan.Source
	for text := range strings.FieldsSeq(from) {
		source, _ := plan.ParseSource(text)
		sources = append(sources, source)
	}
	m := New(&http.Response{Header: h, Trailer: http.Header{"X-Late": {"6"}}}, sources)
	for piece := range slices.Chunk(body, size) {
		m.Write(piece)
	}
	if whole {
		m.End()
	}
	m.Close()
	cost, certainty := m.Sum(0, len(sources))
	return fmt.Sprint([...]string{"absent ", "at least ", "exactly "}[certainty], cost)
}

var encoders = map[string]func(io.Writer) io.WriteCloser{
	"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
	"zstd":    func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
}

func TestSums(t *testing.T) {
	const tokens, plain, events = "json.usage.total", "application/json", "Text/Event-Stream; charset=utf-8"
	for _, c := range []struct{ from, media, body, want string }{
		{tokens, plain, `{"a":[1,{"usage":{"total":1}}],"usage":{"x":{"total":2},"total":900},"total":3}`, "exactly 900"},
		{tokens, plain, `{"text":"\\\"usage\":{\"total\":1}\\","us\u0061ge" : { "total" : 9e2 }}`, "exactly 900"},
		{tokens, plain, `{"usage":{"total":"900"}}`, "exactly 900"},
		{tokens, plain, `{"usage":{"total":0}}`, "exactly 0"},
		{tokens, plain, `[{"usage":{"total":1}},{"usage":{"total":900}}]`, "exactly 900"},
		{tokens, "application/x-ndjson", "{\"usage\":{\"total\":1}}\n{\"usage\":{\"total\":900}}\n{}\n", "exactly 900"},
		{tokens, plain, `{"a":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + `,"usage":{"total":900}}`, "exactly 900"},
		{"json.a[1].n json.0", plain, `{"a":[{"n":1},{"n":2},{"n":4}],"0":8}`, "exactly 10"},
		{"json.1", plain, `[1,2,4]`, "exactly 2"},
		{"json.in json.out header.x-cost header.X-Late", plain, `{"in":1,"out":20}`, "exactly 327"},
		{tokens, events, "\ufeffdata: {\"usage\":{\"total\":900}}\n\ndata: {\"usage\":null}\n\n: {\"usage\":{\"total\":1}}\n\ndata: [DONE]\n\n", "exactly 900"},
		{tokens, events, "data: \"{[ not JSON\r\n\r\nevent: x\r\ndata:{\"usage\":\r\nid: 7\r\ndata: {\"total\":900}}\r\r", "exactly 900"},
		{"json.message.in json.out", events, "data: {\"message\":{\"in\":800},\"out\":1}\n\ndata: {\"out\":100}\n\n", "exactly 900"},

		{tokens, plain, ``, "absent 0"},
		{tokens, plain, `{"usage":{"total":null}}`, "absent 0"},
		{tokens, plain, `{"usage":{"total":[1]}}`, "absent 0"},
		{tokens, plain, `{"usage":{"total":-900}}`, "at least 0"},
		{tokens, plain, `{"usage":{"total":1.5}}`, "at least 2"},
		{tokens, plain, `{"usage":{"total":1e30}}`, "at least 0"},
		{tokens, plain, `{"usage":{"total":18446744073709551617}}`, "at least 0"},
		{tokens, plain, `{"usage":{"total":"NaN"}}`, "at least 0"},
		{tokens, plain, `{"usage":{"total":0.` + strings.Repeat("0", 2000) + `9e2003}}`, "at least 0"},
		{tokens, "text/plain", `{"usage":{"total":1}}`, "at least 1"},
		{"json.in json.out", plain, `{"in":50}`, "at least 50"},
	} {
		h := http.Header{"Content-Type": {c.media}, "X-Cost": {"300"}}
		for _, size := range []int{1, 2, 7, 1 << 20} {
			if got := read(c.from, h, []byte(c.body), size, true); got != c.want {
				t.Errorf("%q in pieces of %d: got %s, want %s", c.body, size, got, c.want)
			}
		}
		for name, open := range encoders {
			var packed bytes.Buffer
			w := open(&packed)
			_, _ = io.WriteString(w, c.body)
			_ = w.Close()
			h.Set("Content-Encoding", strings.ToUpper(name))
			if got := read(c.from, h, packed.Bytes(), 5, true); got != c.want {
				t.Errorf("%q as %s: got %s, want %s", c.body, name, got, c.want)
			}
		}
	}
}

func TestAnswerThatCannotBeTrusted(t *testing.T) {
	body := []byte(`{"n":7}`)
	for want, got := range map[string][]string{
		"at least 7": {read("json.n", http.Header{"Content-Type": {"application/json"}}, body, 9, false)},
		"at least 0": {read("header.n", http.Header{"N": {"1", "2"}}, nil, 9, true)},
		"absent 0": {
			read("json.n", http.Header{"Content-Encoding": {"gzip"}}, body, 1, true),
			read("json.n", http.Header{"Content-Encoding": {"lz4"}}, body, 1, true),
		},
	} {
		if slices.ContainsFunc(got, func(s string) bool { return s != want }) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestRestrict(t *testing.T) {
	for offered, want := range map[string]string{"gzip, deflate, br, zstd": "gzip, deflate, br, zstd", "lz4, GZIP;q=0.5, *": "GZIP;q=0.5", "dcb": "identity"} {
		h := http.Header{"Accept-Encoding": {offered}}
		if Restrict(h); h.Get("Accept-Encoding") != want {
			t.Errorf("%s: got %v, want %s", offered, h, want)
		}
	}
}

// The size of the pieces makes no difference, and an object reads as encoding/json reads it.
func FuzzBody(f *testing.F) {
	f.Add([]byte(`{"x":"\\\"","a":{"b":[1],"c":12}}`), 3)
	f.Add([]byte("data: {\"a\":{\"c\":1}}\r\n\r\n"), 1)
	f.Fuzz(func(t *testing.T, body []byte, size int) {
		var got string
		for _, media := range []string{"text/event-stream", "application/json"} {
			h := http.Header{"Content-Type": {media}}
			if got = read("json.a.c", h, body, 1<<20, true); got != read("json.a.c", h, body, 1+size&63, true) {
				t.Fatalf("as %s the pieces matter", media)
			}
		}
		var document map[string]any
		if json.Unmarshal(body, &document) != nil {
			return
		}
		inner, _ := document["a"].(map[string]any)
		if n, ok := inner["c"].(float64); ok && n == float64(uint16(n)) && len(body) < maxText && got != fmt.Sprint("exactly ", uint16(n)) {
			t.Fatalf("got %s, want %v", got, n)
		}
	})
}
