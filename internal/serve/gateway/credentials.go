package gateway

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/internal/wire/inbound"
)

// credentialHeaders are where the SDKs of language models put a key.
var credentialHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"}

// dropHeaders removes some, in any spelling that a server could take for the same.
func dropHeaders(h http.Header, names ...string) {
	maps.DeleteFunc(h, func(sent string, _ []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return inbound.SameHeader(sent, name) })
	})
}

// lendCredentials gives the upstream its resource's headers_env, in place of the caller's own credential.
func (x *exchange) lendCredentials(h http.Header) {
	if x.upstreamHeaders == nil {
		return
	}
	dropHeaders(h, slices.Concat(credentialHeaders, x.snapshot.Identity.KeyHeaders, slices.Collect(maps.Keys(x.upstreamHeaders)))...)
	// Shadow, an exempt route and a preflight let a request through that lacks a required identity.
	if required, _ := x.snapshot.File.IdentityRequired(x.decision.Category); !required || x.decision.Principal.Identified() {
		maps.Copy(h, x.upstreamHeaders)
	}
}

func isRateLimitHeader(name string) bool {
	return strings.Contains(name, "Ratelimit") || strings.Contains(name, "Rate-Limit")
}

// hideAccount removes from a provider's answer what describes the operator's account there.
func hideAccount(h http.Header) {
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return isRateLimitHeader(name) || name == "Openai-Organization" || name == "Openai-Project" || name == "Anthropic-Organization-Id"
	})
}
