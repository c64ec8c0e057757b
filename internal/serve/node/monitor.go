package node

import (
	"context"
	"strings"
	"time"

	"github.com/weir/weir/internal/periodic"
)

const (
	// A budget is reported once it has lacked a key for this many requests, or
	// for this long, without ever having had one.
	neverAppliedRequests = 10
	neverAppliedAfter    = 5 * time.Second
	// repeatAfter is how often a full memory is logged while that lasts.
	repeatAfter = time.Minute
)

// monitor logs, until ctx ends, what would otherwise weaken the limits unseen.
func (n *Node) monitor(ctx context.Context) {
	var overflows, quotas, backlog growth
	for range periodic.Ticks(ctx, time.Second) {
		s := n.Snapshot()
		for _, b := range s.counters.budgets {
			n.warnIfNeverApplied(b)
		}
		now := s.Limiter.Stats()
		if more := overflows.news(now.Overflowed); more > 0 {
			n.log.Warn("memory is full of callers who are being refused, so a budget's newcomers share one overflow count",
				"decisions", more, "fix", "raise --max-principals")
		}
		if more := backlog.news(now.BacklogLost); more > 0 {
			n.log.Warn("too much was spent while Redis is away to keep it all, so some will not be added", "charges", more)
		}
		if more := quotas.news(now.QuotasForgotten); more > 0 {
			n.log.Warn("memory is full, so the quotas that were least spent have been forgotten, until the ledger restores them", "keys", more, "fix", "raise --max-principals")
		}
	}
}

// A growth follows a count that is logged when it grows.
type growth struct {
	logged   int64
	loggedAt time.Time
}

// news returns how much the count has grown since it was last logged, or 0 if that was only just now.
func (g *growth) news(count int64) int64 {
	more := count - g.logged
	if more == 0 || g.logged > 0 && time.Since(g.loggedAt) < repeatAfter {
		return 0
	}
	g.logged, g.loggedAt = count, time.Now()
	return more
}

func (n *Node) warnIfNeverApplied(b *keyWatch) {
	skipped := b.lackedKey.Load()
	if skipped == 0 || b.hadKey.Load() || b.warned {
		return
	}
	if b.firstSkipSeen.IsZero() {
		b.firstSkipSeen = time.Now()
	}
	b.warned = skipped >= neverAppliedRequests || time.Since(b.firstSkipSeen) >= neverAppliedAfter
	if b.warned {
		n.log.Warn("a budget has never had its key: every request so far lacked a part of it",
			"budget", b.Name, "per", strings.Join(b.Per, ","), "requests", skipped,
			"fix", "check the name of the claim, header or entry, and that no proxy drops it")
	}
}
