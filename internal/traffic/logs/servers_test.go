package logs

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

func TestRealTextLogs(t *testing.T) {
	dir := filepath.Join(testenv.Root(t), "..", "shared", "logs")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("no sample logs")
	}
	type counts struct {
		format                       string
		requests, skipped, addresses int
	}
	for name, want := range map[string]counts{
		"nginx-erddap-2024.log.gz":        {"combined", 10479, 5796, 917},
		"apache-semicomplete-2015.log.gz": {"combined", 10000, 0, 1753},
		"alb-2022-masked.log":             {"alb", 2, 0, 0},
		"cloudfront-w3c.log":              {"w3c", 2, 0, 1},
	} {
		requests, summary, err := readPaths(Options{}, filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		addresses := map[netip.Addr]bool{}
		for _, r := range requests {
			addresses[r.Address] = true
		}
		delete(addresses, netip.Addr{})
		if got := (counts{summary.Files[0].Format, len(requests), summary.Skipped, len(addresses)}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

const (
	awkwardUser = `a "b" [é] \`
	visits      = 3
	visitor     = "visitor/1.0 (a|b)"
)

// visitServer sends requests to a server that is starting, and returns when it began to.
func visitServer(t *testing.T, addr string) time.Time {
	t.Helper()
	testenv.Eventually(t, "the server to listen", func() bool {
		conn, err := (&net.Dialer{}).DialContext(t.Context(), "tcp", addr)
		return err == nil && conn.Close() == nil
	})
	start := time.Now()
	for i := range visits {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("http://%s/a%%20b/%d?q=1", addr, i), nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Close = true
		req.SetBasicAuth(awkwardUser, "")
		req.Header.Set("X-User", awkwardUser)
		req.Header.Set("User-Agent", visitor)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
	}
	return start
}

func checkVisits(t *testing.T, path string, opts Options, start time.Time, person string) []Request {
	t.Helper()
	testenv.Eventually(t, "every line of "+path, func() bool {
		text, _ := os.ReadFile(path)
		return strings.Count(string(text), "\n") >= visits
	})
	got, summary, err := readPaths(opts, path)
	if err != nil || len(got) != visits || summary.Skipped != 0 {
		t.Fatalf("%s: got %+v, %v", path, summary, err)
	}
	paths := map[string]bool{}
	for _, r := range got {
		paths[r.Path] = true
		if r.Method != http.MethodPost || !strings.HasPrefix(r.Path, "/a%20b/") || len(r.Path) != len("/a%20b/0") || r.Status != http.StatusAccepted ||
			r.Person != person || r.Address.String() != "127.0.0.1" || r.Time < start.UnixMilli()-2000 || r.Time > time.Now().UnixMilli() {
			t.Errorf("%s: got %+v", path, r)
		}
	}
	if len(paths) != visits {
		t.Errorf("%s: got paths %v", path, paths)
	}
	return got
}

func TestLogsOfNginx(t *testing.T) {
	nginx, dir, addr := testenv.Program(t, "nginx"), t.TempDir(), testenv.FreeAddr(t)
	const timed = `log_format timed '$remote_addr - $remote_user [$time_local] "$request" '
		'$status "$http_x_user" $msec $request_time';`
	const object = `log_format object escape=json '{"at":"$time_iso8601","ip":"$remote_addr",'
		'"user":"$http_x_user","verb":"$request_method","url":"$host$request_uri","code":$status}';`
	config := fmt.Sprintf(`daemon off; master_process off; pid pid; events {}
		http {
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
			%s %s
			access_log combined.log; access_log timed.log timed; access_log object.log object;
			server { listen %s; return 202; }
		}`, timed, object, addr)
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Start(t, exec.Command(nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr"))
	start := visitServer(t, addr)
	header := map[string]string{"person": "$http_x_user"}
	checkVisits(t, filepath.Join(dir, "combined.log"), Options{}, start, "")
	checkVisits(t, filepath.Join(dir, "combined.log"), Options{Fields: map[string]string{"person": "remote_user"}}, start, awkwardUser)
	checkVisits(t, filepath.Join(dir, "timed.log"), Options{LogFormat: timed, Fields: header}, start, awkwardUser)
	checkVisits(t, filepath.Join(dir, "object.log"), Options{LogFormat: object, Fields: header}, start, awkwardUser)
}

func TestLogsOfCaddy(t *testing.T) {
	for _, encoder := range []string{"json", "console"} {
		t.Run(encoder, func(t *testing.T) { checkCaddy(t, encoder) })
	}
}

func checkCaddy(t *testing.T, encoder string) {
	caddy, dir, addr := testenv.Program(t, "caddy"), t.TempDir(), testenv.FreeAddr(t)
	config := "{\nadmin off\nauto_https off\n}\nhttp://" + addr + " {\nbind 127.0.0.1\nlog {\noutput file access.log\nformat " + encoder + "\n}\nrespond 202\n}\n"
	if err := os.WriteFile(filepath.Join(dir, "Caddyfile"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(caddy, "run", "--config", "Caddyfile")
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
	testenv.Start(t, cmd)
	checkExtras(t, checkVisits(t, filepath.Join(dir, "access.log"), Options{}, visitServer(t, addr), ""))
}

func checkExtras(t *testing.T, requests []Request) {
	t.Helper()
	for _, r := range requests {
		if r.UserAgent != visitor || r.Query != "q=1" || !r.HasDuration || r.Duration > testenv.Patience {
			t.Errorf("got %+v", r)
		}
	}
}

// HAProxy writes each kind of syslog header itself, so its logs test those too.
func TestLogsOfHAProxy(t *testing.T) {
	haproxy := testenv.Program(t, "haproxy")
	for _, c := range []struct{ header, option string }{
		{"raw", "httplog"}, {"local", "httplog"}, {"rfc3164", "httplog"}, {"rfc5424", "httplog"}, {"short", "httplog"},
		{"priority", "httplog"}, {"timed", "httplog"}, {"iso", "httplog"}, {"rfc3164", "httpslog"}, {"rfc5424", "httplog clf"},
	} {
		t.Run(c.header+" "+c.option, func(t *testing.T) {
			dir, addr := t.TempDir(), testenv.FreeAddr(t)
			config := fmt.Sprintf(`global
				nbthread 1
				log stdout format %s local0 info
				frontend web
				mode http
				bind %s
				timeout client 30s
				log global
				option %s
				option dontlognull
				capture request header X-User len 40
				capture request header User-Agent len 40
				http-request return status 202`+"\n", c.header, addr, c.option)
			if err := os.WriteFile(filepath.Join(dir, "haproxy.cfg"), []byte(config), 0o600); err != nil {
				t.Fatal(err)
			}
			log, err := os.Create(filepath.Join(dir, "haproxy.log"))
			if err != nil {
				t.Fatal(err)
			}
			defer log.Close()
			cmd := exec.Command(haproxy, "-db", "-f", "haproxy.cfg")
			cmd.Dir, cmd.Stdout, cmd.Env = dir, log, []string{"TZ=UTC"}
			testenv.Start(t, cmd)
			start := visitServer(t, addr)
			if got := checkVisits(t, log.Name(), Options{}, start, ""); !strings.HasSuffix(c.option, "clf") {
				checkExtras(t, got)
				checkVisits(t, log.Name(), fields("person=capture1"), start, awkwardUser)
			}
		})
	}
}
