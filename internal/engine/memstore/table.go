package memstore

import (
	"iter"
	"math/bits"
)

// A table is an open-addressed hash table of entries, in groups of eight.
//
// A look-up's time goes on cache misses, so it is laid out for one: the tags
// are small enough to stay cached, and lead straight to the entry. It grows in
// small steps, to stay dense.
type table struct {
	tags   []uint64 // a byte for each entry of a group
	words  []uint64 // the entries, end to end
	stride int      // words in an entry
	live   int
	used   int // live entries and tombstones
}

const (
	groupSize = 8

	// Any other tag is taken from the key of a live entry.
	empty     = 0
	tombstone = 1

	// A table is rebuilt at crowdedPercent used, to roomyPercent.
	crowdedPercent = 90
	roomyPercent   = 77

	eachByte = 0x0101010101010101
)

// home is the first group to look in.
func (t *table) home(k key) int { return int(uint64(uint32(k.word)) * uint64(len(t.tags)) >> 32) }

// matches sets the top bit of each byte of tags that equals tag.
func matches(tags, tag uint64) uint64 {
	const low7 = eachByte * 0x7f
	x := tags ^ eachByte*tag
	return ^(x&low7 + low7 | x | low7)
}

func first(matches uint64) int { return bits.TrailingZeros64(matches) / 8 }

// find returns the slot of k's entry, or -1.
func (t *table) find(k key) int {
	if t.live == 0 {
		return -1
	}
	for g := t.home(k); ; {
		tags := t.tags[g]
		for m := matches(tags, uint64(k.tag)); m != 0; m &= m - 1 {
			if slot := g*groupSize + first(m); t.words[slot*t.stride] == k.word {
				return slot
			}
		}
		if matches(tags, empty) != 0 {
			return -1
		}
		g++
		if g == len(t.tags) {
			g = 0
		}
	}
}

// crowded reports whether the next add will rebuild the table.
func (t *table) crowded() bool { return 100*(t.used+1) > crowdedPercent*t.size() }

func (t *table) size() int { return len(t.tags) * groupSize }

func (t *table) entry(i int) entry { return t.words[i*t.stride:][:t.stride] }

// add returns an empty entry for a key that is not there.
func (t *table) add(k key) entry {
	if t.crowded() {
		t.rebuild(t.stride)
	}
	for g := t.home(k); ; g = (g + 1) % len(t.tags) {
		// Clearing the lowest bit makes a tombstone look empty.
		if m := matches(t.tags[g]&^eachByte, empty); m != 0 {
			i := g*groupSize + first(m)
			if t.tagAt(i) == empty {
				t.used++
			}
			t.live++
			t.setTag(i, uint64(k.tag))
			e := t.entry(i)
			clear(e)
			e[0] = k.word
			return e
		}
	}
}

func (t *table) remove(i int) {
	t.live--
	if matches(t.tags[i/groupSize], empty) == 0 {
		t.setTag(i, tombstone) // look-ups have to go on past this group
		return
	}
	t.used--
	t.setTag(i, empty)
}

// rebuild sizes the table for the entries that are live, and one more.
func (t *table) rebuild(stride int) { t.resize(stride, t.live+1) }

func (t *table) resize(stride, entries int) {
	old := *t
	groups := entries*100/roomyPercent/groupSize + 1
	*t = table{tags: make([]uint64, groups), words: make([]uint64, groups*groupSize*stride), stride: stride}
	for i, k := range old.all() {
		copy(t.add(k), old.entry(i))
	}
}

// all yields the slots and keys of the live entries, which may be removed meanwhile.
func (t *table) all() iter.Seq2[int, key] {
	return func(yield func(int, key) bool) {
		for i := range t.size() {
			if t.tagAt(i) > tombstone && !yield(i, t.keyAt(i)) {
				return
			}
		}
	}
}

func (t *table) keyAt(i int) key { return key{t.words[i*t.stride], uint8(t.tagAt(i))} }

func (t *table) tagAt(i int) uint64 { return t.tags[i/groupSize] >> (i % groupSize * 8) & 0xff }

func (t *table) setTag(i int, tag uint64) {
	t.tags[i/groupSize] ^= (t.tagAt(i) ^ tag) << (i % groupSize * 8)
}
