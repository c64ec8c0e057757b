package history

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"

	"github.com/weir/weir"
)

// maxTracked is how many principals a series counts between two writes.
const maxTracked = 1024

// refusals counts by principal, within a bound. When it is full it forgets the
// half that were refused least, so a count is never too high, and a flood of
// strangers does not push out those who matter.
type refusals map[weir.Principal]int64

func (r refusals) add(who weir.Principal, n int64) {
	if _, known := r[who]; known {
		r[who] += n
		return
	}
	if len(r) >= maxTracked {
		for _, t := range r.ranked()[maxTracked/2:] {
			delete(r, t.who)
		}
	}
	r[who] = n
}

type tally struct {
	who weir.Principal
	n   int64
}

func (r refusals) ranked() []tally {
	all := make([]tally, 0, len(r))
	for who, n := range r {
		all = append(all, tally{who, n})
	}
	slices.SortFunc(all, func(a, b tally) int { return cmp.Compare(b.n, a.n) })
	return all
}

// most returns the n most refused, by their [Query].
func (r refusals) most(n int) map[string]int64 {
	most := map[string]int64{}
	for _, t := range r.ranked()[:min(n, len(r))] {
		most[Query(t.who)] = t.n
	}
	return most
}

// Query returns who as a URL's query. That is also how a principal is stored,
// since names can hold bytes that a database would reject.
func Query(who weir.Principal) string {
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
	return q.Encode()
}

func fromQuery(text string) weir.Principal {
	q, _ := url.ParseQuery(text) // Query wrote it
	address, _ := netip.ParseAddr(q.Get("address"))
	return weir.Principal{Application: q.Get("application"), Person: q.Get("person"), Address: address}
}
