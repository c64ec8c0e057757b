//go:build unix

package ledger

import (
	"errors"
	"log/slog"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

func onRedis(t *testing.T, url string, db *database.DB) (*world, *redisstore.Store) {
	shared, err := redisstore.Open(url, redisstore.Options{Logger: slog.New(slog.DiscardHandler)})
	w := &world{t: t, db: db, folder: t.TempDir(), shared: shared, policy: monthly("500/calendar day;1000/month")}
	w.check(err)
	t.Cleanup(func() { _ = shared.Close() })
	return w, shared
}

// eventuallyLeft restores until a person has so much left of the month.
func (n *node) eventuallyLeft(t *testing.T, person string, want int) {
	t.Helper()
	testenv.Eventually(t, person+" to have "+strconv.Itoa(want)+" left", func() bool {
		n.restore()
		usage, err := n.limiter.Usage(ctx, weir.Principal{Person: person}, "")
		return err == nil && usage[1].Remaining == want
	})
}

func TestRedisIsRestored(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *redistest.Server{
		"single": func(t testing.TB) *redistest.Server { return redistest.Single(t) }, "with slots": redistest.Slotted,
	} {
		t.Run(name, func(t *testing.T) {
			server := start(t)
			w, _ := onRedis(t, server.URL(), dbtest.Open(t, database.Memory))
			n := w.start()
			for i := range 20 {
				n.spend(strconv.Itoa(i), i)
			}
			n.eventuallyLeft(t, "19", 981)
			w.check(server.Client().FlushAll(ctx).Err())
			n.spend("19", 2)
			n.eventuallyLeft(t, "19", 979)
			n.wantLeft("7", 493, 993)
			n.spend("7", 1)
			n.eventuallyLeft(t, "7", 992)
			for _, key := range server.Client().Keys(ctx, "*quota*").Val() {
				if ttl := server.Client().PTTL(ctx, key).Val(); ttl <= 0 || ttl > 32*24*time.Hour {
					t.Errorf("%s lasts %v", key, ttl)
				}
			}
		})
	}
}

// One node is cut off from Redis, and another sees in the ledger what it has served meanwhile.
func TestABacklogAndTheLedgerDoNotBothCount(t *testing.T) {
	t.Parallel()
	server, db := redistest.Single(t), dbtest.Open(t, database.Memory)
	acl := func(rule string) error {
		return server.Client().Do(ctx, "acl", "setuser", "cut", "on", ">cut", "~*", rule).Err()
	}
	w, _ := onRedis(t, server.URL(), db)
	w.check(acl("+@all"))
	apart, shared := onRedis(t, "redis://cut:cut@"+server.Addr, db)
	n, cut := w.start(), apart.start()
	cut.spend("a", 100)
	n.eventuallyLeft(t, "a", 900)
	w.check(acl("-@scripting"))
	cut.spend("a", 50)
	w.check(cut.Flush(ctx))
	n.eventuallyLeft(t, "a", 850)

	// A node that starts now has never heard from Redis, and goes by the ledger.
	late := apart.start()
	late.restore()
	if d, _ := late.limiter.Peek(ctx, weir.Request{Person: "a"}); !d.Fallback || d.Remaining != 350 {
		t.Errorf("without Redis: %+v", d)
	}

	w.check(acl("+@all"))
	testenv.Eventually(t, "the backlog to be paid", func() bool { return shared.Stats().Available && cut.limiter.Stats().Backlog == 0 })
	n.wantLeft("a", 350, 850)
}

func TestNodesFindOutThatTheyHavePartEach(t *testing.T) {
	t.Parallel()
	server := redistest.Single(t)
	var nodes []*node
	for _, name := range []string{"one.db", "other.db"} {
		w, _ := onRedis(t, server.URL(), dbtest.Open(t, filepath.Join(t.TempDir(), name)))
		nodes = append(nodes, w.start())
	}
	one, other := nodes[0], nodes[1]
	one.spend("a", 40)
	one.restore()
	one.check(one.CheckWhole(ctx, "default", thisMonth()))

	other.reset("a")
	other.restore()
	one.restore()
	one.wantLeft("a", 500, 1000)
	one.check(server.Client().FlushAll(ctx).Err())
	for _, n := range nodes {
		if _, partial := errors.AsType[*PartialError](n.CheckWhole(ctx, "default", thisMonth())); !partial {
			t.Error("a node takes its part for the whole")
		}
		n.check(n.CheckWhole(ctx, "default", period("2020-01")))
		n.wantLog("shares this Redis but not this database")
	}
}
