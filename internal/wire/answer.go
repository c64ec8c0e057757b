package wire

import (
	"cmp"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/problem"
)

const exposeHeaders = "Access-Control-Expose-Headers"

// SetHeaders puts d's headers in h, in place of any that are there, and lets
// pages on other origins read them.
func SetHeaders(h http.Header, d *weir.Decision) {
	if names := d.SetHeaders(h); names != "" {
		Expose(h, names)
	}
}

// Expose merges names, which are joined by ", ", into h's
// Access-Control-Expose-Headers, leaving one line.
func Expose(h http.Header, names string) {
	lines := h[exposeHeaders]
	if len(lines) == 0 {
		h[exposeHeaders] = []string{names}
		return
	}
	// A "*" stays, but is not enough: it means nothing with credentials.
	merged := strings.Join(lines, ", ")
	for name := range strings.SplitSeq(names, ", ") {
		if !listed(merged, name) {
			merged += ", " + name
		}
	}
	h[exposeHeaders] = []string{strings.TrimPrefix(merged, ", ")}
}

func listed(list, name string) bool {
	for item := range strings.SplitSeq(list, ",") {
		if strings.EqualFold(strings.TrimSpace(item), name) {
			return true
		}
	}
	return false
}

// AllowOrigin lets a page at origin read an answer of weir's own, if the policy
// does. It leaves alone what CORS middleware in front has already allowed.
func AllowOrigin(h http.Header, cors weir.CORS, origin string) {
	const allow = "Access-Control-Allow-Origin"
	switch {
	case len(h[allow]) > 0:
	case cors.Origins == nil || slices.Contains(cors.Origins, "*"):
		h[allow] = []string{"*"}
	default:
		h.Add("Vary", "Origin")
		if slices.Contains(cors.Origins, origin) {
			h[allow] = []string{origin}
			if cors.Credentials {
				h.Set("Access-Control-Allow-Credentials", "true")
			}
		}
	}
}

// Refuse writes the whole answer to a request that is not allowed.
func Refuse(w http.ResponseWriter, r *http.Request, cors weir.CORS, d *weir.Decision) {
	SetHeaders(w.Header(), d)
	answer(w, r, cors, d.Status(), d.Body())
}

// Problem writes an error of weir's own to a request that was allowed, with
// that decision's headers. The caller may have set Retry-After. d may be nil.
func Problem(w http.ResponseWriter, r *http.Request, cors weir.CORS, d *weir.Decision, status int, detail string) {
	h := w.Header()
	if d != nil {
		SetHeaders(h, d)
	}
	if len(h["Retry-After"]) > 0 {
		Expose(h, "Retry-After")
	}
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Type", problem.ContentType)
	answer(w, r, cors, status, problem.JSON(status, detail))
}

func answer(w http.ResponseWriter, r *http.Request, cors weir.CORS, status int, body string) {
	AllowOrigin(w.Header(), cors, r.Header.Get("Origin"))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // a caller that has gone needs no answer
}

// Relayed returns the headers that another program should send with d, spelt
// as the manual spells them. origin is the request's Origin header.
func Relayed(d *weir.Decision, cors weir.CORS, origin string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		h := http.Header{}
		if SetHeaders(h, d); !d.Allowed {
			AllowOrigin(h, cors, origin)
		}
		for name, values := range h {
			if !yield(cmp.Or(spellings[name], name), values[0]) {
				return
			}
		}
	}
}

var spellings = map[string]string{
	"X-Ratelimit-Limit": "X-RateLimit-Limit", "X-Ratelimit-Remaining": "X-RateLimit-Remaining", "X-Ratelimit-Reset": "X-RateLimit-Reset",
	"Ratelimit": "RateLimit", "Ratelimit-Policy": "RateLimit-Policy",
}
