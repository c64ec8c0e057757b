package admin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
)

// A callerVerdict answers "why is this caller refused?".
type callerVerdict struct {
	// Tone is bad, caution or good. It is good only for a caller who is known to
	// be counted here, and to have room everywhere.
	Tone, Text string
}

// Verdict is given by the first thing that holds, in the order in which a request meets them.
func (l *lookup) Verdict() callerVerdict {
	winner, cause, usedUp := l.lastingWinner(), l.cause(), l.usedUp()
	wouldRefuse := l.tightest(limitLeft.Exhausted)
	switch {
	case winner.Block:
		return callerVerdict{"bad", "Blocked by the override " + registry.Describe(winner) + "."}
	case cause != nil:
		return callerVerdict{"bad", "Refused by " + cause.describe()}
	case usedUp != nil && l.refusedLately():
		return callerVerdict{"caution", "Last refused " + describeRefusal(l.Refusal) + ". " + describeUsedUp(usedUp)}
	case usedUp != nil:
		return callerVerdict{"bad", describeUsedUp(usedUp)}
	case winner.Exempt && (len(l.Unchecked) == 0 || l.Unchecked[0].Kind != weir.EdgeBudget):
		return callerVerdict{"good", "Exempt by the override " + registry.Describe(winner) + "."}
	case winner.Exempt:
		return callerVerdict{"caution", "Exempt by the override " + registry.Describe(winner) + ". The edge can still refuse its address."}
	case l.unread != nil:
		return callerVerdict{"bad", "Not known: Redis is unavailable, so what is spent cannot be read."}
	case l.refusedLately():
		return callerVerdict{"caution", "No limit is used up at this moment, but the caller was refused " + describeRefusal(l.Refusal) + "."}
	case wouldRefuse != nil && (l.Counted || l.Seen != nil):
		return callerVerdict{"caution", "Let through, but in shadow it would be refused by " + wouldRefuse.describe()}
	case !l.Counted && len(l.Related) > 0:
		return callerVerdict{"caution", "Nothing is counted under this exact name. One of the recent principals with a like name may be the caller."}
	case !l.Counted:
		return callerVerdict{"caution", "Nothing is counted under this exact name: it has spent nothing lately, or its requests are counted under another."}
	case slices.ContainsFunc(l.Limits, func(left limitLeft) bool { return left.Unsure }):
		return callerVerdict{"caution", "Not known: the limits depend on the tier in the caller's credentials."}
	case len(l.Unchecked) > 0:
		return callerVerdict{"caution", "Not refused by any limit that could be checked."}
	}
	return callerVerdict{"good", "Not refused: every limit has room."}
}

func (l *lookup) refusedLately() bool { return l.Refusal != nil && lately(l.Refusal.At) }

// cause returns the limit that refused the caller last, if it would again, or nil.
func (l *lookup) cause() *limitLeft {
	return l.tightest(func(left limitLeft) bool { return left.Refused && left.Refusing() })
}

// usedUp returns a limit of each budget that would refuse the next request, the first to have room first.
// That alone shows no refusal: a caller may have spent a quota exactly, and not asked for more.
func (l *lookup) usedUp() (all []*limitLeft) {
	for _, left := range l.Limits {
		longest := l.tightest(func(other limitLeft) bool { return other.Of == left.Of && other.Refusing() })
		if longest != nil && !slices.Contains(all, longest) {
			all = append(all, longest)
		}
	}
	slices.SortStableFunc(all, func(a, b *limitLeft) int { return cmp.Compare(a.Reset, b.Reset) })
	return all
}

func describeUsedUp(all []*limitLeft) string {
	text := "The next request"
	if only := all[0].only; len(only) > 0 {
		text += " in “" + strings.Join(only, "” or “") + "”"
	}
	text += " would be refused by " + all[0].describe()
	if len(all) == 1 {
		return text
	}
	var others []string
	for _, left := range all[1:] {
		others = append(others, left.Title())
	}
	return text + " Also used up: " + strings.Join(others, ", ") + "."
}

// focus returns the limit that actions start on, or nil. It is of the budget that was asked
// about, or else of the one that refused, or else of one that is used up. l may be nil.
func (l *lookup) focus() *limitLeft {
	if l == nil {
		return nil
	}
	usedUp := l.usedUp()
	for _, isOf := range []func(limitLeft) bool{
		func(left limitLeft) bool { return left.Name() == l.askedBudget },
		func(left limitLeft) bool { return left.Refused && (l.refusedLately() || l.cause() != nil) },
		func(left limitLeft) bool { return usedUp != nil && left.Of == usedUp[0].Of },
		limitLeft.Exhausted,
	} {
		if found := l.tightest(func(left limitLeft) bool { return isOf(left) && !left.Trial }); found != nil {
			return found
		}
	}
	return nil
}

// lastingWinner returns the override that wins. Of several blocks, or several
// exemptions, it is the one that ends last, since the caller has it until then.
func (l *lookup) lastingWinner() (winner weir.Override) {
	for i, listed := range l.Overrides {
		o := listed.Override.Override
		outlasts := !winner.Until.IsZero() && (o.Until.IsZero() || o.Until.After(winner.Until))
		if i == 0 || outlasts && o.Block == winner.Block && o.Exempt == winner.Exempt {
			winner = o
		}
	}
	return winner
}

// tightest returns one of the limits that match, or nil: the one that refuses longest, or else the fullest.
func (l *lookup) tightest(match func(limitLeft) bool) (found *limitLeft) {
	for i, left := range l.Limits {
		if match(left) && (found == nil || left.tightness() > found.tightness()) {
			found = &l.Limits[i]
		}
	}
	return found
}

func (l limitLeft) tightness() float64 {
	if l.Exhausted() {
		return 1 + float64(l.Reset)
	}
	return float64(l.Spent()) / float64(max(l.Capacity, 1))
}

// lately reports whether a refusal is so recent that it is likely the one that is being asked about.
func lately(t time.Time) bool { return time.Since(t) < 5*time.Minute }

var refusers = map[string]string{
	weir.ByEdge.String(): "the edge", weir.ByBlock.String(): "a block", weir.ByPath.String(): "an ambiguous path",
	weir.ByIdentity.String(): "a missing or bad credential",
	weir.ByStore.String():    "a failure of the store", weir.ByKey.String(): "too long a key",
}

// refuser names what refused.
func refuser(r *history.LastRefusal) string {
	if refusers[r.By] == "" && r.Budget != "" {
		if r.Key == (weir.Key{}) {
			return budgetNamed(r.Budget)
		}
		return budgetNamed(r.Budget) + " for " + registry.Readable(r.Key.String())
	}
	return cmp.Or(refusers[r.By], "an error")
}

// describeRefusal names the limit too, since one that has room again no longer stands out from its budget's others.
func describeRefusal(r *history.LastRefusal) string {
	text := when(r.At) + " by " + refuser(r)
	if r.Limit != (weir.Limit{}) {
		text += ", at " + r.Limit.String()
	}
	return text
}

// budgetNamed keeps the commonest name from being read as "refused by default".
func budgetNamed(name string) string { return "the budget “" + name + "”" }
