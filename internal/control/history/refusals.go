package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
)

const (
	// maxTracked is how many principals a series counts between two writes.
	maxTracked = 1024
	// maxPrincipalBytes keeps a principal's [database.KeyQuery], at three bytes for each,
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
		r.keepMost(maxTracked / 2)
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

// keepMost forgets all but the n that were refused most.
func (r refusals) keepMost(n int) {
	if len(r) <= n {
		return
	}
	least := slices.SortedFunc(maps.Values(r), func(a, b tally) int { return cmp.Compare(b.n, a.n) })[n-1].n
	maps.DeleteFunc(r, func(_ weir.Key, t tally) bool { return t.n < least })
	maps.DeleteFunc(r, func(_ weir.Key, t tally) bool { return t.n == least && len(r) > n })
}

// KeyOf returns the key that a principal has in a category.
func KeyOf(p weir.Principal) weir.Key {
	return weir.Key{Application: p.Application, Person: p.Person, Address: p.Address}
}
