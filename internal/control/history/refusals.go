package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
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

// A refused is one row of a list. by is zero for a refusal by the limits of the list's own budget.
type refused struct {
	weir.Key
	by weir.Cause
}

func (r refused) stored() string {
	if r.by == 0 {
		return database.KeyQuery(r.Key)
	}
	return database.KeyQuery(r.Key) + "&by=" + r.by.String()
}

// refusals counts by key, within a bound. When it is full it forgets the
// half that were refused least, so a count is never too high, and a flood of
// strangers does not push out those who matter.
type refusals map[refused]tally

func (r refusals) add(who refused, t tally) {
	if sizeOf(who.Key) > maxPrincipalBytes {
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
	maps.DeleteFunc(r, func(_ refused, t tally) bool { return t.n < least })
	maps.DeleteFunc(r, func(_ refused, t tally) bool { return t.n == least && len(r) > n })
}

// KeyOf returns the key that a principal has in a category.
func KeyOf(p weir.Principal) weir.Key {
	return weir.Key{Application: p.Application, Person: p.Person, Address: p.Address}
}
