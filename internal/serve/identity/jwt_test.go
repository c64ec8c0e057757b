package identity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/identity/identitytest"
)

func jwksAt(url string) config.Source {
	return config.Source{JWT: &config.JWT{Names: names, JWKSURL: url}}
}

func writeFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func annWith(name string, value any) identitytest.Claims {
	claims := identitytest.Claims{"iss": "issuer", "aud": "api"}
	maps.Copy(claims, annClaims)
	claims[name] = value
	return claims
}

func TestAMissingClaimIsNotedOnce(t *testing.T) {
	var log bytes.Buffer
	r := open(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}, secretSource())
	sign := func(claims identitytest.Claims) string { return identitytest.HS256(t, secret, claims) }
	expect(t, r, "both", sign(annClaims), ann)
	expect(t, r, "for itself", sign(identitytest.Claims{"client_id": "acme", "sub": "acme"}), weir.Identity{Application: "acme"})
	if log.Len() > 0 {
		t.Errorf("no claim was missing: %s", &log)
	}
	for _, id := range []string{"one", "two"} {
		expect(t, r, "another name", sign(identitytest.Claims{"azp": "acme", "sub": id}), weir.Identity{Person: id})
		expect(t, r, "no person", sign(identitytest.Claims{"client_id": id}), weir.Identity{Application: id})
	}
	for _, want := range []string{`by its person alone" claim=client_id`, `by its application alone" claim=sub`} {
		if strings.Count(log.String(), want) != 1 {
			t.Errorf("want %s once in: %s", want, &log)
		}
	}
}

func TestJWTChecks(t *testing.T) {
	var log bytes.Buffer
	r := open(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))},
		config.Source{JWT: &config.JWT{Names: names, SecretEnv: "SECRET", Issuer: "issuer", Audience: "api"}})
	with := func(name string, value any) string { return identitytest.HS256(t, secret, annWith(name, value)) }
	now, valid := time.Now().Unix(), annWith("aud", "api")
	expect(t, r, "valid", with("aud", "api"), ann)
	expect(t, r, "one audience of two", with("aud", []string{"other", "api"}), ann)
	expect(t, r, "issuer's clock ahead", with("nbf", now+10), ann)
	expect(t, r, "distant expiry", with("exp", int64(253402300799)), ann)
	for name, token := range map[string]string{
		"expired":           with("exp", now-1),
		"expired in 1970":   with("exp", 0),
		"no expiry":         with("exp", nil),
		"not yet valid":     with("nbf", now+600),
		"another audience":  with("aud", "other"),
		"no audience":       with("aud", nil),
		"another issuer":    with("iss", "other"),
		"over-long person":  with("sub", strings.Repeat("x", maxValue+1)),
		"over-long token":   with("pad", strings.Repeat("x", maxToken)),
		"another key":       identitytest.HS256(t, "another", valid),
		"another algorithm": identitytest.Sign(t, "HS512", "", []byte(secret), valid),
		"unsigned":          identitytest.Sign(t, "none", "", jwt.UnsafeAllowNoneSignatureType, valid),
		"malformed":         "not.a.token",
	} {
		expect(t, r, name, token, nobody)
		if strings.Contains(log.String(), token) {
			t.Errorf("%s: the token is in the log", name)
		}
	}
	if n := strings.Count(log.String(), "\n"); n != 1 {
		t.Errorf("got %d log lines, want 1:\n%s", n, &log)
	}
}

func TestClaimNames(t *testing.T) {
	token := identitytest.HS256(t, secret, identitytest.Claims{
		"id": int64(9007199254740993), "org": map[string]any{"owner": map[string]any{"id": 7}},
		"https://example.com/user": "url", "https://example.com/claims": map[string]any{"user": "inside"},
		"one": []string{"only"}, "two": []string{"a", "b"}, "flag": true,
	})
	for name, want := range map[string]string{
		"id": "9007199254740993", "org.owner.id": "7", "https://example.com/user": "url", "https://example.com/claims.user": "inside",
		"one": "only", "two": "", "flag": "", "org": "", "org.absent": "", "id.x": "",
	} {
		r := open(t, Options{}, config.Source{JWT: &config.JWT{Names: config.Names{Person: name}, SecretEnv: "SECRET"}})
		expect(t, r, name, token, weir.Identity{Person: want})
	}
}

func TestJWTIsVerifiedOnceAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, Options{}, secretSource())
		good, bad := identitytest.HS256(t, secret, annClaims), identitytest.HS256(t, "another", annClaims)
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { expect(t, r, "good", good, ann); expect(t, r, "bad", bad, nobody) })
		}
		wg.Wait()
		time.Sleep(time.Hour - time.Millisecond)
		expect(t, r, "just before expiry", good, ann)
		if n := r.Stats().TokensVerified.Load(); n != 2 {
			t.Errorf("verified %d tokens, want 2", n)
		}
		time.Sleep(time.Millisecond)
		expect(t, r, "at expiry", good, nobody)
	})
}

func TestReloadReadsKeysAgain(t *testing.T) {
	for _, algorithm := range []string{"RS256", "ES256", "EdDSA"} {
		a, b := identitytest.NewKey(t, "a", algorithm), identitytest.NewKey(t, "b", "ES256")
		path := writeFile(t, append([]byte("\ufeff"), bytes.ReplaceAll(a.PEM, []byte("\n"), []byte("\r\n"))...))
		source := config.Source{JWT: &config.JWT{Names: names, PublicKeyFile: path}}
		old, token := open(t, Options{}, source), a.Sign(t, annClaims)
		expect(t, old, algorithm, token, ann)
		expect(t, old, "the public key used as a secret", identitytest.HS256(t, string(a.PEM), annClaims), nobody)
		if err := os.WriteFile(path, b.PEM, 0o600); err != nil {
			t.Fatal(err)
		}
		r := open(t, Options{Previous: old}, source)
		expect(t, r, "old key", token, nobody)
		expect(t, r, "new key", b.Sign(t, annClaims), ann)
	}
}

func TestAlgorithmIsPinned(t *testing.T) {
	key := identitytest.NewKey(t, "", "RS256")
	path := writeFile(t, append(identitytest.NewKey(t, "", "RS256").PEM, key.PEM...))
	for pinned, c := range map[string]struct{ good, bad string }{"": {"RS256", "PS256"}, "PS256": {"PS256", "RS256"}} {
		r := open(t, Options{}, config.Source{JWT: &config.JWT{Names: names, PublicKeyFile: path, Algorithm: pinned}})
		expect(t, r, c.good, identitytest.Sign(t, c.good, "", key.Private, annClaims), ann)
		expect(t, r, c.bad, identitytest.Sign(t, c.bad, "", key.Private, annClaims), nobody)
	}
}

func TestJWKSRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(identitytest.Provider)
		a, b, newB := identitytest.NewKey(t, "a", "PS256"), identitytest.NewKey(t, "b", "ES256"), identitytest.NewKey(t, "b", "ES256")
		p.Publish(a)
		r := open(t, Options{transport: inMemory{p}}, jwksAt("http://provider.test/jwks"))
		byA, byB := a.Sign(t, annClaims), b.Sign(t, annClaims)
		expect(t, r, "first request", byA, ann)
		p.Publish(a, b)
		time.Sleep(jwksMinInterval - time.Millisecond)
		expect(t, r, "too soon to fetch", byB, nobody)
		time.Sleep(time.Millisecond)
		expect(t, r, "new key", byB, ann)

		p.Publish(a, newB)
		time.Sleep(jwksMinInterval)
		expect(t, r, "new key under an old id", newB.Sign(t, annClaims), ann)
		expect(t, r, "still published", byA, ann)
		p.Publish(newB)
		time.Sleep(jwksInterval + jwksMinInterval + time.Second)
		expect(t, r, "cached, but its key is withdrawn", byA, nobody)
	})
}

func TestRandomKeyIDsDoNotFloodTheJWKS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, key := new(identitytest.Provider), identitytest.NewKey(t, "a", "ES256")
		p.Publish(key)
		r := open(t, Options{transport: inMemory{p}}, jwksAt("http://provider.test/jwks"))
		for i := range 2500 {
			expect(t, r, "random key id", identitytest.Sign(t, "ES256", fmt.Sprint(i), key.Private, annClaims), nobody)
			time.Sleep(10 * time.Millisecond)
		}
		if n := p.JWKSFetches(); n != 3 {
			t.Errorf("%d fetches in 25 s, want 3", n)
		}
	})
}

func TestJWKSOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, key := new(identitytest.Provider), identitytest.NewKey(t, "a", "ES256")
		p.Publish(key)
		p.Hang()
		start := time.Now()
		r := open(t, Options{transport: inMemory{p}}, jwksAt("http://provider.test/jwks"))
		token := key.Sign(t, annClaims)
		for range 60 {
			expect(t, r, "no keys yet", token, unchecked)
			time.Sleep(time.Second)
		}
		if waited := time.Since(start) - time.Minute; waited != jwksPatience {
			t.Errorf("start-up and 60 requests waited %v in all, want %v", waited, jwksPatience)
		}
		p.Recover()
		time.Sleep(jwksMinInterval)
		expect(t, r, "recovered", token, ann)

		for _, breakIt := range []func(){func() { p.Publish() }, func() { p.Fail(http.StatusBadGateway) }} {
			breakIt()
			before := r.Stats().ProviderErrors.Load()
			time.Sleep(time.Hour)
			expect(t, r, "keys outlive an outage", key.Sign(t, annClaims), ann)
			if r.Stats().ProviderErrors.Load() == before {
				t.Error("no provider error was counted")
			}
		}
	})
}

func TestParseJWKSSkipsWhatItCannotUse(t *testing.T) {
	const ed = `"kty":"OKP","crv":"Ed25519","x":"AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE"`
	var entries []json.RawMessage
	for _, entry := range []string{
		`{"kty":"oct","k":"c2VjcmV0","kid":"secret"}`, `{"kty":"new"}`, `7`, `{` + ed + `,"kid":"enc","use":"enc"}`,
		`{` + ed + `,"kid":"misfit","alg":"HS256"}`, `{` + ed + `,"kid":"good","x5c":["broken"],"x5t":"stale"}`,
	} {
		entries = append(entries, json.RawMessage(entry))
	}
	if keys := parseJWKS(entries, "").keys; len(keys) != 1 || keys[0].id != "good" || keys[0].algorithm != "EdDSA" {
		t.Errorf("got %+v, want only the key called good", keys)
	}
	if keys := parseJWKS(entries, "RS256").keys; len(keys) != 0 {
		t.Errorf("pinned to RS256: got %+v", keys)
	}
}

func TestCachedJWTDoesNotAllocate(t *testing.T) {
	r, h, ctx := open(t, Options{}, secretSource()), bearer(identitytest.HS256(t, secret, annClaims)), t.Context()
	if n := testing.AllocsPerRun(1000, func() { r.Identify(ctx, stranger, h) }); n != 0 {
		t.Errorf("%v allocations, want 0", n)
	}
}

func BenchmarkCachedJWT(b *testing.B) {
	r, ctx := open(b, Options{}, secretSource()), b.Context()
	h := bearer(identitytest.HS256(b, secret, annWith("pad", strings.Repeat("x", 400))))
	b.ReportAllocs()
	for b.Loop() {
		r.Identify(ctx, stranger, h)
	}
}

func FuzzAuthorization(f *testing.F) {
	r := open(f, Options{}, secretSource())
	f.Add("Bearer " + identitytest.HS256(f, "another", annClaims))
	f.Add("bearer e30.e30.")
	f.Fuzz(func(t *testing.T, line string) {
		if id, source := r.Identify(t.Context(), stranger, http.Header{"Authorization": {line}}); source != Address {
			t.Errorf("%q gave %+v without the secret", line, id)
		}
	})
}
