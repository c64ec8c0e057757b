package main

import (
	"fmt"
	"net/http"
)

// latencySuite loads each proxy to half of its own top rate. What it adds is its 99th
// percentile, less that of the same load sent straight to the upstream.
func latencySuite() []contest {
	upstream := startNginx(answerOK)
	plain := legs{upstream: "http://" + upstream}
	c := contest{title: "Added to the 99th percentile, at half the top rate", unit: "µs"}
	atHalf := func(name, addr string) entrant {
		top := median([]float64{wrk(name, addr).measure(), wrk(name, addr).measure(), wrk(name, addr).measure()})
		script := pausing(top / 2)
		var rates []float64
		c.notes = append(c.notes, func() string { return fmt.Sprintf("%s: %.0f a second, of %.0f", name, median(rates), top) })
		return entrant{name, func() float64 {
			rate, through := runWrk(addr, http.StatusOK, "-s", script)
			_, straight := runWrk(upstream, http.StatusOK, "-s", script)
			rates = append(rates, rate)
			return float64((through - straight).Microseconds())
		}}
	}
	c.ours = []entrant{atHalf("weir", startWeirProxy(plain))}
	c.peers = []entrant{atHalf("Traefik", startTraefik(plain)), atHalf("Traefik, fast proxy", startTraefik(plain, fastProxy)), atHalf("nginx", startNginxProxy(plain))}
	return []contest{c}
}

// pausing returns a file that has each of wrk's connections pause at random between
// requests, so that together they send about so many a second.
func pausing(rate float64) string {
	const lateBy = 0.5 // wrk's timers are in whole milliseconds
	mean := max(1000*wrkConnections/rate-lateBy, 0)
	_, script := configured("pause.lua", fmt.Sprintf("function delay() return math.floor(math.random() * %f + 0.5) end", 2*mean))
	return script
}
