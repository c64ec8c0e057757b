//go:build unix

package ledger

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/engine/stores"
)

var ctx = context.Background()

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// A world is what outlasts a node.
type world struct {
	t      failer
	db     *database.DB
	folder string
	shared stores.Source // nil for memory
	policy weir.Policy
	now    time.Time // zero for the real time
}

// A node has a Ledger that does nothing in the background, so that a test says what happens when.
type node struct {
	*Ledger
	*world
	limiter *weir.Limiter
	stores  *stores.Stores
	log     *logBuffer
}

type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (n *node) Name() string           { return "n1" }
func (n *node) Stores() *stores.Stores { return n.stores }
func (n *node) Limiter() *weir.Limiter { return n.limiter }

func monthly(limit string) weir.Policy {
	return weir.Policy{Categories: map[string]weir.Category{"default": {Limit: limit}}}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) start() *node {
	n := &node{world: w, log: new(logBuffer)}
	n.Ledger = New(Options{DB: w.db, Folder: w.folder, KeepHours: 24 * time.Hour, Logger: slog.New(slog.NewTextHandler(n.log, nil))})
	n.node = n
	var clock func() time.Time
	if !w.now.IsZero() {
		clock = func() time.Time { return w.now }
	}
	n.stores = stores.Open(w.shared, stores.Options{Now: clock})
	var err error
	n.limiter, err = weir.New(weir.Options{Policy: w.policy, Store: n.stores, OnFinish: n.Record})
	w.check(err)
	return n
}

// crash is kill -9, just after a save.
func (n *node) crash() {
	n.save(false)
	for _, s := range n.journal.waiting() {
		_ = s.file.Close()
		_ = s.run.lock.Unlock()
	}
}

// spend returns how many of so many requests were allowed.
func (n *node) spend(person string, requests int) (allowed int) {
	for range requests {
		if d, _ := n.limiter.Decide(ctx, weir.Request{Person: person}); d.Allowed {
			allowed++
		}
	}
	return allowed
}

// restore adds all that waits, and makes a whole round of restoring.
func (n *node) restore() {
	n.t.Helper()
	n.check(n.CatchUp(ctx))
	n.restorer.restUntil = time.Time{}
	n.check(n.restorer.round(ctx))
}

func (n *node) reset(person string) {
	n.t.Helper()
	keys := n.limiter.ResetKeys("", weir.Request{Person: person})
	n.check(n.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error { return n.Reset(ctx, tx, keys) }))
	n.check(n.limiter.Reset(ctx, weir.Principal{Person: person}))
}

func (n *node) wantLeft(person string, want ...int) {
	n.t.Helper()
	usage, err := n.limiter.Usage(ctx, weir.Principal{Person: person}, "")
	n.check(err)
	var got []int
	for _, u := range usage {
		got = append(got, u.Remaining)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		n.t.Fatalf("%s has %v left, want %v", person, got, want)
	}
}

// all reads every page, two totals at a time.
func (n *node) all(budget string, span Span, by string) (all []Total) {
	n.t.Helper()
	n.check(n.Flush(ctx))
	for q := (Question{Budget: budget, Span: span, By: by, Size: 2}); ; {
		page, next, err := n.Totals(ctx, q)
		n.check(err)
		all = append(all, page...)
		if q.After = next; next == "" {
			return all
		}
	}
}

func (n *node) wantTotals(budget string, span Span, by, want string) {
	n.t.Helper()
	var got []string
	for _, total := range n.all(budget, span, by) {
		text := fmt.Sprintf("%.20s %d", total.Key, total.Used)
		if total.Quota != nil {
			text += fmt.Sprint("/", *total.Quota)
		}
		if total.Tokens != nil {
			text += fmt.Sprint(" ", *total.Tokens)
		}
		got = append(got, strings.TrimSpace(total.Day+" "+text))
	}
	if strings.Join(got, ", ") != want {
		n.t.Fatalf("the totals of %s by %q are\n%s, want\n%s", span.Name, by, strings.Join(got, ", "), want)
	}
}

func (n *node) wantLog(text string) {
	n.t.Helper()
	n.log.Lock()
	defer n.log.Unlock()
	if !strings.Contains(n.log.text.String(), text) {
		n.t.Fatalf("the log lacks %q:\n%s", text, &n.log.text)
	}
}

func period(text string) Span {
	span, _ := ParsePeriod(text, time.UTC)
	return span
}

func dates(since, until string) Span {
	first, _ := ParseDate(since)
	last, _ := ParseDate(until)
	return Dates(first, last)
}

func thisMonth() Span { return PeriodAt(month, time.Now().UTC()) }

func at(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t
}
