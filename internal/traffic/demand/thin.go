package demand

import (
	"cmp"
	"math"
	"slices"
)

// The most that a thinned Span has. A week of hours takes about 100 MB when all are full.
const (
	maxEntries   = 120_000
	maxCallers   = 3000
	maxNameBytes = 300_000
)

const (
	second, minute = 1000, 60_000
	// A spend of more than manyEntries is kept by the slot, and not by the request.
	manyEntries = 1000
	slot        = 100
)

func fits(entries, callers, nameBytes int) bool {
	return entries <= maxEntries && callers <= maxCallers && nameBytes <= maxNameBytes
}

// Thin puts each spend's entries in order, and brings the Span within its bounds. A limit is set
// by the highest peaks, so those go last: first each caller loses all but its fullest
// minute and second, and then the quietest callers are dropped.
func (s *Span) Thin() {
	for _, c := range s.Callers {
		for _, spend := range c.Spends {
			slices.SortFunc(spend.Entries, func(a, b Entry) int { return cmp.Compare(a.At, b.At) })
		}
	}
	if fits(s.entries, len(s.Callers), s.nameBytes) {
		return
	}
	s.rankCallers()
	all := s.Callers
	slices.SortStableFunc(all, func(a, b *Caller) int { return a.rank - b.rank })
	s.Callers, s.entries, s.nameBytes, s.Thinned = nil, 0, 0, true
	clear(s.byHash)
	for _, c := range all {
		if !fits(s.entries, len(s.Callers)+1, s.nameBytes) {
			for _, spend := range c.Spends {
				s.drop(spend.Series, spend.Requests)
			}
			continue
		}
		for i := range c.Spends {
			c.Spends[i].Entries = slices.Clone(s.peaksOf(c.Spends[i].Entries)) // which lets go of the rest
		}
		s.adopt(c)
	}
	s.From -= s.From % slot // as its first entry may have
}

// rankCallers gives each its best position in any series, by its peak in a minute or in a
// second. Every series thus keeps as many of its busiest as any other.
func (s *Span) rankCallers() {
	type contest struct {
		Series
		length int64
	}
	type entrant struct {
		*Caller
		peak int
	}
	contests := map[contest][]entrant{}
	for _, c := range s.Callers {
		c.rank = math.MaxInt32
		for _, spend := range c.Spends {
			for _, in := range []contest{{spend.Series, minute}, {spend.Series, second}} {
				peak, _ := fullest(spend.Entries, in.length)
				contests[in] = append(contests[in], entrant{c, peak})
			}
		}
	}
	for _, entrants := range contests {
		slices.SortStableFunc(entrants, func(a, b entrant) int { return b.peak - a.peak })
		for position, e := range entrants {
			e.rank = min(e.rank, position)
		}
	}
}

// fullest returns the most that entries cost in any length of time, and when that began.
func fullest(entries []Entry, length int64) (peak int, from int64) {
	spent, first := 0, 0
	for _, e := range entries {
		for spent += e.Cost; e.At-entries[first].At >= length; first++ {
			spent -= entries[first].Cost
		}
		if spent > peak {
			peak, from = spent, entries[first].At
		}
	}
	return peak, from
}

// peaksOf leaves the fullest minute and second of some entries, and the minutes at the
// Span's ends, which may be part of a peak in its neighbour.
func (s *Span) peaksOf(entries []Entry) []Entry {
	_, inMinute := fullest(entries, minute)
	_, inSecond := fullest(entries, second)
	entries = slices.DeleteFunc(entries, func(e Entry) bool {
		within := func(from, length int64) bool { return from <= e.At && e.At < from+length }
		return !within(inMinute, minute) && !within(inSecond, second) && !within(s.From, minute) && !within(s.To+1-minute, minute)
	})
	if len(entries) <= manyEntries {
		return entries
	}
	slots := entries[:1]
	for _, e := range entries[1:] {
		if last := &slots[len(slots)-1]; e.At/slot == last.At/slot {
			last.Cost += e.Cost
		} else {
			slots = append(slots, e)
		}
	}
	for i := range slots {
		slots[i].At -= slots[i].At % slot // or a window could take in one slot too many
	}
	return slots
}
