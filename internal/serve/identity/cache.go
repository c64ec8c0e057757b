package identity

import (
	"hash/maphash"
	"time"

	"github.com/maypok86/otter/v2"
)

const (
	maxGoodTokens = 100_000
	maxBadTokens  = 10_000
	// maxLifetime keeps an absurd expiry from overflowing the cache's clock.
	maxLifetime = 365 * 24 * time.Hour
)

// A digest stands for a token, so that no cache holds a credential. It is two
// hashes under secret random seeds, and never leaves the process: a caller has
// nothing to aim a collision at.
type digest [2]uint64

// A verdict is what a source has learnt about a token, and until when it holds.
type verdict[V any] struct {
	value   V
	expires time.Time
}

// A tokenCache remembers verdicts. Bad tokens cost nothing to make, so they are
// kept apart, where a flood of them can only evict each other.
type tokenCache[V any] struct {
	seeds     [2]maphash.Seed
	good, bad *otter.Cache[digest, *verdict[V]]
}

// newTokenCache returns one that sweeps out expired verdicts for a lifetime, and still answers after it.
func newTokenCache[V any](life *lifetime) *tokenCache[V] {
	bounded := func(size int) *otter.Cache[digest, *verdict[V]] {
		cache := otter.Must(&otter.Options[digest, *verdict[V]]{
			MaximumSize: size,
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[digest, *verdict[V]]) time.Duration {
				return min(max(time.Until(e.Value.expires), time.Nanosecond), maxLifetime)
			}),
		})
		life.atEnd(func() { cache.StopAllGoroutines() })
		return cache
	}
	return &tokenCache[V]{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		good:  bounded(maxGoodTokens),
		bad:   bounded(maxBadTokens),
	}
}

func (c *tokenCache[V]) digest(token string) digest {
	// Comparable hashes a long string in one pass, where String goes by blocks.
	return digest{maphash.Comparable(c.seeds[0], token), maphash.Comparable(c.seeds[1], token)}
}

// get returns the unexpired verdict on a token, or nil, and whether it is good.
func (c *tokenCache[V]) get(d digest) (value *V, good bool) {
	if v, ok := c.good.GetIfPresent(d); ok {
		return &v.value, true
	}
	if v, ok := c.bad.GetIfPresent(d); ok {
		return &v.value, false
	}
	return nil, false
}

func (c *tokenCache[V]) accept(d digest, value V, expires time.Time) {
	c.good.Set(d, &verdict[V]{value, expires})
	c.bad.Invalidate(d)
}

func (c *tokenCache[V]) reject(d digest, value V, expires time.Time) {
	c.bad.Set(d, &verdict[V]{value, expires})
	c.good.Invalidate(d)
}
