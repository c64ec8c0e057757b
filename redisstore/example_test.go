package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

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

// While Redis is down, each process limits on its own.
func ExampleNew() {
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: "testdata/no-such.sock", ContextTimeoutEnabled: true})
	defer client.Close()
	store, err := redisstore.New(client, redisstore.Options{Prefix: "billing", Timeout: 20 * time.Millisecond})
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()

	limiter, err := weir.New(weir.Options{Limit: "60/minute", Store: store})
	if err != nil {
		log.Print(err)
		return
	}
	d, _ := limiter.Decide(context.Background(), weir.Request{Person: "u1"})
	fmt.Println(d.Allowed, d.Remaining, d.Fallback, store.Stats().Failures)
	// Output: true 59 true 1
}
