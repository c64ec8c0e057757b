package memstore

import (
	"math"

	"github.com/weir/weir/internal/engine/algorithm"
)

// An entry is one key's state in one budget: a word of its key, and
// then one or two cells. That is 24 or 40 bytes. Being small is what makes it
// quick, because a decision's time goes on fetching it.
type entry []uint64

const maxInline = 2

func entryWords(cells int) int { return 1 + len(cell{})*cells }

func (e entry) inline() int      { return len(e) / len(cell{}) }
func (e entry) cell(i int) *cell { return (*cell)(e[entryWords(i):]) }

// A cell is a packed [algorithm.State], and the mark of the rule that it was
// last charged under. From the top bit down it holds:
//
//	At, modulo 2^42   mark: 21 bits   Part: 35 bits   Used: 30 bits
//
// At is read as the time nearest to now, so it is right for 69 years. A quota
// has no Part, and its Used takes the bits of both. A window has a byte there for each
// slot. Once one needs more the cell is wide: it has only Used, and its slots are aside.
type cell [2]uint64

const (
	markBits = 21
	usedBits = 30
	atShift  = markBits + 1
	maxMark  = 1<<markBits - 1
)

func (c *cell) mark() uint32 { return uint32(c[0]>>1) & maxMark }

func (c *cell) setMark(mark uint32) { c[0] ^= uint64(c.mark()^mark) << 1 }

const wideBit = 1 // of a window's first word

func (c *cell) load(st *algorithm.State, charged *algorithm.Rule, now int64) {
	st.At = now + int64((c[0]>>atShift-uint64(now))<<atShift)>>atShift
	st.Rate = charged.Count
	switch {
	case charged.Kind == algorithm.Window && c[0]&wideBit == 0:
		var used int32
		for i := range st.Slots {
			st.Slots[i] = int32(uint8(c[1] >> (8 * i)))
			used += st.Slots[i]
		}
		st.Used = int64(used)
	case charged.Kind == algorithm.Window || charged.Kind == algorithm.Quota:
		st.Used = int64(c[1])
	default:
		st.Part = int64(c[0]&1<<(64-usedBits) | c[1]>>usedBits)
		st.Used = int64(c[1] & (1<<usedBits - 1))
	}
}

// save reports whether the state is a window's whose slots do not fit.
func (c *cell) save(st *algorithm.State, kind algorithm.Kind, mark uint32) (wide bool) {
	c[0] = uint64(st.At)<<atShift | uint64(mark)<<1 | uint64(st.Part)>>(64-usedBits)
	c[1] = uint64(st.Part)<<usedBits | uint64(st.Used)
	if kind != algorithm.Window {
		return false
	}
	var bytes, bits uint64
	for i, count := range &st.Slots {
		bytes |= uint64(count) << (8 * i)
		bits |= uint64(count)
	}
	if bits > math.MaxUint8 {
		c[0] |= wideBit
		return true
	}
	c[1] = bytes
	return false
}

func (c *cell) isWide(kind algorithm.Kind) bool { return kind == algorithm.Window && c[0]&wideBit != 0 }

// An extra holds what does not fit in an entry.
type extra struct {
	asides      [maxInline]aside // of the entry's own cells
	cells       []extraCell
	refusedCost int64 // of the latest refusal that cost more than 1
}

type extraCell struct {
	cell
	aside aside
}

// An aside is the part of a state that its cell has no room for.
type aside struct {
	log   *algorithm.Entries
	slots *algorithm.Slots // kept for the next time, once the cell is no longer wide
}

// cells numbers an entry's cells and its extra's as one list.
type cells struct {
	e entry
	x *extra // may be nil
}

func (c cells) len() int {
	if c.x == nil {
		return c.e.inline()
	}
	return c.e.inline() + len(c.x.cells)
}

func (c cells) at(i int) *cell {
	if i < c.e.inline() {
		return c.e.cell(i)
	}
	return &c.x.cells[i-c.e.inline()].cell
}

// aside returns cell i's. There must be an extra.
func (c cells) aside(i int) *aside {
	if i < c.e.inline() {
		return &c.x.asides[i]
	}
	return &c.x.cells[i-c.e.inline()].aside
}

func (c cells) swap(i, j int) {
	*c.at(i), *c.at(j) = *c.at(j), *c.at(i)
	if c.x != nil {
		*c.aside(i), *c.aside(j) = *c.aside(j), *c.aside(i)
	}
}

// load sets the zero state st to all of cell i's, which was charged under that rule.
func (c cells) load(i int, st *algorithm.State, charged *algorithm.Rule, now int64) {
	c.at(i).load(st, charged, now)
	if c.x != nil {
		st.Entries = c.aside(i).log
	}
	if c.at(i).isWide(charged.Kind) {
		st.Slots = *c.aside(i).slots
	}
}

// saveCell puts a state in cell i of k's entry, and gives that an extra if it needs one.
func (sh *shard) saveCell(k key, all *cells, i int, st *algorithm.State, kind algorithm.Kind, mark uint32) {
	wide := all.at(i).save(st, kind, mark)
	if wide || st.Entries != nil {
		sh.extend(k, all)
	}
	if all.x == nil {
		return
	}
	a := all.aside(i)
	a.log = st.Entries
	if wide {
		if a.slots == nil {
			a.slots = new(algorithm.Slots)
		}
		*a.slots = st.Slots
	}
}
