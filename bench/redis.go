package main

import (
	"context"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/weir/weir"
	"github.com/weir/weir/redisstore"
)

const redisKeys = 10_000

func redisSuite() []contest {
	ctx, addr := context.Background(), startRedis()
	ours := []limiter{
		weirOnRedis(ctx, addr, "weir, two limits", "", true),
		weirOnRedis(ctx, addr, "weir, two limits, token-bucket", weir.TokenBucket, true),
		weirOnRedis(ctx, addr, "weir, two limits, sliding-log", weir.SlidingLog, true),
	}
	crowd := func(l limiter) float64 { return timeDecisions(l, redisKeys, 256, 1) / 1000 }

	plain := contest{title: "Redis, 256 goroutines over 10,000 keys", unit: "µs"}
	plain.enter(crowd, redisPeers(addr, false), weirOnRedis(ctx, addr, "weir, one limit", "", false), ours[0])
	piped := contest{title: "The same, with peers auto-pipelined", unit: "µs"}
	piped.enter(crowd, redisPeers(addr, true), ours...)
	cancellable, cancel := context.WithCancel(ctx)
	stops = append(stops, cancel)
	alone := latencyContest([]limiter{ours[0], weirOnRedis(cancellable, addr, "weir, with a context that can end", "", true)}, redisPeers(addr, false))
	memory := contest{title: "Redis's memory for each of 100,000 principals", unit: "bytes", rounds: 1}
	memory.enter(func(l limiter) float64 { return redisMemory(addr, l) }, redisPeers(addr, false)[:1], ours...)
	return []contest{plain, piped, alone, memory}
}

func startRedis() string {
	addr := freeAddr()
	_, port, _ := net.SplitHostPort(addr)
	return startServer(exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""), addr)
}

// emptyRedis returns a client with a connection for every goroutine that
// gains by one.
func emptyRedis(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: 64})
	must(client.FlushAll(context.Background()).Result())
	return client
}

func weirOnRedis(ctx context.Context, addr, name string, algorithm weir.Algorithm, two bool) limiter {
	return limiter{name, func(count int) (allowFunc, func()) {
		_ = emptyRedis(addr).Close()
		store := must(redisstore.Open("redis://"+addr, redisstore.Options{Timeout: 5 * time.Second}))
		return openWeir(ctx, algorithm, two, count, store), func() { _ = store.Close() }
	}}
}

func redisPeers(addr string, pipelined bool) []limiter {
	peer := func(name string, open func(client redis.UniversalClient, count int) allowFunc) limiter {
		return limiter{name, func(count int) (allowFunc, func()) {
			client := emptyRedis(addr)
			stop := func() { _ = client.Close() }
			if pipelined {
				return open(must(client.AutoPipelineWithOptions(&redis.AutoPipelineOptions{MaxBatchSize: 128, MaxConcurrentBatches: 2, Unordered: true})), count), stop
			}
			return open(client, count), stop
		}}
	}
	ctx := context.Background()
	return []limiter{
		peer("ulule/limiter", func(client redis.UniversalClient, count int) allowFunc {
			l := ulule.New(must(ululeredis.NewStore(client)), ulule.Rate{Period: time.Hour, Limit: int64(count)})
			return func(key string) bool {
				c, err := l.Get(ctx, key)
				return err == nil && !c.Reached
			}
		}),
		peer("redis_rate", func(client redis.UniversalClient, count int) allowFunc {
			l := redis_rate.NewLimiter(client)
			return func(key string) bool {
				r, err := l.Allow(ctx, key, redis_rate.PerHour(count))
				return err == nil && r.Allowed > 0
			}
		}),
	}
}

// latencyContest has a lone caller try the limiters in turn, call by call. A
// round trip takes three times as long when Redis wakes on another core, and
// where it wakes changes by the moment, so longer turns would not be fair.
func latencyContest(ours, peers []limiter) contest {
	all := slices.Concat(ours, peers)
	times := map[string][]float64{}
	round := func() {
		allows := make([]allowFunc, len(all))
		for i, l := range all {
			var stop func()
			allows[i], stop = l.open(neverReached)
			defer stop()
		}
		clear(times)
		_, keys := shuffledKeys(100)
		for start := time.Now(); time.Since(start) < *roundTime*time.Duration(len(all)); {
			i := rand.IntN(len(all))
			before := time.Now()
			if !allows[i](keys[rand.IntN(len(keys))]) {
				panic(all[i].name + " refused a request")
			}
			times[all[i].name] = append(times[all[i].name], float64(time.Since(before))/1000)
		}
	}
	c := contest{title: "Redis, a lone caller's median", unit: "µs"}
	c.enter(func(l limiter) float64 {
		if l.name == all[0].name {
			round()
		}
		return median(times[l.name])
	}, peers, ours...)
	return c
}

func redisMemory(addr string, l limiter) float64 {
	const principals = 100_000
	client := emptyRedis(addr)
	defer client.Close()
	used := func() float64 {
		return must(strconv.ParseFloat(client.InfoMap(context.Background(), "memory").Item("Memory", "used_memory"), 64))
	}
	allow, stop := l.open(1) // a bucket is then not full again for an hour
	defer stop()
	before := used()
	for i := range principals {
		allow("user-" + strconv.Itoa(i))
	}
	return (used() - before) / principals
}
