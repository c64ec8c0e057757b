//go:build unix

// Package pgtest starts a real PostgreSQL server for a test, on a free
// loopback port.
package pgtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

// nobody runs the server when the test is root, which PostgreSQL refuses to be.
const nobody = 65534

// A Server ends with the test.
type Server struct {
	Addr string

	t         testing.TB
	dir       string
	process   *testenv.Process
	databases atomic.Int64
}

// Start takes a second or two, so share a Server among subtests.
func Start(t testing.TB) *Server {
	t.Helper()
	testenv.Program(t, "postgres")
	dir, err := os.MkdirTemp("", "weir-pg-") // nobody may not enter t.TempDir
	testenv.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		testenv.Check(t, os.Chown(dir, nobody, nobody))
	}
	s := &Server{Addr: testenv.FreeAddr(t), t: t, dir: dir}
	s.run("initdb", "--no-sync", "--auth=trust", "--username=weir", "--encoding=UTF8", "--no-locale", filepath.Join(dir, "data"))
	s.Restart()
	return s
}

// Database returns the URL of a new, empty database.
func (s *Server) Database() string {
	s.t.Helper()
	name := fmt.Sprint("weir", s.databases.Add(1))
	host, port, _ := net.SplitHostPort(s.Addr)
	s.run("createdb", "--host", host, "--port", port, "--username=weir", name)
	return "postgres://weir@" + s.Addr + "/" + name + "?sslmode=disable"
}

// Stop ends the server at once, as a crash would. What was committed stays.
func (s *Server) Stop() {
	s.t.Helper()
	if !s.process.HasExited() {
		s.process.Signal(syscall.SIGQUIT)
		_ = s.process.Wait()
	}
}

// Restart starts a stopped server, on the same port and data. It leaves a
// running one alone.
func (s *Server) Restart() {
	s.t.Helper()
	if s.process != nil && !s.process.HasExited() {
		return
	}
	host, port, _ := net.SplitHostPort(s.Addr)
	s.process = testenv.Start(s.t, s.command("postgres", "-D", filepath.Join(s.dir, "data"), "-h", host, "-p", port,
		"-k", "", "-F", "-c", "shared_buffers=16MB"))
	s.t.Cleanup(s.Stop) // on SIGTERM it would wait for its clients
	s.process.WaitFor("ready to accept connections")
}

func (s *Server) run(program string, args ...string) {
	s.t.Helper()
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(s.t, program), args...)
	cmd.Dir, cmd.Env = s.dir, []string{"LC_ALL=C"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Pooled starts a PgBouncer in transaction mode, with few connections to the
// server so that clients share them, and returns url's database by way of it.
func (s *Server) Pooled(url string) string {
	s.t.Helper()
	addr := testenv.FreeAddr(s.t)
	host, port, _ := net.SplitHostPort(s.Addr)
	_, listen, _ := net.SplitHostPort(addr)
	config := filepath.Join(s.dir, listen+".ini")
	text := fmt.Sprintf("[databases]\n* = host=%s port=%s user=weir\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\n"+
		"auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_login_retry = 1\n", host, port, listen)
	testenv.Check(s.t, os.WriteFile(config, []byte(text), 0o644)) //nolint:gosec // nobody has to read it
	testenv.Start(s.t, s.command("pgbouncer", config)).WaitFor("process up")
	return strings.Replace(url, s.Addr, addr, 1)
}
