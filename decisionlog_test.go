package weir_test

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
)

func TestDecisionLogLines(t *testing.T) {
	l, err := weir.New(weir.Options{
		Limit:  "1/minute",
		Policy: weir.Policy{Algorithm: weir.FixedWindow, Assign: map[string][]weir.Assignee{"verified": {{Application: "acme"}}}},
		Now:    func() time.Time { return time.Date(2026, 3, 2, 8, 0, 0, 120e6, time.UTC) },
	})
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	log := weir.NewDecisionLog(&out, weir.DecisionLogOptions{Node: "a"})
	r := weir.Request{Method: "GET", Path: "/v1/x?token=secret", Address: netip.MustParseAddr("203.0.113.7"), Application: "acme", Person: "u\n1"}
	for range 2 {
		d, _ := l.Decide(t.Context(), r)
		log.Record(r, d)
	}
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	const start = `{"time":"2026-03-02T08:00:00.120Z","method":"GET","path":"/v1/x","address":"203.0.113.7",` +
		`"application":"acme","person":"u\n1","tier":"verified","category":"default","cost":1,`
	const want = start + `"outcome":"allowed","limit":"1/minute","remaining":0,"node":"a","seq":0,"tier_assigned":true}` + "\n" +
		start + `"outcome":"refused","by":"limit","limit":"1/minute","remaining":0,"retry_after":60,"node":"a","seq":1,"tier_assigned":true}` + "\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestDecisionLogCountsWhatAStalledWriterLoses(t *testing.T) {
	for _, c := range []struct {
		path      string
		sent, max int64
	}{{strings.Repeat("/x", 1<<12), 10_000, 8200}, {strings.Repeat("/x", 1<<19), 100, 66}} {
		r, w := io.Pipe() // stalls until it is read
		log := weir.NewDecisionLog(w, weir.DecisionLogOptions{})
		for range c.sent {
			log.Record(weir.Request{Path: c.path}, weir.Decision{})
		}
		go func() { w.CloseWithError(log.Close()) }()
		out, _ := io.ReadAll(r)
		if written := int64(bytes.Count(out, []byte("\n"))); written+log.Dropped() != c.sent || written > c.max {
			t.Errorf("of %d lines, %d were written and %d dropped", c.sent, written, log.Dropped())
		}
	}
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestDecisionLogReportsAFailingWriter(t *testing.T) {
	log := weir.NewDecisionLog(brokenWriter{}, weir.DecisionLogOptions{})
	for range 20_000 {
		log.Record(weir.Request{}, weir.Decision{})
	}
	err := log.Close()
	log.Record(weir.Request{}, weir.Decision{})
	if !errors.Is(err, io.ErrShortWrite) || log.Dropped() != 20_001 {
		t.Errorf("Close() = %v with %d dropped", err, log.Dropped())
	}
}
