package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

const shortStall = 200 * time.Millisecond

// impatient returns a gateway with a short stall timeout, and a client of it.
func impatient(t *testing.T, http2 bool, h http.HandlerFunc) (*fixture, *http.Client) {
	f := start(t, limited, h)
	f.Close()
	g := f.Config.Handler.(*Gateway)
	g.stallTimeout, f.Server = shortStall, httptest.NewUnstartedServer(g)
	if f.EnableHTTP2 = http2; http2 {
		f.StartTLS()
	} else {
		f.Start()
	}
	return f, f.Client()
}

func eachProtocol(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP/1.1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP/2", func(t *testing.T) { test(t, true) })
}

func TestACallerWhoStopsReadingLetsTheUpstreamGo(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		freed := make(chan struct{})
		f, client := impatient(t, http2, func(w http.ResponseWriter, _ *http.Request) {
			defer close(freed)
			for part := make([]byte, 1<<16); ; {
				if _, err := w.Write(part); err != nil {
					return
				}
			}
		})
		res, err := client.Get(f.URL)
		must(t, err)
		defer res.Body.Close()
		select {
		case <-freed:
		case <-time.After(testenv.Patience):
			t.Error("the upstream is still held")
		}
	})
}

func TestAStalledUploadGets408WithNoResource(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		f, client := impatient(t, http2, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
		body, upload := io.Pipe()
		defer upload.Close()
		go func() { _, _ = io.WriteString(upload, "the start") }()
		res, err := client.Post(f.URL, "text/plain", body)
		must(t, err)
		defer res.Body.Close()
		if res.StatusCode != http.StatusRequestTimeout {
			t.Errorf("got %s", res.Status)
		}
	})
}

func TestASlowUpstreamAndAQuietStreamAreNoStall(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		f, client := impatient(t, http2, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for _, event := range []string{"first\n", "second\n"} {
				time.Sleep(2 * shortStall)
				_, _ = io.WriteString(w, event)
				w.(http.Flusher).Flush()
			}
		})
		res, err := client.Post(f.URL, "text/plain", strings.NewReader("whole"))
		must(t, err)
		defer res.Body.Close()
		if got, err := io.ReadAll(res.Body); string(got) != "first\nsecond\n" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestAnUploadThatStallsAfterAnEarlyAnswerIsEnded(t *testing.T) {
	f, _ := impatient(t, false, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close") // or net/http would wait for the body
		w.WriteHeader(http.StatusForbidden)
	})
	conn, in := f.send(t, "POST /", "Content-Length: 100000")
	defer conn.Close()
	write(t, conn, strings.Repeat("x", 10_000))
	must(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	if got, err := io.ReadAll(in); err != nil || !strings.HasPrefix(string(got), "HTTP/1.1 403") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAStalledUploadIsNotCutOffInShadow(t *testing.T) {
	for framing, parts := range map[string][2]string{
		"Content-Length: 4":          {"ab", "cd"},
		"Transfer-Encoding: chunked": {"2\r\nab\r\n", "2\r\ncd\r\n0\r\n\r\n"},
	} {
		f := start(t, limited+"resources: {default: {mode: shadow, timeout: 10ms}}", func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Seen", string(body))
		})
		r := f.Config.Handler.(*Gateway).resource("default")
		conn, answers := f.send(t, "POST /", framing)
		write(t, conn, parts[0])
		testenv.Eventually(t, "the stall to be counted", func() bool { return r.wouldRefuse[byTimeout].Load() == 1 })
		write(t, conn, parts[1])
		wantHeaders(t, receive(t, answers).Header, map[string]string{"Seen": "abcd"})
	}
}
