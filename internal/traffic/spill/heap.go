package spill

// A Heap has its least item first. Set Less before use. Unlike container/heap it does
// not allocate for each item, which matters with one for each request in a log.
type Heap[T any] struct {
	Items []T
	Less  func(a, b *T) bool
}

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	h.Items = append(h.Items, item)
	for s, i := h.Items, len(h.Items)-1; i > 0 && h.Less(&s[i], &s[(i-1)/2]); i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
}

// Pop removes the first item, and returns it.
func (h *Heap[T]) Pop() T {
	var zero T
	first, last := h.Items[0], len(h.Items)-1
	h.Items[0], h.Items[last] = h.Items[last], zero
	h.Items = h.Items[:last]
	h.FixFirst()
	return first
}

// FixFirst moves the first item to its place, after it has grown.
func (h *Heap[T]) FixFirst() {
	for s, i, child := h.Items, 0, 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && h.Less(&s[child+1], &s[child]) {
			child++
		}
		if !h.Less(&s[child], &s[i]) {
			return
		}
		s[i], s[child] = s[child], s[i]
	}
}
