package weir

import (
	"context"
	"net/http"
	"net/netip"
)

// A Request is something to limit: an HTTP request, a job, a login. Every field
// is optional. Requests with no identity and no address share one budget.
type Request struct {
	// Application and Person say whom the request is from. They must have been
	// verified, or callers can choose their own budget.
	Application, Person string
	// Tier beats the policy's Assign, and gives way to an Override.
	Tier string
	// Values are what else has been verified of the caller, for budgets and
	// overrides. One that is named as another part of a key, such as
	// "path.project", stands in for that part: see [Key].
	Values Values
	// Credential says what was wrong with one that gave no identity.
	Credential Credential
	// Address is the client's. The edge counts it, and it is the principal
	// when there is no application and no person.
	Address netip.Addr
	// Identify, if set, replaces the fields that an Identity has. It is
	// called once the edge has let the request in, so a flood never reaches it.
	Identify func(context.Context) Identity

	// Method, Host and Path choose the route. Path is as it was sent, with its
	// percent escapes.
	Method, Host, Path string
	// Query, without its "?", and Header are for the budgets that are counted
	// per one of their values.
	Query  string
	Header http.Header
	// Preflight marks a CORS preflight. One that the edge counts meets no other budget.
	Preflight bool

	// Category, if set, is used in place of the routes.
	Category string
	// Cost, if set, is charged in place of the route's.
	Cost int

	// Wait holds the request if it would be refused, for as long as the budgets that refuse
	// it have a Wait, and it can pass in that time. BeforeWait, if set, is called first, and must not block.
	Wait       bool
	BeforeWait func()

	// EdgeDecision is what [Limiter.DecideEdge] said, if it has seen this
	// request. The edge is then not charged again.
	EdgeDecision *Decision
}

// An Identity is whom a request is from. The zero Identity is nobody known, and
// leaves the request to be counted by its address.
type Identity struct {
	Application, Person, Tier string
	Values                    Values
	Credential                Credential
}

// A Credential says why the one that a request carried gave no identity. With the
// zero Credential there was none, or it is the API's to judge.
type Credential uint8

// The reasons, each graver than the last.
const (
	// UncheckedToken could not be put to its provider. Where identity is required, that is a 503.
	UncheckedToken Credential = iota + 1
	// UncheckedKey is an API key that cannot be looked up yet, which is a 503.
	UncheckedKey
	// BadKey is an API key that was revoked or never issued, which is a 401.
	BadKey
)

func (r *Request) setIdentity(id Identity) {
	r.Application, r.Person, r.Tier, r.Values = id.Application, id.Person, id.Tier, id.Values
	r.Credential = id.Credential
}
