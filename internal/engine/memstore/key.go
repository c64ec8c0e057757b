package memstore

import (
	"hash/maphash"

	"github.com/weir/weir/internal/engine/store"
)

// A key stands for a principal within a category. Keeping a hash in place of
// the names makes entries small, of one size and free of pointers. It has 96
// bits from seeds that callers never learn, so among a million principals the
// chance that any two collide is below 1 in 10^17.
type key struct {
	hi uint64
	lo uint32
}

// A seed is two independent hash functions.
type seed [2]maphash.Seed

func newSeed() seed { return seed{maphash.MakeSeed(), maphash.MakeSeed()} }

func (s *seed) text(v string) key {
	return key{maphash.String(s[0], v), uint32(maphash.String(s[1], v))}
}

func (k key) with(o key) key { return key{k.hi ^ o.hi, k.lo ^ o.lo} }

// seeds has a seed for each part of a key, so that text cannot pass for
// another part, or move from one part to the next.
type seeds struct {
	application, person, address, live, trial seed
}

func newSeeds() seeds { return seeds{newSeed(), newSeed(), newSeed(), newSeed(), newSeed()} }

func (s *seeds) principal(p *store.Principal) key {
	switch {
	case p.Application == "" && p.Person == "":
		if !p.Address.IsValid() {
			return key{}
		}
		a := p.Address.As16()
		return key{maphash.Bytes(s.address[0], a[:]), uint32(maphash.Bytes(s.address[1], a[:]))}
	case p.Application == "":
		return s.person.text(p.Person)
	case p.Person == "":
		return s.application.text(p.Application)
	default:
		return s.application.text(p.Application).with(s.person.text(p.Person))
	}
}

func (s *seeds) budget(b *store.Budget) key {
	if b.Trial {
		return s.trial.text(b.Category)
	}
	return s.live.text(b.Category)
}
