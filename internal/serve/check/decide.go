package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/inbound"
	"github.com/weir/weir/internal/wire/jsonbody"
	"github.com/weir/weir/internal/wire/respond"
)

const (
	maxBody = 64 << 10 // several times the longest URL that servers accept
	maxName = 1024     // bytes of a person, application or tier
)

// A Question is the body of POST /v1/decide.
type Question struct {
	Person      string                 `json:"person"`
	Application string                 `json:"application"`
	Tier        string                 `json:"tier"`
	Values      map[string]string      `json:"values"`
	Headers     map[string]HeaderLines `json:"headers"`
	Address     string                 `json:"address"`
	Category    string                 `json:"category"`
	Method      string                 `json:"method"`
	Host        string                 `json:"host"`
	Path        string                 `json:"path"`
	Cost        *int64                 `json:"cost"`
	Origin      string                 `json:"origin"`
	Preflight   bool                   `json:"preflight"`
	Begin       bool                   `json:"begin"`
	Wait        bool                   `json:"wait"`
	Peek        bool                   `json:"peek"`
	Identify    bool                   `json:"identify"`
	Heartbeat   bool                   `json:"heartbeat"`
}

// A reply is the decision, and the answer that the application should send.
type reply struct {
	Allowed    bool              `json:"allowed"`
	Outcome    weir.Outcome      `json:"outcome"`
	By         weir.Cause        `json:"by,omitempty"`
	Budget     string            `json:"budget,omitempty"`
	Remaining  *int              `json:"remaining"` // null when no limit applies
	RetryAfter int64             `json:"retry_after"`
	Waited     float64           `json:"waited,omitempty"` // seconds
	Status     int               `json:"status"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
	Ticket     string            `json:"ticket,omitempty"`
}

func (c call) decide(w http.ResponseWriter, r *http.Request) {
	var (
		q   Question
		req weir.Request
	)
	status, err := jsonbody.Read(w, r, maxBody, &q)
	if err == nil {
		req, err = q.Request(&c.snapshot.File.Policy)
	}
	if err != nil {
		fail(w, r, status, "Nothing was decided: "+err.Error()+".")
		return
	}
	w.Header().Set("Content-Type", "application/json") // before any heartbeat
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(c.reply(r.Context(), w, &q, req)) // a caller that has gone needs no answer
}

// reply decides req, and meanwhile writes to w any heartbeat that q asks for.
func (c call) reply(ctx context.Context, w http.ResponseWriter, q *Question, req weir.Request) (out reply) {
	// The call's own headers are the application's, and identify no client.
	peer, credentials := c.peer, http.Header{}
	if q.Identify {
		peer, credentials = c.identify(&req, q.Address), req.Header
		q.Origin = cmp.Or(q.Origin, req.Header.Get("Origin"))
	}
	if q.Heartbeat {
		stop := startHeartbeat(w, c.snapshot)
		defer stop()
	}

	switch cors := c.snapshot.File.Policy.CORS; {
	case q.Identify && q.Path != "" && !routable(req.Path):
		return unroutableReply(cors, q.Origin)
	case q.Peek:
		d, _ := c.snapshot.Limiter.Peek(c.node.Prepare(ctx, c.snapshot, req, peer, credentials)) // d says all that the error does
		return newReply(d, cors, q.Origin, req.Header)
	case q.Begin:
		c.node.Serve(ctx, c.snapshot, req, peer, credentials, func(d weir.Decision, pending *weir.Pending) int {
			out = newReply(d, cors, q.Origin, req.Header)
			out.Ticket = c.ticket(ctx, pending)
			return 0
		})
		return out
	default:
		return newReply(c.node.Decide(ctx, c.snapshot, req, peer, credentials), cors, q.Origin, req.Header)
	}
}

// ticket hands a request over to the caller. Without one, it finishes here.
func (c call) ticket(ctx context.Context, pending *weir.Pending) string {
	if ctx.Err() != nil {
		return ""
	}
	ticket, err := pending.Ticket(ctx, c.node.Name())
	if err != nil {
		c.warn("a request got no ticket, so it costs its reserve", err.Error()+": call /v1/finish for each")
	}
	return ticket
}

// Request checks q against a policy. Its errors say what to send instead.
func (q *Question) Request(p *weir.Policy) (weir.Request, error) {
	req := weir.Request{
		Person: q.Person, Application: q.Application, Tier: q.Tier, Category: q.Category,
		Method: strings.ToUpper(q.Method), Host: q.Host, Path: inbound.PathOf(q.Path), Query: inbound.QueryOf(q.Path), Preflight: q.Preflight, Wait: q.Wait,
	}
	if _, ok := p.Categories["default"]; (ok || len(p.Budgets) > 0) && q.Category == "" && q.Method == "" && q.Path == "" {
		req.Category = "default"
	}
	_, known := p.Categories[q.Category]
	described := *q
	described.Begin, described.Peek, described.Wait, described.Identify, described.Heartbeat = false, false, false, false, false
	switch {
	case q.Begin && q.Peek:
		return req, errors.New("a peek begins nothing: give begin or peek")
	case reflect.ValueOf(described).IsZero():
		return req, errors.New("say whom the request is from, or what it is")
	case max(len(q.Person), len(q.Application), len(q.Tier)) > maxName:
		return req, fmt.Errorf("person, application and tier hold at most %d bytes each", maxName)
	case q.Tier != "" && q.Person == "" && q.Application == "" && len(q.Values) == 0 && !q.Identify:
		return req, errors.New("a tier needs a person or an application, or values")
	case q.Category != "" && !known:
		return req, fmt.Errorf("the policy has no category %.100q", q.Category)
	case req.Category == "" && (q.Method == "" || q.Path == ""):
		return req, errors.New("give a category, or a method and a path")
	case !q.Identify && req.Path != "" && req.Path != "*" && req.Path[0] != '/':
		return req, errors.New("path must start with a slash")
	case q.Cost != nil && (*q.Cost < 1 || *q.Cost > math.MaxInt32):
		return req, errors.New("cost must be a whole number from 1 to 2147483647")
	}
	maps.DeleteFunc(q.Values, func(_, text string) bool { return text == "" })
	values, err := keypart.Spell(q.Values)
	if err != nil {
		return req, fmt.Errorf("values: %w", err)
	}
	req.Values, req.Header = weir.NewValues(values...), http.Header{}
	for name, lines := range q.Headers {
		for _, line := range lines {
			req.Header.Add(name, line)
		}
	}
	if q.Cost != nil {
		req.Cost = int(*q.Cost)
	}
	if q.Address != "" && !q.Identify {
		var ok bool
		req.Address, ok = clientaddr.Parse(q.Address)
		if !ok {
			return req, fmt.Errorf("address must be one IP address, not %.100q", q.Address)
		}
	}
	return req, nil
}

func newReply(d weir.Decision, cors weir.CORS, origin string, asked http.Header) reply {
	out := reply{
		Allowed: d.Allowed, Outcome: d.Outcome, By: d.By, Budget: d.Budget, Status: d.Status(), Body: d.Body(),
		RetryAfter: int64((d.RetryAfter + time.Second - 1) / time.Second),
		Waited:     float64(d.Waited.Milliseconds()) / 1000,
		Headers:    maps.Collect(respond.Relayed(&d, cors, origin, asked)),
	}
	if wait, err := time.ParseDuration(out.Headers["Retry-After"] + "s"); err == nil {
		out.RetryAfter = int64(wait / time.Second) // a 503 has a wait but no limit
	}
	if d.Limit != (weir.Limit{}) {
		out.Remaining = &d.Remaining
	}
	return out
}
