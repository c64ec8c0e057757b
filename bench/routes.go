package main

import (
	"fmt"

	"github.com/weir/weir"
)

var routeShapes = []struct{ match, path string }{
	{"GET /v1/thing%d/{id}", "/v1/thing%d/42"},
	{"GET|POST /v1/thing%d/*/parts", "/v1/thing%d/42/parts"},
	{"/v2/accounts/{account}/thing%d/**", "/v2/accounts/7/thing%d/a/b"},
	{"GET /v1/thing%d", "/v1/thing%d"},
	{"api.test/v3/thing%d/{id}", "/v3/thing%d/42"},
}

// routesSuite times Explain, which is the public way to a route match alone.
func routesSuite() []contest {
	with := func(n int) entrant {
		policy, paths := weir.Policy{}, make([]string, n)
		for i := range n {
			shape := routeShapes[i%len(routeShapes)]
			policy.Routes = append(policy.Routes, weir.Route{Match: fmt.Sprintf(shape.match, 1000+i), Category: "default"})
			paths[i] = fmt.Sprintf(shape.path, 1000+i)
		}
		l, i := must(weir.New(weir.Options{Limit: "60/minute", Policy: policy})), 0
		return entrant{fmt.Sprint(n, " routes"), func() float64 {
			return timeEach(func() bool {
				i = (i + 7) % n
				e, _ := l.Explain(weir.Request{Method: "GET", Host: "api.test", Path: paths[i]})
				return e.Route == i
			})
		}}
	}
	return []contest{{title: "Route match, to every route in turn", unit: "ns", ours: []entrant{with(500)}, peers: []entrant{with(5)}}}
}
