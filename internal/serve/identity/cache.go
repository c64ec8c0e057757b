package identity

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/weir/weir"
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
type verdict struct {
	identity weir.Identity // zero for a bad token
	expires  time.Time
	keys     *keySet      // what a JWT was checked against
	refresh  atomic.Int64 // when to introspect a good token again, in Unix nanoseconds
}

// A tokenCache remembers verdicts. Bad tokens cost nothing to make, so they are
// kept apart, where a flood of them can only evict each other.
type tokenCache struct {
	seeds     [2]maphash.Seed
	good, bad *otter.Cache[digest, *verdict]
}

func newTokenCache() *tokenCache {
	expiry := otter.ExpiryWritingFunc(func(e otter.Entry[digest, *verdict]) time.Duration {
		return min(max(time.Until(e.Value.expires), time.Nanosecond), maxLifetime)
	})
	return &tokenCache{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		good:  otter.Must(&otter.Options[digest, *verdict]{MaximumSize: maxGoodTokens, ExpiryCalculator: expiry}),
		bad:   otter.Must(&otter.Options[digest, *verdict]{MaximumSize: maxBadTokens, ExpiryCalculator: expiry}),
	}
}

func (c *tokenCache) digest(token string) digest {
	// Comparable hashes a long string in one pass, where String goes by blocks.
	return digest{maphash.Comparable(c.seeds[0], token), maphash.Comparable(c.seeds[1], token)}
}

// get returns the unexpired verdict on a token, or nil.
func (c *tokenCache) get(d digest) *verdict {
	v, ok := c.good.GetIfPresent(d)
	if !ok {
		v, _ = c.bad.GetIfPresent(d)
	}
	return v
}

func (c *tokenCache) put(d digest, v *verdict) {
	own, other := c.good, c.bad
	if !isSomeone(v.identity) {
		own, other = other, own
	}
	own.Set(d, v)
	other.Invalidate(d)
}
