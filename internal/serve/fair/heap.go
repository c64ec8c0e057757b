package fair

import (
	"cmp"
	"container/heap"
)

func hasLessRank(a, b *key) bool {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.since, b.since)) < 0
}

func hasLongerLine(a, b *key) bool { return a.line.Len() > b.line.Len() }

// A keyHeap has the keys that wait. It is a [heap.Interface].
type keyHeap struct {
	keys  []*key
	less  func(a, b *key) bool
	index func(*key) *int // where a key has its index in this heap
}

func (h *keyHeap) first() *key { return h.keys[0] }

// place puts a key where it now belongs, which is nowhere unless it waits.
func (h *keyHeap) place(k *key, waits bool) {
	switch i := *h.index(k); {
	case waits && i < 0:
		heap.Push(h, k)
	case waits:
		heap.Fix(h, i)
	case i >= 0:
		heap.Remove(h, i)
	}
}

func (h *keyHeap) Len() int           { return len(h.keys) }
func (h *keyHeap) Less(i, j int) bool { return h.less(h.keys[i], h.keys[j]) }

func (h *keyHeap) Swap(i, j int) {
	h.keys[i], h.keys[j] = h.keys[j], h.keys[i]
	*h.index(h.keys[i]), *h.index(h.keys[j]) = i, j
}

func (h *keyHeap) Push(x any) {
	k := x.(*key)
	*h.index(k) = len(h.keys)
	h.keys = append(h.keys, k)
}

func (h *keyHeap) Pop() any {
	last := len(h.keys) - 1
	k := h.keys[last]
	h.keys[last], h.keys = nil, h.keys[:last]
	*h.index(k) = -1
	return k
}
