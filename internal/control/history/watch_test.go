//go:build unix

package history

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir"
)

func changedLimits(t *testing.T, name string) {
	n := newNode(t, name, policy(weir.Shadow, "2/minute;9/hour"))
	n.send("u1", 3)
	n.Collect(yesterday)
	n.load(policy(weir.Shadow, "9 per hour, 2/60s"))
	n.send("u2", 4)
	later := yesterday.Add(5 * time.Hour)
	n.write(later)
	r := n.review(0)
	n.equal("respelt", []any{r.First, r.Last, r.Timeline.Total}, []any{yesterday, later, Counts{Allowed: 4, WouldRefuse: 3}})
	n.equal("its figures", []int64{r.Hours, r.Requests, r.WouldRefuse, r.Principals}, []int64{2, 7, 3, 2})

	// A request that was under way during the reload counts under the old limits.
	old := *n
	n.load(policy(weir.Shadow, "1/minute;9/hour"))
	old.send("u2", 1)
	n.write(later)
	r = n.review(0)
	n.equal("changed", r, Review{Watch: r.Watch, Most: []Refusal{}})
	n.equal("old", old.review(0).WouldRefuse, int64(4))

	for range 100 {
		n.Collect(later)
	}
	n.send("u3", 2)
	n.write(later)
	n.equal("afresh", n.review(0).Most, []Refusal{refusal("u3", 1, later)})
	n.equal("series in memory", len(n.series), len(n.current))
}

func TestWhateverChangesRefusalsChangesTheKey(t *testing.T) {
	seen := map[key]weir.Policy{}
	category := func(name string, c weir.Category) weir.Policy {
		return weir.Policy{Categories: map[string]weir.Category{name: c}}
	}
	budget := func(per string) weir.Policy {
		return weir.Policy{Budgets: map[string]weir.Budget{"a": {Limit: "1/minute", Per: []string{per}}}}
	}
	for _, p := range []weir.Policy{
		category("a", weir.Category{Limit: "1/minute"}),
		category("b", weir.Category{Limit: "1/minute"}),
		category("a", weir.Category{Limit: "unlimited", Trial: weir.Trial{Limit: "1/minute"}}),
		category("a", weir.Category{Limit: "1/minute", Algorithm: weir.FixedWindow}),
		category("a", weir.Category{Limit: "2/minute"}),
		category("a", weir.Category{Limit: "1/hour"}),
		category("a", weir.Category{Limit: "1/minute burst 5"}),
		category("a", weir.Category{Limit: "1/minute", Tiers: map[string]string{"x": "unlimited"}}),
		category("a", weir.Category{Limit: "1/minute", Tiers: map[string]string{"x": "5/minute"}}),
		category("a", weir.Category{Limit: "1/minute", Tiers: map[string]string{"y": "5/minute"}}),
		budget("principal"),
		budget("everyone"),
	} {
		p.Mode, p.Algorithm = weir.Shadow, weir.TokenBucket
		w := Watches(fileOf(p))[0]
		if other, ok := seen[w.key()]; ok {
			t.Errorf("%v would vouch for %v", other, p)
		}
		seen[w.key()] = p
	}
}

func TestWatches(t *testing.T) {
	trial := weir.Trial{Limit: "1/minute"}
	p := weir.Policy{Mode: weir.Shadow, Categories: map[string]weir.Category{
		"both":     {Limit: "2/minute", Trial: trial},
		"enforced": {Limit: "2/minute", Trial: trial, Mode: weir.Enforce},
		"free":     {Limit: "unlimited"},
		"off":      {Limit: "2/minute", Trial: trial, Mode: weir.Off},
	}}
	p.Edge.Limit = "3/minute"
	var got string
	for _, w := range Watches(fileOf(p)) {
		got += fmt.Sprint(w.Category, " ", w.Trial, " ", w.Limit, "; ")
	}
	if want := "(edge) false 3/minute; both false 2/minute; both true 1/minute; enforced true 1/minute; "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
