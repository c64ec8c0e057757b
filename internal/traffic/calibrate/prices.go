package calibrate

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
)

// conclude writes down the recommendation, and what it, its neighbours and the policy's limit cost.
func (s *subject) conclude() {
	r := s.run
	s.Recommended, s.Changed = s.text(s.limits), !slices.Equal(s.limits, s.had)
	s.Burst = countIn(s.limits, burst)
	s.Sustained = countIn(s.limits, sustained)
	for _, k := range s.busiest {
		s.Busiest = append(s.Busiest, PrincipalPeak{r.caller(k.key), k.requests, k.peak, r.judge.marked(k.key)})
	}
	for _, k := range s.madeUpBy {
		s.MadeUpBy = append(s.MadeUpBy, PrincipalPeak{r.withEvidence(k.key), k.requests, k.peak, r.judge.marked(k.key)})
	}
	for i := range s.outliers {
		s.Outliers = append(s.Outliers, Outlier{Episode: r.describe(&s.outliers[i])})
	}
	s.Most = []CallerRefusals{}
	if s.Requests == 0 {
		return
	}

	s.placeRefusals()
	s.Cost = s.cost(s.limits, nil)
	if s.had != nil {
		s.InForce = new(s.cost(s.had, nil))
	}

	var smallest []weir.Limit
	for _, l := range s.limits {
		p := s.traffic.periodOf(l)
		smallest = append(smallest, p.limit(s.traffic.smallestCount(p)))
	}
	if smallest != nil {
		s.RefusesNothing = join(smallest)
	}
	priced := s.calibrated
	if s.Basis == Pinned {
		priced = s.candidatePeriods()
	}
	for _, p := range priced {
		if hasPeriod(s.limits, p) {
			s.Prices = append(s.Prices, s.prices(p)...)
		}
	}
}

// placeRefusals finds when the recommendation refuses, and what it refuses of those who are set aside.
func (s *subject) placeRefusals() {
	s.asideRefused = map[uint32]int{}
	s.traffic.replay(s.limits, selection{}, func(st *stretch, i int, _ weir.Limit) {
		at := st.times[i]
		s.Timeline.Refused[s.run.steps.index(at)]++
		if s.run.judge.setsAside(st.principal(i), st.key, at) {
			s.asideRefused[st.principal(i)]++
		}
		if o := slices.IndexFunc(s.outliers, func(e episode) bool { return e.key == st.key && e.has(at) }); o >= 0 {
			s.Outliers[o].Refused++
		}
	})
}

// A Cost lists up to mostRefused callers, and has the evidence of the first mostExplained.
const mostRefused, mostExplained = 10_000, 10

// cost replays some limits. The overridden keys get the recommended ones in their place.
func (s *subject) cost(limits []weir.Limit, overridden []uint32) Cost {
	cost := Cost{Most: []CallerRefusals{}}
	most := best[keyRefusals]{most: mostRefused, compare: func(a, b keyRefusals) int {
		return s.run.thenByName(cmp.Or(b.refused-a.refused, b.ordinary-a.ordinary), a.key, b.key)
	}}
	add := func(k keyRefusals) {
		cost.add(k)
		most.add(k)
	}
	s.traffic.replayByKey(limits, selection{keys: allBut(overridden)}, add)
	for _, own := range overridden {
		s.traffic.replayByKey(s.limits, selection{keys: func(key uint32) bool { return key == own }}, add)
	}
	for i, k := range most.items {
		describe := s.run.caller
		if i < mostExplained {
			describe = s.run.withEvidence
		}
		cost.Most = append(cost.Most, CallerRefusals{describe(k.key), k.refused, k.ordinary})
	}
	return cost
}

// prices replays the round counts on either side of the recommended one.
func (s *subject) prices(p *period) []Price {
	// Past this many ordinary refusals a tighter limit is plainly too tight, and slow to replay.
	const plenty = 100_000
	price := func(count int) Price {
		limits := with(s.limits, p, count)
		price := Price{Limit: s.text(limits), Period: p.name, Count: count}
		s.traffic.replayByKey(limits, selection{}, price.add)
		return price
	}
	own := countIn(s.limits, p)
	prices := []Price{{Limit: s.Recommended, Period: p.name, Count: own, Recommended: true, Refusals: s.Refusals}}
	at, isRound := slices.BinarySearch(roundCounts, own)
	for i := at - 1; i >= max(at-p.tighter, 0) && (i == at-1 || prices[0].OrdinaryRefused < plenty); i-- {
		prices = slices.Insert(prices, 0, price(roundCounts[i]))
	}
	if isRound {
		at++
	}
	for _, count := range roundCounts[at:min(at+p.looser, len(roundCounts))] {
		if p.limit(count).Count == count {
			prices = append(prices, price(count))
		}
	}
	return prices
}

// nearQuota is the share of a quota past which a caller is near it.
const nearQuota = 0.8

// measureQuotas adds up what each key asked for in each of the calendar's periods.
func (s *subject) measureQuotas() {
	type keyUse struct {
		key  uint32
		most int64
	}
	for _, l := range s.kept {
		if !isQuota(l) || s.Requests == 0 {
			continue
		}
		var (
			use        = QuotaUse{Limit: l.String()}
			calendar   = algorithm.Rule{Kind: algorithm.Quota, Period: l.Period.Milliseconds(), Zone: s.run.zone}
			fullest    = best[keyUse]{most: 1, compare: func(a, b keyUse) int { return s.run.thenByName(cmp.Compare(b.most, a.most), a.key, b.key) }}
			k          = keyUse{most: -1} // which is less than any key's
			spent, end int64
		)
		endKey := func() {
			fullest.add(k)
			if float64(k.most) > nearQuota*float64(l.Count) {
				use.Near++
			}
			if k.most > int64(l.Count) {
				use.Over++
			}
		}
		s.traffic.each(selection{}, nil, func(st *stretch) {
			if k.most < 0 || k.key != st.key {
				endKey()
				k, end = keyUse{key: st.key}, math.MinInt64
			}
			for i, at := range st.times {
				if at >= end {
					spent, end = 0, calendar.WindowEnd(at)
				}
				spent += int64(st.cost(i))
				k.most = max(k.most, spent)
			}
		})
		endKey()
		use.Fullest, use.Most = s.run.withEvidence(fullest.last().key), fullest.last().most
		use.Share = float64(use.Most) / float64(max(l.Count, 1))
		s.Quotas = append(s.Quotas, use)
	}
}
