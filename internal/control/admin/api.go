package admin

import (
	"cmp"
	_ "embed"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/wire/jsonbody"
	"github.com/weir/weir/internal/wire/respond"
)

//go:embed openapi.yaml
var openAPI []byte

// An apiRoute returns what to send as JSON, or nil for 204.
type apiRoute struct {
	pattern string
	needs   needs
	serve   func(*call) (any, error)
}

// created is a result to send with 201, and document one that is not JSON.
type (
	created  struct{ value any }
	document []byte
)

var apiRoutes = []apiRoute{
	{"GET /v1/applications", needsDatabase, func(c *call) (any, error) { return c.Registry.Applications(c.ctx, c.query("search"), c.paging()) }},
	{"GET /v1/applications/{id}", needsDatabase, func(c *call) (any, error) { return c.Registry.Application(c.ctx, c.id()) }},
	{"PUT /v1/applications/{id}", adminAndDatabase, withBody((*call).putApplication)},
	{"DELETE /v1/applications/{id}", adminAndDatabase, removal(func(c *call, why registry.Cause) error { return c.Registry.Delete(c.ctx, why, c.id()) })},
	{"POST /v1/import", adminAndDatabase, withBody((*call).importApplications)},

	{"GET /v1/verifications", needsDatabase, func(c *call) (any, error) { return c.Registry.Queue(c.ctx, c.paging()) }},
	{"POST /v1/applications/{id}/verification/approve", needsDatabase, verdict("approve")},
	{"POST /v1/applications/{id}/verification/reject", needsDatabase, verdict("reject")},
	{"POST /v1/applications/{id}/verification/revoke", needsDatabase, verdict("revoke")},

	{"GET /v1/applications/{id}/keys", needsDatabase, func(c *call) (any, error) { return c.Registry.Keys(c.ctx, c.id(), c.paging()) }},
	{"POST /v1/applications/{id}/keys", adminAndDatabase, withBody((*call).postKey)},
	{"DELETE /v1/applications/{id}/keys/{key}", adminAndDatabase, removal(func(c *call, why registry.Cause) error {
		return c.Registry.RevokeKey(c.ctx, why, c.id(), c.r.PathValue("key"))
	})},

	{"GET /v1/moderators", adminAndDatabase, func(c *call) (any, error) { return c.Registry.Moderators(c.ctx, c.paging()) }},
	{"POST /v1/moderators", adminAndDatabase, withBody((*call).postModerator)},
	{"DELETE /v1/moderators/{name}", adminAndDatabase, removal(func(c *call, why registry.Cause) error {
		return c.Registry.RevokeModerator(c.ctx, why, c.r.PathValue("name"))
	})},
	{"GET /v1/audit", needsDatabase, func(c *call) (any, error) { return c.Registry.Audit(c.ctx, c.query("application"), "", c.paging()) }},

	{"GET /v1/overrides", needsDatabase, func(c *call) (any, error) { return c.Registry.Overrides(c.ctx, c.query("search"), c.paging()) }},
	{"POST /v1/overrides", operatorAndDatabase, (*call).postOverride},
	{"DELETE /v1/overrides/{id}", operatorAndDatabase, removal(func(c *call, why registry.Cause) error {
		_, err := c.Registry.RemoveOverride(c.ctx, why, c.id())
		return err
	})},

	{"GET /v1/budgets", 0, func(c *call) (any, error) { return c.budgets() }},
	{"POST /v1/budgets/reset", needsOperator, (*call).postReset},
	{"GET /v1/usage", needsDatabase, (*call).usage},
	{"GET /v1/history", needsDatabase, (*call).traffic},
	{"GET /v1/shadow", needsDatabase, func(c *call) (any, error) {
		all, err := c.reviews()
		return database.Page[review]{Items: all}, err
	}},
	{"GET /v1/calibration", needsDatabase, func(c *call) (any, error) { return c.calibration() }},
	{"GET /v1/status", 0, func(c *call) (any, error) { return c.Node.Status(busiestKeys), nil }},
	{"GET /v1/openapi.yaml", 0, func(*call) (any, error) { return document(openAPI), nil }},
}

// newAPI takes bearer tokens alone, so no page can ride on a session's cookie.
func (s *server) newAPI() http.Handler {
	mux := http.NewServeMux()
	for _, route := range apiRoutes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			c := s.newCall(w, r)
			result, err := c.runAPI(route)
			if err != nil {
				c.sendProblem(err)
				return
			}
			switch result := result.(type) {
			case nil:
				w.WriteHeader(http.StatusNoContent)
			case document:
				w.Header().Set("Content-Type", "application/yaml")
				_, _ = w.Write(result) // a caller that has gone needs no answer
			case created:
				jsonbody.Write(w, http.StatusCreated, result.value)
			default:
				jsonbody.Write(w, http.StatusOK, result)
			}
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		err := refusal{http.StatusNotFound, errors.New("there is no such route: /v1/openapi.yaml lists them")}
		if allowed := strings.Join(methodsFor(mux, *r), ", "); allowed != "" {
			w.Header().Set("Allow", allowed)
			err = refusal{http.StatusMethodNotAllowed, errors.New("this route takes " + allowed)}
		}
		s.newCall(w, r).sendProblem(err)
	})
	return mux
}

// methodsFor returns the methods with which r would reach one of the API's routes.
func methodsFor(mux *http.ServeMux, r http.Request) (methods []string) {
	for _, r.Method = range []string{http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete} {
		if _, pattern := mux.Handler(&r); pattern != "/" {
			methods = append(methods, r.Method)
		}
	}
	return methods
}

func (c *call) sendProblem(err error) {
	status, detail := c.explain(err)
	respond.Problem(c.w, c.r, weir.CORS{Origins: []string{}}, nil, status, detail)
}

func (c *call) runAPI(route apiRoute) (result any, err error) {
	if c.user, err = c.gate.Token(c.ctx, c.bearer(), c.address()); err != nil {
		return nil, err
	}
	if err := c.may(route.needs); err != nil {
		return nil, err
	}
	return route.serve(c)
}

func (c *call) id() string { return c.r.PathValue("id") }

func (c *call) read(body any) error {
	if status, err := jsonbody.Read(c.w, c.r, maxBody, body); err != nil {
		return refusal{status, err}
	}
	return nil
}

// withBody reads a route's JSON, and hands it to serve.
func withBody[Body any](serve func(*call, Body) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		var body Body
		if err := c.read(&body); err != nil {
			return nil, err
		}
		return serve(c, body)
	}
}

func removal(remove func(*call, registry.Cause) error) func(*call) (any, error) {
	return withBody(func(c *call, body struct{ Reason string }) (any, error) { return nil, remove(c, c.cause(body.Reason)) })
}

func verdict(name string) func(*call) (any, error) {
	return withBody(func(c *call, body struct{ Reason string }) (any, error) {
		why := c.cause(body.Reason)
		why.ForOwner = body.Reason // the API has one text for both
		return c.decide(name, c.id(), why)
	})
}

func (c *call) postKey(body struct{ Name, Reason string }) (any, error) {
	key, err := c.Registry.IssueKey(c.ctx, c.cause(body.Reason), c.id(), body.Name)
	return created{key}, err
}

func (c *call) postModerator(body struct{ Name, Role, Reason string }) (any, error) {
	m, err := c.Registry.AddModerator(c.ctx, c.cause(body.Reason), body.Name, registry.Role(body.Role))
	return created{m}, err
}

type applicationBody struct {
	registry.Edit
	Reason string
	// What GET gave may be sent back.
	CreatedAt    any `json:"created_at"`
	Verification any
}

func (c *call) putApplication(body applicationBody) (any, error) {
	if body.ID != "" && body.ID != c.id() {
		return nil, invalid("the id in the body is not the one in the path")
	}
	body.ID = c.id()
	result, err := c.put(c.cause(body.Reason), body.Edit)
	if err != nil {
		return nil, err
	}
	a, err := c.Registry.Application(c.ctx, body.ID)
	if result.Created > 0 {
		return created{a}, err
	}
	return a, err
}

type importBody struct {
	Applications []registry.Edit
	Reason       string
}

func (c *call) importApplications(body importBody) (any, error) {
	return c.put(c.cause(body.Reason), body.Applications...)
}

// span reads the query's hours.
func (c *call) span() (time.Duration, error) {
	hours, err := strconv.Atoi(cmp.Or(c.query("hours"), "1"))
	if err != nil || hours < 1 || hours > 366*24 {
		return 0, invalid("hours is from 1 to %d", 366*24)
	}
	return time.Duration(hours) * time.Hour, nil
}

func (c *call) traffic() (any, error) {
	span, err := c.span()
	if err != nil {
		return nil, err
	}
	categories, err := c.History.Traffic(c.ctx, history.Last(span))
	if err != nil {
		return nil, err
	}
	budgets := map[string]*history.Timeline{}
	for series, timeline := range categories {
		if _, budget := history.SplitSeries(series); budget != "" {
			budgets[budget] = timeline
			delete(categories, series)
		}
	}
	mostRefused, err := c.History.MostRefusedByDay(c.ctx, span)
	return map[string]any{"categories": categories, "budgets": budgets, "most_refused": mostRefused}, err
}
