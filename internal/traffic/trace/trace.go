// Package trace holds the requests of any number of logs in time order, in about
// 12 bytes each, in memory or in a temporary file. The callers' names are kept once
// each, in memory.
package trace

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
	"github.com/weir/weir/internal/traffic/logs"
	"github.com/weir/weir/internal/traffic/spill"
)

// MaxRequests is the most that a Trace holds, so that any count of them fits 31 bits.
const MaxRequests = 2_000_000_000

// Options say how to read logs, and how much of them to keep.
type Options struct {
	Logs   logs.Options
	Filter Filter
	// Memory is the budget in bytes, or 0 for the default.
	Memory int64
	// Policies are those that the Trace will be put to. Of the paths that they
	// all route and count alike, one is kept to stand for the rest. Of values,
	// headers and queries, only what they read is kept. The first says which
	// proxies are trusted.
	Policies []*weir.Limiter
	// KeepPaths keeps each request's own method, host and path.
	KeepPaths bool
	// Describe keeps each request's user agent and the shape of its path.
	Describe bool
	// ByIdentity says that the policy counts by identity, so that logs with
	// none deserve a warning.
	ByIdentity bool
	// DefaultRoutes says that the policy is not the user's, so that logs need
	// not have what its routes look at.
	DefaultRoutes bool
}

// A Trace is requests sorted by time and then Seq, with ties in input order.
// Close it when done.
type Trace struct {
	Summary logs.Summary
	// Space is for all work on the Trace, too.
	Space *spill.Space
	// Shapes is nil without Options.Describe.
	Shapes *endpoints.Shapes
	// From and To are the times of the first and the last event.
	From, To int64
	// Excluded counts the requests that Options.Filter left out.
	Excluded int

	events        *spill.Sorter
	count         int
	names, agents *table
	targets       []target
	values        []weir.Values // 0 is none
	valuesNumbers map[weir.Values]uint32
	withoutLabels []uint32 // see dropLabels
	scratch       []byte

	parts  keyParts
	fields map[string]string // as --field gave them
	quality

	// What decision logs say of the order of their requests.
	hasSeqs, hasEdgeOrder bool
	edgeLead              int64
}

type target struct {
	method, host, path, category string
	cost                         int
	preflight, badKey            bool
}

// Load reads the logs at paths.
func Load(ctx context.Context, paths []string, opts Options) (*Trace, error) {
	b := newBuilder(opts)
	opts.Logs.Memory = b.Space.Memory()
	summary, err := logs.Read(ctx, paths, opts.Logs, func(batch []logs.Request) error {
		for i := range batch {
			b.add(&batch[i])
		}
		return b.err()
	})
	return b.finish(ctx, summary, err)
}

// FromRequests makes a Trace of requests that need no reading.
func FromRequests(requests iter.Seq[logs.Request], opts Options) (*Trace, error) {
	b := newBuilder(opts)
	var summary logs.Summary
	for r := range requests {
		b.add(&r)
		summary.Requests++
	}
	return b.finish(context.Background(), summary, b.err())
}

// OfNames returns a Trace with no events, for requests that are kept elsewhere. It
// numbers their callers and has the Space to work on them. Its user sets From and To.
func OfNames() *Trace { return newBuilder(Options{}).Trace }

// Close removes the temporary file, if there is one.
func (t *Trace) Close() { t.Space.Close() }

// Len returns the number of events, which is at least 1.
func (t *Trace) Len() int { return t.count }

// Request returns an event as a Limiter takes it.
func (t *Trace) Request(e *Event) weir.Request {
	to := &t.targets[e.Target]
	r := weir.Request{Values: t.values[e.Values], Method: to.method, Host: to.host, Path: to.path, Preflight: to.preflight, Category: to.category, Cost: to.cost}
	if to.badKey {
		r.Credential = weir.BadKey
	}
	if e.Identity != 0 {
		who := t.Name(e.Identity)
		r.Application, r.Person, r.Tier = who.Application, who.Person, who.Tier
	}
	if e.Address != 0 {
		r.Address = t.Name(e.Address).Address
	}
	if e.own != nil {
		r.Method, r.Host, r.Path = e.own.method, e.own.host, e.own.path
	}
	return r
}

// Agent returns the user agent of that number, which is empty for 0.
func (t *Trace) Agent(number uint32) string { return t.agents.text(number) }

// HasAddresses reports whether any request has an address.
func (t *Trace) HasAddresses() bool { return t.addresses > 0 }

// HasSeqs reports whether a decision log gave any request a sequence number.
func (t *Trace) HasSeqs() bool { return t.hasSeqs }

// EdgeOrder reports whether the edge met the requests otherwise than the budgets did:
// on several nodes, at other times or in another order. lead is the most milliseconds
// by which it met one sooner.
func (t *Trace) EdgeOrder() (lead int64, differs bool) { return t.edgeLead, t.hasEdgeOrder }

// Fields returns those that --field named, in order.
func (t *Trace) Fields() []string { return slices.Sorted(maps.Keys(t.fields)) }
