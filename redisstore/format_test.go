//go:build unix

package redisstore_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

// Nodes of different releases share one Redis. If this test has to change, so
// does the version in the keys.
func TestStoredFormat(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	s := open(t, server.URL(), redisstore.Options{Prefix: "api"})
	clock := newClock(s)
	budget := func(category string, trial bool, rules ...algorithm.Rule) *store.Budget {
		return &store.Budget{Category: category, Trial: trial, Rules: rules}
	}
	queries := []store.Query{{
		Principal: store.Principal{Application: "acme", Person: "u1"}, Cost: 3,
		Live:  budget("read", false, storetest.Rule(algorithm.Counter, 10, minute), storetest.Rule(algorithm.Counter, 100, hour)),
		Trial: budget("read", true, storetest.Rule(algorithm.Fixed, 10, hour)),
	}, {
		Principal: store.Principal{Address: netip.MustParseAddr("203.0.113.7")}, Cost: 2,
		Live: budget("login", false, storetest.Rule(algorithm.Log, 5, hour)),
	}, {
		Principal: store.Principal{Address: netip.MustParseAddr("2001:db8::")}, Cost: 4,
		Live: budget("write", false, storetest.Rule(algorithm.Bucket, 10, hour)),
	}}
	for _, at := range []int64{7, minute + 9} {
		clock.Store(storetest.Start + at)
		for _, q := range queries {
			ask(t, s, q)
		}
	}

	// Fields are little-endian. A cell is period*8+kind, a time, used, part and a
	// bucket's rate. A log's entry is a time, the running total and its own cost.
	want := map[string]string{
		"api:v1:{xw92B0hMdfGWKwlquDC0SA}:read":          "0153070000 60b23f979c01 03000000 03000000  0174b70100 00c83e979c01 06000000 00000000",
		"api:v1:{xw92B0hMdfGWKwlquDC0SA}:read/trial":    "0274b70100 07c83e979c01 06000000 00000000",
		"api:v1:{iVP-k-EQJkxCPaYgcrCRbg}:login":         "0374b70100 69b23f979c01 01000000 00000000",
		"api:v1:{iVP-k-EQJkxCPaYgcrCRbg}:login/3600000": "07c83e979c01 02000000000000 02000000  69b23f979c01 04000000000000 02000000",
		"api:v1:{bf67kaKdmfNpWFOju8Ubbw}:write":         "0474b70100 69b23f979c01 07000000 acc62d0000 0a000000",
	}
	got := map[string]string{}
	for _, key := range keys(t, server, "*") {
		switch {
		case strings.HasSuffix(key, ":/probe"):
		case do(t, server, "type", key) == "list":
			got[key] = hex.EncodeToString([]byte(strings.Join(server.Client().LRange(t.Context(), key, 0, -1).Val(), "")))
		default:
			got[key] = hex.EncodeToString([]byte(do(t, server, "get", key).(string)))
		}
	}
	if !maps.EqualFunc(got, want, func(got, want string) bool { return got == strings.ReplaceAll(want, " ", "") }) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestEveryKeyExpiresASecondAfterItsUsage(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	s := open(t, server.URL(), redisstore.Options{})
	long := strings.Repeat("x", 10_000)
	for name, kind := range storetest.Kinds {
		// A principal moves to longer limits and back, with refusals and peeks.
		short := &store.Budget{Category: name, Rules: []algorithm.Rule{storetest.Rule(kind, 4, hour)}}
		both := &store.Budget{Category: name, Rules: []algorithm.Rule{short.Rules[0], storetest.Rule(kind, 3, 24*hour)}}
		together(8, func(i int) {
			q := store.Query{Principal: person(fmt.Sprint(long, i)), Cost: 1}
			model, ends := new(storetest.Model), int64(0)
			for n, b := range []*store.Budget{short, both, both, short, short, both} {
				q.Live, q.Peek = b, n == i
				a, err := store.Unwrap(s).Decide(t.Context(), q)
				if want := model.Decide(q, a.Time); err != nil || a.Live != want.Live {
					t.Errorf("%s on Redis's clock: got %+v, %v; want %+v", name, a.Live, err, want.Live)
					return
				}
				ends = a.Time
			}
			// The usage is over when the whole daily count fits again.
			q.Live, q.Cost, q.Peek = &store.Budget{Category: name, Rules: both.Rules[1:]}, 3, true
			ends += model.Decide(q, ends).Live.Reset
			most := ends + second + minute // a loaded machine can stall the script
			if kind == algorithm.Counter {
				most += 24 * hour // its weight rounds down to 0 before the window is out
			}
			key, _ := s.Key(q.Principal, both)
			lasting := []string{key}
			if kind == algorithm.Log {
				lasting = append(lasting, key+"/86400000")
			}
			for _, key := range lasting {
				at, err := server.Client().Do(t.Context(), "pexpiretime", key).Int64()
				if err != nil || at < ends+second/2 || at > most {
					t.Errorf("%s expires %d ms after its usage (%v)", key, at-ends, err)
				}
			}
		})
	}
	all := keys(t, server, "*")
	if len(all) < 8*6 {
		t.Errorf("there are %d keys, want 8 principals' 4 states and 2 lists", len(all))
	}
	for _, key := range all {
		if do(t, server, "pttl", key) == int64(-1) || len(key) > 100 {
			t.Errorf("%.200s is too long, or never expires", key)
		}
	}
}

// At the largest count a second, a log's running total outgrows a double in 104
// days. This one starts just short of that.
func TestLogsRunningTotalWraps(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	s := open(t, server.URL(), redisstore.Options{})
	clock := newClock(s)
	q := store.Query{Live: &store.Budget{Category: "log", Rules: []algorithm.Rule{storetest.Rule(algorithm.Log, 10, second)}}, Cost: 3}
	var model storetest.Model
	model.Decide(q, ask(t, s, q).Time)
	key, _ := s.Key(q.Principal, q.Live)
	entry := []byte(do(t, server, "lindex", key+"/1000", 0).(string))
	copy(entry[6:13], binary.LittleEndian.AppendUint64(nil, 1<<53-4))
	do(t, server, "lset", key+"/1000", 0, entry)
	for i := range 20 {
		if want, got := model.Decide(q, clock.Add(int64(i%3)*150)).Live, ask(t, s, q).Live; got != want {
			t.Fatalf("step %d: got %+v, want %+v", i, got, want)
		}
	}
}

func TestLogWhoseListWasEvictedStartsAfresh(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	s := open(t, server.URL(), redisstore.Options{})
	q := store.Query{Live: &store.Budget{Category: "log", Rules: []algorithm.Rule{storetest.Rule(algorithm.Log, 10, hour)}}, Cost: 3}
	key, _ := s.Key(q.Principal, q.Live)
	for _, evicted := range []string{key + "/3600000", key, key + "/3600000"} {
		for _, want := range []int64{7, 4} {
			if got := ask(t, s, q).Live.Remaining; got != want {
				t.Errorf("%d remain, want %d", got, want)
			}
		}
		do(t, server, "del", evicted)
	}
}
