package policyfile_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/policyfile"
)

func ExampleParse() {
	policy, err := policyfile.Parse("policy.yaml", []byte(`
version: 1
categories:
  default: {limit: 60/minute}
`))
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := weir.New(weir.Options{Policy: policy})
	if err != nil {
		log.Fatal(err)
	}
	d, err := limiter.Decide(context.Background(), weir.Request{Person: "u1"})
	fmt.Println(d.Allowed, d.Remaining, err)
	// Output: true 59 <nil>
}

func ExampleParse_error() {
	_, err := policyfile.Parse("policy.yaml", []byte(`version: 1
categories:
  default: {limt: 60/minute}
`))
	fmt.Println(err)
	// Output: policy.yaml:3: categories.default.limt: unknown field; did you mean "limit"?
}

// A program that works out identity itself can share a file with the gateway.
func ExampleLoad() {
	policy, err := policyfile.Load("../examples/public-api.yaml")
	if err != nil && !errors.Is(err, policyfile.ErrGatewaySections) {
		log.Fatal(err)
	}
	fmt.Println(policy.Categories["default"].Limit)
	// Output: 60/minute
}
