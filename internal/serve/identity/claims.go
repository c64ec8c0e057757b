package identity

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/keypart"
)

const (
	// maxToken is twice the 8 KiB that nginx and Apache allow a header line.
	maxToken = 16 << 10
	// maxValue bounds an application, a person and a tier. OpenID Connect
	// allows a subject 255 characters, and an email address has at most 254.
	maxValue = 256
)

// passwordSchemes carry a password or a handshake, which is no token and must
// not be sent to an introspection endpoint.
var passwordSchemes = []string{"Basic", "Digest", "Negotiate", "NTLM"}

// bearerToken returns the token on the first Authorization line, after any scheme
// word such as Bearer or DPoP. It returns "" if there is none or it is too long.
func bearerToken(h http.Header) string {
	lines := h["Authorization"]
	if len(lines) == 0 {
		return ""
	}
	scheme, token := "", lines[0]
	if i := strings.IndexAny(token, " \t"); i >= 0 {
		scheme, token = token[:i], strings.TrimSpace(token[i:])
	}
	switch {
	case len(token) > maxToken:
		return ""
	case strings.EqualFold(scheme, "Bearer"):
		return token
	case scheme == "" && strings.Count(token, ".") != 2: // only a JWT is known without a scheme
		return ""
	case strings.ContainsAny(token, ` ,"`): // parameters, as of a signature
		return ""
	case slices.ContainsFunc(passwordSchemes, func(s string) bool { return strings.EqualFold(s, scheme) }):
		return ""
	}
	return token
}

// newIdentity looks up each part, and returns nobody unless they name a principal. An
// over-long application or person voids the whole: cutting it short or leaving it out
// would name some other principal, and so reach another budget.
func newIdentity(names *config.Names, lookUp func(name string) string) weir.Identity {
	application, person, tier := lookUp(names.Application), lookUp(names.Person), lookUp(names.Tier)
	if application == "" && person == "" || len(application) > maxValue || len(person) > maxValue {
		return weir.Identity{}
	}
	// Auth0 calls an application that acts for itself ID@clients.
	if application != "" && (person == application || strings.TrimSuffix(person, "@clients") == application) {
		person = ""
	}
	if len(tier) > maxValue {
		tier = ""
	}
	values := names.Values.Map(func(_, source string) string {
		// One that is too long stays so, and a budget that is counted by it refuses the request.
		text := lookUp(source)
		return text[:min(len(text), keypart.MaxValue+1)]
	})
	return weir.Identity{Application: application, Person: person, Tier: tier, Values: values}
}

// identityIn reads the claims of a valid token, whose numbers are json.Numbers.
func (s *tokenSource) identityIn(claims map[string]any) weir.Identity {
	id := newIdentity(&s.names, func(name string) string { return firstClaim(claims, name) })
	if id.Application != "" && isOwnSubject(claims, id.Person) {
		id.Person = ""
	}
	switch {
	case !isSomeone(id):
	case id.Application == "" && s.names.Application != "":
		s.noApplication.Do(func() {
			s.logger.Info("a valid token has no application, so it is counted by its person alone", "claim", listed(s.names.Application))
		})
	case firstClaim(claims, s.names.Person) == "" && s.names.Person != "":
		s.noPerson.Do(func() {
			s.logger.Info("a valid token has no person, so it is counted by its application alone", "claim", listed(s.names.Person))
		})
	}
	return id
}

func listed(names string) string { return strings.ReplaceAll(names, config.ClaimSeparator, ", ") }

// isOwnSubject reports whether person is only the subject of a token that Entra
// or Auth0 marks as an application's own.
func isOwnSubject(claims map[string]any, person string) bool {
	marked := claim(claims, "idtyp") == "app" || claim(claims, "gty") == "client-credentials"
	return marked && (person == claim(claims, "sub") || person == claim(claims, "oid"))
}

// firstClaim returns the text of the first of the listed claims that has any.
func firstClaim(claims map[string]any, names string) string {
	for name := range strings.SplitSeq(names, config.ClaimSeparator) {
		if text := claim(claims, name); text != "" {
			return text
		}
	}
	return ""
}

// claim returns the text of the named claim, or "". A dot steps into an object,
// but claims named by URL have dots of their own, so the whole name is tried
// first and then each place to split it.
func claim(claims map[string]any, name string) string {
	if name == "" {
		return ""
	}
	if value, ok := claims[name]; ok {
		return claimText(value)
	}
	for i := range len(name) {
		if name[i] != '.' {
			continue
		}
		if inner, ok := claims[name[:i]].(map[string]any); ok {
			if text := claim(inner, name[i+1:]); text != "" {
				return text
			}
		}
	}
	return ""
}

func claimText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case json.Number:
		return v.String()
	case []any:
		if len(v) == 1 {
			return claimText(v[0])
		}
	}
	return ""
}
