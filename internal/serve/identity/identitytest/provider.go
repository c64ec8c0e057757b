// Package identitytest gives tests a synthetic identity provider and signed tokens.
package identitytest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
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

	tokens                  sync.Map     // of Claims
	keys                    atomic.Value // a jwkset.JWKSMarshal
	status                  atomic.Int64
	resumed                 atomic.Pointer[chan struct{}] // set while hanging
	introspections, fetches atomic.Int64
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
func (p *Provider) Grant(token string, claims Claims) { p.tokens.Store(token, claims) }

// Revoke makes token inactive.
func (p *Provider) Revoke(token string) { p.tokens.Delete(token) }

// Publish replaces the keys in the JWKS.
func (p *Provider) Publish(keys ...*Key) {
	var set jwkset.JWKSMarshal
	for _, k := range keys {
		set.Keys = append(set.Keys, k.jwk)
	}
	p.keys.Store(set)
}

// Fail answers every request with status until Recover.
func (p *Provider) Fail(status int) { p.status.Store(int64(status)) }

// Hang holds every request until Recover.
func (p *Provider) Hang() { p.resumed.CompareAndSwap(nil, new(make(chan struct{}))) }

// Recover ends Fail and Hang, and answers the requests that were held.
func (p *Provider) Recover() {
	p.status.Store(0)
	if resumed := p.resumed.Swap(nil); resumed != nil {
		close(*resumed)
	}
}

// Introspections returns how many introspection requests have arrived.
func (p *Provider) Introspections() int { return int(p.introspections.Load()) }

// JWKSFetches returns how many requests for the JWKS have arrived.
func (p *Provider) JWKSFetches() int { return int(p.fetches.Load()) }

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token, resumed := r.PostFormValue("token"), p.resumed.Load()
	if r.URL.Path == "/jwks" {
		p.fetches.Add(1)
	} else {
		p.introspections.Add(1)
	}
	if resumed != nil {
		select {
		case <-*resumed:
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
	id, secret, _ := r.BasicAuth()
	switch failure := p.status.Load(); {
	case failure != 0:
		return int(failure), Claims{"error": "server_error"}
	case r.URL.Path == "/jwks":
		set, _ := p.keys.Load().(jwkset.JWKSMarshal) // empty until Publish
		return http.StatusOK, set
	case id != ClientID || secret != url.QueryEscape(ClientSecret):
		return http.StatusUnauthorized, Claims{"error": "invalid_client"}
	}
	claims, active := p.tokens.Load(token)
	answer := Claims{"active": active}
	if active {
		maps.Copy(answer, claims.(Claims))
	}
	return http.StatusOK, answer
}
