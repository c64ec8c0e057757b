package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// Each proxy has pooled upstream connections and no access log. Its limiter, if
// it has one, counts by address to a limit that is never reached.

// configured returns a folder of its own that holds one file, and that file.
func configured(name, text string) (dir, file string) {
	dir = must(os.MkdirTemp(scratch(), ""))
	file = filepath.Join(dir, name)
	check(os.WriteFile(file, []byte(text), 0o600))
	return dir, file
}

// legs are how callers reach a proxy, and how that reaches its upstream.
type legs struct {
	callersOnTLS bool
	upstream     string // a URL
}

// url returns that of a proxy at addr.
func (l legs) url(addr string) string {
	if l.callersOnTLS {
		return "https://" + addr
	}
	return "http://" + addr
}

func startWeirProxy(l legs) string {
	args := []string{"--upstream", l.upstream}
	if l.callersOnTLS {
		args = append(args, "--tls-cert", certificate(), "--tls-key", certificate())
	}
	return l.url(startNode("--listen", limits, args...).addr)
}

// answerOK is the server of an upstream that does nothing.
const answerOK = `location / { return 200 "ok\n"; }`

func startNginx(server string) string { return startNginxWith("", server, "") }

// startNginxWith also takes parameters for the listen directive, and directives for the http block.
func startNginxWith(parameters, server, http string) string {
	addr := freeAddr()
	dir, file := configured("nginx.conf", fmt.Sprintf(`daemon off; worker_processes %d; pid nginx.pid; events {}
http {
	access_log off; keepalive_requests 1000000000;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	ssl_certificate %s; ssl_certificate_key %[2]s; ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
	%s
	server { listen %s reuseport %s; %s }
}`, runtime.NumCPU(), certificate(), http, addr, parameters, server))
	return startServer(exec.Command("nginx", "-p", dir, "-c", file, "-e", "stderr"), addr)
}

func startNginxProxy(l legs) string {
	scheme, upstream, _ := strings.Cut(l.upstream, "://")
	parameters := ""
	if l.callersOnTLS {
		parameters = "ssl"
	}
	return l.url(startNginxWith(parameters,
		`location / { limit_req zone=z burst=1000000 nodelay; proxy_pass `+scheme+`://api; proxy_http_version 1.1; proxy_ssl_protocols TLSv1.3; proxy_set_header Connection ""; }`,
		`limit_req_zone $binary_remote_addr zone=z:10m rate=1000000r/s; upstream api { server `+upstream+`; keepalive 128; keepalive_requests 1000000000; }`))
}

// startForwardAuth runs the nginx configuration that weir ships, with pooled connections to the app.
func startForwardAuth(upstream, check string) string {
	addr := freeAddr()
	dir, file := configured("nginx.conf", strings.NewReplacer(
		"127.0.0.1:8081", check, "127.0.0.1:3000;", upstream+"; keepalive 128; keepalive_requests 1000000000;", "listen 8000", "listen "+addr+" reuseport",
		"default close;", `default "";`,
		"\nhttp {", "\nhttp { access_log off; keepalive_requests 1000000000; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;",
	).Replace(string(must(os.ReadFile("../deploy/nginx/nginx.conf")))))
	return startServer(exec.Command("nginx", "-p", dir, "-c", file, "-e", "stderr", "-g", fmt.Sprintf("daemon off; pid nginx.pid; worker_processes %d;", runtime.NumCPU())), addr)
}

const haproxyLimit = `stick-table type ip size 1m expire 10s store http_req_rate(1s)
	http-request track-sc0 src
	http-request deny deny_status 429 if { sc_http_req_rate(0) gt 1000000 }
	http-reuse always`

// startHAProxy takes the upstream's address with its parameters, and other directives.
func startHAProxy(upstream, directives string) string {
	addr := freeAddr()
	_, file := configured("haproxy.cfg", fmt.Sprintf(`global
	maxconn 1000
listen api
	mode http
	bind %s
	timeout connect 5s
	timeout client 30s
	timeout server 30s
	%s
	server api %s
`, addr, directives, upstream))
	return startServer(exec.Command("haproxy", "-db", "-f", file), addr)
}

// startTraefik also listens in the clear, to be asked whether it has read its routes.
func startTraefik(l legs, args ...string) string {
	plain, secure := freeAddr(), freeAddr()
	_, file := configured("dynamic.yaml", fmt.Sprintf(`http:
  routers:
    plain: {entryPoints: [plain], rule: &all 'PathPrefix("/")', service: api, middlewares: [limit]}
    secure: {entryPoints: [secure], rule: *all, service: api, middlewares: [limit], tls: {}}
  middlewares: {limit: {rateLimit: {average: 1000000, burst: 1000000}}}
  services: {api: {loadBalancer: {servers: [url: %q]}}}
tls: {stores: {default: {defaultCertificate: {certFile: %q, keyFile: %[2]q}}}}
`, l.upstream, certificate()))
	cmd := exec.Command("traefik", append(args, "--entrypoints.plain.address="+plain, "--entrypoints.secure.address="+secure, "--providers.file.filename="+file,
		"--global.checknewversion=false", "--global.sendanonymoususage=false", "--serverstransport.maxidleconnsperhost=1024")...)
	cmd.Env = []string{"SSL_CERT_FILE=" + certificate()}
	awaitOK(startServer(cmd, plain), 10*time.Second)
	if l.callersOnTLS {
		return l.url(secure)
	}
	return l.url(plain)
}

// startCaddy has no limiter, since Caddy ships with none.
func startCaddy(upstream string) string {
	addr := freeAddr()
	dir, file := configured("Caddyfile", `{
	admin off
	auto_https off
}
http://`+addr+` {
	bind 127.0.0.1
	reverse_proxy `+upstream+` {
		transport http {
			keepalive_idle_conns_per_host 1024
			compression off
		}
	}
}
`)
	cmd := exec.Command("caddy", "run", "--config", file)
	cmd.Env = []string{"HOME=" + dir}
	return startServer(cmd, addr)
}
