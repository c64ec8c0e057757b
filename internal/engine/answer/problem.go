package answer

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/weir/weir/policy"
)

// ProblemType is the media type of RFC 9457 problem details, which every error of weir's has.
const ProblemType = "application/problem+json"

type details struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Status   int      `json:"status"`
	Detail   string   `json:"detail"`
	Violated []string `json:"violated-policies,omitempty"`
	// Error says the same as the SDKs of language models expect it.
	Error sdkError `json:"error"`
}

type sdkError struct {
	Type    string `json:"type"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// errorTypes are Anthropic's, by status. Any other is invalid_request_error, or from 500 api_error.
var errorTypes = map[int]string{
	http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error",
	http.StatusNotFound: "not_found_error", http.StatusTooManyRequests: "rate_limit_error",
}

func (d details) String() string {
	d.Title = http.StatusText(d.Status)
	d.Error.Type, d.Error.Message = cmp.Or(errorTypes[d.Status], "invalid_request_error"), d.Detail
	if d.Status >= http.StatusInternalServerError {
		d.Error.Type = "api_error"
	}
	d.Error.Code = cmp.Or(d.Error.Code, strings.ReplaceAll(strings.ToLower(d.Title), " ", "_"))
	b, _ := json.Marshal(d) // strings and an int always encode
	return string(b) + "\n"
}

// Problem returns a problem that means no more than its status.
func Problem(status int, detail string) string {
	return details{Type: "about:blank", Status: status, Detail: detail}.String()
}

// quotaExceeded returns the problem of a 429, naming the limit that caused it.
func quotaExceeded(limit policy.Limit, name string) string {
	code := "rate_limit_exceeded" // both are OpenAI's
	if limit.Kind == policy.Quota {
		code = "insufficient_quota"
	}
	return details{
		Error:    sdkError{Code: code},
		Type:     "https://iana.org/assignments/http-problem-types#quota-exceeded",
		Status:   http.StatusTooManyRequests,
		Detail:   "The limit of " + limit.String() + " is used up.",
		Violated: []string{name},
	}.String()
}
