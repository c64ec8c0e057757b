package identitytest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/weir/weir/internal/testenv"
)

// Claims are the contents of a token.
//
// A signed token also gets an exp an hour away and a random jti, so that each
// is fresh. Set a claim to nil to leave it out.
type Claims = map[string]any

// HS256 returns a JWT signed with a shared secret.
func HS256(t testing.TB, secret string, claims Claims) string {
	t.Helper()
	return Sign(t, "HS256", "", []byte(secret), claims)
}

// Sign returns a JWT signed with any algorithm. An empty keyID is left out.
func Sign(t testing.TB, algorithm, keyID string, private any, claims Claims) string {
	t.Helper()
	all := jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, v any) bool { return v == nil })
	token := jwt.NewWithClaims(jwt.GetSigningMethod(algorithm), all)
	if keyID != "" {
		token.Header["kid"] = keyID
	}
	signed, err := token.SignedString(private)
	testenv.Check(t, err)
	return signed
}

// A Key is a freshly made signing key.
type Key struct {
	Private crypto.Signer
	PEM     []byte // the public half, for public_key_file

	jwk jwkset.JWKMarshal
}

// NewKey makes a key for RS256, PS256, ES256 or EdDSA.
func NewKey(t testing.TB, id, algorithm string) *Key {
	t.Helper()
	var private crypto.Signer
	var err error
	switch algorithm {
	case "RS256", "PS256":
		private, err = rsa.GenerateKey(rand.Reader, 2048)
	case "ES256":
		private, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case "EdDSA":
		_, private, err = ed25519.GenerateKey(rand.Reader)
	default:
		t.Fatalf("cannot make a key for %s", algorithm)
	}
	testenv.Check(t, err)
	der, err := x509.MarshalPKIXPublicKey(private.Public())
	testenv.Check(t, err)
	jwk, err := jwkset.NewJWKFromKey(private.Public(), jwkset.JWKOptions{
		Metadata: jwkset.JWKMetadataOptions{KID: id, ALG: jwkset.ALG(algorithm), USE: jwkset.UseSig},
	})
	testenv.Check(t, err)
	return &Key{private, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), jwk.Marshal()}
}

// Sign returns a JWT signed with k, under its id and algorithm.
func (k *Key) Sign(t testing.TB, claims Claims) string {
	t.Helper()
	return Sign(t, k.jwk.ALG.String(), k.jwk.KID, k.Private, claims)
}
