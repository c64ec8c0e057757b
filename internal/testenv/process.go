package testenv

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience is how long a test waits for what should happen at once. It is
// long because only a failing test ever waits it out.
const Patience = 30 * time.Second

// Eventually waits until done reports true, or fails the test with what.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A Process is a program that a test has started.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output output
	exited chan struct{}
	err    error // set before exited is closed
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

// Start starts cmd, and captures whichever of its output streams are not set.
// When the test ends the process gets SIGTERM, and is killed if it lingers.
// A failed test shows its output, and a data race reported there fails the test.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = time.Second // a child may keep the pipes open
	Check(t, cmd.Start())
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(p.end)
	return p
}

func (p *Process) end() {
	if p.cmd.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.exited:
		case <-time.After(5 * time.Second):
		}
	}
	_ = p.cmd.Process.Kill() // fails if it has already exited
	<-p.exited

	out := p.Output()
	if strings.Contains(out, "WARNING: DATA RACE") {
		p.t.Errorf("%s had a data race", p.cmd.Path)
	}
	if p.t.Failed() {
		const most = 16 << 10
		p.t.Logf("output of %s:\n%s", p.cmd, out[max(0, len(out)-most):])
	}
}

// Output returns all that the process has written so far.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// Lines returns the finished lines of output that contain every one of parts.
func (p *Process) Lines(parts ...string) []string {
	var lines []string
	for line := range strings.Lines(p.Output()) {
		line, finished := strings.CutSuffix(line, "\n")
		if finished && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// WaitFor returns the first line that contains every one of parts, once there
// is one. It fails the test if the process exits without writing it.
func (p *Process) WaitFor(parts ...string) string {
	p.t.Helper()
	what := "a line with " + strings.Join(parts, " and ")
	Eventually(p.t, what, func() bool { return p.HasExited() || len(p.Lines(parts...)) > 0 })
	lines := p.Lines(parts...)
	if len(lines) == 0 {
		p.t.Fatalf("%s exited (%v) without %s", p.cmd.Path, p.cmd.ProcessState, what)
	}
	return lines[0]
}

// Signal sends the process a signal.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("sending %v to %s: %v", sig, p.cmd.Path, err)
	}
}

// Wait waits for the process to exit, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	p.t.Helper()
	Eventually(p.t, p.cmd.Path+" to exit", p.HasExited)
	return p.err
}

// HasExited reports whether the process has ended.
func (p *Process) HasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }
