package node

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
)

const quotaPolicy = `version: 1
identity: [{header: {person: X-User, from: [127.0.0.1]}}]
categories: {default: {limit: 60/minute}}
budgets: {plan: {limit: 2/month, per: [principal]}}
`

// A quotaNode is a node on a clock of its own, under quotaPolicy.
type quotaNode struct {
	*Node
	t   *testing.T
	now atomic.Int64 // in Unix seconds
}

func startQuotaNode(t *testing.T) *quotaNode {
	q := &quotaNode{t: t}
	q.setClock("2035-03-10T12:00:00Z")
	file := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(file, []byte(quotaPolicy), 0o600); err != nil {
		t.Fatal(err)
	}
	var err error
	if q.Node, err = New(Options{PolicyFile: file, Now: func() time.Time { return time.Unix(q.now.Load(), 0) }}); err != nil {
		t.Fatal(err)
	}
	// The test installs each policy itself, and is then alone in reading the log.
	q.stopWatching()
	q.watcher.Wait()
	t.Cleanup(func() { _ = q.Close() })
	return q
}

func (q *quotaNode) setClock(text string) {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		q.t.Fatal(err)
	}
	q.now.Store(at.Unix())
}

// reload puts an edit of quotaPolicy in force, and returns what is logged about quotas.
func (q *quotaNode) reload(from, to string) (notes string) {
	var log bytes.Buffer
	q.log = slog.New(slog.NewTextHandler(&log, nil))
	q.reloadLocked(reading{data: []byte(strings.Replace(quotaPolicy, from, to, 1))})
	if err := q.ReloadFault(); err != nil {
		q.t.Fatal(err)
	}
	for line := range strings.Lines(log.String()) {
		if strings.Contains(line, " period=") {
			notes += line
		}
	}
	return notes
}

// spend uses up a person's quota, and returns how much was left.
func (q *quotaNode) spend(person string) (left int) {
	for ; left < 9; left++ {
		if d, _ := q.Snapshot().Limiter.Decide(q.t.Context(), weir.Request{Person: person}); !d.Allowed {
			break
		}
	}
	return left
}

func TestReloadSaysWhatBecomesOfAQuota(t *testing.T) {
	const march = "period=month period_ends=2035-04-01T00:00:00.000Z"
	for _, c := range []struct {
		from, to string
		left     int // for a person who had spent all
		notes    []string
	}{
		{"2/month", "3/month", 1, nil},
		{"60/minute", "70/hour", 0, nil},
		{"2/month,", "2/month, mode: shadow,", 9, nil},
		{"[{header", "[{api_key: {header: X-Key}}, {header", 0, nil},
		{"version: 1", "version: 1\ntimezone: Africa/Abidjan", 0, []string{"ends when it would have", march}},
		{"plan:", "monthly:", 2, []string{"quota is new", "budget=monthly " + march, "quota is gone", "budget=plan " + march}},
		{"2/month", "unlimited", 9, []string{"quota is gone", "budget=plan " + march}},
		{"2/month,", `2/month, mode: "off",`, 9, []string{"quota is gone"}},
		{"2/month", "2/year", 2, []string{"quota is gone", march, "quota is new", "period=year period_ends=2036-01-01T00:00:00.000Z"}},
		{"[principal]", "[person]", 2, []string{"afresh for every caller, because its per has", march}},
		{"X-User", "X-Email", 0, []string{"because its identity has"}},
		{"version: 1", "version: 1\nipv6_prefix: 48", 0, []string{"because its ipv6_prefix has"}},
		{"version: 1", "version: 1\noverrides: [{person: u2, limits: {default: 5/calendar day}}]", 0, []string{"quota is new", "budget=default period=day"}},
	} {
		q := startQuotaNode(t)
		q.spend("u1")
		notes := q.reload(c.from, c.to)
		if left := q.spend("u1"); left != c.left || c.notes == nil && notes != "" {
			t.Errorf("%s: %d left, want %d, and the log has:\n%s", c.to, left, c.left, notes)
		}
		for _, want := range c.notes {
			if !strings.Contains(notes, want) {
				t.Errorf("%s: the log lacks %q:\n%s", c.to, want, notes)
			}
		}
		q.reload("", "")
		if left := q.spend("u1"); left != 0 {
			t.Errorf("%s: %d left once the change is undone", c.to, left)
		}
	}
}

func TestReloadSaysWhatANewTimezoneDoes(t *testing.T) {
	q := startQuotaNode(t)
	q.spend("early")
	notes := q.reload("version: 1", "version: 1\ntimezone: America/New_York")
	if want := "old_end=2035-04-01T00:00:00.000Z next_end=2035-04-01T00:00:00.000-04:00 new_end=2035-04-01T00:00:00.000-04:00"; !strings.Contains(notes, want) {
		t.Errorf("the log lacks %q:\n%s", want, notes)
	}
	q.spend("late")
	for _, step := range []struct {
		at          string
		early, late int
	}{{"2035-03-31T23:59:59Z", 0, 0}, {"2035-04-01T00:00:00Z", 2, 0}, {"2035-04-01T03:59:59Z", 0, 0}, {"2035-04-01T04:00:00Z", 2, 2}} {
		q.setClock(step.at)
		if early, late := q.spend("early"), q.spend("late"); early != step.early || late != step.late {
			t.Errorf("got %d and %d left, want %+v", early, late, step)
		}
	}
}
