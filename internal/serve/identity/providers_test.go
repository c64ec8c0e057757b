package identity

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/identity/identitytest"
)

func TestClaimsAsProvidersWriteThem(t *testing.T) {
	file, err := config.Load(writeFile(t, []byte(`version: 1
categories: {default: {limit: 1/hour}}
identity:
  - jwt: {secret_env: SECRET, application: [azp, appid], person: [user, sub]}
`)))
	if err != nil {
		t.Fatal(err)
	}
	r, itself := open(t, Options{}, file.Identity...), weir.Identity{Application: "acme"}
	for name, c := range map[string]struct {
		claims identitytest.Claims
		want   weir.Identity
	}{
		"the first name":         {identitytest.Claims{"azp": "acme", "appid": "other", "sub": "ann"}, ann},
		"the second name":        {identitytest.Claims{"appid": "acme", "sub": "ann"}, ann},
		"Auth0's machine":        {identitytest.Claims{"azp": "acme", "sub": "acme@clients"}, itself},
		"another's name":         {identitytest.Claims{"azp": "acme", "sub": "b@clients"}, weir.Identity{Application: "acme", Person: "b@clients"}},
		"Entra's machine":        {identitytest.Claims{"appid": "acme", "sub": "0a1b", "idtyp": "app"}, itself},
		"a machine with a user":  {identitytest.Claims{"azp": "acme", "sub": "0a1b", "gty": "client-credentials", "user": "ann"}, ann},
		"a machine with no name": {identitytest.Claims{"sub": "0a1b", "idtyp": "app"}, weir.Identity{Person: "0a1b"}},
	} {
		expect(t, r, name, identitytest.HS256(t, secret, c.claims), c.want)
	}
}

func TestEd25519HasTwoNames(t *testing.T) {
	k := identitytest.NewKey(t, "k", "EdDSA")
	der, _ := base64.StdEncoding.DecodeString(strings.Split(string(k.PEM), "\n")[1])
	x := base64.RawURLEncoding.EncodeToString(der[len(der)-32:])
	for _, published := range []string{"", "EdDSA", "Ed25519"} {
		for _, pinned := range []string{"", "EdDSA", "Ed25519"} {
			source := jwksAt("http://provider.test/jwks")
			source.JWT.Algorithm = pinned
			r := open(t, Options{transport: inMemory{http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","alg":%q,"x":%q}]}`, published, x)
			})}}, source)
			for _, alg := range []string{"EdDSA", "Ed25519"} {
				token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims(annWith("exp", time.Now().Unix()+600)))
				token.Header["alg"] = alg
				signed, err := token.SignedString(k.Private)
				if err != nil {
					t.Fatal(err)
				}
				expect(t, r, fmt.Sprintf("token %s, key %q, policy %q", alg, published, pinned), signed, ann)
			}
		}
	}
}

func TestABusyProviderIsLeftAlone(t *testing.T) {
	k := identitytest.NewKey(t, "k", "ES256")
	for _, c := range []struct {
		status     int
		retryAfter string
		want       time.Duration
	}{
		{429, "60", time.Minute},
		{503, "Fri, 15 Jan 2027 08:02:00 GMT", 2 * time.Minute},
		{429, "99999999999999999999", maxPause},
	} {
		for _, source := range []config.Source{introspectionAt("http://provider.test/introspect"), jwksAt("http://provider.test/jwks")} {
			synctest.Test(t, func(t *testing.T) {
				p, token := new(identitytest.Provider), k.Sign(t, annClaims)
				p.Publish(k)
				p.Grant(token, annClaims)
				var calls atomic.Int64
				r := open(t, Options{transport: inMemory{http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if calls.Add(1) > 1 {
						p.ServeHTTP(w, r)
						return
					}
					w.Header().Set("Date", "Fri, 15 Jan 2027 08:00:00 GMT")
					w.Header().Set("Retry-After", c.retryAfter)
					w.WriteHeader(c.status)
				})}}, source)
				for range 20 {
					expect(t, r, "during the pause", token, unchecked)
					time.Sleep(c.want/20 - time.Millisecond)
				}
				if n := calls.Load(); n != 1 {
					t.Errorf("%+v: asked %d times, want 1", c, n)
				}
				time.Sleep(jwksMinInterval)
				synctest.Wait()
				expect(t, r, "after the pause", token, ann)
			})
		}
	}
}
