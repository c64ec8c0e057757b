//go:build unix

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	descriptors "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	units "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

// The windows are long, so that none turns during a test.
const shopRules = `domain: shop
descriptors:
  - {key: user, rate_limit: {name: base, unit: year, requests_per_unit: 2}}
  - {key: site, rate_limit: {unit: month, requests_per_unit: 4294967295}}
  - {key: partner, value: "acme-*", share_threshold: true, rate_limit: {unit: year, requests_per_unit: 3, replaces: [{name: base}]}}
  - {key: partner, value: friend, rate_limit: {unlimited: true}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
  - {key: closed, rate_limit: {unit: year, requests_per_unit: 0}}
  - {key: model, value: big, quota_mode: true, rate_limit: {unit: year, requests_per_unit: 1}, metadata: {route: {to: big, gpus: 8}}}
  - {key: model, value: small, quota_mode: true, rate_limit: {unit: year, requests_per_unit: 2}, metadata: {route: {to: small, cheap: true}}}
`

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func startShop(t *testing.T, args ...string) *gateway {
	t.Helper()
	rules := writeFile(t, filepath.Join(t.TempDir(), "shop.yaml"), shopRules)
	return start(t, setup{policy: limited("1/hour"), args: slices.Concat(grpcArgs, checkArgs, []string{"--envoy-config", rules}, args)})
}

// shop makes a call such as "user=u1 site=s:5", where :5 is that descriptor's hits.
func (e envoy) shop(call string) *rls.RateLimitResponse {
	e.t.Helper()
	req := &rls.RateLimitRequest{Domain: "shop"}
	for word := range strings.FieldsSeq(call) {
		word, hits, stated := strings.Cut(word, ":")
		word, limit, overridden := strings.Cut(word, "@")
		d := entries(strings.Split(word, "=")...)
		if n := uint64(0); stated {
			_, _ = fmt.Sscan(strings.TrimPrefix(hits, "-"), &n)
			d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(n), strings.HasPrefix(hits, "-")
		}
		if overridden {
			d.Limit = &descriptors.RateLimitDescriptor_RateLimitOverride{Unit: units.RateLimitUnit_YEAR}
			_, _ = fmt.Sscan(limit, &d.Limit.RequestsPerUnit)
		}
		req.Descriptors = append(req.Descriptors, d)
	}
	res, err := rls.NewRateLimitServiceClient(e.conn).ShouldRateLimit(e.t.Context(), req)
	if err != nil {
		e.t.Fatal(err)
	}
	return res
}

// wantAnswers makes calls in turn. An answer is the overall code, and what remains
// of each descriptor: with ! if it is over, and - if it has no limit.
func (e envoy) wantAnswers(callsAndAnswers ...string) {
	e.t.Helper()
	for pair := range slices.Chunk(callsAndAnswers, 2) {
		res := e.shop(pair[0])
		got := res.OverallCode.String()
		for _, s := range res.Statuses {
			got += map[bool]string{false: " ", true: " !"}[s.Code == rls.RateLimitResponse_OVER_LIMIT] + map[bool]string{true: "-"}[s.CurrentLimit == nil] + fmt.Sprint(s.LimitRemaining)
		}
		if got != pair[1] {
			e.t.Errorf("%s: got %q, want %q", pair[0], got, pair[1])
		}
	}
}

func TestEnvoysRules(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"memory": nil, "Redis": {"--redis", redistest.Single(t).URL()}, "Cluster": {"--redis", redistest.Cluster(t).URL}} {
		t.Run(name, func(t *testing.T) {
			g := startShop(t, args...)
			g.envoy().wantAnswers(
				"user=a site=s other=x", "OK 1 4294967294 -0",
				"user=a:0", "OK 1", "user=a", "OK 0", "user=a:0", "OK 0",
				"user=a site=s", "OVER_LIMIT !0 4294967293", "user=a:0", "OVER_LIMIT !0",
				"user=a:-2", "OK 1", "user=a:-9", "OK 2",
				"user=b user=b user=b", "OVER_LIMIT 1 0 !0",
				"user=b@10", "OK 6", "other=x@1:2", "OVER_LIMIT !0",
				"site=s@10", "OK 9", // another unit than the rule has, so another count
				"site=s:18446744073709551615", "OVER_LIMIT !0",
				"user=b partner=acme-1", "OK -0 2", "partner=acme-2", "OK 1", "partner=friend", "OK -4294967295",
				"trial=t", "OK 0", "trial=t", "OK 0",
				"closed=c:0", "OK 0", "closed=c", "OVER_LIMIT !0",
				"model=big model=small", "OK 0 1", "model=big model=small", "OK !0 0", "model=big model=small", "OVER_LIMIT !0 !0",
			)
			const year = 365 * 24 * 60 * 60
			res := g.envoy().shop("user=b")
			reset, wait := res.Statuses[0].DurationUntilReset.Seconds, relayed(res).number("Retry-After")
			if late := (reset + time.Now().Unix()) % year; late > 30 || int64(wait) != reset || res.Statuses[0].CurrentLimit.Name != "base" {
				t.Errorf("got %v", res)
			}
			if a := relayed(g.envoy().shop("closed=c user=b")); len(a.header) > 0 {
				t.Errorf("a call that can never pass has %v", a.header)
			}
			g.wantMetric(1, "weir_envoy_rule_decisions_total", "rule", "shop.trial", "outcome", "would_refuse")
			if series := strings.Join(g.series("weir_envoy"), "\n"); strings.Contains(series, "acme-1") || strings.Contains(series, "other") {
				t.Errorf("a caller's value is a label:\n%s", series)
			}

			// Other domains go to the policy.
			wantAllowed(t, relayed(g.envoy().ask(0, entries("person", "u1"))), 1, 0)
		})
	}
}

func TestEnvoysAllOrNothing(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"memory": nil, "Cluster": {"--redis", redistest.Cluster(t).URL}} {
		t.Run(name, func(t *testing.T) {
			e := startShop(t, append(args, "--envoy-all-or-nothing")...).envoy()
			e.wantAnswers(
				// Check with 0 hits, and report more than fits.
				"tokens=a@1000:0", "OK 1000", "tokens=a@1000:1500", "OVER_LIMIT !0", "tokens=a@1000:0", "OVER_LIMIT !0",
				"closed=c:0", "OK 0", "closed=c", "OVER_LIMIT !0", "closed=c:0", "OVER_LIMIT !0",
				// A count that is at the limit is not over it.
				"user=a:2 site=s", "OK 0 4294967294", "user=a:0", "OK 0",
				// Only what goes over is charged.
				"user=a site=s trial=t", "OVER_LIMIT !0 4294967294 1", "user=a:0 site=s", "OVER_LIMIT !0 4294967294",
				"user=b:3 user=c:5 site=s", "OVER_LIMIT !0 !0 4294967294", "user=b:-2 user=c:-4", "OK 1 1",
				"user=b user=b site=s", "OVER_LIMIT 0 !0 4294967294", "user=b:-2", "OK 1",
				"model=big:2 model=small:3 site=s", "OVER_LIMIT !0 !0 4294967294", "model=small:0", "OVER_LIMIT !0",
				// What is in shadow stops nothing.
				"user=b trial=t:2", "OK 0 0", "trial=t:-1", "OK 0",
			)

			// There are more descriptors than a query has groups.
			call := "user=a"
			for i := range 70 {
				call += fmt.Sprint(" user=", i)
			}
			e.wantAnswers(call, "OVER_LIMIT !0"+strings.Repeat(" 2", 70))
		})
	}
}

func TestEnvoysSettings(t *testing.T) {
	t.Parallel()
	for flag, names := range map[string][]string{
		"--envoy-headers":            {"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset"},
		"--envoy-header-names=A,B,C": {"A", "B", "C"},
	} {
		a := relayed(startShop(t, flag).envoy().shop("site=s user=c"))
		if a.number(names[0]) != 2 || a.number(names[1]) != 1 || a.number(names[2]) < 1 || len(a.header) != 3 {
			t.Errorf("%s: got %v", flag, a)
		}
	}

	g := startShop(t, "--envoy-shadow")
	g.envoy().wantAnswers("user=secret:3 trial=t:2", "OK !0 0")
	route := g.envoy().shop("model=big model=small").DynamicMetadata.AsMap()["metadata"]
	if got := fmt.Sprint(route); got != "map[route:map[cheap:true gpus:8 to:big]]" {
		t.Errorf("the metadata is %s", got)
	}
	testenv.Eventually(t, "the shadow review", func() bool {
		return strings.Contains(g.do("GET", g.admin, "/shadow", bearer(adminToken)...).body, "user=sha256:")
	})
	wantStatus(t, g.do("GET", g.admin, "/", bearer(adminToken)...), http.StatusOK, "envoy shop.partner_acme-*")
}

func TestEnvoysRulesOutlastAnOutage(t *testing.T) {
	t.Parallel()
	redis := redistest.Single(t)
	g := startShop(t, "--redis", redis.URL())
	g.envoy().wantAnswers("user=a:2", "OK 0")
	redis.Freeze()
	g.envoy().wantAnswers("user=a", "OVER_LIMIT !0", "site=s", "OK 4294967294", "site=s", "OK 4294967293", "site=s:8", "OK 4294967285")
	redis.Thaw()
	other := startShop(t, "--redis", redis.URL()).envoy()
	testenv.Eventually(t, "the backlog", func() bool { return other.shop("site=s:0").Statuses[0].LimitRemaining == 4294967285 })
}

func TestEnvoysFileInAConfigMap(t *testing.T) {
	t.Parallel()
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ratelimit-config}\ndata:\n  config.yaml: |\n    "
	manifest := writeFile(t, filepath.Join(t.TempDir(), "manifest.yaml"), head+strings.ReplaceAll(shopRules, "\n", "\n    "))
	wantText(t, runWeir(t, nil, "", "check", "--envoy-config", manifest).stdout, "ok (1 domain, 8 rules)")
	startShop(t, "--envoy-config", manifest).envoy().wantAnswers("user=a:2", "OK 0", "user=a", "OVER_LIMIT !0")
}

func TestEnvoysFolderAsKubernetesMountsIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	swap := func(version, rules string) {
		writeFile(t, filepath.Join(dir, version, "config.yaml"), rules)
		if err := errors.Join(os.Symlink(version, dir+"/..next"), os.Rename(dir+"/..next", dir+"/..data")); err != nil {
			t.Fatal(err)
		}
	}
	swap("..1", shopRules)
	if err := os.Symlink("..data/config.yaml", dir+"/config.yaml"); err != nil {
		t.Fatal(err)
	}
	wantText(t, runWeir(t, nil, "", "check", "--envoy-config", dir).stdout, "ok (1 domain, 8 rules)")
	g := start(t, setup{args: slices.Concat(checkArgs, []string{"--policy=", "--upstream=", "--envoy-config", dir})})
	call := func(body string) answer {
		a := g.send("POST", "http://"+g.listener("check")+"/json", body)
		a.body = strings.ReplaceAll(a.body, " ", "")
		return a
	}
	const user = `{"domain":"shop","hitsAddend":2,"descriptors":[{"entries":[{"key":"user","value":"u1"}]}]}`
	wantStatus(t, call(user), http.StatusOK, `"overallCode":"OK"`, `"requestsPerUnit":2,"unit":"YEAR"`)
	wantStatus(t, call(user), http.StatusTooManyRequests)
	g.awaitReload("failure", func() { swap("..2", "domain: shop\ndescriptors: [{ky: user}]") })
	wantFailure(t, runWeir(t, nil, "", "check", "--envoy-config", dir), 1, "config.yaml:2:", `did you mean "key"`)
	g.awaitReload("success", func() {
		swap("..3", edit(t, shopRules, "name: base, unit: year, requests_per_unit: 2", "unit: year, requests_per_unit: 9"))
	})
	wantStatus(t, call(user), http.StatusOK, `"limitRemaining":3`)

	wantStatus(t, call(strings.Replace(user, "shop", "other", 1)), http.StatusOK, `"statuses":[{"code":"OK"}]`)
	g.WaitFor("a domain that no file has")
	for _, bad := range []string{`{`, `{"domain":"shop"}`, `{"descriptors":[{}]}`, `{"domain":"shop","descriptors":[{"limit":{"requestsPerUnit":1}}]}`} {
		wantStatus(t, call(bad), http.StatusBadRequest)
	}
	wantStatus(t, g.do("GET", "http://"+g.listener("check"), "/healthcheck"), http.StatusOK, "OK")
}

func TestEnvoyConnectsByTLSWithACertificate(t *testing.T) {
	t.Parallel()
	// net/http's certificate for tests is its own authority, but is not for clients.
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	encode := func(kind string, der []byte) string {
		return writeFile(t, filepath.Join(t.TempDir(), "a.pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	client, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	args := []string{"--grpc-tls-cert", encode("CERTIFICATE", server.Certificate().Raw), "--grpc-tls-key", encode("PRIVATE KEY", key), "--grpc-client-ca", encode("CERTIFICATE", client)}
	open, closed := startShop(t, append(args, "--check-from", "10.0.0.0/8,127.0.0.1")...), startShop(t, append(args, "--check-from", "10.0.0.0/8")...)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	call := func(g *gateway, own ...tls.Certificate) error {
		conn, _ := grpc.NewClient("passthrough:///"+g.listener("grpc"), grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, Certificates: own})))
		defer conn.Close()
		_, err := envoy{t, conn}.try(0, entries("person", "u1"))
		return err
	}
	own := tls.Certificate{Certificate: [][]byte{client}, PrivateKey: private}
	if with, without, stranger := call(open, own), call(open), call(closed, own); with != nil || without == nil || !strings.Contains(fmt.Sprint(stranger), "check_from") {
		t.Errorf("with a certificate: %v; without: %v; from elsewhere: %v", with, without, stranger)
	}
}
