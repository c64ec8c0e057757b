package check

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/wire"
)

const (
	maxBody = 64 << 10 // several times the longest URL that servers accept
	maxName = 1024     // bytes of a person, application or tier

	costRule = "cost must be a whole number from 1 to 2147483647"
)

// A question is the body of POST /v1/decide.
type question struct {
	Person      string `json:"person"`
	Application string `json:"application"`
	Tier        string `json:"tier"`
	Address     string `json:"address"`
	Category    string `json:"category"`
	Method      string `json:"method"`
	Host        string `json:"host"`
	Path        string `json:"path"`
	Cost        *int64 `json:"cost"`
	Origin      string `json:"origin"`
	Preflight   bool   `json:"preflight"`
}

// A reply is the decision, and the answer that the application should send.
type reply struct {
	Allowed    bool              `json:"allowed"`
	Outcome    weir.Outcome      `json:"outcome"`
	Remaining  *int              `json:"remaining"` // null when no limit applies
	RetryAfter int64             `json:"retry_after"`
	Status     int               `json:"status"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body"`
}

func (c call) decide(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		fail(w, r, http.StatusMethodNotAllowed, "Send a POST with a JSON object.")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		fail(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("The body is over %d bytes.", maxBody))
		return
	}
	var (
		q      question
		req    weir.Request
		policy = &c.snapshot.File.Policy
	)
	if err == nil {
		q, err = parseQuestion(body)
	}
	if err == nil {
		req, err = q.request(policy)
	}
	if err != nil {
		fail(w, r, http.StatusBadRequest, "Nothing was decided: "+err.Error()+".")
		return
	}

	// The call's own headers are the application's, and identify no client.
	d := c.node.Decide(r.Context(), c.snapshot, req, c.peer, http.Header{})
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(newReply(&d, policy.CORS, q.Origin)) // a caller that has gone needs no answer
}

func parseQuestion(body []byte) (q question, err error) {
	if !utf8.Valid(body) {
		return q, errors.New("the body must be UTF-8")
	}
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.DisallowUnknownFields()
	err = dec.Decode(&q)
	mistyped, _ := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil && len(bytes.TrimSpace(body[dec.InputOffset():])) == 0:
		return q, nil
	case err == nil, errors.Is(err, io.EOF), mistyped != nil && mistyped.Field == "":
		return q, errors.New("the body must be one JSON object")
	case mistyped == nil:
		return q, fmt.Errorf("reading the JSON: %s", strings.TrimPrefix(err.Error(), "json: "))
	case mistyped.Field == "cost":
		return q, errors.New(costRule)
	default:
		return q, fmt.Errorf("%s must be a %s, not a JSON %s", mistyped.Field, mistyped.Type, mistyped.Value)
	}
}

func (q *question) request(p *weir.Policy) (weir.Request, error) {
	req := weir.Request{
		Person: q.Person, Application: q.Application, Tier: q.Tier, Category: q.Category,
		Method: strings.ToUpper(q.Method), Host: q.Host, Path: wire.PathOf(q.Path), Preflight: q.Preflight,
	}
	if _, ok := p.Categories["default"]; ok && q.Category == "" && q.Method == "" && q.Path == "" {
		req.Category = "default"
	}
	_, known := p.Categories[q.Category]
	switch {
	case max(len(q.Person), len(q.Application), len(q.Tier)) > maxName:
		return req, fmt.Errorf("person, application and tier hold at most %d bytes each", maxName)
	case q.Tier != "" && q.Person == "" && q.Application == "":
		return req, errors.New("a tier needs a person or an application")
	case q.Category != "" && !known:
		return req, fmt.Errorf("the policy has no category %.100q", q.Category)
	case req.Category == "" && (q.Method == "" || q.Path == ""):
		return req, errors.New("give a category, or a method and a path")
	case req.Path != "" && req.Path != "*" && req.Path[0] != '/':
		return req, errors.New("path must start with a slash")
	case q.Cost != nil && (*q.Cost < 1 || *q.Cost > math.MaxInt32):
		return req, errors.New(costRule)
	}
	if q.Cost != nil {
		req.Cost = int(*q.Cost)
	}
	if q.Address != "" {
		var ok bool
		if req.Address, ok = wire.ParseAddress(q.Address); !ok {
			return req, fmt.Errorf("address must be one IP address, not %.100q", q.Address)
		}
	}
	return req, nil
}

func newReply(d *weir.Decision, cors weir.CORS, origin string) reply {
	out := reply{
		Allowed: d.Allowed, Outcome: d.Outcome, Status: d.Status(), Body: d.Body(),
		RetryAfter: int64((d.RetryAfter + time.Second - 1) / time.Second),
		Headers:    maps.Collect(wire.Relayed(d, cors, origin)),
	}
	if wait, err := time.ParseDuration(out.Headers["Retry-After"] + "s"); err == nil {
		out.RetryAfter = int64(wait / time.Second) // a 503 has a wait but no limit
	}
	if d.Limit != (weir.Limit{}) {
		out.Remaining = &d.Remaining
	}
	return out
}
