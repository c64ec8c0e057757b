package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
)

// A standing is what a key has been served in the open period of one of its quotas.
type standing struct {
	weir.KeyQuota
	key weir.Key
	sum sum
}

// now returns the store's time, in the policy's zone.
func (l *Ledger) now() time.Time {
	return time.UnixMilli(l.node.Stores().Now()).In(l.node.Limiter().Zone())
}

// widestSpan returns one that has the open period of every quota with these units, which are the longest first.
func widestSpan(limiter *weir.Limiter, units []time.Duration, now time.Time) Span {
	widest := PeriodAt(units[0], now)
	since, until := widest.Dates()
	start := since
	for _, unit := range units {
		if first, _ := PeriodAt(unit, now).Dates(); first.Before(start) {
			start = first // a week can start in the month before
		}
		if unit == month && hasMonthStarts(limiter) && now.AddDate(0, 0, -32).Before(start) {
			start = now.AddDate(0, 0, -32)
		}
	}
	if start.Equal(since) {
		return widest
	}
	return Dates(start, until)
}

const month = 30 * 24 * time.Hour

func hasMonthStarts(limiter *weir.Limiter) bool {
	return slices.ContainsFunc(limiter.Policy().Overrides, func(o weir.Override) bool { return o.MonthStarts != 0 })
}

// standings returns one for each quota that some keys of a budget are under now, or only for those of a unit
// if that is not 0. Their sums serve where they are over a quota's period, and the rest are looked up.
func (l *Ledger) standings(ctx context.Context, limiter *weir.Limiter, sums []sum, now time.Time, unit time.Duration) (all []standing, err error) {
	spans, wanted := map[int64]Span{}, map[Span]map[string]standing{}
	for _, s := range sums {
		key, latest := readKey(s.key, s.caller)
		for _, quota := range limiter.Quotas(s.budget, key, latest) {
			if unit != 0 && quota.Limit.Period != unit {
				continue
			}
			period := quota.Floor.Budget.Rules[0].Period
			span, ok := spans[period]
			if !ok {
				span = PeriodAt(time.Duration(period)*time.Millisecond, now)
				spans[period], wanted[span] = span, map[string]standing{}
			}
			if span == s.span {
				all = append(all, standing{quota, key, s})
			} else {
				wanted[span][s.key] = standing{KeyQuota: quota, key: key}
			}
		}
	}
	for span, byKey := range wanted {
		if len(byKey) == 0 {
			continue
		}
		found, err := l.sums(ctx, selection{budget: sums[0].budget, span: span, keys: slices.Collect(maps.Keys(byKey))})
		if err != nil {
			return nil, err
		}
		for _, s := range found {
			all = append(all, standing{byKey[s.key].KeyQuota, byKey[s.key].key, s})
		}
	}
	return all, nil
}
