//go:build unix

package history

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv/dbtest"
)

func (n *node) call(id weir.Identity) {
	must(n.limiter.Decide(n.Context(), weir.Request{Application: id.Application, Person: id.Person, Tier: id.Tier, Values: id.Values, Address: address.Address}))
}

func (n *node) find(text string) string {
	found, err := n.Callers(n.Context(), text, nil, 1, 10)
	var people []string
	for _, c := range must(found, err).Items {
		people = append(people, c.Principal.Person)
	}
	return strings.Join(people, " ")
}

func recentCallers(t *testing.T, name string) {
	n, other := newNode(t, name, policy(weir.Enforce, "1/minute")), newNode(t, name, policy(weir.Enforce, "1/minute"))
	now, zoe := time.Now().UTC().Truncate(time.Second), weir.Identity{Application: "maps", Person: "Zoë", Tier: "pro", Values: weir.NewValues("org", "acme")}
	n.call(zoe)
	n.call(zoe)
	n.write(now.Add(-time.Minute))
	// A later request that another node lets through does not erase the refusal.
	other.call(zoe)
	other.call(weir.Identity{Application: "maps", Person: "100%\x00\xff"})
	other.write(now)

	who := weir.Principal{Application: "maps", Person: "Zoë"}
	n.equal("caller", must(n.Caller(t.Context(), who)), &Caller{
		Principal: who, Details: Details{address.Address, zoe.Values, "pro"}, Seen: now,
		Refusal: &LastRefusal{
			At: now.Add(-time.Minute), By: weir.ByLimit.String(), Budget: "default", Limit: weir.Limit{Count: 1, Period: time.Minute},
			Cost: 1, Details: Details{address.Address, zoe.Values, "pro"},
		},
	})
	const both = "Zoë 100%\x00\xff"
	for text, want := range map[string]string{
		"": both, " ZOE ": "Zoë", "maps / zoe": "Zoë", "org=acme": "Zoë", `person="Zoë" value.org="acme"`: "Zoë", "0.113.": both, "%": "100%\x00\xff", "_": "", "zoe other": "",
	} {
		n.equal("search for "+text, n.find(text), want)
	}
}

func callersAreBounded(t *testing.T, name string) {
	n := newNode(t, name, policy(weir.Enforce, "1/minute"))
	count := func() int { return int(dbtest.Int(t, n.db, `SELECT COUNT(*) FROM weir_callers`)) }
	for i := range 2 * callersPerWrite {
		n.call(weir.Identity{Person: fmt.Sprint("u", i)})
	}
	// A crowd that is let through leaves room for someone who is refused.
	for range 2 {
		n.call(weir.Identity{Person: "refused"})
	}
	n.write(time.Now())
	n.equal("noted", []any{count(), n.find("refused")}, []any{callersPerWrite + 1, "refused"})
	for after, want := range []int{callersPerWrite + 1, 1, 0} {
		n.equal("trimming", n.trimCallers(t.Context(), time.Now().Add(time.Duration(after)*4*day)), nil)
		n.equal("kept", count(), want)
	}
}

func onlyTheLatestCallersAreKept(t *testing.T, name string) {
	n, now := newNode(t, name, policy(weir.Enforce, "1/minute")), time.Now()
	// One more than the cap, of which caller 0 would be dropped first.
	n.equal("filling", n.db.Write(t.Context(), func(ctx context.Context, tx *database.Tx) error {
		return tx.Exec(ctx, fmt.Sprintf(`WITH RECURSIVE numbers (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM numbers WHERE i < %d)
			INSERT INTO weir_callers (principal, search, request, seen_at, refusal, refused_at, keep_to)
			SELECT 'person=' || i, '', '', 0, '', 0, %d + i FROM numbers`, maxCallers, now.Add(time.Hour).UnixMilli()))
	}), nil)
	n.equal("trimming", n.trimCallers(t.Context(), now), nil)
	n.equal("kept", int(dbtest.Int(t, n.db, `SELECT COUNT(*) FROM weir_callers`)), maxCallers)
	n.equal("the oldest is gone", must(n.Caller(t.Context(), weir.Principal{Person: "0"})) == nil, true)
}

func mostRefusedInAPeriod(t *testing.T, name string) {
	n, now := newNode(t, name, policy(weir.Enforce, "0/minute")), time.Now()
	for _, ago := range []time.Duration{10 * day, 27 * time.Hour, 22 * time.Hour, 65 * time.Minute, 50 * time.Minute, 0} {
		n.send("u1", 1)
		n.write(now.Add(-ago))
	}
	for span, want := range map[time.Duration]int64{time.Hour: 2, day: 4, 7 * day: 5, 30 * day: 6} {
		period := Listed(span)
		n.equal(span.String(), must(n.Refused(t.Context(), period, 1, 1)).Items[0].Requests, want)
		n.equal("the total of "+span.String(), must(n.Traffic(t.Context(), period))["default"].Total.Refused, want)
	}
}
