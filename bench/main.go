// Command bench measures weir against its peers in one interleaved run, and
// prints Markdown tables. Name suites to run only those:
//
//	go run . decide memory
package main

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"runtime"
	"slices"
	"time"
)

var (
	rounds    = flag.Int("rounds", 7, "measurements of each entrant")
	roundTime = flag.Duration("time", 200*time.Millisecond, "length of a measurement in this process")
	loadTime  = flag.Duration("load", 2*time.Second, "length of a measurement of a server, in whole seconds")
)

var suites = map[string]func() []contest{
	"budgets":    budgetsSuite,
	"calibrate":  calibrateSuite,
	"decide":     decideSuite,
	"demand":     demandSuite,
	"envoy":      envoySuite,
	"flood":      floodSuite,
	"frameworks": frameworksSuite,
	"gateway":    gatewaySuite,
	"huge-logs":  hugeLogsSuite,
	"ledger":     ledgerSuite,
	"llm":        llmSuite,
	"metered":    meteredSuite,
	"middleware": middlewareSuite,
	"latency":    latencySuite,
	"policies":   policiesSuite,
	"tls":        tlsSuite,
	"queue":      queueSuite,
	"settle":     settleSuite,
	"sharing":    sharingSuite,
	"redis":      redisSuite,
	"memory":     memorySuite,
}

func main() {
	flag.Parse()
	if flag.Arg(0) == bareCommand {
		check(http.ListenAndServe(flag.Arg(2), bareServers[flag.Arg(1)]))
	}
	known := slices.Sorted(maps.Keys(suites))
	names := flag.Args()
	if len(names) == 0 {
		names = known
	}
	for _, name := range names {
		if suites[name] == nil {
			fmt.Fprintf(os.Stderr, "bench: no suite %q: there are %v\n", name, known)
			os.Exit(2)
		}
	}
	defer os.RemoveAll(scratch())
	defer stopSince(0)
	fmt.Printf("%s, %s/%s, %d CPUs\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, name := range names {
		for _, c := range suites[name]() {
			c.run(os.Stdout)
		}
		stopSince(0)
	}
}
