package envoy

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/inbound"
)

// A question is the entries of all of a call's descriptors.
type question struct {
	method, path, host                  string
	address, maskedAddress              string
	application, person, tier, category string
	authorization, apiKey               string
	origin, preflightMethod             string

	values []string    // names and texts, the last first
	header http.Header // from entries named header.NAME

	known         bool // there was an entry that weir knows
	cost          int  // 0 for the route's
	peek          bool
	refund        bool // and nothing else
	settle        bool
	otherCategory bool // than the first
}

func (q *question) field(key string) *string {
	switch key {
	case "method":
		return &q.method
	case "path":
		return &q.path
	case "host":
		return &q.host
	case "remote_address":
		return &q.address
	case "masked_remote_address":
		return &q.maskedAddress
	case "application":
		return &q.application
	case "person":
		return &q.person
	case "tier":
		return &q.tier
	case "category":
		return &q.category
	case "authorization":
		return &q.authorization
	case "api_key":
		return &q.apiKey
	case "origin":
		return &q.origin
	case "access_control_request_method":
		return &q.preflightMethod
	}
	return nil
}

// read fills q from a call. Of repeated entries the first counts.
func (q *question) read(call *rls.RateLimitRequest, s *node.Snapshot) {
	for _, d := range call.GetDescriptors() {
		for _, e := range d.GetEntries() {
			if field := q.field(e.GetKey()); field != nil {
				q.known, *field = true, cmp.Or(*field, e.GetValue())
				q.otherCategory = q.otherCategory || field == &q.category && e.GetValue() != "" && e.GetValue() != q.category
			}
			q.settle = q.settle || e.GetKey() == "settle"
			if s.Values[e.GetKey()] {
				q.known, q.values = true, slices.Insert(q.values, 0, e.GetKey(), e.GetValue())
			}
			if name, ok := strings.CutPrefix(e.GetKey(), "header."); ok {
				q.known = true
				if q.header == nil {
					q.header = http.Header{}
				}
				q.header.Add(name, e.GetValue())
			}
		}
	}
	network, _, _ := strings.Cut(q.maskedAddress, "/")
	q.address = cmp.Or(q.address, network)
	q.readHits(call)
}

// readHits makes one cost of the descriptors' hits, which is the largest. A descriptor that
// states none has the call's, so another's 0 or negative hits cannot make the request free.
func (q *question) readHits(call *rls.RateLimitRequest) {
	var (
		hits                       uint64
		stated, negative, unstated bool
	)
	for _, d := range call.GetDescriptors() {
		switch {
		case d.GetIsNegativeHits():
			negative = true
		case d.GetHitsAddend() != nil:
			stated = true
			hits = max(hits, d.GetHitsAddend().GetValue())
		default:
			unstated = true
		}
	}
	ofCall := uint64(call.GetHitsAddend())
	most := uint64(algorithm.MaxQuota + 1) // which fits no limit
	switch {
	case q.settle:
		// This is no request. Beside a descriptor that states the cost, the others only name the caller.
		most = algorithm.MaxQuota
		if !stated && !negative {
			hits = max(ofCall, 1)
		}
	case !unstated:
		q.refund = !stated
		q.peek = stated && hits == 0
	case ofCall > 1: // on the call, 0 and 1 both mean one request, at its route's cost
		hits = max(hits, ofCall)
	}
	q.cost = int(min(hits, most, math.MaxInt))
}

func (q *question) request() weir.Request {
	req := weir.Request{
		Application: q.application, Person: q.person, Tier: q.tier, Category: q.category, Cost: q.cost,
		Method: strings.ToUpper(q.method), Host: q.host, Path: inbound.PathOf(q.path),
		Query: inbound.QueryOf(q.path), Header: q.header, Values: weir.NewValues(q.values...),
	}
	req.Preflight = req.Method == http.MethodOptions && q.origin != "" && q.preflightMethod != ""
	if q.address != "" {
		req.Address, _ = clientaddr.Parse(q.address) // the caller checks it
	}
	return req
}

// credentials returns the headers that the policy's identity sources read.
func (q *question) credentials(s *node.Snapshot) http.Header {
	if q.authorization == "" && q.apiKey == "" {
		return nil
	}
	h := http.Header{"Authorization": {q.authorization}}
	for _, name := range s.KeyHeaders {
		if q.apiKey != "" {
			h.Set(name, q.apiKey)
		}
	}
	return h
}
