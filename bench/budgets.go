package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
)

func budgetsSuite() []contest {
	one, three := withBudgets("one budget", ""), withBudgets("three: principal, organization, everyone", "", "value.org", "everyone")
	var contests []contest
	for _, cpus := range []int{1, 2} {
		contests = append(contests, limiterContest(fmt.Sprintf("Budgets in memory, 100,000 principals, %d CPU", cpus), "ns", onCPUs(cpus, 100_000),
			[]limiter{one}, withBudgets("two: principal, organization", "", "value.org"), withBudgets("two: principal, everyone", "", "everyone"), three))
	}

	overrides := limiterContest("Overrides for others, 100,000 principals", "ns", func(l limiter) float64 { return timeDecisions(l, 100_000, 1, 4096) },
		[]limiter{withOverrides(0), withOverrides(10)}, withOverrides(100_000))
	overrides.versus = []string{"0 overrides", "10 overrides"}

	addr, cluster := startRedis(), startCluster()
	url := "redis://" + addr
	shared := limiterContest("Budgets on Redis, 256 goroutines over 10,000 principals", "µs", underLoad, redisPeers(addr, false)[:1],
		withBudgets(one.name, url), withBudgets(three.name, url, "value.org", "everyone"),
		withBudgets("Cluster of three, one budget", cluster), withBudgets("Cluster, principal and person: spread", cluster, "person"),
		withBudgets("Cluster, three budgets: one master", cluster, "value.org", "everyone"))
	shared.versus = []string{"ulule/limiter", one.name}
	return append(contests, overrides, shared)
}

// withBudgets is a category and a named budget per each part, in memory or on the
// Redis at url. A hundred principals make an organization, whose Values are made
// once, as a cached token's are.
func withBudgets(name, url string, parts ...string) limiter {
	return limiter{name, func(count int) allowFunc {
		opts := weir.Options{Limit: fmt.Sprint(count, "/hour"), Policy: weir.Policy{Budgets: map[string]weir.Budget{}}}
		for _, part := range parts {
			opts.Policy.Budgets[part] = weir.Budget{Per: []string{part}, Limit: opts.Limit}
		}
		if url != "" {
			opts.Store = openStore(url, rand.Text()[:6]) // each run starts with no counts
		}
		var organizations [1000]weir.Values
		for i := range organizations {
			organizations[i] = weir.NewValues("org", "org-"+strconv.Itoa(i))
		}
		l := must(weir.New(opts))
		return func(key string) bool {
			n := 0
			for _, digit := range []byte(key[max(len(key)-3, len("user-")):]) {
				n = 10*n + int(digit-'0')
			}
			d, _ := l.Decide(context.Background(), weir.Request{Person: key, Values: organizations[n]})
			return d.Allowed && !d.Fallback
		}
	}}
}

// withOverrides has so many, of people and of networks, that match no request.
func withOverrides(n int) limiter {
	return limiter{fmt.Sprint(n, " overrides"), func(count int) allowFunc {
		var p weir.Policy
		for i := range n / 2 {
			network := netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(11 + i>>16), byte(i >> 8), byte(i), 0}), 25+i%8)
			p.Overrides = append(p.Overrides, weir.Override{Person: "other-" + strconv.Itoa(i), Block: true}, weir.Override{Address: network, Block: true})
		}
		l := must(weir.New(weir.Options{Limit: fmt.Sprint(count, "/hour"), Policy: p}))
		return func(key string) bool {
			from := netip.AddrFrom4([4]byte{11, key[len(key)-1] * 19, key[len(key)-2] * 23, 200})
			d, _ := l.Decide(context.Background(), weir.Request{Person: key, Address: from})
			return d.Allowed
		}
	}}
}

// startCluster starts three masters, and returns their URL.
func startCluster() string {
	var addrs []string
	for range 3 {
		bus := portOf(freeAddr())
		addrs = append(addrs, startRedis("--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", bus+".conf"))
	}
	run(exec.Command("redis-cli", append([]string{"--cluster-yes", "--cluster", "create"}, addrs...)...))
	for _, addr := range addrs {
		await("the cluster", time.Minute, func() bool {
			return bytes.Contains(must(exec.Command("redis-cli", "-p", portOf(addr), "cluster", "info").Output()), []byte("cluster_state:ok"))
		})
	}
	return "redis+cluster://" + strings.Join(addrs, ",")
}
