//go:build unix

package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/browser"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

const isLive = `document.getElementById("currency").innerText === "Live"`

func TestDashboardRecoversFromAPause(t *testing.T) {
	t.Parallel()
	tab, g := browser.Chromium(t), start(t, setup{policy: limited("9/hour")})
	d := dashboard{tab, t, g.admin}
	d.signIn(adminToken)
	d.open("/")

	g.Signal(syscall.SIGSTOP)
	t.Cleanup(func() { g.Signal(syscall.SIGCONT) })
	d.AwaitText("Not updated since", "weir does not answer")
	g.Signal(syscall.SIGCONT)

	// The page's own request was held for about 5 seconds. A page that took this for
	// a slow query would rest ten times as long, which is more than a test waits.
	d.Await(isLive)
	wantAllowed(t, g.get("/"), 9, 8)
	d.AwaitText("default enforce 1 request")
}

// behindTLS starts nginx, which hands requests to each of the nodes' admin listeners in turn.
func behindTLS(t *testing.T, nodes ...*gateway) (url string) {
	t.Helper()
	lender := httptest.NewTLSServer(nil) // for its certificate
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	dir, addr, servers := t.TempDir(), testenv.FreeAddr(t), ""
	for _, g := range nodes {
		servers += "server " + g.listener("admin") + ";"
	}
	for name, text := range map[string][]byte{
		"cert.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		"key.pem":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"nginx.conf": fmt.Appendf(nil, `events {}
			http {
				access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
				upstream weir { %s }
				server {
					listen %s ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
					location / { proxy_pass http://weir; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto $scheme; }
				}
			}`, servers, addr),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Start(t, exec.Command(testenv.Program(t, "nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off; pid nginx.pid;"))
	testenv.Eventually(t, "nginx to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return "https://" + addr
}

func TestDashboardOfAFleetBehindTLS(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "nginx")
	tab, pg := browser.Chromium(t), pgtest.Start(t)
	s := setup{
		policy: limited("1/hour", "identity: [{header: {application: X-App, person: X-User, from: [127.0.0.1]}}]"),
		args:   []string{"--database", pg.Database(), "--redis", redistest.Single(t).URL(), "--redis-timeout", testenv.Patience.String()},
	}
	a, b := start(t, s), start(t, s)
	d := dashboard{tab, t, behindTLS(t, a, b)}
	d.signIn(adminToken)

	// One node refuses her, and whichever is asked can say why.
	maria := []string{"X-App", "river-maps", "X-User", "María"}
	wantAllowed(t, a.get("/", maria...), 1, 0)
	wantRefused(t, b.get("/", maria...), 1)
	d.open("/principal?search=maria")
	d.AwaitText("river-maps / María", "by the budget “default”")
	d.Follow(".callers a")
	d.WantText("Refused by the budget “default”, at 1/hour")
	d.submit("reset")
	wantAllowed(t, a.get("/", maria...), 1, 0)

	// Whichever node gets a form again shows the one key that it made.
	a.register("acme", `{}`)
	d.open("/application?id=acme")
	d.submit("issue-key")
	key := d.Eval(`document.getElementById("secret").innerText`)
	d.Reload()
	d.WantText(key, "acted only once")
	var keys []string
	for _, g := range []*gateway{a, b} {
		page := g.send(http.MethodPost, g.admin+"/application?id=acme", "do=issue-key&subject=acme&nonce=another-form",
			append(bearer(adminToken), "Content-Type", "application/x-www-form-urlencoded")...)
		keys = append(keys, regexp.MustCompile(`weir_key_\w+`).FindString(page.body))
	}
	if keys[0] == "" || keys[0] == key || keys[0] != keys[1] {
		t.Errorf("one form made %q on two nodes, after another made %s", keys, key)
	}

	d.open("/application?id=acme", "2 keys")
	d.Fill("form[data-do=save]", "name", "Typed before the outage")
	pg.Stop()
	for _, g := range []*gateway{a, b} {
		g.WaitFor(`"msg":"database unavailable`)
	}
	d.AwaitText("The database is unavailable. Limits are still applied")
	d.submit("save")
	d.WantText("Not confirmed.", "You wrote: Typed before the outage")
	wantStatus(t, b.do(http.MethodGet, b.admin, "/principal?application=river-maps&person=Mar%C3%ADa", bearer(adminToken)...), http.StatusOK, "would be refused by the budget “default”")

	pg.Restart()
	for _, g := range []*gateway{a, b} {
		testenv.Eventually(t, "the database to be back", func() bool {
			return g.metric("weir_database_available") == 1 && g.api(http.MethodGet, "/v1/audit", "").status == http.StatusOK
		})
	}
	d.Await(`document.getElementById("alerts").innerText === ""`)
	d.submit("again")
	d.WantText("Done for acme", `name "Typed before the outage"`)
}

// Each step is on another node than the one before, or than the requests that it is about.
func TestAnOperatorLooksAfterAFleet(t *testing.T) {
	t.Parallel()
	const policy = `version: 1
identity: [{header: {person: X-User, values: {org: X-Org}, from: [127.0.0.1]}}]
categories: {default: {limit: 1/hour, mode: shadow}}
budgets: {organization: {per: value.org, limit: 3/hour;1000/month}}
`
	tab := browser.Chromium(t)
	s := setup{policy: policy, args: []string{"--database", pgtest.Start(t).Database(), "--redis", redistest.Single(t).URL(), "--redis-timeout", testenv.Patience.String()}}
	a, b := start(t, s), start(t, s)
	onA, onB := dashboard{tab, t, a.admin}, dashboard{tab, t, b.admin}
	token := a.app("moderator", "add", "o1", "--role", "operator")
	onB.signIn(token)
	maria := []string{"X-User", "maria", "X-Org", "Acme Corp"}
	for i, g := range []*gateway{a, b, a} {
		wantAllowed(t, g.get("/", maria...), 3, 2-i)
	}
	wantRefused(t, a.get("/", maria...), 3)
	wantAllowed(t, a.get("/", "X-User", "maria", "X-Org", "bolt"), 3, 2)
	testenv.Eventually(t, "both nodes' counts", func() bool {
		return strings.Contains(b.api(http.MethodGet, "/v1/shadow", "").body, `"requests":5,`) && strings.Count(b.app("usage", "--budget", "organization"), "\n") == 2 &&
			strings.Contains(b.app("usage", "--budget", "organization", "--csv"), "Acme Corp,3,")
	})

	onB.open("/principal?person=maria", `Refused by the budget “organization”, at 3/hour for value.org="Acme Corp"`)
	onB.submit("reset")
	wantAllowed(t, a.get("/", maria...), 3, 2)
	wantText(t, a.app("budgets", "--value", "org=Acme Corp"), "1000/month 996")
	if ran := b.appAs(token, "", "reset", "--budget", "organization", "--value", "org=Acme Corp", "--keep-quotas"); ran.status != 0 {
		t.Errorf("%+v", ran)
	}
	wantText(t, a.app("budgets", "--value", "org=Acme Corp"), "3/hour 3", "1000/month 996")
	wantText(t, b.appAs(token, "", "reset", "--budget", "organization", "--value", "org=bolt").stderr, "That refunded 1 of 1000/month in organization")

	onA.open("/usage?search=acme", "1 key,", "of 1,000")
	csv, err := os.ReadFile(tab.Download(tab.Link("Download CSV")))
	if want := strings.Join(strings.Split(a.app("usage", "--budget", "organization", "--csv"), "\n")[:2], "\n"); err != nil || string(csv) != "\ufeff"+want+"\n" {
		t.Errorf("the page gives %q, %v, and the command %q", csv, err, want)
	}
	onA.FollowText("value.org=")
	onA.WantText("Served each day")

	for _, d := range []dashboard{onA, onB} {
		d.open("/overrides")
		d.submit("block", "values", "org=Acme Corp")
	}
	onA.open("/overrides?search=org%3DAcme+Corp", "2 overrides")
	onA.submit("remove-override")
	onA.WantText("Another block still stands")
	onB.open("/audit?search=operator+o1", "6 changes", "rates.reset")

	b.reload(edit(t, policy, "3/hour", "30/hour"))
	onB.open("/shadow", "This review started again")
	onB.Follow("a[href*=earlier]")
	onB.WantText("1 caller,", "maria")
}
