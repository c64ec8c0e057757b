package trace

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/engine/route"
	"github.com/weir/weir/internal/traffic/logs"
)

// keyParts are what the policies' budgets and overrides read of a request,
// beyond its identity and its address.
//
// Values and the hashes of headers and query values are kept as weir.Values.
// Path parameters and the host stay in the target, since two policies may find
// a parameter of one name in different places.
type keyParts struct {
	valued []valuedPart
	paths  []pathParts // by policy
	host   bool        // a key has the Host header
}

// A valuedPart is a part that is kept among weir.Values.
type valuedPart struct {
	keypart.Part
	inLogs, inValues string
	found            bool // some request has it
}

// pathParts are the path parameters that one policy's keys have.
type pathParts struct {
	names []string
	table *route.Table // nil if there are none
}

var hostHeader = keypart.Part{Source: keypart.Header, Name: "host"}

// newKeyParts ignores errors in the policies, which a Limiter has accepted.
func newKeyParts(policies []*weir.Limiter) keyParts {
	k := keyParts{paths: make([]pathParts, len(policies))}
	for i, l := range policies {
		policy, path := l.Policy(), &k.paths[i]
		for _, budget := range policy.Budgets {
			for _, text := range budget.Per {
				part, _ := keypart.Parse(text)
				k.host = k.host || part == hostHeader
				if part.Source == keypart.Path && !slices.Contains(path.names, part.Name) {
					path.names = append(path.names, part.Name)
				} else if part.Source == keypart.Value || part.Hashed() {
					k.addValued(part)
				}
			}
		}
		for o := range policy.Overrides {
			for name := range policy.Overrides[o].Values.All() {
				k.addValued(keypart.Part{Source: keypart.Value, Name: name})
			}
		}
		if path.names != nil {
			slashes := route.EncodedSlashes(policy.KeepEncodedSlashes)
			patterns := make([]route.Pattern, len(policy.Routes))
			for j, r := range policy.Routes {
				patterns[j], _ = route.Parse(r.Match, slashes)
			}
			path.table = route.NewTable(patterns, slashes)
		}
	}
	return k
}

func (k *keyParts) addValued(part keypart.Part) {
	if !slices.ContainsFunc(k.valued, func(p valuedPart) bool { return p.Part == part }) {
		k.valued = append(k.valued, valuedPart{Part: part, inLogs: part.String(), inValues: part.ValuesName()})
	}
}

// values returns those of r's values and hashes that the policies read.
func (k *keyParts) values(r *logs.Request) weir.Values {
	namesAndTexts := make([]string, 0, 16)
	for i := range k.valued {
		part := &k.valued[i]
		if text := part.textIn(r); text != "" {
			// One byte over the limit is enough for the Limiter to refuse it.
			part.found, namesAndTexts = true, append(namesAndTexts, part.inValues, text[:min(len(text), keypart.MaxValue+1)])
		}
	}
	return weir.NewValues(namesAndTexts...)
}

func (p *valuedPart) textIn(r *logs.Request) string {
	switch i := slices.IndexFunc(r.Parts, func(own logs.Part) bool { return own.Name == p.inLogs }); {
	case i >= 0 && p.Hashed() && !r.Parts[i].Hashed:
		return keypart.Hash(r.Parts[i].Value)
	case i >= 0:
		return r.Parts[i].Value
	case p.Source == keypart.Query:
		return keypart.Hash(keypart.QueryValue(r.Query, p.Name))
	case p.inLogs == "header.user-agent":
		return keypart.Hash(r.UserAgent)
	default:
		return ""
	}
}

// appendTo appends the parameters that a path has under the route of that index, or -1.
func (p *pathParts) appendTo(class []byte, index int, path string) []byte {
	if index < 0 {
		return class
	}
	for _, name := range p.names {
		start := len(class)
		class = p.table.AppendParameter(append(class, 0, 0, 0, 0), index, path, name)
		binary.BigEndian.PutUint32(class[start:], uint32(len(class)-start))
	}
	return class
}

// MissingField returns the field of a part of a key that no request has, or "". One that
// the user turned off comes first, since the others then make no difference.
func (t *Trace) MissingField(per ...string) (missing string) {
	for _, text := range per {
		part, _ := keypart.Parse(text) // a Limiter checks it
		if field, logged := t.fieldOf(part); !logged && (missing == "" || t.TurnedOff(field)) {
			missing = field
		}
	}
	return missing
}

// fieldOf returns the field that a part comes from, and whether some request has it.
func (t *Trace) fieldOf(part keypart.Part) (field string, logged bool) {
	found := slices.ContainsFunc(t.parts.valued, func(p valuedPart) bool { return p.Part == part && p.found })
	switch {
	case part.Source == keypart.Principal, part.Source == keypart.Everyone:
		return "", true
	case part.Source == keypart.Application:
		return "application", t.some.application
	case part.Source == keypart.Person:
		return "person", t.some.person
	case part.Source == keypart.Address:
		return "address", t.HasAddresses()
	case part.Source == keypart.Path:
		return "path", t.some.path
	case part.Source == keypart.Query:
		return "query", found
	case part == hostHeader:
		return "host", found || t.some.host
	}
	return part.String(), found
}

// TurnedOff reports whether the user has said to go without a field.
func (t *Trace) TurnedOff(field string) bool {
	// The duration's field may be named with its unit, as duration_ms.
	return slices.ContainsFunc(t.Fields(), func(name string) bool {
		return t.fields[name] == logs.NoColumn && (name == field || field == "duration" && strings.HasPrefix(name, "duration_"))
	})
}
