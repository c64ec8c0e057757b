// Package weir is a rate limiter whose answers are exact.
//
// The simplest use needs one limit and a name for whoever is asking:
//
//	limiter, err := weir.New(weir.Options{Limit: "60/minute"})
//	d, err := limiter.Decide(ctx, weir.Request{Person: "u1"})
//	if !d.Allowed { /* try again in d.RetryAfter */ }
//
// A [Policy] adds categories with several limits each, tiers, routes, a limit
// per address at the edge, further budgets such as an organization's, overrides,
// and a shadow mode that shows whom a limit would refuse before it refuses anyone.
//
// A request has one life. It is admitted or refused, it is served, and it finishes
// exactly once, which yields its [Record]. One that holds nothing while it is served
// finishes as it is admitted. For the others there is [Limiter.Serve].
//
// Package weirhttp makes net/http middleware of a [Limiter], policyfile reads a
// Policy from YAML, redisstore shares budgets among processes, and weirclient
// is for those who call a limited API. This package, weirhttp and weirclient
// use the standard library only.
//
// Structs will gain fields, so name the fields in a literal.
package weir
