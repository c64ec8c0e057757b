package identity

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weir/weir/internal/config/yamldoc"
)

// maxKeyBytes bounds a key file and a JWKS: room for hundreds of certificates.
const maxKeyBytes = 1 << 20

// A key checks signatures of exactly one algorithm. A token has no say in which.
type key struct {
	id        string
	algorithm string
	material  jwt.VerificationKey
}

// ed25519Name is RFC 9864's name for EdDSA on the one curve that weir knows.
const ed25519Name = "Ed25519"

// registerEd25519 lets the parser read that name, which it learns only from a global table.
var registerEd25519 = sync.OnceFunc(func() {
	jwt.RegisterSigningMethod(ed25519Name, func() jwt.SigningMethod { return jwt.SigningMethodEdDSA })
})

func usualName(algorithm string) string {
	if algorithm == ed25519Name {
		return jwt.SigningMethodEdDSA.Alg()
	}
	return algorithm
}

// newKey pins material to algorithm or, if that is empty, to its type's usual one.
func newKey(id, algorithm string, material any) (key, error) {
	var fitting []string
	switch m := material.(type) {
	case []byte:
		fitting = []string{"HS256", "HS384", "HS512"}
	case *rsa.PublicKey:
		fitting = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	case *ecdsa.PublicKey:
		if name, ok := map[int]string{256: "ES256", 384: "ES384", 521: "ES512"}[m.Params().BitSize]; ok {
			fitting = []string{name}
		}
	case ed25519.PublicKey:
		fitting = []string{"EdDSA"}
	}
	if fitting == nil {
		return key{}, errors.New("this kind of key cannot check a JWT; use RSA, P-256, P-384, P-521 or Ed25519")
	}
	algorithm = cmp.Or(usualName(algorithm), fitting[0])
	if !slices.Contains(fitting, algorithm) {
		return key{}, fmt.Errorf("the key does not fit algorithm %s; use one of %v", algorithm, fitting)
	}
	return key{id, algorithm, material}, nil
}

// A keySet never changes, so a verdict holds while its keySet is the current one.
type keySet struct {
	keys   []key
	origin string // the JWKS entries, the file or the secret behind keys, to tell whether a fetch or a reload changed anything
}

// candidates returns the keys that may have signed a token with this header.
// Where the token or a key has no id, the algorithm alone decides.
func (s *keySet) candidates(id, algorithm string) []jwt.VerificationKey {
	var found []jwt.VerificationKey
	for _, k := range s.keys {
		if k.algorithm == algorithm && (id == "" || k.id == "" || k.id == id) {
			found = append(found, k.material)
		}
	}
	return found
}

// readPEM reads one or more public keys or certificates. Its error leaves the path for the caller to give.
func readPEM(path, algorithm string) (*keySet, error) {
	data, err := yamldoc.ReadFile(path, maxKeyBytes)
	if err != nil {
		return nil, err
	}
	if len(data) > maxKeyBytes {
		return nil, fmt.Errorf("it is over the limit of %d KiB", maxKeyBytes>>10)
	}
	set := &keySet{origin: string(data)}
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		material, err := publicKeyIn(block)
		if err != nil {
			return nil, err
		}
		k, err := newKey("", algorithm, material)
		if err != nil {
			return nil, err
		}
		set.keys = append(set.keys, k)
	}
	if len(set.keys) == 0 {
		return nil, errors.New(`no PEM key found; the file should have a line "-----BEGIN PUBLIC KEY-----"`)
	}
	return set, nil
}

func publicKeyIn(block *pem.Block) (any, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return cert.PublicKey, nil
	}
	return nil, fmt.Errorf("found a %q block; give only public keys or certificates (openssl pkey -pubout extracts one)", block.Type)
}
