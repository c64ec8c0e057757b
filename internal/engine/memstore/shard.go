package memstore

import (
	"sync"

	"github.com/weir/weir/internal/engine/algorithm"
)

// An entry is one principal's state in one category. It is 64 bytes: a cache
// line, with room for the usual burst and sustained limits.
type entry struct {
	hi     uint64
	lo     uint32
	budget uint32 // the one it was last judged by
	cells  [2]cell
}

func (e *entry) key() key { return key{e.hi, e.lo} }

// A cell is a packed [algorithm.State].
type cell struct {
	at, part int64
	used     uint32
	rule     uint32 // the one it was last charged under; 0 if unused
}

// An extra holds what does not fit in an entry.
type extra struct {
	cells []cell               // those after the entry's two
	logs  []*algorithm.Entries // by cell number
}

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

	_ [16]byte
}

// extra returns e's extra, making it if need be.
func (sh *shard) extra(e *entry) *extra {
	x := sh.extras[e.key()]
	if x == nil {
		if sh.extras == nil {
			sh.extras = map[key]*extra{}
		}
		x = new(extra)
		sh.extras[e.key()] = x
	}
	return x
}

// cells numbers an entry's cells and its extra's as one list.
type cells struct {
	e *entry
	x *extra // may be nil
}

func (sh *shard) cells(e *entry) cells {
	if len(sh.extras) == 0 {
		return cells{e: e}
	}
	return cells{e, sh.extras[e.key()]}
}

func (c cells) len() int {
	if c.x == nil {
		return len(c.e.cells)
	}
	return len(c.e.cells) + len(c.x.cells)
}

func (c cells) at(i int) *cell {
	if i < len(c.e.cells) {
		return &c.e.cells[i]
	}
	return &c.x.cells[i-len(c.e.cells)]
}

func (c cells) log(i int) *algorithm.Entries {
	if c.x == nil || i >= len(c.x.logs) {
		return nil
	}
	return c.x.logs[i]
}
