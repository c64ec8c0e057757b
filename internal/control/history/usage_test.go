//go:build unix

package history

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
)

func (n *node) spend(person string, cost, quota int, end time.Time) {
	n.observe(&weir.Record{Kind: weir.AddedCost, Time: end.Add(-time.Millisecond), Budgets: []weir.BudgetRecord{{
		BudgetCheck: weir.BudgetCheck{Budget: "b"}, Key: weir.Key{Person: person}, Cost: cost, Quotas: []weir.Limit{{Count: quota, Period: 30 * day, Kind: weir.Quota}},
	}}})
}

func (n *node) flush() {
	if err := n.Write(n.Context()); err != nil {
		n.Fatal(err)
	}
}

func totalsAddUpOnce(t *testing.T, name string) {
	end := time.Date(time.Now().Year()+1, 1, 1, 0, 0, 0, 0, time.FixedZone("", 3600))
	period := strconv.Itoa(time.Now().Year()) + "-12"
	one, other := newNode(t, name, policy("", "1/hour")), newNode(t, name, policy("", "1/hour"))
	one.spend("u1", 10, 100, end)
	one.spend("u1", 99, 100, end.AddDate(0, 1, 0))
	one.spend("u1", 99, 100, end.AddDate(-3, 0, 0))
	one.spend("u2", 9, 10, end)
	one.spend(strings.Repeat("\xff", 1024), 1, 100, end)
	other.spend("u1", 7, 100, end)
	other.spend("u1", -2, 100, end)
	other.flush()

	// The commit succeeds and its answer is lost, so the batch is sent again.
	one.unconfirmed, _ = one.nextBatch()
	one.batches++
	if err := one.db.Write(t.Context(), one.addOnce); err != nil {
		t.Fatal(err)
	}
	one.spend("u1", 1, 100, end)
	one.flush()

	var got []string
	for _, total := range must(one.NearestQuota(t.Context(), "b", period, 9)) {
		got = append(got, fmt.Sprintf("%.9s %d/%d", total.Key, total.Used, total.Quota))
	}
	if want := `person=u2 9/10, person=u1 16/100, person="\ 1/100`; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	if old := must(one.Totals(t.Context(), "b", strconv.Itoa(time.Now().Year()-3)+"-12", "", 9)); len(old) > 0 {
		t.Errorf("a total of three years ago is kept: %v", old)
	}

	for i := range totalsPerWrite + 1 {
		other.spend(strconv.Itoa(i), 1, 100, end)
	}
	other.flush()
	keys := 0
	for page := must(one.Totals(t.Context(), "b", period, "", 1000)); len(page) > 0; page = must(one.Totals(t.Context(), "b", period, page[len(page)-1].Stored, 1000)) {
		keys += len(page)
	}
	if keys != totalsPerWrite+4 {
		t.Errorf("the pages have %d keys, want %d", keys, totalsPerWrite+4)
	}
}
