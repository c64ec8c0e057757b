package weir_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
)

func (g rig) begin(r weir.Request) (weir.Decision, *weir.Pending) {
	d, p, err := g.Begin(g.t.Context(), r)
	return g.must(d, err), p
}

func (g rig) finish(p *weir.Pending, status int) {
	g.must(weir.Decision{}, p.Finish(g.t.Context(), status))
}

// left lists what remains of each of u1's limits.
func (g rig) left() string {
	all, err := g.UsageOf(g.t.Context(), u1)
	g.must(weir.Decision{}, err)
	var words []string
	for _, u := range all {
		words = append(words, strconv.Itoa(u.Remaining))
	}
	return strings.Join(words, " ")
}

func settled(limit string, s weir.Settle) weir.Policy {
	return withBudgets("unlimited", budgets{"b": {Limit: limit, Settle: &s}})
}

func TestQuotaTurnsWithTheCalendar(t *testing.T) {
	for _, c := range []struct{ zone, limit, spent, turns string }{
		{"Europe/Berlin", "2/month", "2026-02-28T22:59:30Z", "2026-02-28T23:00:00Z"},
		{"Europe/Berlin", "2/month", "2026-03-01T00:00:00Z", "2026-03-31T22:00:00Z"},
		{"", "2/month", "2028-02-28T12:00:00Z", "2028-03-01T00:00:00Z"},
		{"America/New_York", "2/calendar day", "2026-11-01T04:00:00Z", "2026-11-02T05:00:00Z"},
		{"Asia/Kolkata", "2/calendar hour", "2026-06-01T10:00:00Z", "2026-06-01T10:30:00Z"},
		{"UTC", "2/calendar week", "2026-12-27T10:00:00Z", "2026-12-28T00:00:00Z"},
		{"Pacific/Auckland", "2/year", "2026-01-01T00:00:00Z", "2026-12-31T11:00:00Z"},
	} {
		eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
			p := limitOf(a, "9/second;"+c.limit)
			p.Timezone = c.zone
			g := rigOf(t, p)
			spent, _ := time.Parse(time.RFC3339, c.spent)
			turns, _ := time.Parse(time.RFC3339, c.turns)
			g.clock.Store(spent.UnixMilli())
			expect(t, c.limit+" at first", g.send(u1, 3), 2)
			expect(t, c.limit+" waits", g.decide(u1).RetryAfter, turns.Sub(spent))
			g.clock.Store(turns.UnixMilli() - 1)
			expect(t, c.limit+" just before", g.send(u1, 1), 0)
			g.clock.Add(1)
			expect(t, c.limit+" once it has turned", g.send(u1, 3), 2)
		})
	}
}

func TestQuotasAreForgottenLastAndCounted(t *testing.T) {
	g := newRig(t, weir.Options{MaxPrincipals: 16, Policy: weir.Policy{Categories: categories{"default": {Limit: "1000/month"}, "other": {Limit: "3/hour"}}}})
	g.send(u1, 1)
	g.send(weir.Request{Person: "u2"}, 1)
	for i := range 200 {
		g.send(weir.Request{Person: strconv.Itoa(i), Category: "other"}, 2)
	}
	expect(t, "quotas forgotten for a flood of others", g.Stats().QuotasForgotten, 0)
	for i := range 200 {
		g.send(weir.Request{Person: strconv.Itoa(i)}, 1)
	}
	expect(t, "some are counted after a flood of quotas", g.Stats().QuotasForgotten > 100, true)
}

func TestPlacesInFlight(t *testing.T) {
	p := limitOf(weir.FixedWindow, "60/minute;2 in flight")
	p.Headers = []weir.HeaderSet{weir.XRateLimit, weir.IETFDraft10}
	g := rigOf(t, p)
	d, first := g.begin(weir.Request{Person: "u1", Cost: 5})
	expect(t, "the limit shown", fmt.Sprint(d.Limit, d.Remaining), "60/minute 55")
	_, second := g.begin(u1)
	d, none := g.begin(u1)
	h := http.Header{}
	d.SetHeaders(h)
	expect(t, "the third", fmt.Sprint(d.Status(), none == nil, h["Retry-After"], h["X-Ratelimit-Limit"], h["X-Ratelimit-Remaining"], h["Ratelimit-Policy"]),
		`429 true [1] [2] [0] ["default-60s";q=60;w=60, "default-in-flight";q=2;qu="concurrent-requests"]`)
	expect(t, "plain Decide", g.send(u1, 1), 1)
	expect(t, "left", g.left(), "53 0")

	g.set(limitOf(weir.FixedWindow, "60/minute;3 in flight"))
	g.finish(first, 0)
	g.finish(first, 0)
	g.at(3600)
	expect(t, "left after a reload, two finishes of one and an hour", g.left(), "60 2")
	g.finish(second, 500)
	expect(t, "left at last", g.left(), "60 3")
}

func TestPlaceOnTheSharedKeyIsGivenBack(t *testing.T) {
	g := newRig(t, weir.Options{Limit: "1 in flight", MaxPrincipals: 1})
	g.begin(u1)
	for i := range 3 {
		d, p := g.begin(weir.Request{Person: strconv.Itoa(i)})
		expect(t, "a newcomer is allowed", d.Allowed, true)
		g.finish(p, 200)
	}
	expect(t, "decisions on the shared key", g.Stats().Overflowed, 3)
}

func TestFinalCost(t *testing.T) {
	const none = math.MinInt
	reserve, logins := weir.Settle{Reserve: new(100)}, weir.Settle{KeepOn: []int{401}}
	for _, c := range []struct {
		settle             weir.Settle
		status, cost, left int
	}{
		{reserve, 200, 900, 100}, {reserve, 200, 30, 970}, {reserve, 200, 0, 1000}, {reserve, 200, 5000, 0}, {reserve, 500, 30, 970}, {reserve, 0, 30, 970},
		{reserve, 200, none, 900}, {reserve, 0, none, 900}, {reserve, 399, none, 900}, {reserve, 400, none, 1000},
		{reserve, 200, -5, 900}, {reserve, 500, -5, 900}, {reserve, 200, math.MaxInt, 900},
		{logins, 401, none, 999}, {logins, 200, none, 1000}, {logins, 500, none, 1000}, {logins, 0, none, 999}, {logins, 200, 7, 1000}, {logins, 401, 7, 993},
		{weir.Settle{Reserve: new(0)}, 200, none, 1000}, {weir.Settle{Reserve: new(0)}, 200, 7, 993},
	} {
		eachAlgorithm(t, func(t *testing.T, a weir.Algorithm) {
			policy := settled("1000/hour;1000/month", c.settle)
			policy.Algorithm = a
			g := rigOf(t, policy)
			d, p := g.begin(u1)
			if c.cost != none {
				p.SetCost(c.cost)
			}
			g.finish(p, c.status)
			expect(t, fmt.Sprintf("%+v", c), g.left(), fmt.Sprint(c.left, c.left))
			expect(t, "a settled budget's limit is shown", d.Limit, weir.Limit{})
		})
	}
}

func TestDebtIsWaitedFor(t *testing.T) {
	policy := settled("1000/hour", weir.Settle{Reserve: new(0)})
	policy.Algorithm = weir.TokenBucket
	g := rigOf(t, policy)
	_, p := g.begin(u1)
	p.SetCost(2999)
	g.finish(p, 200)
	d, _ := g.begin(u1)
	expect(t, "the refusal", fmt.Sprint(d.Allowed, " ", d.Budget, " ", d.RetryAfter), "false b 2h0m0s")
}

func TestRefundGoesOnlyToTheWindowThatWasCharged(t *testing.T) {
	var totals []string
	g := newRig(t, weir.Options{Policy: settled("1000/calendar hour", weir.Settle{Reserve: new(100)}), OnFinish: func(r *weir.Record) {
		totals = append(totals, fmt.Sprint(r.Budgets[1].Key, " ", r.Time.Format("15:04 "), r.Budgets[1].Cost))
	}})
	g.clock.Store(time.Date(2026, 1, 1, 8, 59, 59, 0, time.UTC).UnixMilli())
	_, early := g.begin(u1)
	g.clock.Add(1000)
	_, late := g.begin(u1)
	g.finish(early, 500)
	g.finish(late, 200)
	expect(t, "left", g.left(), "900")
	expect(t, "totals", strings.Join(totals, ", "), "person=u1 08:59 0, person=u1 09:00 100")
}

func TestCostSkipsABudgetOfStatuses(t *testing.T) {
	g := rigOf(t, withBudgets("unlimited", budgets{
		"failures": {Limit: "5/hour", Settle: &weir.Settle{KeepOn: []int{401}}}, "tokens": {Limit: "1000/hour", Settle: &weir.Settle{}},
	}))
	_, p := g.begin(u1)
	p.SetCost(300)
	g.finish(p, 401)
	g.must(g.AddCost(t.Context(), weir.Request{Person: "u1", Cost: 200}))
	expect(t, "left", g.left(), "4 500")
}

func TestTickets(t *testing.T) {
	var lines bytes.Buffer
	log := weir.NewDecisionLog(&lines, weir.DecisionLogOptions{})
	g := newRig(t, weir.Options{Policy: settled("1000/month;9 in flight", weir.Settle{Reserve: new(100)}), OnFinish: log.Add})
	issue := func() string {
		d, p := g.begin(u1)
		ticket, err := p.Ticket(t.Context(), "")
		g.must(d, errors.Join(err, p.Finish(t.Context(), 500)))
		return ticket
	}
	finish := func(ticket string, cost int) error {
		p, err := g.Resume(ticket)
		p.SetCost(cost)
		return cmp.Or(err, p.Finish(t.Context(), 200))
	}
	lapsing := issue()
	g.at(300)
	ticket := issue()
	expect(t, "left with two out", g.left(), "800 7")
	g.set(settled("2000/month;9 in flight", weir.Settle{Reserve: new(1)}))
	g.at(600)
	expect(t, "the first finish", finish(ticket, 30), nil)
	expect(t, "one that is sent again", finish(ticket, 30), nil)
	expect(t, "one with another cost", finish(ticket, 500), weir.ErrTicketGone)
	expect(t, "one after it has lapsed", finish(lapsing, 0), weir.ErrTicketGone)
	expect(t, "left", g.left(), "1870 9")

	g.must(weir.Decision{}, log.Close())
	expect(t, "lines", strings.Count(lines.String(), "\n"), 1)
	expect(t, "the finished one's end", strings.Contains(lines.String(), `"begun":true,"status":200,"duration_ms":300000,"settled":{"b":30}`), true)
	for _, bad := range []string{"", "e30", ticket[:len(ticket)/2], "!"} {
		_, err := g.Resume(bad)
		expect(t, "the error for "+bad, fmt.Sprint(err), "weir: that is not a ticket")
	}
}

// Nothing but a ticket as it was issued changes a budget.
func FuzzTicket(f *testing.F) {
	policy := withBudgets("9 in flight", budgets{"b": {Per: per("principal", "address"), Limit: "1000/month", Settle: &weir.Settle{}}})
	other, _ := weir.New(weir.Options{Policy: policy})
	r := fromAddress
	r.Person, r.Cost = "u1", 7
	_, p, _ := other.Begin(context.Background(), r)
	ticket, _ := p.Ticket(context.Background(), "")
	f.Add(ticket)
	f.Fuzz(func(t *testing.T, ticket string) {
		g := rigOf(t, policy)
		g.begin(r)
		p, _ := g.Resume(ticket)
		g.finish(p, 500)
		all, _ := g.UsageOf(t.Context(), r)
		expect(t, "left", fmt.Sprint(all[0].Remaining, all[1].Remaining), "8 993")
	})
}

func ExampleLimiter_Begin() {
	limiter, err := weir.New(weir.Options{Limit: "2 in flight", Policy: weir.Policy{
		Budgets: map[string]weir.Budget{"rows": {Limit: "1000/hour", Settle: &weir.Settle{Reserve: new(100)}}},
	}})
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	export := func(rows int) bool {
		d, pending, _ := limiter.Begin(ctx, weir.Request{Person: "u1"})
		defer pending.Finish(ctx, 0) //nolint:errcheck // only a shared store can fail
		if d.Allowed {
			pending.SetCost(rows)
		}
		return d.Allowed
	}
	fmt.Println(export(900), export(900), export(900))
	// Output: true true false
}

func TestTicketsTakeNoRoomFromCallers(t *testing.T) {
	g := newRig(t, weir.Options{Limit: "200 in flight", MaxPrincipals: 100})
	var tickets []string
	for range 150 {
		_, p := g.begin(u1)
		ticket, err := p.Ticket(t.Context(), "")
		g.must(weir.Decision{}, err)
		tickets = append(tickets, ticket)
	}
	expect(t, "left with all out", g.left(), "50")
	for _, ticket := range tickets {
		p, err := g.Resume(ticket)
		g.must(weir.Decision{}, errors.Join(err, p.Finish(t.Context(), 200)))
	}
	expect(t, "left", g.left(), "200")
	expect(t, "decisions on the shared key", g.Stats().Overflowed, 0)
}

func TestIdenticalRequestsHaveIdenticalLines(t *testing.T) {
	var lines []string
	g := newRig(t, weir.Options{
		Policy: weir.Policy{Categories: categories{"default": {Limit: "100/hour", Tiers: map[string]string{"pro": "100/hour;5 in flight"}}}},
		OnFinish: func(r *weir.Record) {
			line := r.LogLine()
			lines = append(lines, fmt.Sprint(line.Begun, " ", line.Outcome))
		},
	})
	for range 3 {
		g.begin(u1)
	}
	expect(t, "lines", strings.Join(lines, ", "), "true allowed, true allowed, true allowed")
}

func TestSomeLimitHoldsPreflightsBack(t *testing.T) {
	for _, c := range []struct {
		edge, category weir.Mode
		hasAddress     bool
		want           string
	}{
		{weir.Enforce, weir.Enforce, true, "map[allowed:10 refused:90]"},
		{weir.Shadow, weir.Enforce, true, "map[allowed:1 refused:99]"},
		{weir.Enforce, weir.Enforce, false, "map[allowed:1 refused:99]"},
		{weir.Shadow, weir.Shadow, true, "map[allowed:10 would_refuse:90]"}, // as it will be once both are enforced
	} {
		g := newRig(t, weir.Options{Limit: "1/hour", Policy: weir.Policy{Mode: c.category, Edge: weir.Edge{Limit: "10/hour", Mode: c.edge}}})
		r, outcomes := weir.Request{Method: "OPTIONS", Preflight: true}, map[string]int{}
		if c.hasAddress {
			r.Address = fromAddress.Address
		}
		for range 100 {
			outcomes[g.decide(r).Outcome.String()]++
		}
		expect(t, fmt.Sprint(c), fmt.Sprint(outcomes), c.want)
	}
}
