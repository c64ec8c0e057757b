package trace

import (
	"encoding/binary"
	"hash/maphash"
	"net/netip"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/spill"
)

// A Name is an identity, an address, a principal or a budget's key. A Trace numbers
// them all in one series, so an address has one number whichever of those it is.
// The zero Name is number 0.
type Name struct {
	Application, Person, Tier string
	Address                   netip.Addr
	Values                    weir.Values
}

// Identified reports whether n has an application or a person.
func (n *Name) Identified() bool { return n.Application != "" || n.Person != "" }

// Principal returns that part of n.
func (n *Name) Principal() weir.Principal {
	return weir.Principal{Application: n.Application, Person: n.Person, Address: n.Address}
}

// Names returns how many Names there are so far.
func (t *Trace) Names() int { return len(t.names.places) }

// Number returns n's number, and gives it one if it is new. It is not safe to call
// beside any other method.
func (t *Trace) Number(n Name) uint32 {
	// The parts come commonest first, and those that are absent at the end are left out.
	b := t.scratch[:0]
	if n.Address.Is4() {
		four := n.Address.As4()
		b = append(append(b, 4), four[:]...)
	} else {
		b = spill.AppendText(b, n.Address.AsSlice())
	}
	if n.Person != "" || n.Application != "" || n.Tier != "" || n.Values != (weir.Values{}) {
		b = spill.AppendText(spill.AppendText(spill.AppendText(b, n.Person), n.Application), n.Tier)
		b = binary.AppendUvarint(b, uint64(t.valuesNumber(n.Values)))
	}
	t.scratch = b
	return t.names.number(b)
}

// Name is the reverse of Number.
func (t *Trace) Name(number uint32) (n Name) {
	text := t.names.text(number)
	cut := func() (part string) {
		size, width := binary.Uvarint([]byte(text[:min(len(text), binary.MaxVarintLen32)]))
		part, text = text[width:width+int(size)], text[width+int(size):]
		return part
	}
	if address := cut(); address != "" {
		n.Address, _ = netip.AddrFromSlice([]byte(address))
	}
	if text != "" {
		n.Person, n.Application, n.Tier = cut(), cut(), cut()
		values, _ := binary.Uvarint([]byte(text))
		n.Values = t.values[values]
	}
	return n
}

func (t *Trace) valuesNumber(v weir.Values) uint32 {
	if v == (weir.Values{}) {
		return 0
	}
	number, ok := t.valuesNumbers[v]
	if !ok {
		size := 80
		for name, text := range v.All() {
			size += len(name) + len(text)
		}
		t.Space.Reserve(size, "the values that budgets are counted by")
		number, t.values = uint32(len(t.values)), append(t.values, v)
		t.valuesNumbers[v] = number
	}
	return number
}

// A table numbers distinct texts from 0, at about 25 bytes more than their length. A map of
// strings and a slice would take three times that, and give the collector millions of pointers.
type table struct {
	space   *spill.Space
	what    string // for an error
	seed    maphash.Seed
	numbers map[uint32]uint32 // by the text's hash, or the next that was free
	places  []place           // by number
	chunks  []*strings.Builder
}

// A place is where a text starts. It ends where the next starts, or with its chunk.
type place struct{ chunk, from uint32 }

const chunkSize = 32 << 10

// newTable gives the number 0 to zero.
func newTable(space *spill.Space, what, zero string) *table {
	t := &table{space: space, what: what, seed: maphash.MakeSeed(), numbers: map[uint32]uint32{}}
	t.number([]byte(zero))
	return t
}

func (t *table) text(number uint32) string {
	p := t.places[number]
	chunk := t.chunks[p.chunk].String()
	if next := int(number) + 1; next < len(t.places) && t.places[next].chunk == p.chunk {
		return chunk[p.from:t.places[next].from]
	}
	return chunk[p.from:]
}

// find returns the number of text, or else the hash to keep it under.
func (t *table) find(text []byte) (number, hash uint32, found bool) {
	for hash = uint32(maphash.Bytes(t.seed, text)); ; hash++ {
		number, found = t.numbers[hash]
		if !found || t.text(number) == string(text) {
			return number, hash, found
		}
	}
}

func (t *table) number(text []byte) uint32 {
	number, hash, found := t.find(text)
	if found {
		return number
	}
	if n := len(t.chunks); n == 0 || t.chunks[n-1].Len()+len(text) > chunkSize {
		t.chunks = append(t.chunks, new(strings.Builder))
		t.chunks[n].Grow(max(chunkSize, len(text)))
	}
	chunk := t.chunks[len(t.chunks)-1]
	t.numbers[hash] = uint32(len(t.places))
	t.places = append(t.places, place{uint32(len(t.chunks) - 1), uint32(chunk.Len())})
	chunk.Write(text)
	t.space.Reserve(len(text)+22, t.what)
	return uint32(len(t.places) - 1)
}
