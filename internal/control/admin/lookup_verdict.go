package admin

import (
	"cmp"
	"slices"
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
	winner := l.lastingWinner()
	refusing, wouldRefuse := l.longestWait(limitLeft.Refusing), l.longestWait(limitLeft.Exhausted)
	switch {
	case winner.Block:
		return callerVerdict{"bad", "Blocked by the override " + registry.Describe(winner) + "."}
	case refusing != nil:
		return callerVerdict{"bad", "Refused by " + refusing.describe()}
	case winner.Exempt && len(l.Unchecked) == 0 || winner.Exempt && l.Unchecked[0].Kind != weir.EdgeBudget:
		return callerVerdict{"good", "Exempt by the override " + registry.Describe(winner) + "."}
	case winner.Exempt:
		return callerVerdict{"caution", "Exempt by the override " + registry.Describe(winner) + ". The edge can still refuse its address."}
	case l.unread != nil:
		return callerVerdict{"bad", "Not known: Redis is unavailable, so what is spent cannot be read."}
	case l.Refusal != nil && lately(l.Refusal.At):
		return callerVerdict{"caution", "No limit is used up at this moment, but the caller was refused " + when(l.Refusal.At) + " by " + refuser(l.Refusal) + "."}
	case !l.Counted && len(l.Related) > 0:
		return callerVerdict{"caution", "Nothing is counted under this exact name. One of the recent principals with a like name may be the caller."}
	case !l.Counted:
		return callerVerdict{"caution", "Nothing is counted under this exact name: it has spent nothing lately, or its requests are counted under another."}
	case slices.ContainsFunc(l.Limits, func(left limitLeft) bool { return left.Unsure }):
		return callerVerdict{"caution", "Not known: the limits depend on the tier in the caller's credentials."}
	case wouldRefuse != nil:
		return callerVerdict{"caution", "Let through, but in shadow it would be refused by " + wouldRefuse.describe()}
	case len(l.Unchecked) > 0:
		return callerVerdict{"caution", "Not refused by any limit that could be checked."}
	}
	return callerVerdict{"good", "Not refused: every limit has room."}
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

// longestWait returns the limit that is the last to have room, of those that match, or nil.
func (l *lookup) longestWait(match func(limitLeft) bool) (longest *limitLeft) {
	for i, left := range l.Limits {
		if match(left) && (longest == nil || left.Reset > longest.Reset) {
			longest = &l.Limits[i]
		}
	}
	return longest
}

// Title names the limit's budget.
func (l limitLeft) Title() string {
	if l.Of.Kind == weir.EdgeBudget {
		return "the edge"
	}
	return l.Name()
}

func (l limitLeft) describe() string {
	text := l.Title()
	if l.Of.Kind != weir.EdgeBudget {
		text = budgetNamed(text)
	}
	text += ", at " + l.Limit
	if l.Key != "" {
		text += " for " + registry.Readable(l.Key)
	}
	if l.Capacity == 0 {
		return text + ". Waiting will not help."
	}
	return text + ". It has room again " + l.Resets() + "."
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
		return budgetNamed(r.Budget)
	}
	return cmp.Or(refusers[r.By], "an error")
}

// budgetNamed keeps the commonest name from being read as "refused by default".
func budgetNamed(name string) string { return "the budget “" + name + "”" }
