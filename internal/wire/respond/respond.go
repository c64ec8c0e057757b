// Package respond writes a decision, or an error of weir's own, as an HTTP answer.
package respond

import (
	"cmp"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/wire/grpcstatus"
	"github.com/weir/weir/policy"
)

// AllowOrigin lets a page at origin read an answer of weir's own, if the policy
// does. It leaves alone what CORS middleware in front has already allowed.
func AllowOrigin(h http.Header, rules weir.CORS, origin string) {
	const allow = "Access-Control-Allow-Origin"
	switch {
	case len(h[allow]) > 0:
	case rules.Origins == nil || slices.Contains(rules.Origins, "*"):
		h[allow] = []string{"*"}
	default:
		h.Add("Vary", "Origin")
		if slices.Contains(rules.Origins, origin) {
			h[allow] = []string{origin}
			if rules.Credentials {
				h.Set("Access-Control-Allow-Credentials", "true")
			}
		}
	}
}

// Preflight answers an OPTIONS request for a route of weir's own.
func Preflight(w http.ResponseWriter, r *http.Request, rules weir.CORS, methods string) {
	AllowOrigin(w.Header(), rules, r.Header.Get("Origin"))
	w.Header().Set("Access-Control-Allow-Methods", methods)
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
}

// Refuse writes the whole answer to a request that is not allowed.
func Refuse(w http.ResponseWriter, r *http.Request, rules weir.CORS, d *weir.Decision) {
	d.SetHeaders(w.Header())
	setUnit(w.Header(), d)
	send(w, r, rules, d.Status(), d.Body())
}

// setUnit marks a refusal by a limit in flight. Its other headers are those of as many
// a second, and a client that took them so would slow down to that.
func setUnit(h http.Header, d *weir.Decision) {
	if d.Limit.Kind == policy.InFlight && d.Status() == http.StatusTooManyRequests && h["X-Ratelimit-Limit"] != nil {
		h.Set("X-Ratelimit-Unit", "concurrent-requests")
		h.Set(answer.ExposeHeaders, answer.Expose(h[answer.ExposeHeaders], "X-RateLimit-Unit"))
	}
}

// RefuseCaller is Refuse for the caller itself, who may speak gRPC. A proxy that
// asks about a caller would take that answer's 200 for a pass.
func RefuseCaller(w http.ResponseWriter, r *http.Request, rules weir.CORS, d *weir.Decision) {
	if !grpcstatus.IsCall(r) {
		Refuse(w, r, rules, d)
		return
	}
	GRPC(w, r, rules, d, grpcstatus.Of(d))
}

// GRPC answers a gRPC call, with a decision's headers.
func GRPC(w http.ResponseWriter, r *http.Request, rules weir.CORS, d *weir.Decision, refusal grpcstatus.Refusal) {
	h := w.Header()
	d.SetHeaders(h)
	refusal.SetHeaders(h, r)
	h.Set(answer.ExposeHeaders, answer.Expose(h[answer.ExposeHeaders], "Grpc-Status, Grpc-Message, Grpc-Status-Details-Bin"))
	send(w, r, rules, http.StatusOK, "")
}

// Problem writes an error of weir's own to a request that was allowed, with
// that decision's headers. The caller may have set Retry-After. d may be nil.
func Problem(w http.ResponseWriter, r *http.Request, rules weir.CORS, d *weir.Decision, status int, detail string) {
	h := w.Header()
	if d != nil {
		d.SetHeaders(h)
	}
	if len(h["Retry-After"]) > 0 {
		h.Set(answer.ExposeHeaders, answer.Expose(h[answer.ExposeHeaders], "Retry-After"))
	}
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Type", answer.ProblemType)
	send(w, r, rules, status, answer.Problem(status, detail))
}

func send(w http.ResponseWriter, r *http.Request, rules weir.CORS, status int, body string) {
	AllowOrigin(w.Header(), rules, r.Header.Get("Origin"))
	stopRetries(w.Header(), status, r.Header)
	if r.ContentLength != 0 && body != "" { // for Linger
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // a caller that has gone needs no answer
}

// stopRetries tells the SDKs of language models, which Stainless generates, not to try again
// where no wait would help, or only a long one. Some would sleep for days, whatever their timeout.
func stopRetries(h http.Header, status int, asked http.Header) {
	if asked["X-Stainless-Lang"] == nil {
		return
	}
	wait, err := time.ParseDuration(h.Get("Retry-After") + "s")
	if wait > answer.LongWait || err != nil && status == http.StatusTooManyRequests {
		h.Set("X-Should-Retry", "false")
		h.Set(answer.ExposeHeaders, answer.Expose(h[answer.ExposeHeaders], "X-Should-Retry"))
	}
}

// Relayed returns the headers that another program should send with d, spelt
// as the manual spells them. origin is the request's Origin header, and asked has
// whichever of its others are known.
func Relayed(d *weir.Decision, rules weir.CORS, origin string, asked http.Header) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		h := http.Header{}
		d.SetHeaders(h)
		if !d.Allowed {
			AllowOrigin(h, rules, origin)
			setUnit(h, d)
			stopRetries(h, d.Status(), asked)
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
	"X-Ratelimit-Unit": "X-RateLimit-Unit", "Ratelimit": "RateLimit", "Ratelimit-Policy": "RateLimit-Policy",
}
