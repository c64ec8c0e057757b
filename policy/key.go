package policy

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/engine/keypart"
)

// A Principal is whose budget it is: an application, a person or the pair. With
// neither it is an address, cut to the policy's IPv6Prefix.
type Principal struct {
	Application string     `json:"application,omitempty"`
	Person      string     `json:"person,omitempty"`
	Address     netip.Addr `json:"address,omitzero"`
}

// Identified reports whether p has an application or a person, and so is more than an address.
func (p Principal) Identified() bool { return p.Application != "" || p.Person != "" }

// String describes the principal on one line, such as "application=acme person=u1".
// Distinct principals have distinct descriptions.
func (p Principal) String() string {
	switch {
	case p.Application != "" && p.Person != "":
		return "application=" + quoteIfNeeded(p.Application) + " person=" + quoteIfNeeded(p.Person)
	case p.Application != "":
		return "application=" + quoteIfNeeded(p.Application)
	case p.Person != "":
		return "person=" + quoteIfNeeded(p.Person)
	case p.Address.IsValid():
		return "address=" + p.Address.String()
	default:
		return "anonymous"
	}
}

func quoteIfNeeded(s string) string {
	if quoted := strconv.Quote(s); len(quoted) != len(s)+2 || strings.ContainsAny(s, " =") {
		return quoted
	}
	return s
}

// A Key says which count within a budget a request is charged to. It has the
// parts that the budget is counted per, and so none for a budget per everyone.
type Key struct {
	Application string     `json:"application,omitempty"`
	Person      string     `json:"person,omitempty"`
	Address     netip.Addr `json:"address,omitzero"`
	// Values has each value by its name, and the other parts by theirs, such as
	// "path.project". A header's or a query's is there only as a hash.
	Values Values `json:"values,omitzero"`
	// StandIn is set if the request lacked a part. The key then has its whole principal.
	StandIn bool `json:"stand_in,omitempty"`
}

// String describes the key on one line, such as "path.project=maps value.org=acme".
func (k Key) String() string {
	var words []string
	if k.Application != "" || k.Person != "" {
		words = append(words, Principal{Application: k.Application, Person: k.Person}.String())
	}
	if k.Address.IsValid() {
		words = append(words, Principal{Address: k.Address}.String())
	}
	for name, text := range k.Values.All() {
		words = append(words, keypart.OfValuesName(name)+"="+quoteIfNeeded(text))
	}
	if k.StandIn {
		return cmp.Or(strings.Join(words, " "), "anonymous") + " (stand-in)"
	}
	return cmp.Or(strings.Join(words, " "), "everyone")
}
