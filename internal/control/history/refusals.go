package history

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/keypart"
)

const (
	// maxTracked is how many principals a series counts between two writes.
	maxTracked = 1024
	// maxPrincipalBytes keeps a principal's [Query], at three bytes for each,
	// within the 2,700 that PostgreSQL indexes. A longer one is not listed.
	maxPrincipalBytes = 800
)

// Who was refused is listed by the day. For the sake of shorter periods it is
// also listed by the minute and by the hour, with these in place of a watch.
const (
	byMinute, minutesKept = "minute", 2 * time.Hour
	byHour, hoursKept     = "hour", 8 * day
)

// A tally is how often a principal was refused, and when last, in Unix milliseconds.
type tally struct{ n, last int64 }

// refusals counts by key, within a bound. When it is full it forgets the
// half that were refused least, so a count is never too high, and a flood of
// strangers does not push out those who matter.
type refusals map[weir.Key]tally

func (r refusals) add(who weir.Key, t tally) {
	if sizeOf(who) > maxPrincipalBytes {
		return
	}
	had, known := r[who]
	if !known && len(r) >= maxTracked {
		for _, least := range r.ranked()[maxTracked/2:] {
			delete(r, least.who)
		}
	}
	r[who] = tally{had.n + t.n, max(had.last, t.last)}
}

func sizeOf(who weir.Key) int {
	size := len(who.Application) + len(who.Person)
	for name, text := range who.Values.All() {
		size += len(name) + len(text)
	}
	return size
}

type entry struct {
	who weir.Key
	tally
}

func (r refusals) ranked() []entry {
	all := make([]entry, 0, len(r))
	for who, t := range r {
		all = append(all, entry{who, t})
	}
	slices.SortFunc(all, func(a, b entry) int { return cmp.Compare(b.n, a.n) })
	return all
}

// most returns the n most refused, by their [Query].
func (r refusals) most(n int) map[string]tally {
	most := map[string]tally{}
	for _, e := range r.ranked()[:min(n, len(r))] {
		most[Query(e.who)] = e.tally
	}
	return most
}

// Query returns who as a URL's query. That is also how a key is stored,
// since names can hold bytes that a database would reject.
func Query(who weir.Key) string {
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

// standIn marks a key that has a principal in the place of a missing part.
const standIn = "stand_in"

func fromQuery(text string) weir.Key {
	q, _ := url.ParseQuery(text) // Query wrote it
	address, _ := netip.ParseAddr(q.Get("address"))
	var values []string
	for name := range q {
		if part, _ := keypart.Parse(name); part.Source >= keypart.Value {
			values = append(values, part.ValuesName(), q.Get(name))
		}
	}
	return weir.Key{Application: q.Get("application"), Person: q.Get("person"), Address: address, Values: weir.NewValues(values...), StandIn: q.Has(standIn)}
}

// KeyOf returns the key that a principal has in a category.
func KeyOf(p weir.Principal) weir.Key {
	return weir.Key{Application: p.Application, Person: p.Person, Address: p.Address}
}
