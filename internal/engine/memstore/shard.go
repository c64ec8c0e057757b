package memstore

import "sync"

// A shard is a table under one lock. It is 128 bytes, so that no two share a
// cache line.
type shard struct {
	mu  sync.Mutex
	now int64  // time of the latest decision
	seq uint32 // decisions before it in that millisecond

	table
	extras map[key]*extra

	// These two belong to Store.room.
	sweptAt int64
	stuckAt int64 // when it last had too little to forget

	_ [8]byte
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
