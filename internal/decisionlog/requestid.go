package decisionlog

import (
	"net/http"
	"strings"
)

const maxRequestID = 128

// RequestID returns what ties a request to other programs' logs: the trace's id in its
// traceparent, or else its X-Request-Id.
func RequestID(h http.Header) string {
	_, rest, _ := strings.Cut(h.Get("Traceparent"), "-")
	if id, _, ok := strings.Cut(rest, "-"); ok && len(id) == 32 && strings.Trim(id, "0123456789abcdef") == "" && strings.Trim(id, "0") != "" {
		return id
	}
	id := h.Get("X-Request-Id")
	return strings.ToValidUTF8(id[:min(len(id), maxRequestID)], "")
}
