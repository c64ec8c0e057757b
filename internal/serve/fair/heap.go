package fair

import (
	"cmp"
	"container/heap"
)

// An order says which key is first in a heap, and where a key has its index in that.
type order interface {
	less(a, b *key) bool
	index(*key) *int
}

type (
	leastRank   struct{}
	longestLine struct{}
)

func (leastRank) index(k *key) *int   { return &k.byRank }
func (longestLine) index(k *key) *int { return &k.byLength }

func (leastRank) less(a, b *key) bool {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.since, b.since)) < 0
}

func (longestLine) less(a, b *key) bool { return a.line.Len() > b.line.Len() }

// A keyHeap has the keys that wait. It is a [heap.Interface].
type keyHeap[O order] struct {
	keys  []*key
	order O
}

func (h *keyHeap[O]) first() *key { return h.keys[0] }

// place puts a key where it now belongs, which is nowhere unless it waits.
func (h *keyHeap[O]) place(k *key, waits bool) {
	switch i := *h.order.index(k); {
	case waits && i < 0:
		heap.Push(h, k)
	case waits:
		heap.Fix(h, i)
	case i >= 0:
		heap.Remove(h, i)
	}
}

func (h *keyHeap[O]) Len() int           { return len(h.keys) }
func (h *keyHeap[O]) Less(i, j int) bool { return h.order.less(h.keys[i], h.keys[j]) }

func (h *keyHeap[O]) Swap(i, j int) {
	h.keys[i], h.keys[j] = h.keys[j], h.keys[i]
	*h.order.index(h.keys[i]), *h.order.index(h.keys[j]) = i, j
}

func (h *keyHeap[O]) Push(x any) {
	k := x.(*key)
	*h.order.index(k) = len(h.keys)
	h.keys = append(h.keys, k)
}

func (h *keyHeap[O]) Pop() any {
	last := len(h.keys) - 1
	k := h.keys[last]
	h.keys[last], h.keys = nil, h.keys[:last]
	*h.order.index(k) = -1
	return k
}
