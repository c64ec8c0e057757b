package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
)

// policiesSuite checks and changes policies that are far larger than usual.
func policiesSuite() []contest {
	return []contest{
		{title: "weir check", unit: "ms", ours: []entrant{checking(20_000)}, peers: []entrant{checking(2000)}},
		changingOverrides(100_000),
	}
}

var routeShapes = []string{
	"GET /v1/thing%d/{id}", "GET|POST /v1/thing%d/*/parts", "/v2/accounts/{account}/thing%d/**", "GET /v1/thing%d", "api.test/v3/thing%d/{id}",
}

// checking makes sure that the last route was compared with the others, as it is unreachable.
func checking(routes int) entrant {
	var text strings.Builder
	text.WriteString("version: 1\ncategories: {default: {limit: 60/minute}}\nroutes:\n")
	for i := range routes {
		fmt.Fprintf(&text, "  - {match: %q}\n", fmt.Sprintf(routeShapes[i%len(routeShapes)], 1000+i))
	}
	text.WriteString("  - {match: GET /v1/thing1000/7}\n")
	_, file := configured("policy.yaml", text.String())
	binary := weirBinary()
	return entrant{fmt.Sprint(routes, " routes"), func() float64 {
		began := time.Now()
		out := string(must(exec.Command(binary, "check", file).CombinedOutput()))
		if strings.Count(out, "unreachable") != 1 {
			panic("weir check did not find the one unreachable route:\n" + out)
		}
		return float64(time.Since(began).Milliseconds())
	}}
}

// changingOverrides times a change from when it is made until a request meets it.
func changingOverrides(count int) contest {
	var text strings.Builder
	text.WriteString(byApplication + "categories: {default: {limit: 1000000/minute}}\noverrides:\n")
	for i := range count / 2 {
		fmt.Fprintf(&text, "  - {application: app-%d, limits: {default: %d/minute}}\n", i, 100*(1+i%10))
		fmt.Fprintf(&text, "  - {address: 11.%d.%d.0/25, block: true}\n", i>>8, i&255)
	}
	n := startNode("--check-listen", text.String())

	blocked := 0
	change := func(name string, block func(application string)) entrant {
		return entrant{name, func() float64 {
			blocked++
			application, began := fmt.Sprint("blocked-", blocked), time.Now()
			block(application)
			await("the block", longWait, func() bool { return n.statusFor(application) == http.StatusForbidden })
			took := time.Since(began)
			time.Sleep(time.Second) // for whatever follows a change
			return float64(took.Milliseconds())
		}}
	}
	inFile := change("in the file", func(application string) {
		fmt.Fprintf(&text, "  - {application: %s, block: true}\n", application)
		check(os.WriteFile(n.policyFile, []byte("version: 1\n"+text.String()), 0o600))
	})
	byCommand := change("by weir app", func(application string) {
		must(n.app("override", "add", "--application", application, "--block", "--reason", "a benchmark").CombinedOutput())
	})
	return contest{
		title: fmt.Sprint("One more beside ", count, " overrides"), unit: "ms", ours: []entrant{inFile}, peers: []entrant{byCommand},
		notes: []note{func() string {
			return fmt.Sprintf("Resident afterwards: %d MiB. At the most: %d MiB.", memoryOf(n.cmd, "VmRSS")>>10, memoryOf(n.cmd, "VmHWM")>>10)
		}},
	}
}
