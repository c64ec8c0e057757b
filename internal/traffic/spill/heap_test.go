package spill

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPopGivesTheLeast(t *testing.T) {
	h, random := Heap[int]{Less: func(a, b *int) bool { return *a < *b }}, rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		if len(h.Items) == 0 || random.IntN(5) > 1 {
			h.Push(random.IntN(100))
		} else if want := slices.Min(h.Items); h.Pop() != want {
			t.Fatalf("%d was not the first of %v", want, h.Items)
		}
	}
}
