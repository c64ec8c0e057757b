package main

import (
	"fmt"
	"sync"
	"time"
)

const (
	poolWorkers = 8
	workTime    = 50 * time.Millisecond
	// A setting has settleTime under load before it is measured.
	settleTime  = 20 * time.Second
	measureTime = 10 * time.Second
	// firstHalf is when the rows of neighbours end. The heavier loads begin then.
	firstHalf = settleTime + measureTime
	// manyWorkers are more than the callers can keep busy.
	manyWorkers = 1000
)

var (
	theFive  = []string{"a", "b", "c", "d", "e"}
	busyFour = []string{"busy", "busy-2", "busy-3", "busy-4"}
)

// A front starts something before a pool, and returns the addresses of its nodes.
type front func(*pool) []string

// A row has started its servers. It runs its load, and returns its cells.
type row struct {
	name    string
	measure func() string
}

// sharingSuite prints its own tables, which have several figures to a row. Its
// load is mostly asleep, so the rows run side by side, each with its own pool.
func sharingSuite() []contest {
	const places = "max_in_flight: 8"
	var (
		unguarded, eight, auto = weirFront(1, ""), weirFront(1, places), weirFront(1, "max_in_flight: auto")
		limitConn              = nginxFront("limit_conn z 8;", "limit_conn_zone $http_x_user zone=z:1m;")
		limitReq               = nginxFront("limit_req zone=z burst=100 delay=8;", "limit_req_zone $http_x_user zone=z:1m rate=100r/s;")
	)
	neighbours := []row{
		{"weir, no guard", neighbour(unguarded, 1)},
		{"weir, `max_in_flight: 8`", neighbour(eight, 1)},
		{"The same, with four busy callers", neighbour(eight, 4)},
		{"weir, `auto`", neighbour(auto, 1)},
		{"weir, `auto` on three nodes", neighbour(weirFront(3, "max_in_flight: auto"), 1)},
		{"nginx, `limit_conn` of 8 a caller", neighbour(limitConn, 1)},
		{"The same, with four busy callers", neighbour(limitConn, 4)},
		{"nginx, `limit_req` at 100r/s, `burst=100 delay=8`", neighbour(limitReq, 1)},
		{"The same, with four busy callers", neighbour(limitReq, 4)},
		{"HAProxy, `maxconn 8`", neighbour(haproxyFront, 1)},
	}
	const weights = ", queue: {weights: {pro: 4}}"
	others := []row{
		{"Healthy, with widely varied times", healthy(unguarded, auto, varied(400*time.Millisecond), varied(400*time.Millisecond), 0)},
		{"Healthy, with a busy caller 100 times as slow", healthy(unguarded, auto, steady(2*time.Second), steady(20*time.Millisecond), 0)},
		{"Healthy, beside 50 long streams", healthy(unguarded, auto, steady(400*time.Millisecond), steady(400*time.Millisecond), 50)},
		{"Weights of 4 to 1", weighted(weirFront(1, "max_in_flight: auto"+weights), workTime)},
		{"The same, where the first's requests take twice as long", weighted(weirFront(1, "max_in_flight: auto"+weights), 2*workTime)},
		{"That, with `max_in_flight: 8` instead", weighted(weirFront(1, places+weights), 2*workTime)},
	}

	var (
		running sync.WaitGroup
		lines   = make([]string, len(neighbours)+len(others))
	)
	for i, r := range append(neighbours, others...) {
		running.Go(func() { lines[i] = "| " + r.name + " | " + r.measure() + " |" })
	}
	running.Wait()
	fmt.Println("\n| Before 8 workers at 50 ms | The five's median | Their errors | Workers busy | Busy callers' errors |\n|---|--:|--:|--:|--:|")
	for i, line := range lines {
		if i == len(neighbours) {
			fmt.Println("\n| `auto` | Result |\n|---|---|")
		}
		fmt.Println(line)
	}
	return nil
}

// neighbour has some callers send 100 at a time, and five send one each.
func neighbour(f front, busyCallers int) func() string {
	p := startPool(poolWorkers)
	c := newCrowd(f(p))
	return func() string {
		defer c.stop()
		busy, five := c.keepSending(100, steady(workTime), busyFour[:busyCallers]...), c.keepSending(1, steady(workTime), theFive...)
		time.Sleep(settleTime)
		busy.take()
		five.take()
		p.takeWorked()
		began := time.Now()
		time.Sleep(measureTime)

		var worked time.Duration
		for _, d := range p.takeWorked() {
			worked += d
		}
		share := worked.Seconds() / time.Since(began).Seconds() / poolWorkers
		served, errors := five.take()
		_, busyErrors := busy.take()
		typical := "none served"
		if len(served) > 0 {
			typical = fmt.Sprintf("%.0f ms", median(served))
		}
		return fmt.Sprintf("%s | %d | %.0f%% | %d", typical, errors, 100*share, busyErrors)
	}
}

// healthy compares the busy caller's rate through two fronts, before pools with workers to spare.
// That is the caller whom a guard would hold back.
func healthy(unguarded, guarded front, busy, quiet work, streams int) func() string {
	crowds := []*crowd{newCrowd(unguarded(startPool(manyWorkers))), newCrowd(guarded(startPool(manyWorkers)))}
	return func() string {
		time.Sleep(firstHalf)
		var busySeen, quietSeen []*answers
		for _, c := range crowds {
			defer c.stop()
			c.keepSending(streams, stream(15*time.Second), "streams")
			busySeen, quietSeen = append(busySeen, c.keepSending(100, busy, "busy")), append(quietSeen, c.keepSending(1, quiet, theFive...))
		}
		time.Sleep(40 * time.Second)
		without, _ := busySeen[0].take()
		with, errors := busySeen[1].take()
		_, quietErrors := quietSeen[1].take()
		return fmt.Sprintf("%.0f%% of the rate with no guard, and %d errors", 100*float64(len(with))/float64(len(without)), errors+quietErrors)
	}
}

// weighted has two busy callers. proTakes is the time of each request of the one with the greater weight.
func weighted(f front, proTakes time.Duration) func() string {
	p := startPool(poolWorkers)
	c := newCrowd(f(p))
	return func() string {
		defer c.stop()
		c.keepSending(40, steady(proTakes), "pro")
		c.keepSending(40, steady(workTime), "busy")
		time.Sleep(settleTime)
		p.takeWorked()
		time.Sleep(30 * time.Second)
		worked := p.takeWorked()
		return fmt.Sprintf("%.2f to 1 in the workers' time", worked["pro"].Seconds()/worked["busy"].Seconds())
	}
}

// weirFront takes the fields of the default resource.
func weirFront(nodes int, resource string) front {
	policy := "identity: [header: {person: " + callerHeader + ", from: [127.0.0.1]}]\nassign: {pro: [{person: pro}]}\n" +
		"categories: {default: {limit: 1000000/minute}}\n"
	if resource != "" {
		policy += "resources: {default: {" + resource + "}}\n"
	}
	return func(p *pool) (addrs []string) {
		for range nodes {
			addrs = append(addrs, startGateway(p.addr, policy))
		}
		return addrs
	}
}

func nginxFront(limit, zone string) front {
	return func(p *pool) []string {
		return []string{startNginxWith("", `location / { `+limit+` proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; }`,
			zone+` error_log stderr crit; upstream api { server `+p.addr+`; keepalive 128; }`)}
	}
}

func haproxyFront(p *pool) []string { return []string{startHAProxy(p.addr+" maxconn 8", "")} }

// queueSuite measures what a resource costs the gateway while it has room to spare.
func queueSuite() []contest {
	const policy = "categories: {default: {limit: 100000000/minute}}\n"
	upstream := startNginx(answerOK)
	with := func(guard string) entrant {
		return wrk(guard, startGateway(upstream, policy+"resources: {default: {"+guard+"}}\n"))
	}
	return []contest{wrkContest("Gateway to nginx", wrk("no resource", startGateway(upstream, policy)), with("max_in_flight: 10000"), with("max_in_flight: auto"))}
}
