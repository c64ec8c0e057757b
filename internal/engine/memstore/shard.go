package memstore

import (
	"math/bits"
	"sync"

	"github.com/weir/weir/internal/engine/store"
)

// A shard is a table under one lock. It is 128 bytes, so that no two share a
// cache line.
type shard struct {
	mu  sync.Mutex
	now int64  // time of the latest decision
	seq uint32 // decisions before it in that millisecond

	table
	extras map[key]*extra

	sweptAt int64 // belongs to Store.room

	mirroredAt uint64 // when the shared store made the latest decision that was heard

	changed map[key]*account // since the last Snapshot; nil if there has been none
}

func (sh *shard) nextSeq(now int64) uint32 {
	if now == sh.now {
		return sh.seq + 1
	}
	return 0
}

// A shardSet has a bit for each shard.
type shardSet uint64

// lock locks the shards of q's items, in their order, so that no two decisions
// can each hold a lock that the other needs.
func (s *Store) lock(q *store.Query) (set shardSet) {
	for i := range q.Items {
		set |= 1 << s.shardOf(&q.Items[i])
	}
	for left := uint64(set); left != 0; left &= left - 1 {
		s.shards[bits.TrailingZeros64(left)].mu.Lock()
	}
	return set
}

func (s *Store) unlock(set shardSet) {
	for left := uint64(set); left != 0; left &= left - 1 {
		s.shards[bits.TrailingZeros64(left)].mu.Unlock()
	}
}

func (sh *shard) cells(k key, e entry) cells {
	if len(sh.extras) == 0 {
		return cells{e: e}
	}
	return cells{e, sh.extras[k]}
}

// extend gives c an extra if it has none.
func (sh *shard) extend(k key, c *cells) {
	if c.x != nil {
		return
	}
	if sh.extras == nil {
		sh.extras = map[key]*extra{}
	}
	c.x = new(extra)
	sh.extras[k] = c.x
}

// widen makes room in every entry for a budget with that many rules.
func (sh *shard) widen(rules int) {
	if words := entryWords(min(rules, maxInline)); words > sh.stride {
		sh.rebuild(words)
	}
}
