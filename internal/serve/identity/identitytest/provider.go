// Package identitytest gives tests a synthetic identity provider and signed tokens.
package identitytest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"

	"github.com/MicahParks/jwkset"
)

// The credentials that a Provider requires for introspection.
const (
	ClientID     = "weir"
	ClientSecret = "synthetic+secret"
)

// A Provider serves RFC 7662 introspection at /introspect and a JWKS at /jwks.
// The zero value is a ready http.Handler; NewProvider also makes it listen.
// Its methods are safe for concurrent use.
type Provider struct {
	IntrospectionURL, JWKSURL string // set by NewProvider

	server *httptest.Server

	mu                      sync.Mutex
	tokens                  map[string]Claims
	keys                    []jwkset.JWKMarshal
	status                  int
	resumed                 chan struct{} // non-nil while hanging
	introspections, fetches int
}

// NewProvider starts a Provider on a loopback port, until the test ends.
func NewProvider(t testing.TB) *Provider {
	p := new(Provider)
	p.server = httptest.NewServer(p)
	p.IntrospectionURL, p.JWKSURL = p.server.URL+"/introspect", p.server.URL+"/jwks"
	t.Cleanup(p.Stop)
	return p
}

// Stop closes the port that NewProvider opened.
func (p *Provider) Stop() {
	p.Recover()
	p.server.Close()
}

// Grant makes token active, with these claims.
func (p *Provider) Grant(token string, claims Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tokens == nil {
		p.tokens = map[string]Claims{}
	}
	p.tokens[token] = claims
}

// Revoke makes token inactive.
func (p *Provider) Revoke(token string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.tokens, token)
}

// Publish replaces the keys in the JWKS.
func (p *Provider) Publish(keys ...*Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys = nil
	for _, k := range keys {
		p.keys = append(p.keys, k.jwk)
	}
}

// Fail answers every request with status until Recover.
func (p *Provider) Fail(status int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = status
}

// Hang holds every request until Recover.
func (p *Provider) Hang() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed == nil {
		p.resumed = make(chan struct{})
	}
}

// Recover ends Fail and Hang, and answers the requests that were held.
func (p *Provider) Recover() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed != nil {
		close(p.resumed)
	}
	p.status, p.resumed = 0, nil
}

// Introspections returns how many introspection requests have arrived.
func (p *Provider) Introspections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.introspections
}

// JWKSFetches returns how many requests for the JWKS have arrived.
func (p *Provider) JWKSFetches() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fetches
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := r.PostFormValue("token")
	p.mu.Lock()
	if r.URL.Path == "/jwks" {
		p.fetches++
	} else {
		p.introspections++
	}
	resumed := p.resumed
	p.mu.Unlock()
	if resumed != nil {
		select {
		case <-resumed:
		case <-r.Context().Done():
			return
		}
	}
	status, body := p.answer(r, token)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (p *Provider) answer(r *http.Request, token string) (status int, body any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	id, secret, _ := r.BasicAuth()
	switch {
	case p.status != 0:
		return p.status, Claims{"error": "server_error"}
	case r.URL.Path == "/jwks":
		return http.StatusOK, jwkset.JWKSMarshal{Keys: p.keys}
	case id != ClientID || secret != url.QueryEscape(ClientSecret):
		return http.StatusUnauthorized, Claims{"error": "invalid_client"}
	}
	claims, active := p.tokens[token]
	answer := Claims{"active": active}
	maps.Copy(answer, claims)
	return http.StatusOK, answer
}
