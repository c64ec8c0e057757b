package describe

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/config"
)

// callers says what makes one caller. It names no header that a proxy sets, and no claim.
func (p *page) callers() {
	if p.budgets == nil {
		return
	}
	p.add("## Who counts as a caller")
	var sentences []string
	for _, s := range p.file.Identity {
		if sentence := callerWords(s); !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
	}
	if sentences == nil {
		p.addf("A caller is an IP address, or for IPv6 a /%d network.", p.policy.IPv6Prefix)
		return
	}
	p.add(strings.Join(sentences, " "))

	var open []string
	routes := p.shownRoutes()
	for _, r := range routes {
		if required, _ := p.file.IdentityRequired(r.category); r.exempt || !required || !p.enforces(r.category) {
			open = append(open, r.requests)
		}
	}
	const byAddress = "is counted by its IP address, or for IPv6 by its /%d network."
	switch {
	case len(open) == len(routes):
		p.addf("A request with no valid credential "+byAddress, p.policy.IPv6Prefix)
	case open == nil:
		p.add("A request with no valid credential gets 401.")
	default:
		if i := slices.Index(open, otherRequests); i >= 0 {
			open[i] = "a route that is not listed"
		}
		p.addf("A request with no valid credential gets 401, unless it is for %s. Then it "+byAddress, english.WordSeries(open, "or"), p.policy.IPv6Prefix)
	}
}

func callerWords(s config.Source) string {
	if s.APIKey != nil {
		return "Send your API key in the header " + code(s.APIKey.Header) + ". A caller is an application, and all of its keys share its limits."
	}
	who := "an application and a person together, so each person who uses your application has limits of their own"
	switch names := s.Names(); {
	case names.Person == "":
		who = "an application, whoever uses it"
	case names.Application == "":
		who = "a person"
	}
	if s.Header != nil {
		return "Once you are signed in, a caller is " + who + "."
	}
	return "Send your token as `Authorization: Bearer TOKEN`. A caller is " + who + ". A new token does not bring new limits."
}

func (p *page) verification() {
	v := p.file.Verification
	if v == nil || !slices.Contains(p.tiers, v.Tier) {
		return
	}
	p.add("## Getting verified")
	p.addf("A verified application is in the tier %s. Once your application is registered with you as its owner, ask with the credential that you use for the API:", code(v.Tier))
	p.add(fenced("http", "POST /.weir/applications/YOUR_APPLICATION_ID/verification\nContent-Type: application/json\n\n"+`{"note": "What the application does, and where we can see it"}`))
	p.add("A new request gets 202. A GET of the same path gives its `state`: `none`, `pending`, `approved`, `rejected` or `revoked`.")
}
