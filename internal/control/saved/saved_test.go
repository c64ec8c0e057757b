//go:build unix

package saved

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/engine/memstore"
	"github.com/weir/weir/internal/engine/stores"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/testenv/pgtest"
)

func TestSaved(t *testing.T) {
	dbtest.Suite{Both: map[string]func(*testing.T, string){
		"restarts change no decision": restartsChangeNothing,
		"each node has its own":       eachNodeHasItsOwn,
		"a ticket outlives a restart": ticketOutlivesARestart,
		"damage is a warning":         damageIsAWarning,
	}}.Run(t)
}

type node struct {
	*weir.Limiter
	*Saver
	tb  testing.TB
	log *bytes.Buffer
}

func start(tb testing.TB, db *database.DB, name string, opts weir.Options) node {
	memory := stores.Open(nil, stores.Options{Principals: opts.MaxPrincipals, Now: opts.Now})
	opts.Store = memory
	l, err := weir.New(opts)
	if err != nil {
		tb.Fatal(err)
	}
	log := new(bytes.Buffer)
	return node{l, Restore(tb.Context(), db, name, memory.Memory(), slog.New(slog.NewTextHandler(log, nil))), tb, log}
}

func (n node) check(err error) {
	n.tb.Helper()
	if err != nil {
		n.tb.Fatal(err)
	}
}

func (n node) spend(person string) int {
	d, err := n.Decide(n.tb.Context(), weir.Request{Person: person})
	n.check(err)
	return d.Remaining
}

// One limiter runs throughout. The other stops, crashes after saving and changes its size.
func restartsChangeNothing(t *testing.T, name string) {
	db, clock, random := dbtest.Open(t, name), new(storetest.Clock), rand.New(rand.NewPCG(1, 2))
	clock.Store(storetest.Start)
	opts := weir.Options{Now: clock.Now, Policy: weir.Policy{
		Categories: map[string]weir.Category{}, Budgets: map[string]weir.Budget{"all": {Per: []string{"everyone"}, Limit: "1000000/year"}},
	}}
	var categories []string
	for a := range storetest.Kinds {
		categories = append(categories, a)
		opts.Policy.Categories[a] = weir.Category{Algorithm: weir.Algorithm(a), Limit: "3/minute;6/hour;20/day;30/month", Tiers: map[string]string{"pro": "9/2 hours"}}
	}
	slices.Sort(categories)
	steady, _ := weir.New(opts)
	n := start(t, db, "a", opts)
	for step := range 3000 {
		clock.Add(random.Int64N(30_000))
		r := weir.Request{Person: strconv.Itoa(random.IntN(3)), Category: categories[random.IntN(4)], Tier: []string{"", "", "pro"}[random.IntN(3)]}
		switch random.IntN(200) {
		case 0:
			n.check(errors.Join(n.ResetBudget(t.Context(), r.Category, r), steady.ResetBudget(t.Context(), r.Category, r)))
		case 1, 2, 3, 4:
			n.check(n.Save(t.Context()))
		case 5, 6, 7:
			n.check([]func(context.Context) error{n.Save, n.Save, n.Stop}[random.IntN(3)](t.Context()))
			opts.MaxPrincipals = []int{0, 4096, 0}[random.IntN(3)]
			if n = start(t, db, "a", opts); strings.Contains(n.log.String(), "WARN") {
				t.Fatal(n.log)
			}
		}
		got, _ := n.Decide(t.Context(), r)
		want, _ := steady.Decide(t.Context(), r)
		if got.Allowed != want.Allowed || got.Remaining != want.Remaining || got.Reset != want.Reset {
			t.Fatalf("step %d, %+v:\ngot  %+v\nwant %+v", step, r, got, want)
		}
	}
	var runs int
	if n.check(db.Each(t.Context(), database.Into(&runs), `SELECT COUNT(DISTINCT id) FROM weir_saved_parts`)); runs != 1 {
		t.Errorf("the database has %d runs, want the latest alone", runs)
	}
}

var daily = weir.Options{Limit: "10/300 days"}

func eachNodeHasItsOwn(t *testing.T, name string) {
	db := dbtest.Open(t, name)
	a, b := start(t, db, "a", daily), start(t, db, "b", daily)
	a.spend("u1")
	b.spend("u1")
	b.spend("u1")
	a.check(errors.Join(a.Save(t.Context()), b.Save(t.Context())))

	// A second node of one name takes the first's for a crashed one's.
	twin := start(t, db, "a", daily)
	a.check(twin.Save(t.Context()))
	time.Sleep(2 * time.Millisecond)
	a.spend("u2")
	a.check(a.Save(t.Context()))
	got := fmt.Sprint(twin.spend("u1"), start(t, db, "b", daily).spend("u1"), start(t, db, "a", daily).spend("u1"), start(t, db, "a", daily).spend("u2"))
	if got != "8 7 8 8" {
		t.Errorf("got %s, want 8 7 8 8", got)
	}
}

func damageIsAWarning(t *testing.T, name string) {
	db := dbtest.Open(t, name)
	for _, damage := range []string{
		`UPDATE weir_saved_parts SET data = substr(data, 1, 40)`, `UPDATE weir_saved_parts SET data = substr(data, 2)`, `DELETE FROM weir_saved_parts`,
	} {
		n := start(t, db, "a", daily)
		n.spend("u1")
		n.check(n.Stop(t.Context()))
		dbtest.Exec(t, db, damage)
		if n = start(t, db, "a", daily); n.spend("u1") != 9 || !strings.Contains(n.log.String(), "could not be restored") {
			t.Errorf("after %s, the log says %q", damage, n.log)
		}
		n.check(n.Save(t.Context()))
		if n = start(t, db, "a", daily); n.spend("u1") != 8 {
			t.Errorf("after %s, saving does not mend it: %s", damage, n.log)
		}
	}
}

// A part as version 1 has it: u1 has spent 1 of daily, at storetest.Start.
const firstVersion = `
AXrRQdvWAQAAAAAAAA3/jQIBAv+OAAH/gAAAR38DAQL/gAABBQEGU2VjcmV0Af+CAAEFQ291bnQBBAABCU1vc3RDZWxscwEEAAEFTWFya3MB/4oAAQdFbnRy
aWVzAf+MAAAAGf+BAQEBCVsyXXVpbnQ2NAH/ggABBgEEAAAj/4kCAQEUW11tZW1zdG9yZS5TYXZlZE1hcmsB/4oAAf+EAABC/4MDAQEJU2F2ZWRNYXJrAf+E
AAEEAQdBY2NvdW50AQwAAQRUaWVyAQwAAQRSdWxlAf+GAAEGTGltaXRzAf+IAAAAQv+FAwEBCVNhdmVkUnVsZQH/hgABBAEES2luZAEGAAEFQ291bnQBBAAB
CENhcGFjaXR5AQQAAQZQZXJpb2QBBAAAACP/hwIBARRbXW1lbXN0b3JlLlNhdmVkUnVsZQH/iAAB/4YAABX/iwIBAQdbXWludDY0Af+MAAEEAAD/gP+OAAIB
AvjlMzLfUqQBOPgpZOQmISLSXQABAvicHPxmF9SPvfj6gtz0YYQnngECAQIBAQERZGVmYXVsdCBwcmluY2lwYWwCAQEBFAEUAfsMEeegAAABAQEBARQBFAH7
DBHnoAAAAAEJFBT4Azw9kjnkLSICAPoDNMGGgAACAAAA`

func TestFirstVersionIsRead(t *testing.T) {
	clock, opts := new(storetest.Clock), daily
	clock.Store(storetest.Start)
	opts.Now = clock.Now
	data, _ := base64.StdEncoding.DecodeString(firstVersion)
	db := dbtest.Open(t, database.Memory)
	dbtest.Exec(t, db, `INSERT INTO weir_saved VALUES ('1', 'a', 1, 0)`)
	dbtest.Exec(t, db, `INSERT INTO weir_saved_parts VALUES ('1', 1, $1)`, data)
	n := start(t, db, "a", opts)
	if left := n.spend("u1"); left != 8 {
		t.Errorf("%d remain, want 8: %s", left, n.log)
	}
}

// Whatever numbers a snapshot has, restoring it leaves a store that can decide.
func FuzzRestore(f *testing.F) {
	f.Add([]byte{0, 9, 9, 2, 0, 1, 1, 0, 1, 5, 5, 1, 1, 1, 0, 0})
	f.Fuzz(func(t *testing.T, numbers []byte) {
		rules := []memstore.SavedRule{{Kind: 3, Count: 5, Capacity: 5, Period: 1000}, {Kind: 4, Count: 5, Capacity: 5, Period: 1000}}
		in := &memstore.Snapshot{Count: 1, Marks: []memstore.SavedMark{{Rule: rules[0], Limits: rules[:1]}, {Rule: rules[1], Limits: rules[1:]}}}
		for _, n := range numbers {
			in.Entries = append(in.Entries, int64(int8(n)))
		}
		memory := stores.Open(nil, stores.Options{Principals: 1, Now: func() time.Time { return time.UnixMilli(50) }})
		store := memory.Local
		_ = store.Load(in) // either is fine
		store.Snapshot(memstore.All)
		l, _ := weir.New(weir.Options{Limit: "5/hour", Store: memory})
		if d, err := l.Decide(t.Context(), weir.Request{Person: "u1"}); !d.Allowed {
			t.Fatal(d, err)
		}
	})
}

func BenchmarkAMillionPrincipals(b *testing.B) {
	for kind, name := range map[string]string{"SQLite": b.TempDir() + "/weir.db", "PostgreSQL": pgtest.Start(b).Database()} {
		db, opts := dbtest.Open(b, name), weir.Options{Limit: "100/hour;1000/day"}
		n := start(b, db, "a", opts)
		for i := range 1_000_000 {
			n.spend(strconv.Itoa(i))
		}
		b.Run(kind+"/save", func(b *testing.B) {
			for b.Loop() {
				n.check(n.Stop(b.Context()))
			}
			b.ReportMetric(float64(n.snapshotBytes)/1e6, "MB")
		})
		b.Run(kind+"/restore", func(b *testing.B) {
			for b.Loop() {
				if held := start(b, db, "a", opts).Stats().Principals; held != 1_000_000 {
					b.Fatal(held, " were restored")
				}
			}
		})
	}
}

func ticketOutlivesARestart(t *testing.T, name string) {
	db := dbtest.Open(t, name)
	opts := weir.Options{Policy: weir.Policy{Budgets: map[string]weir.Budget{"b": {Limit: "100000/month;1 in flight", Settle: &weir.Settle{Reserve: new(500)}}}}}
	n := start(t, db, "a", opts)
	for i, crash := range []bool{false, true} {
		_, pending, _ := n.Begin(t.Context(), weir.Request{Person: "u1"})
		ticket, err := pending.Ticket(t.Context(), "a")
		n.check(err)
		if crash {
			n.check(n.Save(t.Context()))
		} else {
			n.check(n.Stop(t.Context()))
		}
		n = start(t, db, "a", opts)
		pending, _ = n.Resume(ticket)
		pending.SetCost(20_000)
		n.check(pending.Finish(t.Context(), 200))
		usage, _ := n.Usage(t.Context(), weir.Principal{Person: "u1"}, "")
		if want := 100_000 - (i+1)*20_000; usage[0].Remaining != want || usage[1].Remaining != 1 {
			t.Errorf("after a crash (%t): %+v, want %d to remain", crash, usage, want)
		}
	}
}
