package plan

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"

	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/engine/store"
	"github.com/weir/weir/policy"
)

// A keyShape is what a budget's keys are made of.
type keyShape struct {
	// What they have of the principal: all of it, or either name.
	principal, application, person bool
	others                         []keyPart // in the order of their names
}

// A keyPart is a part with the names that it is looked up by.
type keyPart struct {
	keypart.Part
	inValues, inHeader string
}

func newKeyPart(p keypart.Part) keyPart {
	return keyPart{p, p.ValuesName(), http.CanonicalHeaderKey(p.Name)}
}

// A keyStatus says whether a request has a key in a budget.
type keyStatus uint8

const (
	keyFound    keyStatus = iota
	keyStandsIn           // it lacks a part, and has the principal in its place
	keyLacksPart
	keyTooLong
)

// appendKey appends the caller's key as package store describes it. A stand-in has an
// empty part or lacks a name, which no real key does, and has the whole principal.
func (c *Caller) appendKey(key []byte, b *Budget) ([]byte, keyStatus) {
	who, shape := &c.Principal, &b.key
	lacksPart, tooLong := shape.lacksNameOf(who.Application, who.Person), false
	for i := range shape.others {
		part, start := &shape.others[i], len(key)
		key = c.appendValue(store.BeginPart(key), part)
		value := store.EndPart(key, start)
		if len(value) == 0 && part.ChosenByCaller() {
			return key, keyLacksPart
		}
		lacksPart = lacksPart || len(value) == 0
		tooLong = tooLong || len(value) > keypart.MaxValue || part.Hashed() && string(value) == keypart.TooLong
	}
	switch {
	case lacksPart && b.WhenMissing == policy.Skip:
		return key, keyLacksPart
	case tooLong:
		return key, keyTooLong
	case lacksPart:
		return store.AppendPrincipal(key, who.Application, who.Person, who.Address), keyStandsIn
	}
	application, person, address := shape.partOf(who)
	return store.AppendPrincipal(key, application, person, address), keyFound
}

func (shape *keyShape) lacksNameOf(application, person string) bool {
	return shape.application && application == "" || shape.person && person == ""
}

// partOf returns what a key has of a principal.
func (shape *keyShape) partOf(who *policy.Principal) (application, person string, address netip.Addr) {
	if shape.principal {
		return who.Application, who.Person, who.Address
	}
	if shape.application {
		application = who.Application
	}
	if shape.person {
		person = who.Person
	}
	return application, person, netip.Addr{}
}

// appendValue appends the value of a part, or nothing if the request lacks it.
func (c *Caller) appendValue(dst []byte, part *keyPart) []byte {
	if part.Source == keypart.Address {
		dst, _ = c.Plan.network(c.Address).AppendBinary(dst) // it never fails
		return dst
	}
	if given := c.Values.Get(part.inValues); given != "" || part.Source == keypart.Value {
		return append(dst, given...)
	}
	var value string
	switch {
	case part.Source == keypart.Path && c.Route >= 0:
		return c.Plan.table.AppendParameter(dst, c.Route, c.Path, part.Name)
	case part.Source == keypart.Query:
		value = keypart.QueryValue(c.Query, part.Name)
	case part.Source == keypart.Header && part.inHeader == "Host": // which net/http keeps apart
		value = strings.ToLower(c.Host)
	case part.Source == keypart.Header && len(c.Header[part.inHeader]) > 0:
		value = strings.TrimSpace(c.Header[part.inHeader][0])
	}
	if value == "" {
		return dst
	}
	return keypart.AppendHash(dst, value)
}

// Key returns the caller's key in a budget, if it has one.
func (c *Caller) Key(b *Budget) ([]byte, bool) {
	key, status := c.appendKey(nil, b)
	return key, status == keyFound || status == keyStandsIn
}

// Hashes returns the hash of each header and query value that a budget is counted per.
func (c *Caller) Hashes() map[string]string {
	if len(c.Plan.hashed) == 0 {
		return nil
	}
	hashes := map[string]string{}
	for i, part := range c.Plan.hashed {
		if hash := c.appendValue(nil, &c.Plan.hashed[i]); len(hash) > 0 {
			hashes[part.inValues] = string(hash)
		}
	}
	return hashes
}

// ReadKey returns one of b's keys for people to read. It is false for any other bytes.
func (b *Budget) ReadKey(key []byte) (k policy.Key, ok bool) {
	var (
		namesAndTexts []string
		address       netip.Addr
	)
	for _, part := range b.key.others {
		var value []byte
		value, key, ok = store.CutPart(key)
		if !ok {
			return k, false
		}
		k.StandIn = k.StandIn || len(value) == 0
		if part.Source == keypart.Address {
			address, _ = netip.AddrFromSlice(value)
		} else {
			namesAndTexts = append(namesAndTexts, part.inValues, string(value))
		}
	}
	k.Application, k.Person, k.Address, ok = store.ReadPrincipal(key)
	k.Address, k.Values = cmp.Or(address, k.Address), policy.NewValues(namesAndTexts...)
	k.StandIn = k.StandIn || b.key.lacksNameOf(k.Application, k.Person)
	return k, ok
}

// WriteKey is the reverse of ReadKey. It is false for a key that has other parts than b's.
func (p *Plan) WriteKey(b *Budget, k policy.Key) ([]byte, bool) {
	c := Caller{Plan: p, Principal: p.Principal(k.Application, k.Person, k.Address), Values: k.Values, Address: k.Address, Route: -1}
	key, ok := c.Key(b)
	read, _ := b.ReadKey(key)
	return key, ok && read == k
}
