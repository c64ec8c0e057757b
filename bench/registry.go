package main

import (
	"fmt"
	"strings"
)

// registrySuite asks forward auth about 100,000 applications in turn, of which
// all are registered, or ten.
func registrySuite() []contest {
	const callers = 100_000
	script := applicationsScript(callers, 7919, "GET /check HTTP/1.1\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\nX-Forwarded-For: 203.0.113.7\r\n")
	with := func(applications int) entrant {
		n := startNode("--check-listen", byApplication+"categories: {default: {limit: 1000000/minute, tiers: {verified: 10000000/minute}}}\n")
		var list strings.Builder
		list.WriteString("id,tier\n")
		for i := range applications {
			fmt.Fprintf(&list, "app-%d,verified\n", i)
		}
		_, file := configured("applications.csv", list.String())
		run(n.app("import", file))
		return wrk(fmt.Sprint(applications, " registered"), n.addr, "-s", script)
	}
	return []contest{wrkContest("Forward auth", with(10), with(callers))}
}
