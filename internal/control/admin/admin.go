// Package admin serves the admin API and the dashboard.
package admin

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/access"
	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/learning"
	"github.com/weir/weir/internal/control/ledger"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/wire/clientaddr"
)

const (
	maxBody     = 1 << 20
	bodyTimeout = 30 * time.Second
)

// A Node is the running weir that is administered.
type Node interface {
	// Policy returns the policy in force, and its limiter.
	Policy() (*config.File, *weir.Limiter)
	// HasPolicy is false for a node that has only Envoy's files. Its Policy is empty.
	HasPolicy() bool
	// IsCurrent reports whether the policy file still has the text of a policy that was in force.
	IsCurrent(*config.File) bool
	// Status lists up to so many of each resource's busiest keys.
	Status(keys int) Status
}

// Options configure the handler.
type Options struct {
	// Token is the admin's.
	Token string
	Node  Node
	// These four are nil without a database.
	Registry *registry.Registry
	History  *history.History
	Ledger   *ledger.Ledger
	Learner  *learning.Learner
	Logger   *slog.Logger
}

type server struct {
	Options
	gate           *access.Gate
	api, dashboard http.Handler
	shadowed       atomic.Pointer[inShadow]
}

// New returns the handler of the API, under /v1/, and of the dashboard.
func New(opts Options) (http.Handler, error) {
	gate, err := access.New(opts.Token, opts.Registry, opts.Logger)
	if err != nil {
		return nil, err
	}
	s := &server{Options: opts, gate: gate}
	s.api, s.dashboard = s.newAPI(), s.newDashboard()
	return s, nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	h.Set(client.Mark, "1")
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // fails only once the caller has gone
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	}
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		s.api.ServeHTTP(w, r)
	} else {
		s.dashboard.ServeHTTP(w, r)
	}
}

// A call is one request from someone who has been let in.
type call struct {
	*server
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	user    access.User
	file    *config.File
	limiter *weir.Limiter
	sent    *submission // nil unless the request is one of the dashboard's forms
}

func (s *server) newCall(w http.ResponseWriter, r *http.Request) *call {
	c := &call{server: s, w: w, r: r, ctx: r.Context()}
	c.file, c.limiter = s.Node.Policy()
	return c
}

func (c *call) address() netip.Addr {
	addr, _ := clientaddr.Of(&c.file.Policy, clientaddr.Peer(c.r.RemoteAddr), c.r.Header)
	return addr
}

func (c *call) bearer() string {
	if scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (c *call) cause(reason string) registry.Cause {
	return registry.Cause{Actor: c.user.String(), Reason: reason}
}

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

func (c *call) search() string { return strings.TrimSpace(c.query("search")) }

// paging leaves it to the registry to refuse a limit that is no number.
func (c *call) paging() registry.Paging {
	p := registry.Paging{After: c.query("after")}
	if text := c.query("limit"); text != "" {
		p.Limit, _ = strconv.Atoi(text)
		if p.Limit == 0 {
			p.Limit = -1
		}
	}
	return p
}

// needs is what a route asks for, beyond a moderator.
type needs uint8

const (
	needsAdmin needs = 1 << iota
	needsOperator
	needsDatabase

	adminAndDatabase    = needsAdmin | needsDatabase
	operatorAndDatabase = needsOperator | needsDatabase
)

// A refusal is an error with its own status.
type refusal struct {
	status int
	error
}

func (c *call) may(n needs) error {
	switch {
	case n&needsAdmin != 0 && !c.user.Admin():
		return refusal{http.StatusForbidden, errors.New("this takes the admin token")}
	case n&needsOperator != 0 && !c.user.Operates():
		return refusal{http.StatusForbidden, errors.New("a moderator can review and look, and this takes the admin token or an operator's")}
	case n&needsDatabase != 0 && c.Registry == nil:
		return refusal{http.StatusNotImplemented, errors.New("this weir runs with --database off, so it keeps no applications and no history. Give --database a SQLite file or a postgres:// URL to keep them")}
	}
	return nil
}

// explain returns the status and the sentence with which to answer err.
func (c *call) explain(err error) (status int, detail string) {
	own, isOwn := errors.AsType[refusal](err)
	throttled, isThrottled := errors.AsType[access.Throttled](err)
	switch {
	case isOwn:
		status = own.status
	case isThrottled:
		status = http.StatusTooManyRequests
		c.w.Header().Set("Retry-After", strconv.Itoa(int((throttled.RetryAfter+time.Second-1)/time.Second)))
	case errors.As(err, new(access.Unknown)):
		status = http.StatusUnauthorized
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
	case errors.Is(err, registry.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, registry.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, registry.ErrConflict):
		status = http.StatusConflict
	case errors.Is(err, weir.ErrStoreUnavailable):
		return http.StatusServiceUnavailable, "Redis is unavailable, so budgets cannot be read or reset."
	default:
		c.logFailure(err)
		return http.StatusServiceUnavailable, "The database is unavailable. weir's log says why."
	}
	detail = err.Error()
	return status, strings.ToUpper(detail[:1]) + detail[1:] + "."
}

// logFailure logs err, unless it is nil or the caller has gone.
func (c *call) logFailure(err error) {
	if err != nil && c.ctx.Err() == nil {
		c.Logger.Error("admin request failed", "route", c.r.Pattern, "error", err)
	}
}

func invalid(format string, args ...any) error {
	return registry.Faultf(registry.ErrInvalid, format, args...)
}
