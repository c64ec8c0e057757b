package main

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

var ledgerKeys = flag.Int("ledger-keys", 1_000_000, "keys that the suite ledger restores and exports")

const byApplication = "identity: [header: {application: X-App, from: [127.0.0.1]}]\n"

// meteredSuite compares policies that have two limits each, so that the ledger is all that differs.
func meteredSuite() (contests []contest) {
	const rates = "limit: 1000000/second;100000000/minute"
	upstream := startNginx(answerOK)
	for _, keys := range []int{1, 1000} {
		script := applicationsScript(keys)
		gateway := func(name, category string) entrant {
			addr := startGateway(upstream, byApplication+"categories: {default: {"+category+"}}\n")
			return entrant{name, func() float64 {
				defer time.Sleep(time.Second) // the node adds its last second to the database, which would slow the next entrant
				return wrk(name, addr, "-s", script).measure()
			}}
		}
		contests = append(contests, wrkContest(fmt.Sprint("Gateway on SQLite, keys: ", keys), gateway("unmetered", rates),
			gateway("metered: true", rates+", metered: true"), gateway("a quota", "limit: 1000000/second;900000000/month")))
	}
	return contests
}

// ledgerSuite restores and exports ledgers that synthetic requests have just filled.
func ledgerSuite() []contest {
	restore := contest{title: fmt.Sprintf("Restoring %d quotas", *ledgerKeys), unit: "seconds", versus: []string{"from SQLite into memory"}, rounds: min(*rounds, 3)}
	export := contest{title: fmt.Sprintf("Exporting %d keys as CSV", *ledgerKeys), unit: "seconds", versus: []string{"from SQLite"}, rounds: restore.rounds}
	for _, l := range []*filledLedger{fillLedger("SQLite", filepath.Join(scratch(), "ledger.db")), fillLedger("PostgreSQL", startPostgres())} {
		restore.ours = append(restore.ours, entrant{"from " + l.kind + " into memory", l.restoreIntoMemory}, entrant{"from " + l.kind + " into Redis", l.restoreIntoRedis})
		export.ours = append(export.ours, entrant{"from " + l.kind, l.export})
		export.notes = append(export.notes, l.describe)
	}
	return []contest{restore, export}
}

// A filledLedger is a database and a Redis in which each key has been served one request.
type filledLedger struct {
	kind, database, redis string
	nodePeak, cliPeak     int64 // KiB resident, in any export
}

func fillLedger(kind, database string) *filledLedger {
	const connections = 16
	l := &filledLedger{kind: kind, database: database, redis: startRedis()}
	n := l.startNode("--redis", "redis://"+l.redis)
	var sending sync.WaitGroup
	for i := range connections {
		sending.Go(func() {
			for key := i; key < *ledgerKeys; key += connections {
				if status := n.statusFor(fmt.Sprint("app-", key)); status/100 != 2 {
					panic(fmt.Sprint("a new key got ", status))
				}
			}
		})
	}
	sending.Wait()
	check(n.cmd.Process.Signal(syscall.SIGTERM))
	check(n.cmd.Wait())

	// A stop may leave some of it on disk, for the next node with that folder.
	n = l.startNode("--redis", "redis://"+l.redis)
	defer n.kill()
	await("the ledger to be added", longWait, func() bool { return n.metric("weir_ledger_waiting_bytes") == 0 })
	return l
}

// restoreIntoMemory has room to spare, since a full memory is not filled.
func (l *filledLedger) restoreIntoMemory() float64 {
	return l.restore("--max-principals", strconv.Itoa(max(*ledgerKeys*2, 1_000_000)))
}

func (l *filledLedger) restoreIntoRedis() float64 {
	check(emptyRedis(l.redis).Close())
	return l.restore("--redis", "redis://"+l.redis)
}

// restore times a new node from its start.
func (l *filledLedger) restore(args ...string) float64 {
	began := time.Now()
	n := l.startNode(args...)
	defer n.kill()
	await("every quota", longWait, func() bool { return n.metric("weir_quotas_restored_total") >= *ledgerKeys })
	return time.Since(began).Seconds()
}

// export uses a new node, whose counts are in Redis, so that its peak is the export's.
func (l *filledLedger) export() float64 {
	n := l.startNode("--redis", "redis://"+l.redis)
	defer n.kill()
	cmd := n.app("usage", "--budget", "default", "--csv")
	cmd.Stderr = os.Stderr
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	began := time.Now()
	check(cmd.Start())
	rows := 0
	for lines.Scan() {
		// The peak that Wait reports would be at least this process's own.
		if rows%1000 == 0 {
			l.cliPeak = max(l.cliPeak, memoryOf(cmd, "VmHWM"))
		}
		if bytes.HasSuffix(lines.Bytes(), []byte(",1,1000,")) {
			rows++
		}
	}
	check(cmd.Wait())
	if rows != *ledgerKeys {
		panic(fmt.Sprintf("%d of %d keys were exported with their one request", rows, *ledgerKeys))
	}
	l.nodePeak = max(l.nodePeak, memoryOf(n.cmd, "VmHWM"))
	return time.Since(began).Seconds()
}

func (l *filledLedger) describe() string {
	return fmt.Sprintf("With %s, the node had at most %d MiB resident, and the command %d MiB.", l.kind, l.nodePeak>>10, l.cliPeak>>10)
}

func (l *filledLedger) startNode(args ...string) *node {
	const policy = byApplication + "categories: {default: {limit: 1000/month}}\n"
	return startNode("--check-listen", policy, append(args, "--database", l.database, "--ledger-dir", "ledger-"+portOf(l.redis))...)
}

// startPostgres returns the URL of a new server's database. Its settings are the defaults.
func startPostgres() string {
	const nobody = 65534 // PostgreSQL refuses to be root
	dir := must(os.MkdirTemp("", "weir-bench-pg-"))
	command := func(program string, args ...string) *exec.Cmd {
		if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program); debian != nil {
			program = debian[len(debian)-1]
		}
		cmd := exec.Command(program, args...)
		cmd.Dir = dir
		if os.Geteuid() == 0 {
			check(os.Chown(dir, nobody, nobody))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	run(command("initdb", "--no-sync", "--auth=trust", "--username=weir", "--encoding=UTF8", "--no-locale", "data"))
	addr := freeAddr()
	startServer(command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", portOf(addr), "-k", ""), addr)
	stops = append(stops, func() { _ = os.RemoveAll(dir) })
	return "postgres://weir@" + addr + "/postgres?sslmode=disable"
}

// demandSuite has no way to turn off demand alone, so its ratio also has the cost of the history.
func demandSuite() (contests []contest) {
	upstream := startNginx(answerOK)
	for _, keys := range []int{1000, 1_000_000} {
		script := applicationsScript(keys)
		gateway := func(name string, args ...string) entrant {
			return wrk(name, startGateway(upstream, byApplication+"categories: {default: {limit: 100000000/minute}}\n", args...), "-s", script)
		}
		contests = append(contests, wrkContest(fmt.Sprint("Gateway, keys: ", keys), gateway("--database off", "--database", "off"), gateway("on SQLite")))
	}
	return contests
}
