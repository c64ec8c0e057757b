// Package answer words what a caller is told: the status, the headers and the body.
package answer

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// An Answer is all that a caller is told of a decision.
type Answer struct {
	// Limit is the one in the headers, or nil for none.
	Limit     *Limit
	Remaining int64
	Reset     int32 // seconds
	Objection Objection
}

// An Objection is why a request may not go ahead.
type Objection uint8

// The objections.
const (
	None Objection = iota
	UsedUp
	Closed // used up, and no wait would help
	CostTooHigh
	AmbiguousPath
	KeyTooLong
	Blocked
	NoIdentity
	BadKey
	IdentityUnchecked
	StoreUnavailable
	Undecided
)

var objections = [...]struct {
	status int
	detail string
}{
	None:              {status: http.StatusOK},
	UsedUp:            {status: http.StatusTooManyRequests},
	Closed:            {status: http.StatusTooManyRequests},
	CostTooHigh:       {http.StatusBadRequest, "The request costs more than the limit allows in a whole period."},
	AmbiguousPath:     {http.StatusBadRequest, "The path is ambiguous. Send it without dot segments, encoded slashes or backslashes."},
	KeyTooLong:        {http.StatusBadRequest, "A value that the request is counted by is too long. One in a path or an identity may have 1,024 bytes, and one in a header or a query 16 KiB."},
	Blocked:           {http.StatusForbidden, "This caller is blocked."},
	NoIdentity:        {http.StatusUnauthorized, "This request needs a valid credential."},
	BadKey:            {http.StatusUnauthorized, "This API key has been revoked, or was never issued."},
	IdentityUnchecked: {http.StatusServiceUnavailable, "The credential cannot be checked at the moment."},
	StoreUnavailable:  {http.StatusServiceUnavailable, "Rate limits cannot be checked at the moment."},
	Undecided:         {http.StatusInternalServerError, "Rate limits could not be checked for this request."},
}

// Status returns the HTTP status.
func (a Answer) Status() int { return objections[a.Objection].status }

// Body returns the body that goes with Status, or "" if the request may go ahead.
func (a Answer) Body() string {
	switch a.Status() {
	case http.StatusOK:
		return ""
	case http.StatusTooManyRequests:
		return a.Limit.refusal
	default:
		return Problem(a.Status(), objections[a.Objection].detail)
	}
}

// SetHeaders sets the answer's headers in h, and exposes them to other origins.
func (a Answer) SetHeaders(h http.Header) {
	l := a.Limit
	if l == nil && a.Objection == None {
		return
	}
	// The values share one array, and each slice is capped so that a later
	// Add cannot overwrite its neighbour.
	size := 4
	if a.Objection != None {
		size = 7
	}
	values := make([]string, 0, size)
	set := func(canonicalName, value string) {
		n := len(values)
		values = append(values, value)
		h[canonicalName] = values[n : n+1 : n+1]
	}

	var reset, expose string
	if l != nil {
		remaining := decimal(a.Remaining)
		reset, expose = decimal(int64(a.Reset)), l.style.expose
		if l.style.xRateLimit {
			set("X-Ratelimit-Limit", l.capacity)
			set("X-Ratelimit-Remaining", remaining)
			set("X-Ratelimit-Reset", reset)
		}
		if l.style.ietf {
			set("Ratelimit", l.ietfName+";r="+remaining+";t="+reset)
			set("Ratelimit-Policy", l.ietfPolicy)
		}
	}
	switch a.Objection {
	case UsedUp:
		set("Retry-After", reset)
	case NoIdentity, BadKey:
		set("Www-Authenticate", "Bearer")
	case StoreUnavailable, IdentityUnchecked:
		set("Retry-After", "1")
		expose = "Retry-After"
	}
	if a.Objection != None {
		contentType := ProblemType
		if a.Status() == http.StatusTooManyRequests {
			contentType = l.style.contentType
		}
		set("Cache-Control", "no-store")
		set("Content-Type", contentType)
	}
	if expose != "" {
		set(ExposeHeaders, Expose(h[ExposeHeaders], expose))
	}
}

// LongWait is the longest that a client is left to sleep through by itself. It is just over a
// minute, so that every wait for a limit per minute is within it.
const LongWait = 65 * time.Second

// Seconds rounds up, so that waiting that long is always enough.
func Seconds(milliseconds int64) int64 { return (milliseconds + 999) / 1000 }

// smallNumbers is "000001002...999", so that most header values need no allocation.
var smallNumbers = func() string {
	var b strings.Builder
	for n := range 1000 {
		b.WriteString(strconv.Itoa(1000 + n)[1:])
	}
	return b.String()
}()

func decimal(n int64) string {
	if n < 100 || n >= 1000 {
		return strconv.FormatInt(n, 10)
	}
	return smallNumbers[3*n : 3*n+3]
}
