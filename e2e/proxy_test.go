package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/weir/weir/internal/testenv"
)

// streamTimeout is the timeout of the resource that streams must outlive.
const streamTimeout = time.Second

func streamPolicy() string {
	return limited("1/hour", fmt.Sprintf("resources: {default: {timeout: %v}}", streamTimeout))
}

func TestWebSocket(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: streamPolicy(), upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return // Accept has answered, and Dial reports it
		}
		defer conn.CloseNow() //nolint:errcheck // the caller has gone by now
		for {
			kind, message, err := conn.Read(t.Context())
			if err != nil || conn.Write(t.Context(), kind, message) != nil {
				return
			}
		}
	})})

	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	conn, resp, err := websocket.Dial(ctx, g.url, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := resp.Header.Get("X-RateLimit-Remaining"); got != "0" {
		t.Errorf("the upgrade has Remaining %q, want 0", got)
	}
	for _, pause := range []time.Duration{0, streamTimeout * 3 / 2} {
		time.Sleep(pause)
		if err := conn.Write(ctx, websocket.MessageText, []byte("hello")); err != nil {
			t.Fatal(err)
		}
		if _, got, err := conn.Read(ctx); err != nil || string(got) != "hello" {
			t.Fatalf("after %v: got %q, %v", pause, got, err)
		}
	}
	if err := conn.Close(websocket.StatusNormalClosure, ""); err != nil {
		t.Error(err)
	}

	if _, resp, err = websocket.Dial(ctx, g.url, nil); resp == nil || resp.StatusCode != http.StatusTooManyRequests {
		t.Errorf("a second upgrade got %v, want 429", err)
	}
}

func TestServerSentEvents(t *testing.T) {
	t.Parallel()
	proceed := make(chan struct{})
	g := start(t, setup{policy: streamPolicy(), upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		select {
		case <-proceed:
			fmt.Fprint(w, "data: second\n\n")
		case <-r.Context().Done():
		}
	})})

	resp, err := g.client.Get(g.url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	wantAllowed(t, answer{status: resp.StatusCode, header: resp.Header}, 1, 0)
	// The upstream sends no more until the first event has come through.
	events := bufio.NewReader(resp.Body)
	if got, err := events.ReadString('\n'); got != "data: first\n" {
		t.Fatalf("got %q, %v", got, err)
	}
	time.Sleep(streamTimeout * 3 / 2)
	close(proceed)
	if got, err := io.ReadAll(events); err != nil || string(got) != "\ndata: second\n\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOptionsAboutTheServerAreLimited(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1/hour")})
	wantAllowed(t, g.do(http.MethodOptions, g.url, "*"), 1, 0)
	wantRefused(t, g.do(http.MethodOptions, g.url, "*"), 1)
}

func TestDeadUpstreamStillShowsTheLimit(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("5/hour"), upstream: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	})})
	a := g.get("/")
	if a.status != http.StatusBadGateway || a.number("X-RateLimit-Limit") != 5 || a.number("X-RateLimit-Remaining") != 4 || a.number("X-RateLimit-Reset") != 3600 {
		t.Errorf("got %v, want 502 with 4 of 5 remaining for an hour", a)
	}
}

func TestSIGTERMDrains(t *testing.T) {
	t.Parallel()
	proceed, decisions := make(chan struct{}), filepath.Join(t.TempDir(), "decisions.jsonl")
	g := start(t, setup{
		policy: limited("5/hour"),
		args:   []string{"--decision-log", decisions},
		upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-proceed:
				fmt.Fprint(w, "finished")
			case <-r.Context().Done():
			}
		}),
	})
	probe := func(path string) int { return g.do(http.MethodGet, g.admin, path).status }
	if got := probe("/readyz"); got != http.StatusOK {
		t.Fatalf("/readyz is %d before the signal", got)
	}

	inFlight := make(chan answer, 1)
	go func() { inFlight <- g.get("/slow?key=private") }()
	testenv.Eventually(t, "the request to reach the upstream", func() bool { return len(g.arrivals()) == 1 })
	g.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "/readyz to fail", func() bool { return probe("/readyz") == http.StatusServiceUnavailable })
	if got := probe("/healthz"); got != http.StatusOK {
		t.Errorf("/healthz is %d while draining", got)
	}

	close(proceed)
	if a := <-inFlight; a.status != http.StatusOK || a.body != "finished" {
		t.Errorf("the request in flight got %v", a)
	}
	if err := g.Wait(); err != nil {
		t.Errorf("weir serve: %v", err)
	}
	data, err := os.ReadFile(decisions)
	if log := string(data); err != nil || strings.Count(log, "\n") != 1 || !strings.Contains(log, `"path":"/slow"`) || strings.Contains(log, "private") {
		t.Errorf("the decision log is %q (%v), want the one request without its query", log, err)
	}
}
