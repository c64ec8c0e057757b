package redisstore_test

import (
	"context"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/redisstore"
)

func ExampleOpen() {
	store, err := redisstore.Open("redis://localhost:6379", redisstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	limiter, err := weir.New(weir.Options{Limit: "60/minute", Store: store})
	if err != nil {
		log.Print(err)
		return
	}

	// Every process that does this shares u1's 60 a minute.
	d, err := limiter.Decide(context.Background(), weir.Request{Person: "u1"})
	log.Print(d.Allowed, d.Remaining, d.Fallback, err)
}
