// Package grpcstatus translates between HTTP's statuses and gRPC's, with the standard library alone.
package grpcstatus

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/answer"
)

// statuses has the HTTP status for each of gRPC's codes.
var statuses = [...]int{200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401}

// HTTP returns the status that stands for a code.
func HTTP(code uint32) int {
	if code >= uint32(len(statuses)) {
		return http.StatusInternalServerError
	}
	return statuses[code]
}

// codes are for the statuses that weir answers with. Any other is INTERNAL.
var codes = map[int]uint32{400: 3, 401: 16, 403: 7, 404: 12, 408: 4, 429: 8, 501: 12, 502: 14, 503: 14, 504: 4}

// A Refusal is an answer of weir's own to a gRPC call.
type Refusal struct {
	Code    uint32
	Message string
	Wait    time.Duration // zero if none is known
}

// New returns the Refusal for a status.
func New(status int, message string, wait time.Duration) Refusal {
	const internal = 13
	return Refusal{cmp.Or(codes[status], internal), message, wait}
}

// Of returns the Refusal for a request that is not allowed.
func Of(d *weir.Decision) Refusal {
	status := d.Status()
	if status == http.StatusTooManyRequests {
		limit, _, _ := d.Shown()
		return New(status, "The limit of "+limit.String()+" is used up.", d.RetryAfter)
	}
	var body struct{ Detail string }
	_ = json.Unmarshal([]byte(d.Body()), &body) // it is weir's own
	if status == http.StatusServiceUnavailable {
		return New(status, body.Detail, time.Second)
	}
	return New(status, body.Detail, 0)
}

// Pushback returns the value of grpc-retry-pushback-ms, or "" to leave retries to
// the client. A negative one says that no wait would help, or none that is worth sleeping through.
func (r Refusal) Pushback() string {
	switch {
	case r.Wait > answer.LongWait:
		return "-1"
	case r.Wait > 0:
		return strconv.FormatInt(r.Wait.Milliseconds(), 10)
	case r.Code == codes[http.StatusTooManyRequests]:
		return "-1"
	}
	return ""
}

// IsCall reports whether r is a call by gRPC or gRPC-Web.
func IsCall(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// SetHeaders makes h the whole answer to a call, to be sent with a 200 and no body.
func (r Refusal) SetHeaders(h http.Header, call *http.Request) {
	h.Set("Content-Type", call.Header.Get("Content-Type"))
	h.Set("Grpc-Status", strconv.Itoa(int(r.Code)))
	h.Set("Grpc-Message", r.Message) // weir's own need no escapes
	if pushback := r.Pushback(); pushback != "" {
		h.Set("Grpc-Retry-Pushback-Ms", pushback)
	}
	if r.Wait > 0 {
		// A google.rpc.Status whose details are one RetryInfo.
		delay := number(number(nil, 1, uint64(r.Wait/time.Second)), 2, uint64(r.Wait%time.Second))
		detail := text(text(nil, 1, []byte("type.googleapis.com/google.rpc.RetryInfo")), 2, text(nil, 1, delay))
		h.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(text(text(number(nil, 1, uint64(r.Code)), 2, []byte(r.Message)), 3, detail)))
	}
}

// number and text append a field of a protocol buffer.
func number(b []byte, field byte, n uint64) []byte {
	return binary.AppendUvarint(append(b, field<<3), n)
}

func text(b []byte, field byte, value []byte) []byte {
	return append(binary.AppendUvarint(append(b, field<<3|2), uint64(len(value))), value...)
}
