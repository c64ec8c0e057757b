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
	address := func(a string) []byte { return store.AppendPrincipal(nil, "", "", netip.MustParseAddr(a)) }
	queries := []*store.Query{
		storetest.Charge(store.AppendPrincipal(nil, "acme", "u1", netip.Addr{}), 3,
			storetest.Budget("read", storetest.Rule(algorithm.Counter, 10, minute), storetest.Rule(algorithm.Counter, 100, hour)),
			storetest.Trial("read", storetest.Rule(algorithm.Fixed, 10, hour))),
		storetest.Charge(address("203.0.113.7"), 2, storetest.Budget("login", storetest.Rule(algorithm.Log, 5, hour))),
		storetest.Charge(address("2001:db8::"), 4, storetest.Budget("write", storetest.Rule(algorithm.Bucket, 10, hour))),
	}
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
		short := storetest.Budget(name, storetest.Rule(kind, 4, hour))
		both := short.With(short.Rules[0], storetest.Rule(kind, 3, 24*hour))
		together(8, func(i int) {
			who, model, ends := person(fmt.Sprint(long, i)), new(storetest.Model), int64(0)
			for n, b := range []*store.Budget{short, both, both, short, short, both} {
				q := storetest.Charge(who, 1, b)
				q.Peek = n == i
				err := s.Backend().Decide(t.Context(), q)
				if got, want := q.Items[0].Verdict, model.Expected(q)[0]; err != nil || got != want {
					t.Errorf("%s on Redis's clock: got %+v, %v; want %+v", name, got, err, want)
					return
				}
				ends = q.Now
			}
			// The usage is over when the whole daily count fits again.
			ends += model.Verdict(both.With(both.Rules[1]), string(who), 3, algorithm.Event{Now: ends}, false).Reset
			most := ends + second + minute // a loaded machine can stall the script
			if kind == algorithm.Counter {
				most += 24 * hour // its weight rounds down to 0 before the window is out
			}
			key, _ := s.Key(who, both)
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
	q := storetest.Charge(person(""), 3, storetest.Budget("log", storetest.Rule(algorithm.Log, 10, second)))
	var model storetest.Model
	ask(t, s, q)
	model.Expected(q)
	key, _ := s.Key(q.Keys, q.Items[0].Budget)
	entry := []byte(do(t, server, "lindex", key+"/1000", 0).(string))
	copy(entry[6:13], binary.LittleEndian.AppendUint64(nil, 1<<53-4))
	do(t, server, "lset", key+"/1000", 0, entry)
	for i := range 20 {
		clock.Add(int64(i%3) * 150)
		if got, want := ask(t, s, q), model.Expected(q)[0]; got != want {
			t.Fatalf("step %d: got %+v, want %+v", i, got, want)
		}
	}
}

func TestLogWhoseListWasEvictedStartsAfresh(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	s := open(t, server.URL(), redisstore.Options{})
	q := storetest.Charge(person(""), 3, storetest.Budget("log", storetest.Rule(algorithm.Log, 10, hour)))
	key, _ := s.Key(q.Keys, q.Items[0].Budget)
	for _, evicted := range []string{key + "/3600000", key, key + "/3600000"} {
		for _, want := range []int64{7, 4} {
			if got := ask(t, s, q).Remaining; got != want {
				t.Errorf("%d remain, want %d", got, want)
			}
		}
		do(t, server, "del", evicted)
	}
}
