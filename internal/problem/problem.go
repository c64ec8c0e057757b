// Package problem writes RFC 9457 problem details, the body of every error
// that weir answers with.
package problem

import (
	"encoding/json"
	"net/http"
)

// ContentType is the media type of a problem.
const ContentType = "application/problem+json"

type details struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Violated []string `json:"violated-policies,omitempty"`
}

func (d details) String() string {
	d.Title = http.StatusText(d.Status)
	b, _ := json.Marshal(d) // strings and an int always encode
	return string(b) + "\n"
}

// JSON returns a problem that means no more than its status.
func JSON(status int, detail string) string {
	return details{Type: "about:blank", Status: status, Detail: detail}.String()
}

// QuotaExceeded returns the problem of a 429, naming the limit that caused it.
func QuotaExceeded(detail, policy string) string {
	return details{
		Type:     "https://iana.org/assignments/http-problem-types#quota-exceeded",
		Status:   http.StatusTooManyRequests,
		Detail:   detail,
		Violated: []string{policy},
	}.String()
}
