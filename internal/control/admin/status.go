package admin

import "time"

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
}
