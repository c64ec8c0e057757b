package gateway

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// credentialHeaders are where the SDKs of language models put a key.
var credentialHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"}

// sameHeader reports whether a server could take two names for the same. CGI and its heirs read _ as -.
func sameHeader(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "_", "-"), strings.ReplaceAll(b, "_", "-"))
}

// lendCredentials gives the upstream its resource's headers_env, in place of the caller's own credential.
func (x *exchange) lendCredentials(h http.Header) {
	if x.upstreamHeaders == nil {
		return
	}
	replaced := slices.AppendSeq(slices.Clone(credentialHeaders), maps.Keys(x.upstreamHeaders))
	for _, source := range x.snapshot.File.Identity {
		if source.APIKey != nil {
			replaced = append(replaced, source.APIKey.Header)
		}
	}
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return slices.ContainsFunc(replaced, func(other string) bool { return sameHeader(name, other) })
	})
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
