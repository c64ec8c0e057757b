//go:build unix

package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir"
)

// The key that is nearest its quota has used least, and is read last.
func ranksEveryKey(t *testing.T, w *world) {
	w.policy.Overrides = []weir.Override{{Person: "z", Limits: map[string]string{"default": "1/month"}}}
	n := w.start()
	for i := range maxRanked {
		n.Record(&weir.Record{Time: time.Now().UTC(), Ledger: []weir.LedgerEntry{{Budget: "default", Key: weir.Key{Person: fmt.Sprint("u", i)}, Cost: 2}}})
	}
	n.spend("z", 1)
	w.check(n.Flush(ctx))
	r, err := n.Rank(ctx, Question{Budget: "default", Span: thisMonth()})
	w.check(err)
	if r.Keys != maxRanked+1 || r.Used != 2*maxRanked+1 || len(r.Top) != maxRanked || !r.Large || r.Top[0].Key != "person=z" {
		t.Errorf("%d keys have used %d, and the first of %d is %+v", r.Keys, r.Used, len(r.Top), r.Top[0])
	}
}

func TestSpansBesideOneAnother(t *testing.T) {
	for _, c := range [][2]Span{
		{period("2026-12"), period("2027-01")}, {period("2026"), period("2027")}, {period("2026-W53"), period("2027-W01")},
		{period("2028-02-28"), period("2028-02-29")}, {period("2026-12-31T23"), period("2027-01-01T00")},
		{dates("2026-12-25", "2026-12-27"), dates("2026-12-28", "2026-12-30")},
	} {
		if after, before := c[0].Beside(1, time.UTC), c[1].Beside(-1, time.UTC); after != c[1] || before != c[0] {
			t.Errorf("%v is after %v, and %v before %v", after, c[0], before, c[1])
		}
	}
}
