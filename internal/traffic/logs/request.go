package logs

import (
	"net/netip"
	"time"
)

// A Request is one request found in a log. What the log does not say is left
// zero. Its strings may be parts of a large buffer: clone any that you keep.
type Request struct {
	// Time is in Unix milliseconds: the request's start, where the log allows.
	Time int64
	// Duration is how long the request took, if HasDuration is set.
	Duration time.Duration

	Method    string
	Host      string
	Path      string // with its percent escapes, and without a query
	Query     string // as it was sent, without the question mark
	Status    int
	UserAgent string

	// Address is the peer that the logging server saw, and ForwardedFor the
	// X-Forwarded-For that came with the request.
	Address      netip.Addr
	ForwardedFor string

	Application, Person, Tier string

	// Parts are sorted by Name, and nil when there are none.
	Parts []Part

	// Category and Cost are set only when they were the caller's choice, or
	// when there is no path to route by.
	Category string
	Cost     int

	// Settled are the real costs, sorted by Budget.
	Settled []Settlement

	// The rest of a decision log's line. EdgeTime is 0 when it equals Time.
	Node                 string
	EdgeTime             int64
	Seq, EdgeSeq, EndSeq uint32
	Decided              bool // weir wrote the line, so it was limited even if it names nobody
	Begun                bool // weir saw how it ended
	Unserved             bool // weir answered in the API's place
	AddedCost            bool // the line is no request, but a cost for the settled budgets
	BadKey               bool // it had an API key that weir refuses
	Preflight            bool

	HasDuration bool
	WholeSecond bool // the log's time has no fraction
	Sampled     bool // the source keeps only some requests, as APM does

	copies int32 // how many more times its line was written. A sink never sees any

	// unsettled is set between a parser and the file's sequence, on a request
	// that the lines around it may yet change. A sink never sees it.
	unsettled *unsettled
}

// A Part is something that a budget's key may be made of.
type Part struct {
	Name   string // such as "value.org", "header.x-api-key" or "query.key"
	Value  string
	Hashed bool // Value is the hash that a decision log keeps in place of a secret
}

// A Settlement is what a request turned out to cost in one budget.
type Settlement struct {
	Budget string
	Cost   int64
}
