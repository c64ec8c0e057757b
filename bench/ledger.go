package main

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"net"
	"net/http"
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

// applicationsScript returns a file that has wrk send as so many applications in turn.
func applicationsScript(keys int) string {
	_, script := configured("wrk.lua", fmt.Sprintf(`local n = os.time() * 7919
function request()
	n = (n + 1) %% %d
	return "GET / HTTP/1.1\r\nHost: api\r\nX-App: app-" .. n .. "\r\n\r\n"
end`, keys))
	return script
}

// meteredSuite compares policies that have two limits each, so that the ledger is all that differs.
func meteredSuite() (contests []contest) {
	const rates = "limit: 1000000/second;100000000/minute"
	upstream := startNginx(`location / { return 200 "ok\n"; }`, "")
	for _, keys := range []int{1, 1000} {
		script := applicationsScript(keys)
		gateway := func(name, category string) entrant {
			addr := startWeir("--listen", byApplication+"categories: {default: {"+category+"}}\n", "--upstream", "http://"+upstream)
			return settling(wrk(name, addr, http.StatusOK, "-s", script))
		}
		contests = append(contests, contest{
			title: fmt.Sprintf("Gateway on SQLite, keys: %d, wrk -c64", keys), unit: "requests a second",
			ours: []entrant{
				gateway("metered: true", rates+", metered: true"),
				gateway("a quota", "limit: 1000000/second;900000000/month"),
			},
			peers: []entrant{gateway("unmetered", rates)},
		})
	}
	return contests
}

// settling lets a node add its last second to the database, which would otherwise slow the next entrant.
func settling(e entrant) entrant {
	return entrant{e.name, func() float64 {
		defer time.Sleep(time.Second)
		return e.measure()
	}}
}

// ledgerSuite restores and exports ledgers that synthetic requests have just filled.
func ledgerSuite() []contest {
	few := *ledgerKeys / 10
	restore := contest{title: fmt.Sprintf("Restoring %d quotas", *ledgerKeys), unit: "seconds", versus: []string{"from SQLite into memory"}, rounds: min(*rounds, 3)}
	var exports []contest
	for _, database := range []struct {
		name  string
		start func() string
	}{
		{"SQLite", func() string { return filepath.Join(must(os.MkdirTemp(scratch(), "")), "weir.db") }},
		{"PostgreSQL", startPostgres},
	} {
		small, large := fillLedger(database.start(), few), fillLedger(database.start(), *ledgerKeys)
		restore.ours = append(restore.ours,
			entrant{"from " + database.name + " into memory", large.restoreIntoMemory},
			entrant{"from " + database.name + " into Redis", large.restoreIntoRedis})
		exports = append(exports, contest{
			title: "Exporting CSV from " + database.name, unit: "seconds", rounds: restore.rounds,
			ours:  []entrant{{fmt.Sprint(large.keys, " keys"), large.export}},
			peers: []entrant{{fmt.Sprint(small.keys, " keys"), small.export}},
			note:  func() string { return large.describe() + "\n" + small.describe() },
		})
	}
	return append([]contest{restore}, exports...)
}

// A filledLedger is a database and a Redis in which each key has been served one request.
type filledLedger struct {
	database, redis string
	keys            int
	// filling and stopping are how long its requests took, and the SIGTERM straight after them.
	filling, stopping time.Duration
	nodePeak, cliPeak int64 // KiB resident, in any export
}

func fillLedger(database string, keys int) *filledLedger {
	const connections = 16
	l := &filledLedger{database: database, redis: startRedis(), keys: keys}
	n := l.startNode("--redis", "redis://"+l.redis)
	began := time.Now()
	var sending sync.WaitGroup
	for i := range connections {
		sending.Go(func() { askAbout(n.check, i*keys/connections, (i+1)*keys/connections) })
	}
	sending.Wait()
	l.filling = time.Since(began)
	check(n.cmd.Process.Signal(syscall.SIGTERM))
	check(n.cmd.Wait())
	l.stopping = time.Since(began) - l.filling

	// A stop may leave some of it on disk, for the next node with that folder.
	n = l.startNode("--redis", "redis://"+l.redis)
	defer n.kill()
	n.await("its ledger to be added", func() bool { return n.metric("weir_ledger_waiting_bytes") == 0 })
	return l
}

// askAbout asks forward auth about a range of applications. It pipelines, to leave the CPU to weir.
func askAbout(addr string, from, to int) {
	const batch = 32
	conn := must(net.Dial("tcp", addr))
	defer conn.Close()
	in, out := bufio.NewReader(conn), bufio.NewWriterSize(conn, 16<<10)
	for ; from < to; from += batch {
		asked := min(batch, to-from)
		for i := range asked {
			fmt.Fprintf(out, "GET /check HTTP/1.1\r\nHost: weir\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\nX-Forwarded-For: 203.0.113.7\r\nX-App: app-%d\r\n\r\n", from+i)
		}
		check(out.Flush())
		for range asked {
			res, err := http.ReadResponse(in, nil)
			check(err)
			check(res.Body.Close())
			if res.StatusCode/100 != 2 {
				panic("a new key got " + res.Status)
			}
		}
	}
}

// restoreIntoMemory times a new node from its start. Its memory has room to spare, since a full one is not filled.
func (l *filledLedger) restoreIntoMemory() float64 {
	began := time.Now()
	n := l.startNode("--max-principals", strconv.Itoa(max(2*l.keys, 1_000_000)))
	defer n.kill()
	n.await("every quota", func() bool { return n.metric("weir_quotas_restored_total") >= l.keys })
	return time.Since(began).Seconds()
}

// restoreIntoRedis times a new node from its start, on a Redis that has been flushed.
func (l *filledLedger) restoreIntoRedis() float64 {
	check(emptyRedis(l.redis).Close())
	began := time.Now()
	n := l.startNode("--redis", "redis://"+l.redis)
	defer n.kill()
	n.await("every quota", func() bool { return n.metric("weir_quotas_restored_total") >= l.keys })
	return time.Since(began).Seconds()
}

// export uses a new node, whose counts are in Redis, so that its peak is the export's.
func (l *filledLedger) export() float64 {
	n := l.startNode("--redis", "redis://"+l.redis)
	defer n.kill()
	cmd := exec.Command(weirBinary(), "app", "usage", "--admin", "http://"+n.admin, "--budget", "default", "--csv")
	cmd.Env = []string{"WEIR_ADMIN_TOKEN=" + adminToken}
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
	if rows != l.keys {
		panic(fmt.Sprintf("%d of %d keys were exported with their one request", rows, l.keys))
	}
	l.nodePeak = max(l.nodePeak, memoryOf(n.cmd, "VmHWM"))
	return time.Since(began).Seconds()
}

func (l *filledLedger) describe() string {
	return fmt.Sprintf("With %d keys, the node had at most %d MiB resident, and the command %d MiB. Their requests took %.1f s, and the stop after them %.1f s.",
		l.keys, l.nodePeak>>10, l.cliPeak>>10, l.filling.Seconds(), l.stopping.Seconds())
}

func (l *filledLedger) startNode(args ...string) *node {
	_, policy := configured("policy.yaml", "version: 1\n"+byApplication+"categories: {default: {limit: 1000/month}}\n")
	_, redisPort, _ := net.SplitHostPort(l.redis)
	return startNode(policy, append([]string{"--database", l.database, "--ledger-dir", "ledger-" + redisPort}, args...)...)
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
	host, port, _ := net.SplitHostPort(addr)
	startServer(command("postgres", "-D", "data", "-h", host, "-p", port, "-k", ""), addr)
	stops = append(stops, func() { _ = os.RemoveAll(dir) })
	return "postgres://weir@" + addr + "/postgres?sslmode=disable"
}

// demandSuite has no way to turn off demand alone, so its ratio also has the cost of the history.
func demandSuite() (contests []contest) {
	upstream := startNginx(`location / { return 200 "ok\n"; }`, "")
	for _, keys := range []int{1000, 1_000_000} {
		script := applicationsScript(keys)
		gateway := func(name string, args ...string) entrant {
			addr := startWeir("--listen", byApplication+"categories: {default: {limit: 100000000/minute}}\n", append(args, "--upstream", "http://"+upstream)...)
			return wrk(name, addr, http.StatusOK, "-s", script)
		}
		contests = append(contests, contest{
			title: fmt.Sprintf("Gateway, keys: %d, wrk -c64", keys), unit: "requests a second",
			ours:  []entrant{gateway("on SQLite")},
			peers: []entrant{gateway("--database off", "--database", "off")},
		})
	}
	return contests
}
