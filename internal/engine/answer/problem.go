package answer

import (
	"encoding/json"
	"net/http"
)

// ProblemType is the media type of RFC 9457 problem details, which every error of weir's has.
const ProblemType = "application/problem+json"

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

// Problem returns a problem that means no more than its status.
func Problem(status int, detail string) string {
	return details{Type: "about:blank", Status: status, Detail: detail}.String()
}

// quotaExceeded returns the problem of a 429, naming the limit that caused it.
func quotaExceeded(detail, policy string) string {
	return details{
		Type:     "https://iana.org/assignments/http-problem-types#quota-exceeded",
		Status:   http.StatusTooManyRequests,
		Detail:   detail,
		Violated: []string{policy},
	}.String()
}
