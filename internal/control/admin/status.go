package admin

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/notice"
)

// busiestKeys is how many of each resource's a Status has, unless a page asks for all, which is up to mostKeys.
const busiestKeys, mostKeys = 5, 10_000

// Status is the health of one node.
type Status struct {
	Node    string `json:"node"`
	Version string `json:"version"`
	// Store is memory or Redis. Database is SQLite, PostgreSQL or off.
	Store    Health `json:"store"`
	Database Health `json:"database"`
	// Fallbacks counts the decisions that Redis has not made. Backlog is how many
	// keys have spent something that it has yet to be told of.
	Fallbacks    int64     `json:"fallbacks"`
	LastFallback time.Time `json:"-"`
	Backlog      int64     `json:"backlog"`
	// PolicyLoadedAt is when the policy in force was loaded. ReloadError is why
	// a later one was not.
	PolicyLoadedAt time.Time  `json:"policy_loaded_at"`
	ReloadError    string     `json:"reload_error,omitempty"`
	Resources      []Resource `json:"resources"`
	// FailingReceivers are those that are not taking their notices.
	FailingReceivers []notice.Status `json:"failing_receivers"`
}

// FellBackLately reports whether Redis has failed a decision in the last hour.
func (s Status) FellBackLately() bool { return time.Since(s.LastFallback) < time.Hour }

// Health says whether something answers.
type Health struct {
	Kind      string `json:"kind"`
	Available bool   `json:"available"`
}

// A Resource is the state of one resource's guards.
type Resource struct {
	Name string `json:"name"`
	// Breaker is closed, open or half_open, or empty if there is none.
	Breaker  string `json:"breaker,omitempty"`
	InFlight int    `json:"in_flight"`
	// Shadow says that the guards refuse nothing, even with the breaker open.
	Shadow bool `json:"shadow,omitempty"`
	// Places is its max_in_flight, or with Auto what has been found. It is 0 for no limit.
	Places int  `json:"places"`
	Auto   bool `json:"auto"`
	Queued int  `json:"queued"`
	// Busiest are the keys with the most requests, of so many Keys.
	Keys    int           `json:"keys"`
	Busiest []ResourceUse `json:"busiest"`
}

// A ResourceUse is one key's requests to a resource.
type ResourceUse struct {
	Key      weir.Key `json:"key"`
	InFlight int      `json:"in_flight"`
	Queued   int      `json:"queued"`
	// Waited is the seconds for which the oldest of those has.
	Waited float64 `json:"waited"`
}
