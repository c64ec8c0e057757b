package logs

import "net/netip"

// A Request is one request found in a log. What the log does not say is left
// zero. Its strings may be parts of a large buffer: clone any that you keep.
type Request struct {
	// Time is in Unix milliseconds: the request's start, where the log allows.
	Time int64

	Method string
	Host   string
	Path   string // with its percent escapes, and without a query
	Status int

	// Address is the peer that the logging server saw, and ForwardedFor the
	// X-Forwarded-For that came with the request.
	Address      netip.Addr
	ForwardedFor string

	Application, Person, Tier string

	// Category and Cost are set only when they were the caller's choice, or
	// when there is no path to route by.
	Category string
	Cost     int

	// The rest of a decision log's line. EdgeTime is 0 when it equals Time.
	Decided      bool // weir wrote the line, so it was limited even if it names nobody
	Preflight    bool
	Node         string
	EdgeTime     int64
	Seq, EdgeSeq uint32

	WholeSecond bool // the log's time has no fraction
	Sampled     bool // the source keeps only some requests, as APM does
}
