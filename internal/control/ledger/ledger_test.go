//go:build unix

package ledger

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/testenv/pgtest"
)

func TestLedger(t *testing.T) {
	both := map[string]func(*testing.T, string){}
	for name, test := range map[string]func(*testing.T, *world){
		"periods, dates and models":                 periodsDatesAndModels,
		"a call that spans the month's turn":        spansTheMonthsTurn,
		"a commit whose answer is lost":             addedOnce,
		"torn and damaged records":                  tornAndDamaged,
		"nodes that share a folder":                 shareAFolder,
		"a disk that takes nothing":                 diskTakesNothing,
		"a page that ends at the empty key":         pageEndsAtEmptyKey,
		"old totals are removed":                    oldTotalsAreRemoved,
		"a new node is held to it, less resets":     restoredLessResets,
		"only a lost count is raised":               onlyLostCountsAreRaised,
		"a ranking reads every key":                 ranksEveryKey,
		"a new billing day is restored at once":     newBillingDayAtOnce,
		"a billing day":                             billingDay,
		"a sweep goes through every page":           sweepsEveryPage,
		"the release's totals count, and only once": earlierTotals,
	} {
		both[name] = func(t *testing.T, name string) {
			test(t, &world{t: t, db: dbtest.Open(t, name), folder: filepath.Join(t.TempDir(), "ledger"), policy: monthly("1000/month")})
		}
	}
	dbtest.Suite{Both: both, Postgres: map[string]func(*testing.T, *pgtest.Server){"a stop with the database down": stopWithDatabaseDown}}.Run(t)
}

func periodsDatesAndModels(_ *testing.T, w *world) {
	w.policy = weir.Policy{Budgets: map[string]weir.Budget{"tokens": {
		Limit: "100/calendar hour;1000/month", Tiers: map[string]string{"pro": "9000/month", "staff": "unlimited"}, Settle: &weir.Settle{Reserve: new(1)},
	}}}
	w.now = at("2040-12-30T09:30:00Z") // a Sunday
	n := w.start()
	call := func(person, tier string, tokens weir.Tokens) {
		_, pending, _ := n.limiter.Begin(ctx, weir.Request{Person: person, Tier: tier})
		pending.SetTokens("tokens", tokens)
		w.check(pending.Finish(ctx, 200))
	}
	long := strings.Repeat("\xff", 1024)
	call("a", "", weir.Tokens{Model: "small", Input: 1, Cached: 2, Output: 3})
	call(long, "", weir.Tokens{Estimated: 7})
	w.now = at("2040-12-31T23:59:59Z")
	call("a", "pro", weir.Tokens{Model: "large", Output: 10})
	call("a", "pro", weir.Tokens{Model: "small", Input: 20})
	call("b", "staff", weir.Tokens{Model: "small", Input: 5})
	w.now = at("2041-01-01T00:00:00Z")
	call("a", "pro", weir.Tokens{Model: "small", Input: 100})

	const odd = `person="\xff\xff\xff 7`
	n.wantTotals("tokens", period("2040-12"), "", odd+"/1000 { 0 0 0 7}, person=a 36/9000 { 21 2 13 0}, person=b 5 { 5 0 0 0}")
	n.wantTotals("tokens", period("2041-W01"), "", "person=a 130 { 120 0 10 0}, person=b 5 { 5 0 0 0}")
	n.wantTotals("tokens", period("2040-12-30T09"), "", odd+"/100 { 0 0 0 7}, person=a 6/100 { 1 2 3 0}")
	n.wantTotals("tokens", period("2041"), "", "person=a 100 { 100 0 0 0}")
	n.wantTotals("tokens", dates("2040-12-31", "2041-01-01"), ByDay,
		"2040-12-31 person=a 30/9000 { 20 0 10 0}, 2041-01-01 person=a 100/9000 { 100 0 0 0}, 2040-12-31 person=b 5 { 5 0 0 0}")
	n.wantTotals("tokens", dates("2040-12-31", "2041-01-01"), ByModel,
		"person=a 10/9000 {large 0 0 10 0}, person=a 120/9000 {small 120 0 0 0}, person=b 5 {small 5 0 0 0}")

	w.policy.Overrides = []weir.Override{{Person: "a", Limits: map[string]string{"tokens": "77/month"}}}
	w.check(n.limiter.SetPolicy(w.policy))
	n.wantTotals("tokens", period("2041-01"), "", "person=a 100/77 { 100 0 0 0}")

	// A key that is too long to be stored whole is restored all the same.
	w.now = at("2040-12-31T12:00:00Z")
	n = w.start()
	n.restore()
	n.wantLeft(long, 100, 993)
}

func spansTheMonthsTurn(_ *testing.T, w *world) {
	w.policy = weir.Policy{Timezone: "Europe/Berlin", Budgets: map[string]weir.Budget{"tokens": {Limit: "1000/month;5000/year", Settle: &weir.Settle{Reserve: new(50)}}}}
	w.now = at("2040-10-31T22:59:59Z")
	n := w.start()
	_, pending, _ := n.limiter.Begin(ctx, weir.Request{Person: "a"})
	w.now = w.now.Add(time.Minute)
	pending.SetCost(700)
	w.check(pending.Finish(ctx, 200))
	n.wantTotals("tokens", period("2040-10"), "", "person=a 700/1000")
	n.wantTotals("tokens", period("2040-11"), "", "")
	n.wantLeft("a", 1000, 4300)
}

func addedOnce(_ *testing.T, w *world) {
	n := w.start()
	n.spend("a", 7)
	w.check(n.Flush(ctx))
	n.journal.waiting()[0].added.Store(0) // as if it had not heard
	n.spend("a", 2)
	w.check(n.Flush(ctx))
	n.crash() // which leaves the file
	n = w.start()
	n.wantTotals("default", thisMonth(), "", "person=a 9/1000")
	w.check(n.Close())
	if left, _ := os.ReadDir(w.folder); len(left) > 0 {
		w.t.Fatalf("a clean stop has left %v", left)
	}
}

func tornAndDamaged(t *testing.T, w *world) {
	n := w.start()
	for _, person := range []string{"a", "b", "c", "d"} {
		n.spend(person, 3)
		n.save(false)
	}
	path := n.journal.waiting()[0].file.Name()
	n.crash()
	whole, err := os.ReadFile(path)
	w.check(errors.Join(err, os.WriteFile(path, whole[:len(whole)-20], 0o600)))
	n = w.start()
	n.wantTotals("default", thisMonth(), "", "person=a 3/1000, person=b 3/1000, person=c 3/1000")
	n.wantLog("torn the last record")
	if err := n.Close(); err != nil || n.Stats().Lost != 1 {
		t.Errorf("after a torn record: %v, %+v", err, n.Stats())
	}

	copy(whole[20:], make([]byte, 30))
	w.check(os.WriteFile(strings.Replace(path, journalSuffix, "2"+journalSuffix, 1), whole, 0o600))
	n = w.start()
	n.wantTotals("default", thisMonth(), "", "person=a 3/1000, person=b 6/1000, person=c 6/1000, person=d 3/1000")
	n.wantLog("are damaged")
	if err := n.Close(); err == nil || !strings.Contains(err.Error(), "lost 1 requests") {
		t.Errorf("after a damaged record, Close gives %v", err)
	}
}

func shareAFolder(t *testing.T, w *world) {
	elsewhere := *w
	elsewhere.db = dbtest.Open(t, filepath.Join(t.TempDir(), "other.db"))
	one, other, foreign := w.start(), w.start(), elsewhere.start()
	one.spend("a", 1)
	one.save(false)
	foreign.spend("a", 50)
	foreign.crash()
	other.wantTotals("default", thisMonth(), "", "") // one is running
	other.wantLog("another database's ledger")
	one.spend("a", 2)
	one.crash()
	other.wantTotals("default", thisMonth(), "", "person=a 3/1000")
	elsewhere.start().wantTotals("default", thisMonth(), "", "person=a 50/1000")
}

func diskTakesNothing(t *testing.T, w *world) {
	w.check(os.WriteFile(w.folder, nil, 0o600)) // a file in its place stops even root
	n := w.start()
	n.spend("a", 5)
	n.wantTotals("default", thisMonth(), "", "person=a 5/1000")
	n.wantLog("cannot write to its folder")

	// With the database down too, strangers take no more than half of memory.
	down := dbtest.Open(t, database.Memory)
	w.check(down.Close())
	n.DB, n.tally.mostKeys = down, 20
	n.spend("a", 1)
	if n.Flush(ctx) == nil {
		t.Fatal("the database took it")
	}
	for i := range 100 {
		_, _ = n.limiter.Decide(ctx, weir.Request{Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)})})
	}
	n.spend("b", 4)
	w.check(os.Remove(w.folder))
	if err := n.Close(); err == nil || !strings.Contains(err.Error(), "lost 90 requests that were served, with a cost of 90") {
		t.Errorf("Close gives %v", err)
	}
	all := w.start().all("default", thisMonth(), "")
	if len(all) != 12 || all[10].Used != 6 || all[11].Used != 4 {
		t.Errorf("the totals are %+v", all)
	}

	w.folder = ""
	n = w.start()
	n.spend("a", 3)
	n.DB = down
	if err := n.Close(); err == nil || !strings.Contains(err.Error(), "lost 3 requests") {
		t.Errorf("with nowhere to put them, Close gives %v", err)
	}
}

func stopWithDatabaseDown(t *testing.T, server *pgtest.Server) {
	name := server.Database()
	w := &world{t: t, db: dbtest.Open(t, name), folder: t.TempDir(), policy: monthly("1000/month")}
	n := w.start()
	n.spend("a", 100)
	w.check(n.Flush(ctx))
	server.Stop()
	n.spend("a", 700)
	w.check(n.Close())
	n.wantLog("waits on disk")
	w.db = dbtest.Open(t, name) // a start that cannot learn the database's id
	n = w.start()
	n.spend("a", 100)
	w.check(n.Close())

	server.Restart()
	n = w.start()
	n.restore()
	n.wantTotals("default", thisMonth(), "", "person=a 900/1000")
	n.wantLeft("a", 100)
}

// A budget that was per everyone has that key, which is stored as "", before the others.
func pageEndsAtEmptyKey(t *testing.T, w *world) {
	n := w.start()
	for _, key := range []weir.Key{{}, {Application: "a"}, {Person: "b"}} {
		n.Record(&weir.Record{Time: time.Now().UTC(), Ledger: []weir.LedgerEntry{{Budget: "default", Key: key, Cost: 1}}})
	}
	w.check(n.Flush(ctx))
	for _, by := range []string{"", ByDay, ByModel} {
		var got []string
		for q := (Question{Budget: "default", Span: thisMonth(), By: by, Size: 1}); ; {
			page, next, err := n.Totals(ctx, q)
			w.check(err)
			for _, total := range page {
				got = append(got, total.Key)
			}
			if q.After = next; next == "" {
				break
			}
			got = append(got, "|")
		}
		if want := "everyone | application=a | person=b"; strings.Join(got, " ") != want {
			t.Errorf("by %q the pages are %q, want %s", by, got, want)
		}
	}
}

func oldTotalsAreRemoved(t *testing.T, w *world) {
	w.policy = monthly("10/calendar hour")
	w.now = time.Now().UTC().AddDate(-3, 0, 0)
	n := w.start()
	n.spend("a", 1)
	w.now = time.Now().UTC().AddDate(0, 0, -399)
	n.spend("a", 2)
	for range 5 {
		w.check(n.Flush(ctx))
	}
	if rows, used := dbtest.Int(t, w.db, `SELECT COUNT(*) FROM weir_ledger`), dbtest.Int(t, w.db, `SELECT SUM(used) FROM weir_ledger`); rows != 1 || used != 2 {
		t.Errorf("%d rows are left, with %d; want the day's of 399 days ago", rows, used)
	}
}

func restoredLessResets(_ *testing.T, w *world) {
	w.policy, w.now = monthly("300/calendar day;1000/month"), at("2040-03-09T12:00:00Z")
	n, late := w.start(), w.start()
	n.spend("a", 250)
	n.spend("b", 250)
	w.now = w.now.Add(24 * time.Hour)
	n.spend("a", 100)
	late.spend("b", 7) // which the database gets only after the reset
	w.check(n.Flush(ctx))
	w.now = w.now.Add(time.Millisecond)
	n.reset("b")
	w.now = w.now.Add(time.Millisecond)
	n.spend("b", 30)
	w.check(errors.Join(n.Close(), late.Close()))

	n = w.start()
	n.restore()
	n.wantLeft("a", 200, 650)
	n.wantLeft("b", 270, 970)
	n.wantTotals("default", period("2040-03"), "", "person=a 350/1000, person=b 287/1000")

	// A reset that comes between reading the ledger and restoring from it stands.
	readAt := n.Ledger.now()
	sums, err := n.sums(ctx, selection{budget: "default", span: period("2040-03")})
	w.check(err)
	w.now = w.now.Add(time.Millisecond)
	n.reset("a")
	_, err = n.restorer.restore(ctx, n.limiter, sums, readAt, nil)
	w.check(err)
	n.restore()
	n.wantLeft("a", 300, 1000)
}

func onlyLostCountsAreRaised(_ *testing.T, w *world) {
	n := w.start()
	n.spend("a", 100)
	for _, o := range []weir.Override{{Exempt: true}, {Limits: map[string]string{"default": "unlimited"}}} {
		p := w.policy
		o.Person = "a"
		p.Overrides = []weir.Override{o}
		w.check(n.limiter.SetPolicy(p))
		n.spend("a", 150)
		n.restore()
	}
	w.check(n.limiter.SetPolicy(w.policy))
	n.restore()
	n.wantLeft("a", 900)

	n = w.start()
	n.restore()
	n.wantLeft("a", 600)
}

func newBillingDayAtOnce(t *testing.T, w *world) {
	w.now = at("2040-01-20T12:00:00Z")
	n := w.start()
	n.restore()
	n.restorer.lastRound = time.Now().Add(time.Hour) // so that no slowness makes one due
	n.restorer.restUntil = n.restorer.lastRound
	n.spend("a", 1000)
	if n.restorer.due() {
		t.Fatal("a round is due with nothing changed")
	}

	w.policy.Overrides = []weir.Override{{Person: "a", MonthStarts: 14}}
	var err error
	n.limiter, err = n.limiter.WithPolicy(w.policy)
	w.check(err)
	if !n.restorer.due() {
		t.Fatal("no round is due after the override")
	}
	w.check(n.restorer.round(ctx))
	n.wantLeft("a", 0)
}

// The months start on the 31st, and New York's clocks go forward on 11 March 2040.
func billingDay(t *testing.T, w *world) {
	w.policy.Timezone, w.now = "America/New_York", at("2040-01-30T12:00:00-05:00")
	n := w.start()
	n.spend("a", 1)
	w.now = at("2040-02-10T12:00:00-05:00")
	n.spend("a", 20)
	w.policy.Overrides = []weir.Override{{Person: "a", MonthStarts: 31}}
	w.check(n.limiter.SetPolicy(w.policy))
	n.restore()
	n.wantLeft("a", 980)
	for _, turn := range []string{"2040-02-29T00:00:00-05:00", "2040-03-31T00:00:00-04:00", "2040-04-30T00:00:00-04:00"} {
		n.spend("a", 1000)
		d, _ := n.limiter.Decide(ctx, weir.Request{Person: "a"})
		if got := w.now.Add(d.RetryAfter); !got.Equal(at(turn)) {
			t.Fatalf("the month turns at %v, want %s", got, turn)
		}
		w.now = at(turn).Add(-time.Millisecond)
		w.check(n.Close())
		n = w.start()
		n.restore()
		n.wantLeft("a", 0)
		nearest, err := n.Rank(ctx, Question{Budget: "default", Span: PeriodAt(month, w.now.In(n.limiter.Zone()))})
		if err != nil || nearest.Top[0].Spent != 1000 {
			t.Fatalf("the nearest is %+v, %v", nearest, err)
		}
		w.now = at(turn)
		n.restore()
		n.wantLeft("a", 1000)
	}
	n.wantTotals("default", dates("2040-02-29", "2040-03-30"), "", "person=a 1000/1000")
}

func sweepsEveryPage(t *testing.T, w *world) {
	const keys = 2*keysPerPage + 1
	n := w.start()
	for i := range keys {
		n.spend(strconv.Itoa(i), 1)
	}
	w.check(n.Close())
	n = w.start()
	n.restore()
	n.restore() // which finds nothing lost, and stops after a page
	for i := range keys {
		w.check(n.limiter.Reset(ctx, weir.Principal{Person: strconv.Itoa(i)})) // as if the store had lost it
	}
	time.Sleep(2 * time.Millisecond)
	n.restore()
	if got := n.Stats().Restored; got != 2*keys {
		t.Errorf("%d were restored, want all %d twice", got, keys)
	}
}

func earlierTotals(t *testing.T, w *world) {
	w.policy, w.now = monthly("300/calendar day;1000/month"), at("2040-03-09T12:00:00Z")
	for _, row := range [][]any{
		{"2040-03", "person=a", 500, 900}, {"2040-03-08", "person=a", 300, 300}, {"2040-03-09", "person=a", 200, 300},
		{"2040-03", "person=b", 800, 900}, {"2040-03-01", "person=b", 800, 900},
	} {
		dbtest.Exec(t, w.db, `INSERT INTO weir_usage VALUES ('default', $1, $2, $3, $4, 9000000000000)`, row...)
	}
	dbtest.Exec(t, w.db, `INSERT INTO weir_audit VALUES (1, $1, 'admin', 'budgets.reset', '', 'person=b', '')`, at("2040-03-02T00:00:00Z").UnixMilli())
	n := w.start()
	n.restore()
	n.wantLeft("a", 100, 500)
	n.wantLeft("b", 300, 1000)
	n.spend("a", 5)
	n.wantTotals("default", period("2040-03"), "", "person=a 505/1000, person=b 800/900")
	n.wantTotals("default", period("2040-03-09"), "", "person=a 205/300")
	n.wantTotals("default", period("2040"), "", "person=a 505, person=b 800")
	n.wantTotals("default", dates("2040-03-02", "2040-03-31"), ByDay, "2040-03-08 person=a 300/1000, 2040-03-09 person=a 205/1000")
}

func TestTheReleasesDatabaseOpensWhole(t *testing.T) {
	data, err := os.ReadFile("../../../testdata/release/285e51a/weir.db")
	path := filepath.Join(t.TempDir(), "weir.db")
	w := &world{t: t}
	w.check(errors.Join(err, os.WriteFile(path, data, 0o600)))
	w.db = dbtest.Open(t, path)
	dbtest.Exec(t, w.db, `UPDATE weir_usage SET keep_to = 9000000000000`)
	type row struct {
		budget, period, key string
		used, quota         int64
	}
	stored, err := database.All(context.Background(), w.db, func(scan database.Scan, r *row) error { return scan(&r.budget, &r.period, &r.key, &r.used, &r.quota) },
		`SELECT budget, period, key, used, quota FROM weir_usage`)
	if err != nil || len(stored) < 2 {
		t.Fatal(stored, err)
	}
	n := w.start()
	for _, want := range stored {
		found := false
		for _, got := range n.all(want.budget, period(want.period), "") {
			found = found || got.Stored == want.key && got.Used == want.used && *got.Quota == want.quota
		}
		if !found {
			t.Errorf("the totals lack %+v", want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(encode([]*entry{{Budget: "b", Began: time.Now(), of: tallyKey{key: weir.Key{Person: "\x00"}}, latest: weir.Identity{Tier: "pro"}}}))
	f.Fuzz(func(t *testing.T, line []byte) {
		if e, err := decode(line); err == nil {
			readKey(e.Key, e.Caller)
			if strings.Contains(e.Budget+e.Key+e.Caller+e.Tokens.Model, "\x00") {
				t.Errorf("%q has what PostgreSQL rejects", line)
			}
		}
	})
}
