// Package decisionlog is the format of the decision log.
package decisionlog

import (
	"encoding/json"
	"io"
	"net/netip"
	"time"
)

// A Line is one request. The format only ever gains fields.
type Line struct {
	Time        Time       `json:"time"`
	Method      string     `json:"method,omitempty"`
	Host        string     `json:"host,omitempty"`
	Path        string     `json:"path,omitempty"`
	Address     netip.Addr `json:"address,omitzero"`
	Application string     `json:"application,omitempty"`
	Person      string     `json:"person,omitempty"`
	Tier        string     `json:"tier,omitempty"`
	// Values are by name, and Hashes by the part of a key, such as header.x-api-key.
	Values   map[string]string `json:"values,omitempty"`
	Hashes   map[string]string `json:"hashes,omitempty"`
	Category string            `json:"category,omitempty"`
	Cost     int               `json:"cost"`

	Outcome    string `json:"outcome"`
	By         string `json:"by,omitempty"`
	Budget     string `json:"budget,omitempty"`
	Limit      string `json:"limit,omitempty"`
	Remaining  *int   `json:"remaining,omitempty"`
	RetryAfter int64  `json:"retry_after,omitempty"` // seconds
	// Waited is in seconds. Time is when the request came, and so is before that.
	Waited float64 `json:"waited,omitempty"`
	// Trial and EdgeTrial are the trials' own outcomes, where there are any.
	Trial     string `json:"trial,omitempty"`
	EdgeTrial string `json:"edge_trial,omitempty"`
	Fallback  bool   `json:"fallback,omitempty"`
	Node      string `json:"node,omitempty"`
	RequestID string `json:"request_id,omitempty"`

	// The rest is for an exact replay. Lines are written in the order that
	// requests finish deciding, which under load is not the order in which
	// they were charged. That is by (Time, Seq) among a principal's requests,
	// and by (EdgeTime, EdgeSeq) among those of an address on one node.
	Seq       uint32 `json:"seq"`
	EdgeTime  Time   `json:"edge_time,omitzero"` // absent when it equals Time
	EdgeSeq   uint32 `json:"edge_seq,omitempty"`
	Preflight bool   `json:"preflight,omitempty"`
	// BadKey marks a request whose API key was revoked, never issued or not to be checked.
	BadKey bool `json:"bad_key,omitempty"`
	// These say which values came from the caller and which from the policy,
	// so that a replay under another policy works out the policy's again.
	CategoryGiven bool `json:"category_given,omitempty"`
	CostGiven     bool `json:"cost_given,omitempty"`
	TierAssigned  bool `json:"tier_assigned,omitempty"`
	// AddedCost marks a line that is no request, but a cost added to the settled budgets.
	AddedCost bool `json:"added_cost,omitempty"`
	// EnvoyRules marks a call that Envoy's own files decided, and no policy could.
	EnvoyRules bool `json:"envoy_rules,omitempty"`
	// Begun is set if the request met limits in flight or a settled budget, through
	// a front end that sees how it ends. If it was charged to one, it has an End.
	Begun bool `json:"begun,omitempty"`
	End
}

// Write writes the line to w in one call.
func (l *Line) Write(w io.Writer) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(l)
}

// An End is how a request finished. That was at Time + Duration, and Seq orders
// it among the decisions and ends of that millisecond.
type End struct {
	Status   int    `json:"status,omitempty"` // absent if there was no answer
	Duration *int64 `json:"duration_ms,omitempty"`
	Seq      uint32 `json:"end_seq,omitempty"`
	// Unserved is set if weir answered in the API's place, and gave back quotas and reserves.
	Unserved bool `json:"unserved,omitempty"`
	// Settled is the final cost in each budget that the status alone does not settle.
	Settled map[string]int64 `json:"settled,omitempty"`
}

// Time is Unix milliseconds, written as RFC 3339 in UTC.
type Time int64

// MarshalText always writes three decimals, so that lines sort as text.
func (t Time) MarshalText() ([]byte, error) {
	return time.UnixMilli(int64(t)).UTC().AppendFormat(make([]byte, 0, 24), "2006-01-02T15:04:05.000Z"), nil
}

// UnmarshalText reads what MarshalText writes.
func (t *Time) UnmarshalText(text []byte) error {
	at, err := time.Parse(time.RFC3339, string(text))
	*t = Time(at.UnixMilli())
	return err
}
