package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

// registrySuite asks forward auth about 100,000 applications in turn, of which
// all are registered, or ten.
func registrySuite() []contest {
	const (
		callers = 100_000
		policy  = "identity: [header: {application: X-App, from: [127.0.0.1]}]\n" +
			"categories: {default: {limit: 1000000/minute, tiers: {verified: 10000000/minute}}}\n"
	)
	_, script := configured("wrk.lua", fmt.Sprintf(`local n = 0
function request()
	n = (n + 7919) %% %d
	return "GET /check HTTP/1.1\r\nHost: weir\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: /\r\nX-Forwarded-For: 203.0.113.7\r\nX-App: app-" .. n .. "\r\n\r\n"
end`, callers))
	with := func(applications int) entrant {
		admin := freeAddr()
		addr := startWeir("--check-listen", policy, "--admin-listen", admin)
		var list strings.Builder
		list.WriteString("id,tier\n")
		for i := range applications {
			fmt.Fprintf(&list, "app-%d,verified\n", i)
		}
		_, file := configured("applications.csv", list.String())
		cmd := exec.Command(weirBinary(), "app", "import", "--admin", "http://"+admin, file)
		cmd.Env = append(os.Environ(), "WEIR_ADMIN_TOKEN="+adminToken)
		run(cmd)
		return wrk(fmt.Sprint(applications, " registered"), addr, http.StatusOK, "-s", script)
	}
	return []contest{{title: "Forward auth, wrk -c64", unit: "requests a second", ours: []entrant{with(callers)}, peers: []entrant{with(10)}}}
}
