//go:build unix

package admin_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir"
)

const billed = callerPolicy + `categories: {default: {limit: 100/hour}}
budgets:
  organization: {per: value.org, limit: 4/month, tiers: {pro: 10/hour;100/month}}
`

var usageTasks = map[string]task{
	"export last month, and find one key": {billed, exportLastMonth},
	"raise from usage":                    {billed, raiseFromUsage},
}

// served adds to an organization's ledger.
func (w *running) served(org string, at time.Time, cost int) {
	w.Ledger.Record(&weir.Record{Time: at, Ledger: []weir.LedgerEntry{{Budget: "organization", Key: weir.Key{Values: weir.NewValues("org", org)}, Cost: cost}}})
}

func exportLastMonth(p *person) {
	now := time.Now().UTC()
	first := time.Date(now.Year(), now.Month()-1, 1, 12, 0, 0, 0, time.UTC)
	for i := range 261 {
		p.served(fmt.Sprintf("org%03d", i), first, 10+i)
	}
	p.served("=1+1", first, 1)
	p.served("Zürich Transit", first.AddDate(0, 0, 4), 2)
	p.served("Zürich Transit", first.AddDate(0, 0, 9), 3)
	p.check(p.Ledger.Flush(p.t.Context()))

	p.visit("/usage", "Nothing was spent in this period")
	p.FollowText("Last month")
	p.sees(first.Format("January 2006"), "1 to 50 of 263 keys, the most used first. Together they used 36,546.")
	saved, month := p.Download(p.Link("Download CSV")), first.Format("2006-01")
	csv := p.read(saved)
	if filepath.Base(saved) != "usage-organization-"+month+".csv" || strings.Count(csv, "\n") != 264 || !strings.HasPrefix(csv, "\ufeffbudget,period,value.org,used,quota,principal\n") ||
		!strings.Contains(csv, "organization,"+month+",Zürich Transit,5,4,\n") || !strings.Contains(csv, ",'=1+1,") {
		p.t.Errorf("%s has\n%.500s", saved, csv)
	}

	p.search("zurich")
	p.sees("1 key,", "The CSV has only the keys that match.")
	p.Submit("#dates", "since", first.AddDate(0, 0, 5).Format(time.DateOnly))
	p.sees("Together they used 3.")
	if name := p.Download(p.Link("Download CSV")); !strings.HasSuffix(name, "-search.csv") {
		p.t.Errorf("the result of a search is saved as %s", name)
	}
	p.FollowText("value.org=")
	tips := p.Eval(`[...document.querySelectorAll("[data-tip]")].map(bar => bar.dataset.tip).filter(tip => !tip.endsWith(": 0"))`)
	if want := first.AddDate(0, 0, 9).Format("2 Jan 2006") + ": 3"; tips != want {
		p.t.Errorf("the chart has %q, want %q", tips, want)
	}
}

func raiseFromUsage(p *person) {
	p.traffic(4, "/", "X-User: u1", "X-Org: acme")
	p.traffic(2, "/", "X-User: u2", "X-Org: bolt")
	p.traffic(6, "/", "X-User: u3", "X-Org: corp", "X-Tier: pro")
	p.check(p.Ledger.Flush(p.t.Context()))
	p.visit("/usage", "value.org=acme 4 100.0% of 4 value.org=bolt 2 50.0% of 4 value.org=corp 6 6.0% of 100")

	p.FollowText("value.org=corp")
	p.Follow("#left")
	p.sees("Tier pro from its latest request", "100/month 94")
	p.wantValue(p.Tab, "raise", "limit", "100/month") // though the rate is fuller

	p.FollowText("Usage")
	p.FollowText("value.org=acme")
	p.Follow("#left")
	p.startsOn("raise", "who", "everyone with org=acme")
	p.startsOn("raise", "budget", "organization")
	p.does("raise", "limit", "40/month")
	p.FollowText("Usage")
	p.sees("value.org=bolt 2 50.0% of 4 value.org=acme 4 10.0% of 40")
	p.wantRequest(http.StatusOK, "X-User: u1", "X-Org: acme")
}
