package transport

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func FuzzWriteRequest(f *testing.F) {
	f.Add("GET", "api.test", "/v1/things", "a=1", "Accept: */*\nUser-Agent: curl\nX-A: 1\nX-A:  2 ", "")
	f.Add("POST", "api.test:8080", "/a b/é", "q=\t", "User-Agent:\nContent-Length: 9\nhost: other\nTrailer: X", "{}")
	f.Add("PUT", "[fe80::1%eth0]", "*", "", "User-Agent: a\rb\nBad Name: 1\nX: a\x00", "")
	f.Add("CONNECT", "bücher.test", "", "", "User-Agent: a\nUser-Agent: b\nConnection: close", "x")
	f.Fuzz(func(t *testing.T, method, host, path, query, fields, body string) {
		written := func(write func(*bufio.Writer, *http.Request) error) (string, bool) {
			r := &http.Request{Method: method, Host: host, URL: &url.URL{Scheme: "http", Host: "upstream", Path: path, RawQuery: query}, Header: http.Header{}}
			for line := range strings.SplitSeq(fields, "\n") {
				name, value, _ := strings.Cut(line, ":")
				r.Header[name] = append(r.Header[name], value)
			}
			if body != "" {
				r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
			}
			var out strings.Builder
			w := bufio.NewWriter(&out)
			err := write(w, r)
			_ = w.Flush()
			return out.String(), err == nil
		}
		got, gotOK := written(writeRequest)
		want, wantOK := written(func(w *bufio.Writer, r *http.Request) error { return r.Write(w) })
		if got != want || gotOK != wantOK {
			t.Errorf("wrote %q, %t; net/http writes %q, %t", got, gotOK, want, wantOK)
		}
	})
}

func FuzzReadResponse(f *testing.F) {
	for _, rest := range []string{
		"200 OK\r\nContent-Length: 2\r\nset-cookie: a\r\nX: 1\r\nSet-Cookie:  b \r\n\r\nokHTTP/1.1",
		"404 \r\nContent-Length: 0\r\nConnection: keep-alive\r\nTrailer: X\r\n\r\n",
		"200 OK\r\nContent-Length: 9\r\nPragma: no-cache\r\n\r\ncut",
		"200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
		"200 OK\r\nContent-Length: +1\r\n folded\r\nA : b\r\n\r\nab",
		"200 OK\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
		"304 Not Modified\r\nContent-Length: 3\r\nConnection: a, Close\r\n\r\nabc",
		"+99 Odd\nContent-Length: 1\r\n\r\na",
	} {
		f.Add("HTTP/1.1 "+rest, false)
		f.Add("HTTP/1.1 "+rest, true)
	}
	f.Fuzz(func(t *testing.T, sent string, head bool) {
		r := &http.Request{Method: http.MethodGet}
		if head {
			r.Method = http.MethodHead
		}
		type result struct {
			response          http.Response
			body, left        []byte
			noBody, bodyEnded bool
		}
		read := func(parse func(*bufio.Reader, *http.Request) (*http.Response, error)) *result {
			in := bufio.NewReader(strings.NewReader(sent))
			_, _ = in.Peek(1)
			res, err := parse(in, r)
			if err != nil {
				return nil
			}
			body, err := io.ReadAll(res.Body)
			left, _ := io.ReadAll(in)
			found := &result{*res, body, left, res.Body == http.NoBody, err == nil}
			found.response.Body = nil
			return found
		}
		if got, want := read(readResponse), read(http.ReadResponse); !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v\nnet/http reads %+v", got, want)
		}
	})
}

// Without this, the fuzz tests could be comparing net/http with itself.
func TestUsualMessagesArePlain(t *testing.T) {
	r := &http.Request{Method: http.MethodPost, Host: "api.test", URL: &url.URL{Path: "/"}, Header: http.Header{"User-Agent": {""}}, ContentLength: 2, Body: io.NopCloser(bytes.NewReader([]byte("{}")))}
	if _, plain := appendPlainHead(nil, r); !plain {
		t.Error("a POST is left to net/http")
	}
	if parsePlainHead("HTTP/1.1 200 OK\r\nServer: nginx\r\nContent-Length: 2\r\nConnection: keep-alive") == nil {
		t.Error("nginx's answer is left to net/http")
	}
}
