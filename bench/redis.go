package main

import (
	"context"
	"math/rand/v2"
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
	addr := startRedis()
	ours := []limiter{
		weirOnRedis(addr, "weir, two limits", "", true),
		weirOnRedis(addr, "weir, two limits, token-bucket", weir.TokenBucket, true),
		weirOnRedis(addr, "weir, two limits, sliding-log", weir.SlidingLog, true),
	}
	plain := limiterContest("Redis, 256 goroutines over 10,000 keys", "µs", underLoad, redisPeers(addr, false), weirOnRedis(addr, "weir, one limit", "", false), ours[0])
	piped := limiterContest("The same, with peers auto-pipelined", "µs", underLoad, redisPeers(addr, true), ours...)
	alone := latencyContest(ours[:1], redisPeers(addr, false))
	memory := limiterContest("Redis's memory for each of 100,000 principals", "bytes", func(l limiter) float64 { return redisMemory(addr, l) }, redisPeers(addr, false)[:1], ours...)
	memory.rounds = 1
	return []contest{plain, piped, alone, memory}
}

// underLoad measures the microseconds of a decision, with 256 callers.
func underLoad(l limiter) float64 { return timeDecisions(l, redisKeys, 256, 1) / 1000 }

func startRedis(args ...string) string {
	addr := freeAddr()
	return startServer(exec.Command("redis-server", append([]string{"--bind", "127.0.0.1", "--port", portOf(addr), "--save", ""}, args...)...), addr)
}

func openStore(url, prefix string) weir.Store {
	store := must(redisstore.Open(url, redisstore.Options{Timeout: 5 * time.Second, Prefix: prefix}))
	stops = append(stops, func() { _ = store.Close() })
	return store
}

// emptyRedis returns a client with a connection for every goroutine that
// gains by one.
func emptyRedis(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: 64})
	must(client.FlushAll(context.Background()).Result())
	return client
}

func weirOnRedis(addr, name string, algorithm weir.Algorithm, two bool) limiter {
	return limiter{name, func(count int) allowFunc {
		_ = emptyRedis(addr).Close()
		return openWeir(algorithm, two, count, openStore("redis://"+addr, ""))
	}}
}

func redisPeers(addr string, pipelined bool) []limiter {
	peer := func(name string, open func(client redis.UniversalClient, count int) allowFunc) limiter {
		return limiter{name, func(count int) allowFunc {
			client := emptyRedis(addr)
			stops = append(stops, func() { _ = client.Close() })
			if pipelined {
				return open(must(client.AutoPipelineWithOptions(&redis.AutoPipelineOptions{MaxBatchSize: 128, MaxConcurrentBatches: 2, Unordered: true})), count)
			}
			return open(client, count)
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
		defer stopSince(len(stops))
		var allows []allowFunc
		for _, l := range all {
			allows = append(allows, l.open(neverReached))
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
	return limiterContest("Redis, a lone caller's median", "µs", func(l limiter) float64 {
		if l.name == all[0].name {
			round()
		}
		return median(times[l.name])
	}, peers, ours...)
}

func redisMemory(addr string, l limiter) float64 {
	const principals = 100_000
	client := emptyRedis(addr)
	defer client.Close()
	used := func() float64 {
		return must(strconv.ParseFloat(client.InfoMap(context.Background(), "memory").Item("Memory", "used_memory"), 64))
	}
	defer stopSince(len(stops))
	allow := l.open(1) // a bucket is then not full again for an hour
	before := used()
	for i := range principals {
		allow("user-" + strconv.Itoa(i))
	}
	return (used() - before) / principals
}
