//go:build unix

package registry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/testenv/pgtest"
)

// follow runs Follow until the test ends, or stop is called.
func (f fixture) follow() (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Follow(ctx) })
	stop = func() { cancel(); running.Wait() }
	f.Cleanup(stop)
	return stop
}

// followerSeesEachKind checks the promise of 2 seconds without a stopwatch: one
// look finds each change, and Follow looks at least once a second.
func followerSeesEachKind(f fixture) {
	ctx, follower := f.Context(), f.another()
	var k Key
	sees := func(tier, holder string) {
		f.Helper()
		follower.refresh(ctx)
		f.equal("tier and holder", []string{follower.Tier("a"), follower.KeyHolder(k.Key)}, []string{tier, holder})
	}
	f.put(Edit{ID: "a", Owner: new("u1"), Tier: new("partner")})
	sees("partner", "")
	f.is("ask", f.ask("a", "u1", ""), nil)
	must(f.Approve(ctx, admin, "a", "verified"))
	sees("verified", "")
	k = must(f.IssueKey(ctx, admin, "a", ""))
	sees("verified", "a")
	must(f.Revoke(ctx, admin, "a", "verified"))
	sees("partner", "a")
	f.is("revoke", f.RevokeKey(ctx, admin, "a", k.ID), nil)
	sees("partner", "")
	k = must(f.IssueKey(ctx, admin, "a", ""))
	sees("partner", "a")
	f.is("delete", f.Delete(ctx, admin, "a"), nil)
	sees("", "")

	f.equal("Follow looks too seldom", followInterval > time.Second, false)
	follower.follow()
	f.put(Edit{ID: "a", Tier: new("partner")})
	testenv.Eventually(f, "Follow to see a change", func() bool { return follower.Tier("a") == "partner" })
}

func followerMissesNothing(f fixture) {
	ctx, follower, nodes := f.Context(), f.another(), []fixture{f, f.another(), f.another()}
	// A deletion reloads everything, which would hide what had been missed.
	for round, deletes := range []bool{false, true} {
		var writers, reader sync.WaitGroup
		for w, node := range nodes {
			writers.Go(func() {
				random := rand.New(rand.NewPCG(uint64(round), uint64(w)))
				for i := range 15 {
					id := fmt.Sprint(round, "-", w, "-", i)
					node.put(Edit{ID: id, Tier: &id}, Edit{ID: "shared", Tier: &id})
					k := must(node.IssueKey(ctx, admin, id, ""))
					f.equal("a node's own change", []string{node.Tier(id), node.KeyHolder(k.Key)}, []string{id, id})
					if n := random.IntN(3); n == 0 {
						f.is("revoke", node.RevokeKey(ctx, admin, id, k.ID), nil)
					} else if n == 1 && deletes {
						f.is("delete", node.Delete(ctx, admin, id), nil)
					}
				}
			})
		}
		writing, done := context.WithCancel(ctx)
		reader.Go(func() {
			for ; writing.Err() == nil; time.Sleep(time.Millisecond) {
				follower.refresh(ctx)
			}
		})
		writers.Wait()
		done()
		reader.Wait()

		want := f.another().snapshot.Load()
		f.equal("tiers, keys and entries", []int{len(want.tiers), len(want.holders), int(want.revision)},
			[]int{f.count("weir_applications"), f.count("weir_keys WHERE revoked_at = 0"), f.count("weir_audit")})
		for _, node := range append(nodes, follower) {
			node.refresh(ctx)
			f.equal("snapshot", node.snapshot.Load(), want)
		}
	}
}

func restoredBackup(f fixture) {
	f.put(Edit{ID: "a", Tier: new("partner")}, Edit{ID: "b", Tier: new("partner")})
	dbtest.Exec(f, f.db, `DELETE FROM weir_applications WHERE id = 'b'; DELETE FROM weir_audit WHERE id = 2; UPDATE weir_state SET revision = 1`)
	f.refresh(f.Context())
	f.equal("tiers", []string{f.Tier("a"), f.Tier("b")}, []string{"partner", ""})
}

func outage(t *testing.T, server *pgtest.Server) {
	f := open(t, server.Database())
	f.put(Edit{ID: "a", Tier: new("partner")})
	k := must(f.IssueKey(t.Context(), admin, "a", ""))
	var log strings.Builder
	f.log = slog.New(slog.NewTextHandler(&log, nil))
	stop := f.follow()

	server.Stop()
	testenv.Eventually(t, "the outage to be seen", func() bool { return !f.Available() })
	f.refresh(t.Context())
	f.equal("while down", []any{f.Tier("a"), f.KeyHolder(k.Key), f.Loaded()}, []any{"partner", "a", true})
	for _, err := range []error{errOf(f.Application(t.Context(), "a")), errOf(f.Put(t.Context(), admin, Edit{ID: "a", Tier: new("lost")}))} {
		if _, callers := errors.AsType[fault](err); err == nil || callers {
			t.Errorf("got %v, want the database's error", err)
		}
	}
	late := f.another()
	late.follow()
	f.equal("started while down", []any{late.Tier("a"), late.Loaded(), late.Available()}, []any{"", false, false})

	server.Restart()
	f.another().put(Edit{ID: "b", Tier: new("verified")})
	for _, node := range []fixture{f, late} {
		testenv.Eventually(t, "a node to catch up", func() bool { return node.Available() && node.Tier("b") == "verified" })
		f.equal("afterwards", []string{node.Tier("a"), node.KeyHolder(k.Key)}, []string{"partner", "a"})
	}
	stop()
	f.equal("lines logged", []int{strings.Count(log.String(), "database unavailable"), strings.Count(log.String(), "database available")}, []int{1, 1})
}
