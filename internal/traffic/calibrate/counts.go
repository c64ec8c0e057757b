package calibrate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
)

const (
	unlimited = "unlimited"
	maxCount  = algorithm.MaxCount
)

// A period is what one limit counts over: a length of time, or the places in flight.
type period struct {
	name   string
	length time.Duration // 0 in flight
	index  int           // in its subject's periods
	// An outlier's peak is more than this many times the next one's.
	farBeyond float64
	// How many round counts below and above the recommended one are priced.
	tighter, looser int
	// A rough count is no lower than this: a few requests say little of a peak.
	leastRough int
}

// Every subject has these two, and then those of its policy's limits. Only the minute
// is judged closely: one page that fans out twice as far as the rest is ordinary, and
// so is a working day that is twice as long.
var (
	burst     = &period{name: "second", length: time.Second, index: 0, farBeyond: 3, tighter: 4, looser: 1, leastRough: 10}
	sustained = &period{name: "minute", length: time.Minute, index: 1, farBeyond: 1.5, tighter: 5, looser: 2, leastRough: 60}
)

const (
	maxPeriods = 2 + algorithm.MaxRules
	// InFlight stands in the place of a period's name for places in flight.
	InFlight = "in flight"
)

// periodsOf takes limits that have no quota.
func periodsOf(limits []weir.Limit) []*period {
	all := []*period{burst, sustained}
	for _, l := range limits {
		if l.Period != burst.length && l.Period != sustained.length {
			all = append(all, &period{name: PeriodName(l), length: l.Period, index: len(all), farBeyond: 3, tighter: 3, looser: 1})
		}
	}
	return all
}

// PeriodName returns what a Result calls the period of a limit, such as "minute" or "15 minutes".
func PeriodName(l weir.Limit) string {
	l.Burst = 0
	_, name, _ := strings.Cut(l.String(), "/")
	return cmp.Or(name, InFlight)
}

func (p *period) limit(count int) weir.Limit {
	if p.length == 0 {
		return weir.Limit{Count: min(count, algorithm.MaxInFlight), Kind: weir.InFlight}
	}
	return weir.Limit{Count: count, Period: p.length}
}

// roundCounts are the numbers that a person would write, rising.
var roundCounts = func() []int {
	counts := []int{1, 2, 3, 4, 5, 6, 8}
	for scale := 1; scale < maxCount/10; scale *= 10 {
		for _, n := range []int{10, 12, 15, 20, 25, 30, 40, 50, 60, 80} {
			counts = append(counts, n*scale)
		}
	}
	return append(counts, maxCount)
}()

// roundUp returns the least round count that is at least n, or the greatest.
func roundUp(n int) int {
	i, _ := slices.BinarySearch(roundCounts, min(n, maxCount))
	return roundCounts[i]
}

// countIn returns the count per p among limits, or 0 if there is none.
func countIn(limits []weir.Limit, p *period) int {
	if i := slices.IndexFunc(limits, p.isOf); i >= 0 {
		return limits[i].Count
	}
	return 0
}

func hasPeriod(limits []weir.Limit, p *period) bool { return slices.ContainsFunc(limits, p.isOf) }

func (p *period) isOf(l weir.Limit) bool { return l.Period == p.length }

func without(limits []weir.Limit, p *period) []weir.Limit {
	return slices.DeleteFunc(slices.Clone(limits), p.isOf)
}

// with returns limits with another count per p.
func with(limits []weir.Limit, p *period, count int) []weir.Limit {
	return byPeriod(append(without(limits, p), p.limit(count)))
}

func byPeriod(limits []weir.Limit) []weir.Limit {
	slices.SortFunc(limits, func(a, b weir.Limit) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Period, b.Period)) })
	return limits
}

func isQuota(l weir.Limit) bool { return l.Kind == weir.Quota }

func join(limits []weir.Limit) string {
	parts := make([]string, len(limits))
	for i, l := range limits {
		parts[i] = l.String()
	}
	return cmp.Or(strings.Join(parts, ";"), unlimited)
}
