//go:build unix

package redisstore_test

import (
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/storetest"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/redisstore"
)

// wantOutage opens a URL that cannot work, and checks what the log gives as the cause.
func wantOutage(t *testing.T, url, cause string) {
	t.Helper()
	log := new(journal)
	s := open(t, url, redisstore.Options{Logger: log.logger()})
	log.want(t, cause)
	wantFallback(t, newLimiter(t, s), "u1")
	_ = s.Close()
}

func TestTLSAndCredentials(t *testing.T) {
	t.Parallel()
	cert, key := redistest.Certificate(t, "127.0.0.1")
	stranger, _ := redistest.Certificate(t, "127.0.0.1")
	const password = "p@ss/w,rd#?%&"

	// The manual's rules are enough for every algorithm.
	manual, err := os.ReadFile("../docs/reference/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rules, _ := strings.Cut(string(manual), "ACL SETUSER weir on >PASSWORD ")
	rules, _, _ = strings.Cut(rules, "\n")
	setUser := []any{"acl", "setuser", "weir", "on", ">" + password}
	for rule := range strings.FieldsSeq(rules) {
		setUser = append(setUser, rule)
	}

	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			g := start(t, redistest.TLS(cert, key)...)
			for _, server := range g.Servers {
				do(t, server, setUser...)
				do(t, server, "acl", "setuser", "default", "resetkeys")
			}
			for _, sentinel := range g.Sentinels {
				do(t, sentinel, "acl", "setuser", "watcher", "on", ">"+password, "+@all", "&*")
				do(t, sentinel, "acl", "setuser", "default", "-sentinel")
			}
			with := func(secret, ca string) string {
				query := url.Values{"ca_file": {ca}, "cert_file": {cert}, "key_file": {key}}
				if g.Sentinels != nil {
					query["sentinel_username"], query["sentinel_password"] = []string{"watcher"}, []string{password}
				}
				return strings.Replace(g.URL, "://", "://"+url.UserPassword("weir", secret).String()+"@", 1) + "?" + query.Encode()
			}

			s := open(t, with(password, cert), redisstore.Options{})
			connected(t, g.Servers[0])
			if name == "cluster" {
				testenv.Eventually(t, "the masters to be told apart", func() bool { return s.Masters() == 3 })
			}
			l := newLimiter(t, s)
			wantShared(t, l, "u1", 99)
			for _, server := range g.Servers {
				do(t, server, "client", "kill", "user", "weir")
			}
			wantShared(t, l, "u1", 98)
			useEveryCommand(t, s)
			wantOutage(t, with("wrong", cert), "WRONGPASS")
			wantOutage(t, with(password, stranger), "certificate")
		})
	}
}

// useEveryCommand takes a sliding log through all that can happen to one.
func useEveryCommand(t *testing.T, s *redisstore.Store) {
	clock := newClock(s)
	q := storetest.Charge(person(""), 1, storetest.Budget("log", storetest.Rule(algorithm.Log, 9, second)))
	for _, pause := range []int64{0, 0, 600, 600} {
		clock.Add(pause)
		ask(t, s, q)
	}
	if err := s.Backend().Reset(t.Context(), q); err != nil {
		t.Error(err)
	}
}

func TestTLSServerRestartsBetweenTwoCalls(t *testing.T) {
	t.Parallel()
	cert, key := redistest.Certificate(t, "127.0.0.1")
	server := redistest.Single(t, redistest.TLS(cert, key)...)
	l := newLimiter(t, open(t, server.URL()+"?"+url.Values{"ca_file": {cert}, "cert_file": {cert}, "key_file": {key}}.Encode(), redisstore.Options{}))
	connected(t, server)
	wantShared(t, l, "u1", 99)

	// A healthy connection must still pass the check.
	connections := func() string {
		return server.Client().InfoMap(t.Context(), "stats").Item("Stats", "total_connections_received")
	}
	before := connections()
	for i := range 5 {
		wantShared(t, l, "u1", 98-i)
	}
	if after := connections(); after != before || after == "" {
		t.Errorf("the count of connections went from %q to %q", before, after)
	}

	server.Restart()
	wantShared(t, l, "u1", 99)
}

func TestCertificateForAnotherHostIsRefused(t *testing.T) {
	t.Parallel()
	cert, key := redistest.Certificate(t, "203.0.113.7")
	wantOutage(t, redistest.Single(t, redistest.TLS(cert, key)...).URL()+"?ca_file="+url.QueryEscape(cert), "not 127.0.0.1")
}

// The nodes announce 127.0.0.1, which their certificate does not have.
func TestCertificateWithOnlyAName(t *testing.T) {
	t.Parallel()
	cert, key := redistest.Certificate(t, "localhost")
	stranger, _ := redistest.Certificate(t, "localhost")
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, redistest.TLS(cert, key)...)
			files := func(ca string) string {
				return "?" + url.Values{"ca_file": {ca}, "cert_file": {cert}, "key_file": {key}}.Encode()
			}
			byName := strings.ReplaceAll(g.URL, "127.0.0.1", "localhost")
			one := newLimiter(t, open(t, byName+files(cert), redisstore.Options{}))
			other := newLimiter(t, open(t, byName+files(cert), redisstore.Options{}))
			for i := range 30 { // enough to reach every master
				wantShared(t, one, strconv.Itoa(i), 99)
				wantShared(t, other, strconv.Itoa(i), 98)
			}
			wantOutage(t, byName+files(stranger), "unknown authority")
			wantOutage(t, g.URL+files(cert), "certificate for 127.0.0.1")
		})
	}
}

func TestCertificateWithoutTheURLsNameIsRefused(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"127.0.0.1", "redis.example"} {
		cert, key := redistest.Certificate(t, host)
		byName := strings.Replace(redistest.Single(t, redistest.TLS(cert, key)...).URL(), "127.0.0.1", "localhost", 1)
		wantOutage(t, byName+"?ca_file="+url.QueryEscape(cert), "x509: certificate is")
	}
}

func TestUnusableTLSFilesAreErrors(t *testing.T) {
	t.Parallel()
	cert, key := redistest.Certificate(t, "127.0.0.1")
	addr := redistest.Single(t).Addr
	for query, want := range map[string]string{
		"ca_file=" + url.QueryEscape(cert+".missing"): "no such file",
		"ca_file=" + url.QueryEscape(key):             "holds no PEM certificate",
		"cert_file=" + url.QueryEscape(cert):          "cert_file and key_file",
	} {
		if _, err := redisstore.Open("rediss://"+addr+"?"+query, redisstore.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
}

func TestSocketAndDatabase(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "s")
	server := redistest.Single(t, "--unixsocket", socket)
	do(t, server, "ping") // it listens on the port first
	wantShared(t, newLimiter(t, open(t, "unix://"+socket+"?db=3", redisstore.Options{})), "u1", 99)
	wantShared(t, newLimiter(t, open(t, server.URL()+"/3", redisstore.Options{})), "u1", 98)
	wantShared(t, newLimiter(t, open(t, server.URL(), redisstore.Options{})), "u1", 99)
}
