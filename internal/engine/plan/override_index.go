package plan

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"
	"sort"

	"github.com/weir/weir/policy"
)

// An overrideIndex finds the overrides that match a request, in a time that
// hardly depends on how many there are.
type overrideIndex struct {
	seed   maphash.Seed
	shapes []*overrideShape
}

// An overrideShape holds the overrides that name the same things, apart from an
// address. One hash of a request's texts for those finds all that can match.
type overrideShape struct {
	application, person bool
	values              []string
	byHash              map[uint64]*overrideSet
	// present has a bit for each hash in byHash. It is a small part of the map's
	// size, so most requests learn from the processor's cache that none is theirs.
	present []uint64
}

// An overrideSet is overrides that differ only in their address.
type overrideSet struct {
	anyAddress []*Override
	// networks are by first address, the wider first. For each, around has the
	// index of the nearest one that contains it, or -1.
	networks []*Override
	starts   []netip.Addr
	around   []int32
}

func newOverrideIndex() *overrideIndex { return &overrideIndex{seed: maphash.MakeSeed()} }

// add reports whether there was room for o's shape.
func (x *overrideIndex) add(o *Override) bool {
	shape := &overrideShape{application: o.Application != "", person: o.person != ""}
	for name := range o.Values.All() {
		shape.values = append(shape.values, name)
	}
	i := slices.IndexFunc(x.shapes, func(s *overrideShape) bool {
		return s.application == shape.application && s.person == shape.person && slices.Equal(s.values, shape.values)
	})
	switch {
	case i >= 0:
		shape = x.shapes[i]
	case len(x.shapes) == maxOverrideShapes:
		return false
	default:
		shape.byHash = map[uint64]*overrideSet{}
		x.shapes = append(x.shapes, shape)
	}
	h := x.hash(shape, &policy.Principal{Application: o.Application, Person: o.person}, o.Values)
	if shape.byHash[h] == nil {
		shape.byHash[h] = new(overrideSet)
	}
	if set := shape.byHash[h]; o.network.IsValid() {
		set.networks = append(set.networks, o)
	} else {
		set.anyAddress = append(set.anyAddress, o)
	}
	return true
}

func (x *overrideIndex) finish() {
	for _, shape := range x.shapes {
		shape.present = make([]uint64, len(shape.byHash)/4+1) // one stranger in 16 gets past it
		for h, set := range shape.byHash {
			word, bit := shape.bitOf(h)
			*word |= bit
			set.sortNetworks()
		}
	}
}

func (s *overrideShape) bitOf(h uint64) (word *uint64, bit uint64) {
	return &s.present[h>>32*uint64(len(s.present))>>32], 1 << (h & 63)
}

func (set *overrideSet) sortNetworks() {
	slices.SortFunc(set.networks, func(a, b *Override) int {
		return cmp.Or(a.network.Addr().Compare(b.network.Addr()), a.network.Bits()-b.network.Bits())
	})
	for i, o := range set.networks {
		set.starts = append(set.starts, o.network.Addr())
		set.around = append(set.around, set.nearestAround(int32(i)-1, o.network.Addr()))
	}
}

// appendAt appends those that are for an address.
func (set *overrideSet) appendAt(list []*Override, address netip.Addr) []*Override {
	list = append(list, set.anyAddress...)
	// The first start that is after the address follows the last that could contain it.
	after := sort.Search(len(set.starts), func(i int) bool { return address.Less(set.starts[i]) })
	for i := set.nearestAround(int32(after)-1, address); i >= 0; i = set.around[i] {
		list = append(list, set.networks[i])
	}
	return list
}

// nearestAround returns i or the nearest network around that one which contains a, or -1.
func (set *overrideSet) nearestAround(i int32, a netip.Addr) int32 {
	for i >= 0 && !set.networks[i].network.Contains(a) {
		i = set.around[i]
	}
	return i
}

func (x *overrideIndex) hash(shape *overrideShape, who *policy.Principal, values policy.Values) (h uint64) {
	const odd = 0x9e3779b97f4a7c15 // multiplying by it makes the order of the texts matter
	if shape.application {
		h = maphash.String(x.seed, who.Application)
	}
	if shape.person {
		h = h*odd ^ maphash.String(x.seed, who.Person)
	}
	for _, name := range shape.values {
		h = h*odd ^ maphash.String(x.seed, values.Get(name))
	}
	return h
}

// appendMatches appends to an empty list the overrides that match a caller now,
// with the one that wins first.
func (x *overrideIndex) appendMatches(list []*Override, who *policy.Principal, address netip.Addr, values policy.Values, now int64) []*Override {
	address = address.Unmap().WithZone("")
	for _, shape := range x.shapes {
		h := x.hash(shape, who, values)
		if word, bit := shape.bitOf(h); *word&bit == 0 {
			continue
		}
		if set := shape.byHash[h]; set != nil {
			list = set.appendAt(list, address)
		}
	}
	if len(list) == 0 {
		return nil
	}
	list = slices.DeleteFunc(list, func(o *Override) bool { return now >= o.until || !o.names(who, values) })
	slices.SortFunc(list, func(a, b *Override) int { return cmp.Or(b.rank-a.rank, b.Index-a.Index) })
	return list
}

// names reports whether a caller has o's texts, and not only their hash.
func (o *Override) names(who *policy.Principal, values policy.Values) bool {
	for name, text := range o.Values.All() {
		if values.Get(name) != text {
			return false
		}
	}
	return (o.Application == "" || o.Application == who.Application) && (o.person == "" || o.person == who.Person)
}
