package memstore

import (
	"hash/maphash"

	"github.com/weir/weir/internal/engine/store"
)

// A key stands for a principal within a category. Keeping a hash in place of
// the names makes entries small, of one size and free of pointers. With the
// choice of shard it has 79 bits, from seeds that callers never learn, so among
// a million principals the chance that any two collide is 1 in 10^12.
type key struct {
	word uint64
	tag  uint8
}

// A hash is the making of a key, and of the choice of shard.
type hash struct{ hi, lo uint64 }

func (h hash) with(o hash) hash { return hash{h.hi ^ o.hi, h.lo ^ o.lo} }

func (h hash) key() key { return key{h.hi, max(uint8(h.lo>>56), tombstone+1)} }

// A seed is two independent hash functions.
type seed [2]maphash.Seed

func newSeed() seed { return seed{maphash.MakeSeed(), maphash.MakeSeed()} }

func (s *seed) text(v string) hash { return hash{maphash.String(s[0], v), maphash.String(s[1], v)} }

// seeds has a seed for each part of a key, so that text cannot pass for
// another part, or move from one part to the next.
type seeds struct {
	application, person, address, live, trial seed
}

func newSeeds() seeds { return seeds{newSeed(), newSeed(), newSeed(), newSeed(), newSeed()} }

func (s *seeds) principal(p *store.Principal) hash {
	switch {
	case p.Application == "" && p.Person == "":
		if !p.Address.IsValid() {
			return hash{}
		}
		a := p.Address.As16()
		return hash{maphash.Bytes(s.address[0], a[:]), maphash.Bytes(s.address[1], a[:])}
	case p.Application == "":
		return s.person.text(p.Person)
	case p.Person == "":
		return s.application.text(p.Application)
	default:
		return s.application.text(p.Application).with(s.person.text(p.Person))
	}
}

func (s *seeds) budget(b *store.Budget) hash {
	if b.Trial {
		return s.trial.text(b.Category)
	}
	return s.live.text(b.Category)
}
