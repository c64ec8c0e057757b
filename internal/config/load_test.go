package config_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/lint"
	"github.com/weir/weir/internal/config/yamldoc"
)

func mustParse(t *testing.T, policy string) *config.File {
	t.Helper()
	f, err := config.Parse("p.yaml", []byte(policy))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func prefixes(texts ...string) (ps []netip.Prefix) {
	for _, text := range texts {
		ps = append(ps, netip.MustParsePrefix(text))
	}
	return ps
}

const everyField = `version: 1
mode: off
algorithm: Fixed-Window
edge: {limit: 20/s, trial: 10/s, mode: SHADOW, algorithm: token-bucket}
trusted_proxies: [10.1.2.3/8, ::1, "::ffff:192.0.2.1"]
check_from: 192.0.2.7
client_address_header: X-Real-IP
ipv6_prefix: 56
identity:
  - header: {application: X-App, person: X-User, tier: X-Tier, from: [127.0.0.1]}
  - jwt: {public_key_file: keys/a.pem, algorithm: eddsa, issuer: i, audience: a, person: sub}
  - jwt: {jwks_url: "https://auth.example.com/keys", person: sub}
  - jwt: {secret_env: KEY, application: client_id}
  - introspection: {url: "https://auth.example.com/i", client_id: 0042, client_secret_env: S, person: sub}
  - introspection: {url: "https://auth.example.com/i", timeout: 250ms, cache: 2 Minutes, person: sub}
  - api_key:
  - api_key: {header: X-Key}
categories:
  read: &read
    limit: [10/second, 60/minute]
    tiers: {7: unlimited}
    trial: {limit: 30/minute, tiers: {7: 300/minute}}
    pinned: Yes
  write:
    limit: 5/minute
    <<: [{mode: enforce, algorithm: sliding-log, pinned: no}, *read]
assign:
  7: [{application: 007}, {person: 1e3}, {application: 0x1F, person: 12345678901234567890123}]
routes:
  - {match: GET /health, exempt: true}
  - {match: "/v1/{id}", category: write, resource: db, cost: 2}
  - {match: /v2, category: default, resource: default}
resources:
  db: {timeout: 1m30s, max_in_flight: 8, upstream: "http://db.example.com", breaker: {failures: 2, cooldown: 5s, min_principals: 3}}
  cache: {breaker: {}, mode: shadow}
verification: {tier: 7, via: [console]}
refusal:
  content_type: text/plain
  body: |
    Slow down.
headers: [X-RateLimit, ietf-draft-10]
cors: {origins: ["https://app.example.com"], credentials: true}
on_store_failure: Refuse
`

func TestEveryField(t *testing.T) {
	tiers := map[string]string{"7": "unlimited"}
	trial := weir.Trial{Limit: "30/minute", Tiers: map[string]string{"7": "300/minute"}}
	policy := weir.Policy{
		Mode: weir.Off, Algorithm: weir.FixedWindow,
		Edge:                weir.Edge{Limit: "20/s", Trial: "10/s", Mode: weir.Shadow, Algorithm: weir.TokenBucket},
		TrustedProxies:      prefixes("10.0.0.0/8", "::1/128", "192.0.2.1/32"),
		ClientAddressHeader: "X-Real-IP", IPv6Prefix: 56,
		Categories: map[string]weir.Category{
			"read":  {Limit: "10/second;60/minute", Tiers: tiers, Trial: trial, Pinned: true},
			"write": {Limit: "5/minute", Tiers: tiers, Trial: trial, Mode: weir.Enforce, Algorithm: weir.SlidingLog},
		},
		Assign: map[string][]weir.Assignee{"7": {{Application: "007"}, {Person: "1e3"}, {Application: "0x1F", Person: "12345678901234567890123"}}},
		Routes: []weir.Route{
			{Match: "GET /health", Exempt: true},
			{Match: "/v1/{id}", Category: "write", Resource: "db", Cost: 2},
			{Match: "/v2", Category: "default", Resource: "default"},
		},
		Refusal:        weir.Refusal{Body: "Slow down.\n", ContentType: "text/plain"},
		Headers:        []weir.HeaderSet{weir.XRateLimit, weir.IETFDraft10},
		CORS:           weir.CORS{Origins: []string{"https://app.example.com"}, Credentials: true},
		OnStoreFailure: weir.FailRefuse,
	}
	sub := config.Names{Person: "sub"}
	identity := []config.Source{
		{Header: &config.Header{config.Names{Application: "X-App", Person: "X-User", Tier: "X-Tier"}, prefixes("127.0.0.1/32")}},
		{JWT: &config.JWT{Names: sub, PublicKeyFile: filepath.Join("etc", "keys", "a.pem"), Algorithm: "EdDSA", Issuer: "i", Audience: "a"}},
		{JWT: &config.JWT{Names: sub, JWKSURL: "https://auth.example.com/keys"}},
		{JWT: &config.JWT{Names: config.Names{Application: "client_id"}, SecretEnv: "KEY"}},
		{Introspection: &config.Introspection{sub, "https://auth.example.com/i", "0042", "S", time.Second, 5 * time.Minute}},
		{Introspection: &config.Introspection{sub, "https://auth.example.com/i", "", "", 250 * time.Millisecond, 2 * time.Minute}},
		{APIKey: &config.APIKey{"X-API-Key"}},
		{APIKey: &config.APIKey{"X-Key"}},
	}
	resources := map[string]config.Resource{
		"db": {
			Timeout: 90 * time.Second, Breaker: &config.Breaker{2, 5 * time.Second, 3}, MaxInFlight: 8, Queue: config.Queue{Wait: 2 * time.Second},
			Upstream: config.Upstream{Scheme: "http", Host: "db.example.com"},
		},
		"cache": {Breaker: &config.Breaker{5, 30 * time.Second, 3}, Shadow: true},
	}

	utf16 := []byte{0xff, 0xfe}
	for _, b := range []byte(everyField) {
		utf16 = append(utf16, b, 0)
	}
	for name, text := range map[string]string{
		"plain":            everyField,
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(everyField, "\n", "\r\n"),
		"UTF-16":           string(utf16),
		"document markers": "# A title.\n\n---\n" + everyField + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			f, err := config.Parse(filepath.Join("etc", "p.yaml"), []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			equal(t, f.Policy, policy)
			equal(t, f.Identity, identity)
			equal(t, f.Resources, resources)
			equal(t, f.Verification, &config.Verification{"7", []string{"console"}})
			equal(t, f.CheckFrom, prefixes("192.0.2.7/32"))
			equal(t, f.GatewaySections(), []string{"identity", "resources", "verification", "check_from"})
		})
	}
}

func TestDefaults(t *testing.T) {
	f := mustParse(t, "version: 1\nroutes:\nidentity: []\n")
	equal(t, f.Policy, weir.Policy{})
	equal(t, f.CheckFrom, prefixes("127.0.0.0/8", "::1/128"))
	equal(t, f.GatewaySections(), nil)
	// An empty list of headers is a choice, and must not become the default.
	equal(t, mustParse(t, "version: 1\nheaders: []\n").Policy.Headers, []weir.HeaderSet{})
}

func TestFromLimit(t *testing.T) {
	f, err := config.FromLimit("60/minute", "Sliding-Log", 0)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, f.Policy, weir.Policy{Algorithm: weir.SlidingLog, Categories: map[string]weir.Category{"default": {Limit: "60/minute"}}})
	equal(t, lint.Warnings(f), nil)
	for _, bad := range [][2]string{{"", ""}, {"60", ""}, {"60/minute", "leaky"}} {
		if _, err := config.FromLimit(bad[0], weir.Algorithm(bad[1]), 0); err == nil || strings.Contains(err.Error(), "categories") {
			t.Errorf("FromLimit(%q) gave %v", bad, err)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	var b strings.Builder
	b.WriteString("version: 1\nassign:\n  verified:\n")
	people := 0
	for ; people < 20_000; people++ {
		fmt.Fprintf(&b, "    - {person: %064d}\n", people)
	}
	b.WriteString(strings.Repeat("#", (16<<20)-b.Len()))
	equal(t, len(mustParse(t, b.String()).Policy.Assign["verified"]), people)

	path, over := filepath.Join(t.TempDir(), "p.yaml"), []byte(b.String()+"#")
	if err := os.WriteFile(path, over, 0o600); err != nil {
		t.Fatal(err)
	}
	_, readErr := config.Read(path)
	_, parseErr := config.Parse(path, over)
	for _, err := range []error{readErr, parseErr} {
		if err == nil || !strings.Contains(err.Error(), "over 16 MiB") {
			t.Errorf("one byte too many gave %v", err)
		}
	}
}

func TestMissingFile(t *testing.T) {
	if _, err := config.Load(filepath.Join(t.TempDir(), "none.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestErrorsAreBounded(t *testing.T) {
	_, err := config.Parse("p.yaml", []byte("version: 1\nroutes:\n"+strings.Repeat("- {match: "+strings.Repeat("x", 2000)+"}\n", 200)))
	lines := strings.Split(fmt.Sprint(err), "\n")
	equal(t, lines[len(lines)-1], "p.yaml: stopped after 50 errors")
	if len(lines) != yamldoc.MaxFaults+1 || len(lines[0]) > 1000 {
		t.Errorf("%d lines, the first of %d bytes", len(lines), len(lines[0]))
	}
}

func TestNotText(t *testing.T) {
	_, err := config.Parse("p.yaml", []byte("version: 1\n# caf\xe9 au lait\n"))
	if got := fmt.Sprint(err); !strings.HasPrefix(got, "p.yaml:2: ") || !strings.Contains(got, "save the file as UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestExamplesLoadWithoutWarnings(t *testing.T) {
	paths, _ := filepath.Glob("../../examples/*.yaml")
	if len(paths) < 3 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		f, err := config.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, lint.Warnings(f), nil)
	}
}
