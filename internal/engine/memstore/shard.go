package memstore

import (
	"math/bits"
	"slices"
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

// A shard is a hash table under one lock. Entries lie side by side, and are
// only removed in bulk, after which the index is built anew.
type shard struct {
	mu  sync.Mutex
	now int64  // time of the latest decision
	seq uint32 // decisions before it in that millisecond

	// index is probed linearly. A slot has 8 bits of the key above 24 bits of
	// position+1, so that a probe rarely touches the wrong entry. 0 is empty.
	index   []uint32
	entries []entry
	extras  map[key]*extra

	// These two belong to Store.room.
	sweptAt int64
	stuckAt int64 // when it last had too little to forget

	_ [32]byte // fills two cache lines, so that no neighbour shares one
}

const (
	positionBits = 24
	positionMask = 1<<positionBits - 1
)

func (sh *shard) find(k key) *entry {
	if len(sh.index) == 0 {
		return nil
	}
	mask := uint64(len(sh.index) - 1)
	for i := k.hi; ; i++ {
		slot := sh.index[i&mask]
		if slot == 0 {
			return nil
		}
		if (slot^k.lo)>>positionBits == 0 {
			if e := &sh.entries[slot&positionMask-1]; e.hi == k.hi && e.lo == k.lo {
				return e
			}
		}
	}
}

// add appends an empty entry for a key that is not there.
func (sh *shard) add(k key) *entry {
	n := len(sh.entries)
	sh.entries = append(sh.entries, entry{hi: k.hi, lo: k.lo})
	if 4*(n+1) > 3*len(sh.index) {
		sh.reindex()
	} else {
		sh.link(n)
	}
	return &sh.entries[n]
}

func (sh *shard) link(position int) {
	e := &sh.entries[position]
	mask := uint64(len(sh.index) - 1)
	i := e.hi
	for sh.index[i&mask] != 0 {
		i++
	}
	sh.index[i&mask] = e.lo&^positionMask | uint32(position+1)
}

// reindex rebuilds the index, between three eighths and three quarters full.
func (sh *shard) reindex() {
	switch size := 1 << bits.Len(uint(len(sh.entries)*4/3)); {
	case len(sh.entries) == 0:
		sh.index = nil
	case size == len(sh.index):
		clear(sh.index)
	default:
		sh.index = make([]uint32, size)
	}
	for i := range sh.entries {
		sh.link(i)
	}
}

// resize leaves room for an eighth more entries. Doubling would be quicker,
// but could cost 128 bytes a principal.
func (sh *shard) resize() {
	n := len(sh.entries)
	sh.entries = append(slices.Grow([]entry(nil), n+n/8+4), sh.entries...)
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
