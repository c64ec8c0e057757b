package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
)

// An entrant measures one round. Less is better.
type entrant struct {
	name    string
	measure func() float64
}

// A contest is one piece of work, done by weir and by its peers.
type contest struct {
	title, unit string
	ours, peers []entrant
	rounds      int           // 0 for the -rounds flag
	note        func() string // printed after the table, if set
}

// run takes the entrants in turn, round after round, so that a change in the
// machine's speed falls on all alike. It prints each one's median, and the
// median of its ratios to the best peer in the same round.
func (c contest) run(w io.Writer) {
	all := slices.Concat(c.ours, c.peers)
	results := make([][]float64, len(all))
	for range cmp.Or(c.rounds, *rounds) {
		for i, e := range all {
			results[i] = append(results[i], e.measure())
		}
	}
	best := slices.MinFunc(results[len(c.ours):], func(a, b []float64) int { return cmp.Compare(median(a), median(b)) })

	fmt.Fprintf(w, "\n| %s | %s | Ratio to the best peer |\n|---|--:|--:|\n", c.title, c.unit)
	for i, e := range all {
		ratios := make([]float64, len(best))
		for round := range best {
			ratios[round] = results[i][round] / best[round]
		}
		fmt.Fprintf(w, "| %s | %.1f | %.2f |\n", e.name, median(results[i]), median(ratios))
	}
	if c.note != nil {
		fmt.Fprintf(w, "\n%s\n", c.note())
	}
}

func median(values []float64) float64 {
	s := slices.Sorted(slices.Values(values))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}
