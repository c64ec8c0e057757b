package database

import (
	"net/netip"
	"net/url"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/keypart"
)

// KeyQuery returns a key as a URL's query. That is also how it is stored,
// since names can hold bytes that a database would reject.
func KeyQuery(who weir.Key) string {
	q := url.Values{}
	if who.Application != "" {
		q.Set("application", who.Application)
	}
	if who.Person != "" {
		q.Set("person", who.Person)
	}
	if who.Address.IsValid() {
		q.Set("address", who.Address.String())
	}
	for name, text := range who.Values.All() {
		q.Set(keypart.OfValuesName(name), text)
	}
	if who.StandIn {
		q.Set(standIn, "true")
	}
	return q.Encode()
}

// KeyParts returns a key's parts, by the names that a policy gives them.
func KeyParts(who weir.Key) map[string]string {
	who.StandIn = false
	query, _ := url.ParseQuery(KeyQuery(who)) // it has just been written
	parts := map[string]string{}
	for name := range query {
		parts[name] = query.Get(name)
	}
	return parts
}

// standIn marks a key that has a principal in the place of a missing part.
const standIn = "stand_in"

// ParseKey is the reverse of KeyQuery.
func ParseKey(text string) weir.Key {
	q, _ := url.ParseQuery(text) // KeyQuery wrote it
	address, _ := netip.ParseAddr(q.Get("address"))
	var values []string
	for name := range q {
		if part, _ := keypart.Parse(name); part.Source >= keypart.Value {
			values = append(values, part.ValuesName(), q.Get(name))
		}
	}
	return weir.Key{Application: q.Get("application"), Person: q.Get("person"), Address: address, Values: weir.NewValues(values...), StandIn: q.Has(standIn)}
}
