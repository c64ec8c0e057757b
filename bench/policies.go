package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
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

// checking makes sure that the last route was compared with the others, as it is unreachable.
func checking(routes int) entrant {
	var text strings.Builder
	text.WriteString("version: 1\ncategories: {default: {limit: 60/minute}}\nroutes:\n")
	for i := range routes {
		fmt.Fprintf(&text, "  - {match: %q}\n", fmt.Sprintf(routeShapes[i%len(routeShapes)].match, 1000+i))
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
	text.WriteString("version: 1\n" + byApplication + "categories: {default: {limit: 1000000/minute}}\noverrides:\n")
	for i := range count / 2 {
		fmt.Fprintf(&text, "  - {application: app-%d, limits: {default: %d/minute}}\n", i, 100*(1+i%10))
		fmt.Fprintf(&text, "  - {address: 11.%d.%d.0/25, block: true}\n", i>>8, i&255)
	}
	dir, file := configured("policy.yaml", text.String())
	n := startNode(file, "--database", filepath.Join(dir, "weir.db"))

	blocked := 0
	change := func(name string, block func(application string)) entrant {
		return entrant{name, func() float64 {
			blocked++
			application, began := fmt.Sprint("blocked-", blocked), time.Now()
			block(application)
			n.await("the block", func() bool { return n.statusFor(application) == http.StatusForbidden })
			took := time.Since(began)
			time.Sleep(time.Second) // for whatever follows a change
			return float64(took.Milliseconds())
		}}
	}
	inFile := change("in the file", func(application string) {
		fmt.Fprintf(&text, "  - {application: %s, block: true}\n", application)
		check(os.WriteFile(file, []byte(text.String()), 0o600))
	})
	byCommand := change("by weir app", func(application string) {
		cmd := exec.Command(weirBinary(), "app", "override", "add", "--admin", "http://"+n.admin, "--application", application, "--block", "--reason", "a benchmark")
		cmd.Env = []string{"WEIR_ADMIN_TOKEN=" + adminToken}
		must(cmd.CombinedOutput())
	})
	return contest{
		title: fmt.Sprint("One more beside ", count, " overrides"), unit: "ms", ours: []entrant{inFile}, peers: []entrant{byCommand},
		note: func() string {
			return fmt.Sprintf("Resident afterwards: %d MiB. At the most: %d MiB.", memoryOf(n.cmd, "VmRSS")>>10, memoryOf(n.cmd, "VmHWM")>>10)
		},
	}
}

// statusFor asks forward auth about a request from an application.
func (n *node) statusFor(application string) int {
	r := must(http.NewRequest(http.MethodGet, "http://"+n.check+"/check", nil))
	r.Header = http.Header{"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}, "X-Forwarded-For": {"203.0.113.7"}, "X-App": {application}}
	res, err := http.DefaultClient.Do(r)
	check(err)
	check(res.Body.Close())
	return res.StatusCode
}
