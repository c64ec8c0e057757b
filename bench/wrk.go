package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const wrkConnections = 64

var (
	wrkFigures = regexp.MustCompile(`(?s)(\d+) requests in [^\n]*\n(  Socket errors[^\n]*\n)?(?:  Non-2xx or 3xx responses: (\d+))?.*Requests/sec: +([\d.]+)`)
	wrk99th    = regexp.MustCompile(`\n +99% +(\S+)`)
)

// wrk measures requests a second, all of which must succeed.
func wrk(name, addr string, args ...string) entrant {
	return wrkExpecting(http.StatusOK, name, addr, args...)
}

func wrkExpecting(status int, name, addr string, args ...string) entrant {
	return entrant{name, func() float64 {
		rate, _ := runWrk(addr, status, args...)
		return rate
	}}
}

// wrkContest compares the requests a second of some of weir's settings with those of a plainer one.
func wrkContest(title string, plain entrant, others ...entrant) contest {
	return contest{title: title + ", wrk -c64", unit: "requests a second", ours: others, peers: []entrant{plain}}
}

// applicationsScript returns a file that has wrk send as so many applications in turn.
func applicationsScript(applications int) string {
	_, script := configured("wrk.lua", fmt.Sprintf(`local n = os.time() * 7919
function request()
	n = (n + 1) %% %d
	return "GET / HTTP/1.1\r\nHost: api\r\nX-App: app-" .. n .. "\r\n\r\n"
end`, applications))
	return script
}

// runWrk returns requests a second, and the 99th percentile of their times.
func runWrk(addr string, status int, args ...string) (rate float64, slow time.Duration) {
	if !strings.Contains(addr, "://") {
		addr = "http://" + addr
	}
	args = append([]string{"-t1", fmt.Sprint("-c", wrkConnections), fmt.Sprintf("-d%.0fs", loadTime.Seconds()), "--latency", addr + "/v1/items/7"}, args...)
	out := string(must(exec.Command("wrk", args...).Output()))
	m := wrkFigures.FindStringSubmatch(out)
	if m == nil || m[2] != "" || status < 400 && m[3] != "" || status >= 400 && m[3] != m[1] {
		panic(addr + " did not answer every request with " + strconv.Itoa(status) + ":\n" + out)
	}
	return must(strconv.ParseFloat(m[4], 64)), must(time.ParseDuration(wrk99th.FindStringSubmatch(out)[1]))
}
