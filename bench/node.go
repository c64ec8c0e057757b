package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longWait is enough for a node to restore, or to store, millions of keys.
const longWait = 10 * time.Minute

// A node is a running weir. Metrics and history are on.
type node struct {
	cmd                     *exec.Cmd
	addr, admin, policyFile string
}

// startNode takes the flag of the listener that is to be at addr.
func startNode(listener, policy string, args ...string) *node {
	dir, file := configured("policy.yaml", "version: 1\n"+policy)
	n := &node{addr: freeAddr(), admin: freeAddr(), policyFile: file}
	n.cmd = exec.Command(weirBinary(), append([]string{"serve", "--policy", file, listener, n.addr,
		"--admin-listen", n.admin, "--node", n.admin, "--database", filepath.Join(dir, "weir.db")}, args...)...)
	n.cmd.Env = []string{"WEIR_ADMIN_TOKEN=" + adminToken, "SSL_CERT_FILE=" + certificate()}
	awaitOK(startServer(n.cmd, n.admin)+"/readyz", longWait)
	return n
}

// startGateway returns the address of a weir before an upstream on plain HTTP.
func startGateway(upstream, policy string, args ...string) string {
	return startNode("--listen", policy, append([]string{"--upstream", "http://" + upstream}, args...)...).addr
}

// app returns a "weir app" command for the node.
func (n *node) app(args ...string) *exec.Cmd {
	cmd := exec.Command(weirBinary(), append([]string{"app", "--admin", "http://" + n.admin}, args...)...)
	cmd.Env = n.cmd.Env
	return cmd
}

var pooledClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}

// statusFor asks forward auth about a request from an application.
func (n *node) statusFor(application string) int {
	r := must(http.NewRequest(http.MethodGet, "http://"+n.addr+"/check", nil))
	r.Header = http.Header{"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}, "X-Forwarded-For": {"203.0.113.7"}, "X-App": {application}}
	res, err := pooledClient.Do(r)
	check(err)
	check(res.Body.Close())
	return res.StatusCode
}

// kill spares the database the node's budgets, which a clean stop would save.
func (n *node) kill() {
	_ = n.cmd.Process.Kill()
	_ = n.cmd.Wait() // it reports the signal
}

func (n *node) metric(name string) int {
	_, body := get(n.admin + "/metrics")
	_, rest, _ := strings.Cut(string(body), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return int(must(strconv.ParseFloat(value, 64)))
}

// memoryOf returns KiB, or 0 if the process has ended. The field is Linux's:
// VmRSS for what is resident, or VmHWM for the most that has been.
func memoryOf(cmd *exec.Cmd, field string) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	m := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)
	if m == nil {
		return 0
	}
	return must(strconv.ParseInt(string(m[1]), 10, 64))
}
