//go:build unix

package ledger

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv/dbtest"
)

// drawPolicy returns one under which both budgets are metered, and anything else varies.
func drawPolicy(t *rapid.T) weir.Policy {
	mode := rapid.SampledFrom([]weir.Mode{weir.Enforce, weir.Shadow, weir.Off})
	p := weir.Policy{
		Timezone: "America/New_York",
		Categories: map[string]weir.Category{"default": {
			Limit: "9/minute;30/month", Tiers: map[string]string{"pro": "unlimited", "daily": "5/calendar day;1 in flight"}, Mode: mode.Draw(t, "mode"),
		}},
		Budgets: map[string]weir.Budget{"tokens": {
			Per: []string{"value.org"}, Limit: "500/minute", Tiers: map[string]string{"pro": "unlimited"}, Metered: true,
			Settle: &weir.Settle{Reserve: new(40)}, Mode: mode.Draw(t, "mode of tokens"),
		}},
		Routes: []weir.Route{{Match: "/health", Exempt: true}, {Match: "/export", Cost: 4}},
	}
	for _, o := range []weir.Override{
		{Exempt: true}, {Block: true}, {Tier: "pro"}, {MonthStarts: 14},
		{Limits: map[string]string{"default": "unlimited"}}, {Limits: map[string]string{"default": "50/calendar hour", "tokens": "900/month"}},
	} {
		if o.Person = rapid.SampledFrom([]string{"a", "b", "", "", ""}).Draw(t, "overridden"); o.Person != "" {
			p.Overrides = append(p.Overrides, o)
		}
	}
	return p
}

// The model is a map from a budget, a day and a key to what the API has answered.
func TestTheLedgerIsWhatWasServed(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	down := dbtest.Open(t, database.Memory)
	_ = down.Close()
	runs, folder := 0, t.TempDir()
	zone, _ := time.LoadLocation("America/New_York")
	rapid.Check(t, func(rt *rapid.T) {
		runs++
		db := dbtest.Open(t, database.Memory)
		w := &world{t: rt, db: db, folder: filepath.Join(folder, strconv.Itoa(runs)), policy: drawPolicy(rt), now: at("2040-10-31T12:00:00Z")}
		n, served := w.start(), map[string]int64{}
		var running []func()
		finishAll := func() {
			for _, finish := range running {
				finish()
			}
			running = nil
		}
		request := func(rt *rapid.T) {
			r := weir.Request{
				Person: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(rt, "person"), Tier: rapid.SampledFrom([]string{"", "pro", "daily"}).Draw(rt, "tier"),
				Path: rapid.SampledFrom([]string{"/", "/export", "/health"}).Draw(rt, "path"), Method: "GET", Values: weir.NewValues("org", "acme"),
			}
			day := w.now.In(zone).Format(time.DateOnly)
			serve := func(tokens int) {
				if r.Path != "/health" {
					served["default "+day+" person="+r.Person] += map[string]int64{"/": 1, "/export": 4}[r.Path]
					served["tokens "+day+" value.org=acme"] += int64(tokens)
				}
			}
			end, cost := rapid.SampledFrom([]string{"unseen", "served", "unserved", "ticket"}).Draw(rt, "end"), rapid.IntRange(1, 99).Draw(rt, "cost")
			if end == "unseen" {
				if d, _ := n.limiter.Decide(ctx, r); d.Allowed {
					serve(40)
				}
				return
			}
			d, pending, _ := n.limiter.Begin(ctx, r)
			if !d.Allowed {
				return
			}
			if end == "ticket" && r.Path != "/health" {
				ticket, err := pending.Ticket(ctx, "n1")
				w.check(err)
				pending, err = n.limiter.Resume(ticket)
				w.check(err)
			}
			running = append(running, func() {
				pending.SetCost(cost)
				if end == "unserved" {
					w.check(pending.FinishUnserved(ctx, 502))
					return
				}
				w.check(pending.Finish(ctx, 200))
				serve(cost)
			})
		}
		rt.Repeat(map[string]func(*rapid.T){
			"request": request, "another": request, "a third": request, "a fourth": request,
			"finish": func(*rapid.T) { finishAll() },
			"wait": func(rt *rapid.T) {
				wait := rapid.SampledFrom([]time.Duration{time.Second, time.Minute, 9 * time.Hour, 50 * time.Hour}).Draw(rt, "wait")
				if wait > time.Minute {
					finishAll() // a ticket would lapse
				}
				w.now = w.now.Add(wait)
			},
			"reload": func(rt *rapid.T) { w.policy = drawPolicy(rt); w.check(n.limiter.SetPolicy(w.policy)) },
			"reset":  func(*rapid.T) { n.reset("a") },
			"add":    func(*rapid.T) { n.restore() },
			"restart": func(rt *rapid.T) {
				finishAll()
				switch rapid.IntRange(0, 2).Draw(rt, "how") {
				case 0:
					n.crash()
				case 1:
					w.check(n.learnID(ctx))
					n.DB = down
					fallthrough
				default:
					w.check(n.Close())
				}
				n = w.start()
			},
		})
		finishAll()
		got := map[string]int64{}
		for _, budget := range []string{"default", "tokens"} {
			for _, total := range n.all(budget, dates("2040-10-01", "2041-10-01"), ByDay) {
				got[fmt.Sprint(budget, " ", total.Day, " ", total.Key)] = total.Used
			}
		}
		if !maps.Equal(got, served) {
			rt.Fatalf("the ledger has\n%v, and the API served\n%v", got, served)
		}
		w.check(n.Close())
	})
}
