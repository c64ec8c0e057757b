package fair

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir"
)

// A Status is a Queue at one moment.
type Status struct {
	// Places is 0 for no limit, which under auto means that none has been needed.
	Places, Running, Waiting int
	// Keys is how many have a request, and Busiest are those with the most.
	Keys    int
	Busiest []Use
}

// A Use is one key's requests.
type Use struct {
	Key              weir.Key
	Running, Waiting int
	// Waited is how long the oldest of those that wait has.
	Waited time.Duration
}

// Status returns the Queue's, with up to so many keys.
func (q *Queue) Status(s Settings, keys int, now time.Time) Status {
	q.mu.Lock()
	status := Status{Places: s.Places, Running: q.running, Waiting: q.waiting}
	if s.Auto {
		status.Places = q.auto.limit
	}
	var all []Use
	for _, k := range q.keys {
		use := Use{Key: k.name, Running: k.running, Waiting: k.line.Len()}
		if use.Waiting > 0 {
			use.Waited = max(now.Sub(k.line.Front().Value.(*Turn).since), 0)
		}
		if use.Running+use.Waiting > 0 {
			all = append(all, use)
		}
	}
	q.mu.Unlock()
	slices.SortFunc(all, func(a, b Use) int {
		return cmp.Or(b.Running+b.Waiting-a.Running-a.Waiting, cmp.Compare(a.Key.Application, b.Key.Application), cmp.Compare(a.Key.Person, b.Key.Person))
	})
	status.Keys, status.Busiest = len(all), all[:min(keys, len(all))]
	return status
}
