package identity

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/identity/identitytest"
)

const secret = "a synthetic secret of decent length"

var (
	gateway  = netip.MustParseAddr("10.0.0.1")
	stranger = netip.MustParseAddr("203.0.113.7")

	names     = config.Names{Application: "client_id", Person: "sub", Tier: "tier"}
	ann       = weir.Identity{Application: "acme", Person: "ann"}
	annClaims = identitytest.Claims{"client_id": "acme", "sub": "ann"}
	nobody    weir.Identity
)

func getenv(name string) string {
	return map[string]string{"SECRET": secret, "CLIENT_SECRET": identitytest.ClientSecret}[name]
}

// inMemory reaches a handler without a socket, so that synctest can run the clock.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func open(t testing.TB, opts Options, sources ...config.Source) *Resolver {
	t.Helper()
	if opts.Getenv == nil {
		opts.Getenv = getenv
	}
	if opts.Untrusted == nil {
		opts.Untrusted = func(netip.Addr, string, string) {}
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	r, err := New(sources, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.CloseExcept(nil) })
	return r
}

func secretSource() config.Source {
	return config.Source{JWT: &config.JWT{Names: names, SecretEnv: "SECRET"}}
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func expect(t testing.TB, r *Resolver, step, token string, want weir.Identity) {
	t.Helper()
	got, source := r.Identify(context.Background(), stranger, bearer(token))
	if got != want || (source == Address) == isSomeone(want) {
		t.Errorf("%s: got %+v from %v, want %+v", step, got, source, want)
	}
}

func TestSourcesAreTriedInOrder(t *testing.T) {
	p := identitytest.NewProvider(t)
	p.Grant("opaque", identitytest.Claims{"sub": "from-introspection"})
	lookup := func(key string) weir.Identity {
		return map[string]weir.Identity{"k": {Person: "from-api_key"}}[key]
	}
	keySource := config.Source{APIKey: &config.APIKey{Header: "X-API-Key"}}
	r := open(t, Options{LookupKey: lookup}, headerFrom(gateway), secretSource(), introspectionAt(p.IntrospectionURL), keySource)
	signed := "Bearer " + identitytest.HS256(t, secret, identitytest.Claims{"sub": "from-jwt"})
	for want, h := range map[string]http.Header{
		"header":        {"X-User": {"from-header"}, "Authorization": {signed}},
		"jwt":           {"Authorization": {signed}, "X-Api-Key": {"k"}},
		"introspection": {"Authorization": {"Bearer opaque"}, "X-Api-Key": {"k"}},
		"api_key":       {"Authorization": {"Bearer wrong"}, "X-Api-Key": {"k"}},
		"address":       {"X-Api-Key": {"wrong"}},
	} {
		id, source := r.Identify(t.Context(), gateway, h)
		if string(source) != want || source != Address && id.Person != "from-"+want {
			t.Errorf("got %+v from %v, want one from %s", id, source, want)
		}
	}
	if _, source := open(t, Options{}, keySource).Identify(t.Context(), gateway, http.Header{"X-Api-Key": {"k"}}); source != Address {
		t.Errorf("with no key look-up, the source is %v", source)
	}
}

func TestBearerToken(t *testing.T) {
	longest := strings.Repeat("x", maxToken)
	for line, want := range map[string]string{
		"Bearer t": "t", "bearer t": "t", "BEARER   t ": "t", "Bearer\tt": "t",
		"Bearer": "", "Bearer ": "", "Bearert": "", "Basic dTpw": "", "": "",
		"DPoP t": "t", "Token t": "t", "JWT  a.b.c": "a.b.c", "a.b.c": "a.b.c",
		"basic dTpw": "", "Negotiate YII=": "", `Signature keyId="k",signature="s"`: "",
		"Bearer " + longest: longest, "Bearer x" + longest: "",
	} {
		if got := bearerToken(http.Header{"Authorization": {line, "Bearer second"}}); got != want {
			t.Errorf("%.20q: got %.20q, want %.20q", line, got, want)
		}
	}
}

func TestStartUpErrors(t *testing.T) {
	key := identitytest.NewKey(t, "", "ES256")
	file := func(data []byte, algorithm string) config.Source {
		return config.Source{JWT: &config.JWT{PublicKeyFile: writeFile(t, data), Algorithm: algorithm}}
	}
	private := strings.ReplaceAll(string(key.PEM), "PUBLIC", "PRIVATE")
	absent := filepath.Join(t.TempDir(), "absent")
	for want, source := range map[string]config.Source{
		"identity[1].jwt.secret_env: the environment variable UNSET":    {JWT: &config.JWT{SecretEnv: "UNSET"}},
		"identity[1].introspection.client_secret_env":                   {Introspection: &config.Introspection{ClientSecretEnv: "UNSET"}},
		"identity[1].jwt.public_key_file: " + absent + ": no such file": {JWT: &config.JWT{PublicKeyFile: absent}},
		"does not fit algorithm RS256":                                  {JWT: &config.JWT{SecretEnv: "SECRET", Algorithm: "RS256"}},
		"does not fit algorithm HS256":                                  file(key.PEM, "HS256"),
		"no PEM key":                                                    file([]byte("text"), ""),
		"only public keys":                                              file([]byte(private), ""),
		"over the limit":                                                file(make([]byte, maxKeyBytes+1), ""),
	} {
		if _, err := New([]config.Source{secretSource(), source}, Options{Getenv: getenv}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestReloadKeepsUnchangedSources(t *testing.T) {
	p := identitytest.NewProvider(t)
	key := identitytest.NewKey(t, "a", "ES256")
	p.Publish(key)
	p.Grant("opaque", annClaims)
	p.Grant("later", annClaims)
	sources := []config.Source{jwksAt(p.JWKSURL), introspectionAt(p.IntrospectionURL)}
	old := open(t, Options{}, sources...)
	expect(t, old, "JWT", key.Sign(t, annClaims), ann)
	expect(t, old, "opaque", "opaque", ann)

	if _, err := New(append(sources[:2:2], config.Source{}), Options{Previous: old, Getenv: getenv}); err == nil {
		t.Fatal("an empty source was accepted")
	}
	r := open(t, Options{Previous: old}, headerFrom(gateway), sources[0], sources[1])
	old.CloseExcept(r)
	old.CloseExcept(r)
	expect(t, r, "a new token after the old Resolver closed", "later", ann)
	p.Stop()
	expect(t, r, "JWT after reload", key.Sign(t, annClaims), ann)
	expect(t, r, "opaque after reload", "opaque", ann)
	s := r.Stats()
	got := [...]int64{s.TokensVerified.Load(), s.Introspections.Load(), s.JWKSFetches.Load(), s.LookupsSkipped.Load(), s.ProviderErrors.Load()}
	if want := [...]int64{2, 2, 1, 0, 0}; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}

	r.CloseExcept(nil)
	expect(t, r, "known, after Close", "opaque", ann)
	expect(t, r, "unknown, after Close", "another", unchecked)
	expect(t, r, "JWT after Close", key.Sign(t, annClaims), ann)
}
