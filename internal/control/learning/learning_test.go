package learning

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv/dbtest"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func request(l *Learner, person string, address netip.Addr, at time.Time) {
	d := weir.Decision{Allowed: true, Outcome: weir.Allowed, Category: "default", Cost: 1, Principal: weir.Principal{Person: person}}
	l.Record(&weir.Record{Time: at, Decision: d, Request: weir.Request{Address: address}}, 64)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stored(t testing.TB, db *database.DB) (rows, bytes int) {
	t.Helper()
	check(t, db.Each(t.Context(), database.Into(&rows, &bytes), `SELECT COUNT(*), COALESCE(SUM(LENGTH(data)), 0) FROM weir_demand`))
	return rows, bytes
}

func TestOnEachDatabase(t *testing.T) {
	dbtest.Suite{Both: map[string]func(*testing.T, string){"a key's peak is the fleet's": testAFleetsPeak}}.Run(t)
}

func testAFleetsPeak(t *testing.T, address string) {
	db := dbtest.Open(t, address)
	log := slog.New(slog.DiscardHandler)
	nodes := []*Learner{New(db, log), New(db, log), New(db, log)}
	for i := range 300 { // in the half minute on either side of an hour's turn
		request(nodes[i%3], "u", netip.Addr{}, noon.Add(time.Duration(i-150)*190*time.Millisecond))
	}
	file, err := config.FromLimit("60/minute", "", 0)
	check(t, err)
	limiter, err := weir.New(weir.Options{Policy: file.Policy})
	check(t, err)
	for _, step := range []struct {
		after time.Duration
		rows  int
	}{{0, 6}, {2 * time.Minute, 4}, {2 * time.Hour, 2}} {
		var tidying sync.WaitGroup
		for _, node := range nodes {
			check(t, node.Write(t.Context()))
		}
		for _, node := range nodes {
			tidying.Go(func() {
				if err := node.Tidy(t.Context(), noon.Add(step.after)); err != nil {
					t.Error(err)
				}
			})
		}
		tidying.Wait()
		found, err := New(db, log).Calibrate(t.Context(), file, limiter, 0)
		check(t, err)
		if rows, _ := stored(t, db); rows != step.rows || found.Requests != 300 || found.Categories["default"].Peak.Minute != 300 {
			t.Errorf("after %v, %d rows have %d requests and the peak %+v", step.after, rows, found.Requests, found.Categories["default"].Peak)
		}
	}
	check(t, nodes[0].Tidy(t.Context(), noon.Add(keep+time.Hour)))
	if rows, _ := stored(t, db); rows != 0 {
		t.Errorf("%d rows have outlasted their time", rows)
	}
}

func TestAMillionPrincipalsTakeBoundedRoom(t *testing.T) {
	db := dbtest.Open(t, t.TempDir()+"/weir.db")
	l, random := New(db, slog.New(slog.DiscardHandler)), rand.New(rand.NewPCG(1, 26))
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, most := heap(), 0
	for i := range 1_200_000 {
		person := random.Uint64()
		if i%6 == 0 {
			person %= 500
		}
		address := netip.AddrFrom4([4]byte{10, byte(person >> 16), byte(person >> 8), byte(person)})
		request(l, strconv.FormatUint(person, 36), address, noon.Add(time.Duration(i)*2900*time.Microsecond))
		if i%100_000 == 99_999 {
			most = max(most, heap()-before)
			check(t, l.Write(t.Context()))
		}
	}
	check(t, l.Tidy(t.Context(), noon.Add(2*time.Hour)))
	rows, bytes := stored(t, db)
	t.Logf("%d MiB in memory, and %d MB for a week of such hours", most>>20, 168*bytes/1e6)
	if most > 32<<20 || rows != 1 || 168*bytes > 200e6 {
		t.Errorf("%d bytes in memory, and %d in %d rows", most, bytes, rows)
	}
}
