package answer

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/policy"
)

// A Style is how a policy words its answers.
type Style struct {
	xRateLimit, ietf  bool
	expose            string
	body, contentType string
}

// NewStyle returns the Style of a policy whose defaults are filled in.
func NewStyle(p *policy.Policy) *Style {
	s := &Style{
		xRateLimit: slices.Contains(p.Headers, policy.XRateLimit),
		ietf:       slices.Contains(p.Headers, policy.IETFDraft10),
		expose:     "Retry-After",
		body:       p.Refusal.Body,
	}
	if s.ietf {
		s.expose = "RateLimit, RateLimit-Policy, " + s.expose
	}
	if s.xRateLimit {
		s.expose = "X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, " + s.expose
	}
	switch {
	case s.body == "":
		s.contentType = ProblemType
	case json.Valid([]byte(s.body)):
		s.contentType = "application/json"
	default:
		s.contentType = "text/plain; charset=utf-8"
	}
	s.contentType = cmp.Or(p.Refusal.ContentType, s.contentType)
	return s
}

// A Limit is a policy's, with the parts of its answers that never change.
type Limit struct {
	policy.Limit
	style      *Style
	capacity   string
	ietfName   string
	ietfPolicy string // of all its budget's limits
	refusal    string
}

// Limits words the limits that a budget has for one tier.
func (s *Style) Limits(budget string, limits []policy.Limit) []Limit {
	out := make([]Limit, len(limits))
	policies := make([]string, len(limits))
	for i, l := range limits {
		window := strconv.FormatInt(Seconds(l.Period.Milliseconds()), 10)
		name, unit := budget+"-"+window+"s", ";w="+window
		switch l.Kind {
		case policy.Quota:
			_, period, _ := strings.Cut(l.String(), "/")
			name = budget + "-" + strings.TrimPrefix(period, "calendar ")
		case policy.InFlight:
			name, unit = budget+"-in-flight", `;qu="concurrent-requests"`
		}
		out[i] = Limit{
			Limit:    l,
			style:    s,
			capacity: strconv.Itoa(cmp.Or(l.Burst, l.Count)),
			ietfName: strconv.QuoteToASCII(name),
			refusal:  s.body,
		}
		if s.body == "" {
			out[i].refusal = quotaExceeded(l, name)
		}
		policies[i] = out[i].ietfName + ";q=" + strconv.Itoa(l.Count) + unit
	}
	for i := range out {
		out[i].ietfPolicy = strings.Join(policies, ", ")
	}
	return out
}
