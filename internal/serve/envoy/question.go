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

// entryKeys are those of the entries that say what a request is, and whom it is from.
var entryKeys = []string{
	"method", "path", "host", "remote_address", "masked_remote_address", "application", "person", "tier", "category",
	"authorization", "api_key", "origin", "access_control_request_method",
}

// A question is the entries of all of a call's descriptors.
type question struct {
	entries map[string]string // by entryKeys
	values  []string          // names and texts, the last first
	header  http.Header       // from entries named header.NAME

	cost          int // 0 for the route's
	peek          bool
	refund        bool // and nothing else
	settle        bool
	otherCategory bool // than the first
}

// readQuestion reads a call. Of repeated entries the first counts.
func readQuestion(call *rls.RateLimitRequest, s *node.Snapshot) *question {
	q := &question{entries: map[string]string{}, header: http.Header{}}
	for _, d := range call.GetDescriptors() {
		for _, e := range d.GetEntries() {
			key, value := e.GetKey(), e.GetValue()
			if slices.Contains(entryKeys, key) {
				q.entries[key] = cmp.Or(q.entries[key], value)
			}
			q.otherCategory = q.otherCategory || key == "category" && value != "" && value != q.entries[key]
			q.settle = q.settle || key == "settle"
			if s.Values[key] {
				q.values = slices.Insert(q.values, 0, key, value)
			}
			if name, ok := strings.CutPrefix(key, "header."); ok {
				q.header.Add(name, value)
			}
		}
	}
	q.readHits(call)
	return q
}

// isEmpty reports whether the call has no entry that weir knows.
func (q *question) isEmpty() bool { return len(q.entries)+len(q.values)+len(q.header) == 0 }

func (q *question) address() string {
	network, _, _ := strings.Cut(q.entries["masked_remote_address"], "/")
	return cmp.Or(q.entries["remote_address"], network)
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
	e := q.entries
	req := weir.Request{
		Application: e["application"], Person: e["person"], Tier: e["tier"], Category: e["category"], Cost: q.cost,
		Method: strings.ToUpper(e["method"]), Host: e["host"], Path: inbound.PathOf(e["path"]),
		Query: inbound.QueryOf(e["path"]), Header: q.header, Values: weir.NewValues(q.values...),
	}
	req.Preflight = req.Method == http.MethodOptions && e["origin"] != "" && e["access_control_request_method"] != ""
	req.Address, _ = clientaddr.Parse(q.address()) // the caller checks it
	return req
}

// credentials returns the headers that the policy's identity sources read, or nil if the call has none.
func (q *question) credentials(s *node.Snapshot) http.Header {
	authorization, apiKey := q.entries["authorization"], q.entries["api_key"]
	if authorization == "" && apiKey == "" {
		return nil
	}
	h := http.Header{"Authorization": {authorization}}
	for _, name := range s.Identity.KeyHeaders {
		if apiKey != "" {
			h.Set(name, apiKey)
		}
	}
	return h
}
