//go:build unix

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

// sendMany makes numbered calls, eight at a time. All must pass.
func sendMany(t *testing.T, calls int, call func(i int) answer) {
	const callers = 8
	var sending sync.WaitGroup
	for first := range callers {
		sending.Go(func() {
			for i := first; i < calls; i += callers {
				if a := call(i); a.status != http.StatusOK {
					t.Errorf("call %d: %v", i, a)
					return
				}
			}
		})
	}
	sending.Wait()
}

// awaitSaved waits until the ledger has nothing in memory alone.
func (g *gateway) awaitSaved() {
	g.t.Helper()
	testenv.Eventually(g.t, "the ledger to be saved", func() bool { return g.metric("weir_ledger_unsaved") == 0 })
}

func (g *gateway) kill() {
	g.Signal(syscall.SIGKILL)
	_ = g.Wait() // it reports the signal
}

func (g *gateway) stopWithStatus(want int) {
	g.t.Helper()
	g.Signal(syscall.SIGTERM)
	err := g.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != want {
		g.t.Errorf("weir serve ended with %v, want status %d", err, want)
	}
}

// unwritableFolder returns a path below a file, where not even root can make a folder.
func unwritableFolder(t *testing.T) string {
	return filepath.Join(writeFile(t, filepath.Join(t.TempDir(), "file"), ""), "ledger")
}

func TestLedgerOutlastsItsNode(t *testing.T) {
	onEachDatabase(t, map[string]func(*testing.T, *billedAPI){
		"many new keys, then SIGTERM": ledgerKeepsManyNewKeys,
		"kill -9 under load":          ledgerKeepsWhatWasSavedBeforeAKill,
		"a folder that takes nothing": ledgerGoesPastAnUnwritableFolder,
	})
}

func ledgerKeepsManyNewKeys(t *testing.T, b *billedAPI) {
	g := b.start()
	sendMany(t, 5500, func(i int) answer { return g.callAs(fmt.Sprint("org", i)) }) // more than a transaction adds
	g.stop()
	b.awaitExactLedger(b.start())
}

func ledgerKeepsWhatWasSavedBeforeAKill(t *testing.T, b *billedAPI) {
	g := b.start()
	g.serve(200, "acme", "X-Plan", "pro")
	g.awaitSaved()
	g.serve(1, "acme", "X-Plan", "pro")
	g.awaitSaved() // so the save before this one has ended
	var load sync.WaitGroup
	for range 4 {
		load.Go(func() {
			for status := http.StatusOK; status == http.StatusOK; {
				status = g.callAs("busy", "X-Plan", "pro").status
			}
		})
	}
	testenv.Eventually(t, "load", func() bool { return b.servedSoFar()["busy"] > 200 })
	g.kill()
	load.Wait()
	g.upstream.Close() // which waits for what it is serving

	g = b.start()
	billed, served := g.billed(), b.servedSoFar()
	if billed["acme"] < 200 || billed["acme"] > served["acme"] || billed["busy"] > served["busy"] {
		t.Errorf("the ledger has %v, and the upstream served %v", billed, served)
	}
	g.awaitLeft(5000000-billed["acme"], "5000000/month", memberOf("acme", "X-Plan", "pro")...)
	g.stop()
}

func ledgerGoesPastAnUnwritableFolder(t *testing.T, b *billedAPI) {
	b.folder = unwritableFolder(t)
	g := b.start()
	g.WaitFor(`"level":"ERROR"`, "cannot write to its folder", b.folder, "--ledger-dir")
	g.serve(5, "acme")
	g.awaitSaved()
	g.serve(5, "acme")
	g.stop()
	b.awaitExactLedger(b.start())
}

// One outage meets each node at another point.
func TestLedgerWhilePostgreSQLIsDown(t *testing.T) {
	t.Parallel()
	postgres := pgtest.Start(t)
	newAPI := func() *billedAPI {
		b := newBilledAPI(t)
		b.usePostgres(postgres)
		return b
	}
	stopped, killed, running, torn, damaged, diskless, late := newAPI(), newAPI(), newAPI(), newAPI(), newAPI(), newAPI(), newAPI()
	diskless.folder = unwritableFolder(t)
	nodes := map[*billedAPI]*gateway{}
	for _, b := range []*billedAPI{stopped, killed, running, torn, damaged, diskless, late} {
		nodes[b] = b.start()
		nodes[b].serve(5, "acme")
		b.awaitExactLedger(nodes[b])
	}
	nodes[late].serve(monthlyQuota-5, "acme")
	late.awaitExactLedger(nodes[late])
	nodes[late].kill()

	postgres.Stop()
	for _, b := range []*billedAPI{stopped, killed, running, torn, damaged, diskless} {
		nodes[b].serve(monthlyQuota-5, "acme")
	}
	nodes[killed].awaitSaved()
	for _, b := range []*billedAPI{stopped, torn, damaged} {
		nodes[b].stop()
		nodes[b].WaitFor("part of the ledger waits on disk", b.folder)
	}
	nodes[diskless].stopWithStatus(1)
	nodes[diskless].WaitFor(`"level":"ERROR"`, "the ledger has lost", `"requests":15`)
	nodes[running].WaitFor("the ledger is not being added to the database")
	testenv.Eventually(t, "bytes that wait", func() bool { return nodes[running].metric("weir_ledger_waiting_bytes") > 0 })
	testenv.Eventually(t, "the last save", func() bool {
		waiting := nodes[killed].metric("weir_ledger_waiting_bytes")
		return waiting > 0 && bytes.HasSuffix(readJournal(t, killed.folder), []byte("\n"))
	})
	nodes[killed].kill()
	appendToJournal(t, torn.folder, `{"budget":"organiz`)
	appendToJournal(t, damaged.folder, "\x00\x00\x00\n")
	nodes[late] = late.start()
	nodes[late].serve(3, "bolt") // no request waits for the database

	postgres.Restart()
	for _, b := range []*billedAPI{stopped, killed, torn, damaged} {
		nodes[b] = b.start()
	}
	for _, b := range []*billedAPI{stopped, killed, running, torn, damaged, late} {
		nodes[b].awaitReady()
		nodes[b].awaitRefusal("acme")
		b.awaitExactLedger(nodes[b])
	}
	nodes[stopped].wantMetric(0, "weir_ledger_lost_total")
	nodes[stopped].stop()
	stopped.awaitExactLedger(stopped.start()) // nothing is added twice

	nodes[torn].WaitFor("a crash has torn the last record")
	nodes[torn].wantMetric(1, "weir_ledger_lost_total")
	nodes[torn].stop()
	nodes[damaged].WaitFor("are damaged", `"records":1`)
	nodes[damaged].wantMetric(1, "weir_ledger_lost_total")
	nodes[damaged].stopWithStatus(1)
}

func journalFile(t *testing.T, folder string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(folder, "*.jsonl"))
	if len(files) != 1 {
		t.Fatalf("%s has the files %q, want one", folder, files)
	}
	return files[0]
}

func readJournal(t *testing.T, folder string) []byte {
	t.Helper()
	data, err := os.ReadFile(journalFile(t, folder))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func appendToJournal(t *testing.T, folder, text string) {
	t.Helper()
	writeFile(t, journalFile(t, folder), string(readJournal(t, folder))+text)
}

func TestQuotasAreRestored(t *testing.T) {
	onEachDatabase(t, map[string]func(*testing.T, *billedAPI){
		"after FLUSHALL":                     quotaOutlastsAFlush,
		"after one key is evicted":           quotaOutlastsAnEviction,
		"after Redis restarts empty":         quotaOutlastsARestartOfRedis,
		"by a node that starts in an outage": quotaHoldsOnANodeThatStartsWithoutRedis,
		"after a move to Redis":              quotaMovesToRedis,
		"after a move from Redis":            quotaMovesFromRedis,
		"on a node beside the old one":       quotaReachesANewNode,
		"less a reset":                       resetOutlastsAFlush,
		"from a billing day":                 quotaIsRestoredFromItsBillingDay,
		"after a flood of strangers":         quotaOutlastsAFlood,
	})
}

// startSpent starts a node on Redis, where acme has spent its quota and bolt five of it.
func (b *billedAPI) startSpent(redisArgs ...string) *gateway {
	b.redis = redistest.Single(b.t, redisArgs...)
	g := b.start()
	g.spendQuota("acme")
	g.serve(5, "bolt")
	return g
}

func (b *billedAPI) wantStillSpent(g *gateway) {
	b.t.Helper()
	g.awaitRefusal("acme")
	g.awaitLeft(monthlyQuota-5, monthlyLimit, memberOf("bolt")...)
	b.awaitExactLedger(g)
}

func quotaOutlastsAFlush(t *testing.T, b *billedAPI) {
	g := b.startSpent()
	g.awaitRestore(func() { flushAll(t, b.redis) })
	b.wantStillSpent(g)
	g.WaitFor("quotas restored from the ledger")
}

// Redis has the settings that deploy/kubernetes gives it, and is filled until it has evicted the count.
func quotaOutlastsAnEviction(t *testing.T, b *billedAPI) {
	g := b.startSpent("--maxmemory", "4mb", "--maxmemory-policy", "volatile-ttl")
	client := b.redis.Client()
	keys := b.quotasInRedis()
	if len(keys) != 2 {
		t.Fatalf("want two quotas among %q", client.Keys(t.Context(), "*").Val())
	}
	for _, key := range keys {
		g.awaitRestore(func() { client.Del(t.Context(), key) })
		b.wantStillSpent(g)
	}

	g.awaitRestore(func() {
		var filler []string
		testenv.Eventually(t, "an eviction", func() bool {
			filler = append(filler, fmt.Sprint("filler", len(filler)))
			client.Set(t.Context(), filler[len(filler)-1], strings.Repeat("x", 200_000), 1000*24*time.Hour)
			return client.Exists(t.Context(), keys...).Val() < 2
		})
		client.Del(t.Context(), filler...)
	})
	b.wantStillSpent(g)
}

func quotaOutlastsARestartOfRedis(t *testing.T, b *billedAPI) {
	g := b.startSpent()
	b.redis.Kill()
	wantStatus(t, g.callAs("acme"), http.StatusTooManyRequests)
	b.redis.Restart()
	b.awaitQuotasInRedis()
	b.wantStillSpent(g)
}

func (b *billedAPI) quotasInRedis() []string {
	return b.redis.Client().Keys(b.t.Context(), "*:organization/quota").Val()
}

// awaitQuotasInRedis tells acme's and bolt's counts there from their copies in a node's memory.
func (b *billedAPI) awaitQuotasInRedis() {
	b.t.Helper()
	testenv.Eventually(b.t, "Redis to have both quotas", func() bool { return len(b.quotasInRedis()) == 2 })
}

func quotaHoldsOnANodeThatStartsWithoutRedis(t *testing.T, b *billedAPI) {
	g := b.startSpent()
	b.redis.Kill()
	g.stop()
	g = b.start(checkArgs...)
	testenv.Eventually(t, "the quota to be restored in memory", func() bool {
		return !decoded[decideReply](t, g.decide(`{"person":"u1","values":{"org":"acme"},"peek":true}`)).Allowed
	})
	wantStatus(t, g.callAs("acme"), http.StatusTooManyRequests)
	b.redis.Restart()
	b.awaitQuotasInRedis()
	b.wantStillSpent(g)
}

func quotaMovesToRedis(t *testing.T, b *billedAPI) {
	g := b.start()
	g.spendQuota("acme")
	g.serve(5, "bolt")
	g.stop()
	b.redis = redistest.Single(t)
	g = b.start()
	b.awaitQuotasInRedis()
	b.wantStillSpent(g)
}

func quotaMovesFromRedis(_ *testing.T, b *billedAPI) {
	b.startSpent().stop()
	b.redis = nil
	b.wantStillSpent(b.start())
}

// The new node starts from budgets that the old one has yet to save.
func quotaReachesANewNode(_ *testing.T, b *billedAPI) {
	old := b.start()
	old.spendQuota("acme")
	g := b.start()
	old.serve(5, "bolt")
	old.stop()
	b.wantStillSpent(g)
}

func resetOutlastsAFlush(t *testing.T, b *billedAPI) {
	g := b.startSpent()
	g.spendQuota("forgiven")
	g.app("reset", "--budget", "organization", "--value", "org=forgiven", "--reason", "synthetic")
	g.serve(3, "forgiven")
	b.awaitExactLedger(g)
	g.awaitRestore(func() { flushAll(t, b.redis) })
	b.wantStillSpent(g)
	g.awaitLeft(monthlyQuota-3, monthlyLimit, memberOf("forgiven")...)
}

func quotaIsRestoredFromItsBillingDay(t *testing.T, b *billedAPI) {
	b.redis = redistest.Single(t)
	g := b.start()
	turn := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 2)
	if turn.Day() == 1 { // which every caller has
		turn = turn.AddDate(0, 0, 1)
	}
	g.app("override", "add", "--value", "org=acme", "--month-starts", strconv.Itoa(turn.Day()), "--reason", "synthetic")
	wantTurn := func() {
		t.Helper()
		before := time.Now()
		a := g.callAs("acme")
		wantStatus(t, a, http.StatusTooManyRequests)
		wait := time.Duration(a.number("Retry-After")) * time.Second
		if before.Add(wait-time.Second).After(turn) || time.Now().Add(wait+time.Second).Before(turn) {
			t.Errorf("told to wait %v, for a month that turns at %v", wait, turn)
		}
	}
	g.spendQuota("acme")
	wantTurn()
	g.awaitRestore(func() { flushAll(t, b.redis) })
	g.awaitRefusal("acme")
	wantTurn()
	b.awaitExactLedger(g)
}

func quotaOutlastsAFlood(t *testing.T, b *billedAPI) {
	g := b.start("--max-principals", "256")
	g.serve(30, "acme", "X-Plan", "pro")
	sendMany(t, 1500, func(i int) answer { return g.get("/", "X-Forwarded-For", fmt.Sprintf("10.0.%d.%d", i/256, i%256)) })
	if g.metric("weir_memory_forgotten_total")+g.metric("weir_memory_overflowed_total") == 0 {
		t.Fatal("the flood did not fill the memory")
	}
	g.serve(1, "acme", "X-Plan", "pro")
	g.awaitLeft(5000000-31, "5000000/month", memberOf("acme", "X-Plan", "pro")...)
	b.awaitExactLedger(g)
}
