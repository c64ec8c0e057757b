package node

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/algorithm"
)

// A quota is what a count is kept under, beside its key. A change of its size keeps the count.
type quota struct {
	budget string
	period time.Duration
}

var periodNames = map[int64]string{algorithm.Hour: "hour", algorithm.Day: "day", algorithm.Week: "week", algorithm.Month: "month", algorithm.Year: "year"}

// endsAt returns the end of the period that t is in.
func (q quota) endsAt(t time.Time, zone *time.Location) time.Time {
	rule := algorithm.Rule{Period: q.period.Milliseconds(), Zone: zone}
	return time.UnixMilli(rule.WindowEnd(t.UnixMilli())).In(zone)
}

// quotas returns those that s counts for any tier or override.
func (s *Snapshot) quotas() map[quota]bool {
	all := map[quota]bool{}
	for _, b := range s.Limiter.Budgets() {
		for _, period := range b.QuotaPeriods {
			if b.Mode != weir.Off {
				all[quota{b.Name, period}] = true
			}
		}
	}
	return all
}

// logQuotaChanges says what a reload does to the period that is open, for each quota
// that does not simply go on. old is nil for the first policy.
func (n *Node) logQuotaChanges(old, next *Snapshot) {
	if old == nil {
		return
	}
	now := time.UnixMilli(n.stores.Now())
	before, after := old.quotas(), next.quotas()
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, q := range slices.SortedFunc(maps.Keys(all), func(a, b quota) int { return cmp.Or(cmp.Compare(a.budget, b.budget), cmp.Compare(a.period, b.period)) }) {
		log := n.log.With("budget", q.budget, "period", periodNames[q.period.Milliseconds()])
		oldEnd, newEnd := q.endsAt(now, old.File.Zone()), q.endsAt(now, next.File.Zone())
		if !after[q] {
			log.Warn("a quota is gone: what was spent of it in this period no longer limits anyone, and does not move to another name or period",
				"period_ends", oldEnd, "fix", "if that was not meant, put it back before the period ends, and what was spent counts again")
			continue
		}
		if !before[q] {
			log.Warn("a quota is new: it starts this period with only what has been spent under this name", "period_ends", newEnd)
			continue
		}
		if change, whom := keyChange(old, next, q.budget); change != "" {
			log.Warn("a quota starts this period afresh for "+whom+", because its "+change+" has changed",
				"period_ends", newEnd, "fix", "if that was not meant, change it back before the period ends, and what was spent counts again")
		}
		if !oldEnd.Equal(newEnd) {
			// A count keeps the end that it was begun with.
			log.Warn("the timezone has changed: callers who have spent some of this period's quota keep that until old_end, and then start again from what a ledger has, until next_end; for the rest this period lasts until new_end",
				"timezone", next.File.Zone().String(), "old_end", oldEnd, "next_end", q.endsAt(oldEnd, next.File.Zone()), "new_end", newEnd)
		} else if old.File.Zone().String() != next.File.Zone().String() {
			log.Info("the timezone has changed, but this period of the quota ends when it would have, and keeps what was spent", "period_ends", newEnd)
		}
	}
}

// keyChange names the field of the policy that gives a budget's callers other keys than they had, or is empty.
func keyChange(old, next *Snapshot, budget string) (field, whom string) {
	per := next.File.Budget(budget).Per
	switch {
	case !slices.Equal(slices.Sorted(slices.Values(old.File.Budget(budget).Per)), slices.Sorted(slices.Values(per))):
		return "per", "every caller"
	case !containsAll(sourcesOf(next.File, per), sourcesOf(old.File, per)):
		return "identity", "the callers who now have another name"
	case old.Limiter.Policy().IPv6Prefix != next.Limiter.Policy().IPv6Prefix && (slices.Contains(per, "principal") || slices.Contains(per, "address")):
		return "ipv6_prefix", "the callers who are counted by an IPv6 address"
	}
	return "", ""
}

// partSources are where one identity source finds the parts of a budget's key.
type partSources struct {
	application, person, values string
	apiKey                      bool
}

// sourcesOf returns where each source that gives any of these parts finds them.
func sourcesOf(file *config.File, per []string) (all []partSources) {
	for _, source := range file.Identity {
		var found partSources
		names := source.Names()
		for _, part := range slices.Sorted(slices.Values(per)) {
			if part == "principal" || part == "application" {
				found.application = names.Application
				found.apiKey = source.APIKey != nil
			}
			if part == "principal" || part == "person" {
				found.person = names.Person
			}
			if name, isValue := strings.CutPrefix(part, "value."); isValue {
				found.values += names.Values.Get(name)
			}
		}
		if found != (partSources{}) {
			all = append(all, found)
		}
	}
	return all
}

func containsAll(set, wanted []partSources) bool {
	return !slices.ContainsFunc(wanted, func(w partSources) bool { return !slices.Contains(set, w) })
}
