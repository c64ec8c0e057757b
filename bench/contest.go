package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
)

// An entrant measures one round.
type entrant struct {
	name    string
	measure func() float64
}

// A contest is one piece of work, done by weir and by its peers.
type contest struct {
	title, unit string
	ours, peers []entrant
	// versus names the entrants to compare with. With none it is the peer that
	// measures least.
	versus []string
	rounds int // 0 for the -rounds flag
	notes  []note
}

// A note is printed after its contest's table.
type note func() string

// run takes the entrants in turn, round after round, so that a change in the
// machine's speed falls on all alike. It prints each one's median, and the
// median of its ratios to another in the same round.
func (c contest) run(w io.Writer) {
	all := slices.Concat(c.ours, c.peers)
	results := map[string][]float64{}
	for range cmp.Or(c.rounds, *rounds) {
		for _, e := range all {
			results[e.name] = append(results[e.name], e.measure())
		}
	}
	if c.versus == nil {
		best := slices.MinFunc(c.peers, func(a, b entrant) int { return cmp.Compare(median(results[a.name]), median(results[b.name])) })
		c.versus = []string{best.name}
	}

	fmt.Fprintf(w, "\n| %s | %s | ÷ %s |\n|---|--:|%s\n", c.title, c.unit, strings.Join(c.versus, " | ÷ "), strings.Repeat("--:|", len(c.versus)))
	for _, e := range all {
		fmt.Fprintf(w, "| %s | %.1f |", e.name, median(results[e.name]))
		for _, other := range c.versus {
			var ratios []float64
			for round, theirs := range results[other] {
				ratios = append(ratios, results[e.name][round]/theirs)
			}
			fmt.Fprintf(w, " %.2f |", median(ratios))
		}
		fmt.Fprintln(w)
	}
	for _, note := range c.notes {
		fmt.Fprintf(w, "\n%s\n", note())
	}
}

func median(values []float64) float64 {
	s := slices.Sorted(slices.Values(values))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
