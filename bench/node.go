package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A node is a weir that one measurement starts and ends.
type node struct {
	cmd          *exec.Cmd
	check, admin string
}

func startNode(policy string, args ...string) *node {
	n := &node{check: freeAddr(), admin: freeAddr()}
	n.cmd = exec.Command(weirBinary(), append([]string{"serve", "--policy", policy, "--check-listen", n.check, "--admin-listen", n.admin, "--node", n.admin}, args...)...)
	n.cmd.Env = []string{"WEIR_ADMIN_TOKEN=" + adminToken}
	startServer(n.cmd, n.admin)
	n.await("/readyz", func() bool {
		status, _, _ := get(n.admin + "/readyz")
		return status == http.StatusOK
	})
	return n
}

// kill spares the database the node's budgets, which a clean stop would save.
func (n *node) kill() {
	_ = n.cmd.Process.Kill()
	_ = n.cmd.Wait() // it reports the signal
}

func (n *node) metric(name string) int {
	_, _, body := get(n.admin + "/metrics")
	_, rest, _ := strings.Cut(string(body), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return int(must(strconv.ParseFloat(value, 64)))
}

func (n *node) await(what string, done func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic(fmt.Sprint(n.cmd, ": gave up waiting for ", what))
		}
	}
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
