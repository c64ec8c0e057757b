package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/redisstore"
)

func budgetsSuite() []contest {
	one, three := withBudgets("one budget", ""), withBudgets("three: principal, organization, everyone", "", "value.org", "everyone")
	var contests []contest
	for _, cpus := range []int{1, 2} {
		c := contest{title: fmt.Sprintf("Budgets in memory, 100,000 principals, %d CPU", cpus), unit: "ns"}
		c.enter(func(l limiter) float64 {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cpus))
			return timeDecisions(l, 100_000, cpus, 4096)
		}, []limiter{one}, withBudgets("two: principal, organization", "", "value.org"), withBudgets("two: principal, everyone", "", "everyone"), three)
		contests = append(contests, c)
	}

	overrides := contest{title: "Overrides for others, 100,000 principals", unit: "ns", versus: []string{"0 overrides", "10 overrides"}}
	overrides.enter(func(l limiter) float64 { return timeDecisions(l, 100_000, 1, 4096) }, []limiter{withOverrides(0), withOverrides(10)}, withOverrides(100_000))

	addr, cluster := startRedis(), startCluster()
	url := "redis://" + addr
	shared := contest{title: "Budgets on Redis, 256 goroutines over 10,000 principals", unit: "µs", versus: []string{"ulule/limiter", one.name}}
	shared.enter(func(l limiter) float64 { return timeDecisions(l, redisKeys, 256, 1) / 1000 }, redisPeers(addr, false)[:1],
		withBudgets(one.name, url), withBudgets(three.name, url, "value.org", "everyone"),
		withBudgets("Cluster of three, one budget", cluster), withBudgets("Cluster, principal and person: spread", cluster, "person"),
		withBudgets("Cluster, three budgets: one master", cluster, "value.org", "everyone"))
	return append(contests, overrides, shared)
}

var runs int

// withBudgets is a category and a named budget per each part, in memory or on the
// Redis at url. A hundred principals make an organization, whose Values are made
// once, as a cached token's are.
func withBudgets(name, url string, parts ...string) limiter {
	return limiter{name, func(count int) (allow allowFunc, stop func()) {
		opts := weir.Options{Limit: fmt.Sprint(count, "/hour"), Policy: weir.Policy{Budgets: map[string]weir.Budget{}}}
		for _, part := range parts {
			opts.Policy.Budgets[part] = weir.Budget{Per: []string{part}, Limit: opts.Limit}
		}
		runs++
		if url != "" {
			store := must(redisstore.Open(url, redisstore.Options{Timeout: 5 * time.Second, Prefix: fmt.Sprint("run", runs, "-", len(parts))}))
			opts.Store, stop = store, func() { _ = store.Close() }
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
		}, stop
	}}
}

// withOverrides has so many, of people and of networks, that match no request.
func withOverrides(n int) limiter {
	return limiter{fmt.Sprint(n, " overrides"), func(count int) (allowFunc, func()) {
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
		}, nil
	}}
}

// startCluster starts three masters, and returns their URL.
func startCluster() string {
	var addrs []string
	for range 3 {
		addr := freeAddr()
		_, port, _ := net.SplitHostPort(addr)
		_, bus, _ := net.SplitHostPort(freeAddr())
		addrs = append(addrs, startServer(exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-config-file", port+".conf"), addr))
	}
	run(exec.Command("redis-cli", append([]string{"--cluster-yes", "--cluster", "create"}, addrs...)...))
	for _, addr := range addrs {
		client := redis.NewClient(&redis.Options{Addr: addr})
		for !strings.Contains(client.ClusterInfo(context.Background()).Val(), "cluster_state:ok") {
			time.Sleep(50 * time.Millisecond)
		}
		check(client.Close())
	}
	return "redis+cluster://" + strings.Join(addrs, ",")
}
