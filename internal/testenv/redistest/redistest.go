//go:build unix

// Package redistest starts real Redis servers for a test, on free loopback
// ports. WEIR_TEST_REDIS names a server to use in place of redis-server, such
// as valkey-server.
package redistest

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testenv"
)

// A Server is one process, which keeps nothing on disk and ends with the test.
type Server struct {
	Addr string

	t       testing.TB
	scheme  string
	dir     string
	args    []string
	tls     []string // those of args that TLS gave
	process *testenv.Process
	client  *redis.Client
	down    bool
}

// Single starts a server with more command-line arguments, if any.
func Single(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, t.TempDir(), nil, append([]string{"--save", "", "--repl-diskless-sync-delay", "0"}, args...))
}

func start(t testing.TB, dir string, first, rest []string) *Server {
	t.Helper()
	s := &Server{Addr: testenv.FreeAddr(t), t: t, scheme: "redis", dir: dir}
	options := &redis.Options{Addr: s.Addr, Protocol: 2, DialerRetries: 1, ReadTimeout: testenv.Patience}
	listen := []string{"--bind", "127.0.0.1", "--port", port(s.Addr)}
	if i := slices.Index(rest, "--tls-cert-file"); i >= 0 {
		certFile, keyFile := rest[i+1], rest[i+3]
		s.tls, s.scheme = TLS(certFile, keyFile), "rediss"
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		testenv.Check(t, err)
		options.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
		options.TLSConfig.RootCAs.AddCert(pair.Leaf)
		options.TLSConfig.ServerName = pair.Leaf.Subject.CommonName
		listen = []string{"--bind", "127.0.0.1", "--port", "0", "--tls-port", port(s.Addr)}
	}
	s.args, s.client = slices.Concat(first, listen, rest), redis.NewClient(options)
	s.Restart()
	t.Cleanup(func() { _ = s.client.Close() })
	return s
}

// TLS returns the arguments for servers that speak only TLS, to clients and to
// each other. The certificate is its own authority, and clients need it too.
func TLS(certFile, keyFile string) []string {
	return []string{
		"--tls-cert-file", certFile, "--tls-key-file", keyFile, "--tls-ca-cert-file", certFile,
		"--tls-replication", "yes", "--tls-cluster", "yes",
	}
}

func port(addr string) string {
	_, p, _ := net.SplitHostPort(addr)
	return p
}

// URL returns the server's URL.
func (s *Server) URL() string { return s.scheme + "://" + s.Addr }

// Client returns a client of this server alone.
func (s *Server) Client() *redis.Client { return s.client }

// Kill ends the process with SIGKILL.
func (s *Server) Kill() {
	s.t.Helper()
	s.process.Signal(syscall.SIGKILL)
	_ = s.process.Wait() // it reports the signal
	s.down = true
}

// Restart starts the server again on its port, empty, killing it first if need be.
func (s *Server) Restart() {
	s.t.Helper()
	if s.process != nil && !s.down {
		s.Kill()
	}
	cmd := exec.Command(testenv.Program(s.t, cmp.Or(os.Getenv("WEIR_TEST_REDIS"), "redis-server")), s.args...)
	cmd.Dir = s.dir
	s.process, s.down = testenv.Start(s.t, cmd), false
	// A real one has a processor to itself. Among busy tests it can go unscheduled for longer than
	// weir's timeout, which is an outage. Only root may raise its priority.
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, s.process.Pid(), -15)
	// A master waits for its replicas before it obeys SIGTERM, and a frozen
	// one never does.
	s.t.Cleanup(func() { _ = cmd.Process.Kill() })
	testenv.Eventually(s.t, "Redis to listen", func() bool {
		conn, err := net.Dial("tcp", s.Addr)
		return err == nil && conn.Close() == nil
	})
}

// Freeze stops the process. The kernel still accepts its connections.
func (s *Server) Freeze() { s.process.Signal(syscall.SIGSTOP); s.down = true }

// Thaw lets a frozen process go on.
func (s *Server) Thaw() { s.process.Signal(syscall.SIGCONT); s.down = false }

func (s *Server) says(text string, command ...any) bool {
	reply, err := s.client.Do(context.Background(), command...).Result()
	return err == nil && strings.Contains(fmt.Sprint(reply), text)
}

func (s *Server) do(command ...any) {
	s.t.Helper()
	if err := s.client.Do(context.Background(), command...).Err(); err != nil {
		s.t.Fatalf("%v: %v", command, err)
	}
}

// A Group is servers that work together.
type Group struct {
	URL       string
	Servers   []*Server
	Sentinels []*Server
}

// Master returns a running server that is a master, or nil.
func (g *Group) Master() *Server {
	for _, s := range g.Servers {
		if !s.down && s.says("role:master", "info", "replication") {
			return s
		}
	}
	return nil
}

// Sentinel starts a master, two replicas and three sentinels, which fail over
// a second after the master falls silent. Of any args, the sentinels get only TLS's.
func Sentinel(t testing.TB, args ...string) *Group {
	t.Helper()
	master := Single(t, args...)
	g := &Group{Servers: []*Server{master}}
	for range 2 {
		replica := Single(t, append([]string{"--replicaof", "127.0.0.1", port(master.Addr)}, args...)...)
		testenv.Eventually(t, "a replica", func() bool { return replica.says("master_link_status:up", "info", "replication") })
		g.Servers = append(g.Servers, replica)
	}
	var addrs []string
	for range 3 {
		dir := t.TempDir()
		config := fmt.Sprintf("sentinel monitor main 127.0.0.1 %s 2\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 2000\n", port(master.Addr))
		testenv.Check(t, os.WriteFile(filepath.Join(dir, "sentinel.conf"), []byte(config), 0o600))
		s := start(t, dir, []string{"sentinel.conf", "--sentinel"}, master.tls)
		g.Sentinels, addrs = append(g.Sentinels, s), append(addrs, s.Addr)
	}
	for _, s := range g.Sentinels {
		testenv.Eventually(t, "sentinels to meet", func() bool { return s.says("slaves=2,sentinels=3", "info", "sentinel") })
	}
	g.URL = master.scheme + "+sentinel://" + strings.Join(addrs, ",") + "/main"
	return g
}

// Cluster starts three masters with a third of the slots each, in order, and
// with more command-line arguments, if any.
func Cluster(t testing.TB, args ...string) *Group { return cluster(t, 3, args) }

// Slotted starts a Cluster of one, as a service with slots behind one address looks to a client.
func Slotted(t testing.TB) *Server { return cluster(t, 1, nil).Servers[0] }

func cluster(t testing.TB, masters int, args []string) *Group {
	t.Helper()
	const slots = 16384
	g := new(Group)
	var addrs, buses []string
	for i := range masters {
		bus := port(testenv.FreeAddr(t))
		s := Single(t, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-require-full-coverage", "no"}, args...)...)
		s.do("cluster", "addslotsrange", i*slots/masters, (i+1)*slots/masters-1)
		for j, other := range addrs {
			s.do("cluster", "meet", "127.0.0.1", port(other), buses[j])
		}
		g.Servers, addrs, buses = append(g.Servers, s), append(addrs, s.Addr), append(buses, bus)
	}
	for _, s := range g.Servers {
		testenv.Eventually(t, "the cluster to form", func() bool {
			return s.says("cluster_state:ok", "cluster", "info") && s.says("cluster_slots_ok:16384", "cluster", "info")
		})
	}
	g.URL = g.Servers[0].scheme + "+cluster://" + strings.Join(addrs, ",")
	return g
}
