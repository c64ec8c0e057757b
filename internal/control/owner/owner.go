// Package owner serves the routes, on the public listener, at which the owner
// of an application asks for its verification.
package owner

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/wire/jsonbody"
	"github.com/weir/weir/internal/wire/respond"
)

const maxBody = 1 << 20

// Routes are GET and POST /.weir/applications/{id}/verification.
type Routes struct {
	Registry *registry.Registry
	Log      *slog.Logger
}

// Matches reports whether a path, as sent, is that of the routes.
func (Routes) Matches(path string) bool { return applicationIn(path) != "" }

func applicationIn(path string) string {
	rest, ok := strings.CutPrefix(path, "/.weir/applications/")
	if !ok {
		return ""
	}
	escaped, ok := strings.CutSuffix(rest, "/verification")
	if !ok || strings.Contains(escaped, "/") {
		return ""
	}
	id, _ := url.PathUnescape(escaped) // "" if it is no path
	return id
}

// state is what the owner is told. It names no moderator.
type state struct {
	Application string `json:"application"`
	Tier        string `json:"tier"`
	registry.Verification
}

// Serve answers a request that d has allowed and identified.
func (o Routes) Serve(w http.ResponseWriter, r *http.Request, file *config.File, d *weir.Decision) {
	cors, h := file.Policy.CORS, w.Header()
	fail := func(status int, detail string) { respond.Problem(w, r, cors, d, status, detail) }
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodPost:
	case http.MethodOptions:
		respond.Preflight(w, r, cors, "GET, POST")
		return
	default:
		h.Set("Allow", "GET, HEAD, POST, OPTIONS")
		fail(http.StatusMethodNotAllowed, "Send GET or POST.")
		return
	}

	id, status := applicationIn(r.URL.EscapedPath()), http.StatusOK
	a, err := o.owned(r, id, d.Principal, file.Verification.Via)
	if err == nil && r.Method == http.MethodPost {
		var body struct {
			Note string `json:"note"`
		}
		if status, err := jsonbody.Read(w, r, maxBody, &body); err != nil {
			fail(status, "Nothing was asked: "+err.Error()+".")
			return
		}
		var filed bool
		a, filed, err = o.Registry.Ask(r.Context(), id, d.Principal.Person, body.Note)
		if filed {
			status = http.StatusAccepted
		}
	}

	switch {
	case err == nil:
		d.SetHeaders(h)
		respond.AllowOrigin(h, cors, r.Header.Get("Origin"))
		jsonbody.Write(w, status, state{a.ID, a.Tier, a.Verification})
	case errors.Is(err, registry.ErrNotFound):
		o.Log.Info("verification denied", "application", id[:min(len(id), 256)], "caller", d.Principal.String(), "why", err.Error())
		fail(http.StatusNotFound, "You own no such application.")
	case errors.Is(err, registry.ErrInvalid):
		fail(http.StatusBadRequest, "Nothing was asked: "+err.Error()+".")
	default:
		o.Log.Error("verification not served", "error", err)
		h.Set("Retry-After", "5")
		fail(http.StatusServiceUnavailable, "Verification is unavailable at the moment.")
	}
}

// owned returns the application if who may speak for it, and otherwise an
// ErrNotFound that says, for the log alone, why not.
func (o Routes) owned(r *http.Request, id string, who weir.Principal, via []string) (a registry.Application, err error) {
	switch {
	case who.Person == "":
		return a, registry.Faultf(registry.ErrNotFound, "the policy's identity finds no person")
	case who.Application != "" && who.Application != id && !slices.Contains(via, who.Application):
		return a, registry.Faultf(registry.ErrNotFound, "the caller comes through another application, which is not in verification.via")
	}
	a, err = o.Registry.Application(r.Context(), id)
	switch {
	case err == nil && a.Owner == "":
		return a, registry.Faultf(registry.ErrNotFound, "the application has no owner: give it one with weir app set --owner")
	case err == nil && a.Owner != who.Person:
		return a, registry.Faultf(registry.ErrNotFound, "the caller is not the owner")
	}
	return a, err
}
