//go:build unix

package admin_test

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/weir/weir/internal/control/registry"
)

const verifying = "version: 1\ncategories: {default: {limit: 60/minute, tiers: {verified: 600/minute}}}\nverification: {tier: verified}"

const renamed = callerPolicy + `categories: {reads: {limit: 2/hour}}
routes: [{match: /**, category: reads}]
budgets: {organization: {per: value.org, limit: 3/hour}}
`

var listTasks = map[string]task{
	"the overview adds up":          {renamed, overviewAddsUp},
	"the last card of page 2":       {verifying, lastCardOfPageTwo},
	"an owner asks again":           {verifying, ownerAsksAgain},
	"reject one who has the tier":   {verifying, rejectOneWithTheTier},
	"a later page, a mistyped tier": {verifying, laterPageAndMistypedTier},
	"search the audit trail":        {verifying, searchTheAuditTrail},
	"a revoked secret":              {verifying, revokedSecret},
}

func (w *running) put(edits ...registry.Edit) {
	w.t.Helper()
	_, err := w.Registry.Put(w.t.Context(), setup, edits...)
	w.check(err)
}

func overviewAddsUp(p *person) {
	for i := range 9 { // the organization refuses 6 of these, and the category 1 of each of the next
		p.wantRequest([]int{http.StatusOK, http.StatusTooManyRequests}[min(i/3, 1)], fmt.Sprint("X-User: member", i), "X-Org: acme")
	}
	for i := range 7 {
		p.traffic(3, "/", fmt.Sprint("X-User: u", i))
	}
	p.reload(strings.ReplaceAll(renamed, "reads", "lookups"))
	p.traffic(1, "/", "X-User: u0")

	p.visit("/", "Allowed 18", "Refused 13", "reads 30 requests No longer in the policy", "17 allowed 13 refused", "lookups enforce 1 request", "18 allowed 6 refused")
	const sum = `[...document.querySelectorAll("%s tbody td.n:not(.quiet)")].reduce((sum, cell) => sum + Number(cell.innerText), 0)`
	if got := p.Eval(fmt.Sprintf(sum, "#refused")); got != "13" {
		p.t.Errorf("the rows add up to %s: %s", got, p.Text())
	}
	p.FollowText("2 others")
	if got := p.Eval(fmt.Sprintf(sum, "main")); got != "13" {
		p.t.Errorf("all of the rows add up to %s: %s", got, p.Text())
	}
	p.FollowText("u6")
	p.sees("by the budget “reads”")
}

func lastCardOfPageTwo(p *person) {
	for i := range 51 {
		p.pending(fmt.Sprintf("app%02d", i), "", "u1", "")
	}
	p.visit("/verification?page=2", "51 to 51 of 51 requests", "app50")
	p.does("approve")
	p.sees("Done for app50", "50 requests, the oldest first", "app00")
	p.WantNoText("Nobody is waiting")
}

func ownerAsksAgain(p *person) {
	p.pending("acme", "Acme", "u1", "")
	p.visit("/verification")
	p.WantNoText("Before this request")
	p.does("approve")
	p.FollowText("acme")
	p.does("revoke", "reason", "Resold our data")
	p.pending("acme", "Acme", "u1", "Please.")
	p.FollowText("Verification")
	p.sees("Before this request, admin revoked the verification", "The reason: Resold our data")
}

func rejectOneWithTheTier(p *person) {
	p.put(registry.Edit{ID: "acme", Tier: new("verified")})
	p.pending("acme", "Acme", "u1", "")
	const stays = "It keeps the tier verified, and so 600/minute in default"
	p.visit("/verification")
	p.Fill(formTo("reject"))
	p.sees(stays)
	p.does("reject", "for_owner", "No.")
	p.sees("You rejected the request", stays)
}

func laterPageAndMistypedTier(p *person) {
	var edits []registry.Edit
	for i := range 102 {
		edits = append(edits, registry.Edit{ID: fmt.Sprintf("app%03d", i)})
	}
	p.put(edits...)
	p.visit("/applications?page=3", "101 to 102 of 102 applications", "Page 3 of 3")
	p.does("register", "id", "zeta", "tier", "verifed")
	p.sees("The policy has no limits for the tier “verifed”", "The tiers are: verified.", "verifed not in the policy")
	p.FollowText("Previous")
	p.sees("51 to 100 of 103 applications", "app050")
}

func searchTheAuditTrail(p *person) {
	p.put(registry.Edit{ID: "acme"}, registry.Edit{ID: "acme-eu"}, registry.Edit{ID: "admin"})
	_, err := p.Registry.IssueKey(p.t.Context(), setup, "acme-eu", "build server")
	p.check(err)
	p.check(p.Registry.Delete(p.t.Context(), setup, "acme-eu"))
	p.visit("/audit")
	for _, c := range [][2]string{
		{"acme", "4 changes with “acme” anywhere"}, {"acme ", "4 changes with “acme” anywhere"}, {"admin", "5 changes with “admin” anywhere"}, {"Build server", "1 change with"},
	} {
		p.search(c[0])
		p.sees(c[1])
	}
	p.sees("not registered")
	p.FollowText("acme-eu")
	p.sees("3 changes to the application “acme-eu”")
}

func revokedSecret(p *person) {
	p.put(registry.Edit{ID: "acme"})
	p.visit("/application?id=acme")
	p.does("issue-key")
	key := p.Eval(`document.getElementById("secret").innerText`)
	p.check(p.Registry.RevokeKey(p.t.Context(), setup, "acme", strings.Split(key, "_")[2]))
	p.Reload()
	p.sees("It has been revoked since")
	p.WantNoText("Copy it now", key)

	p.FollowText("Moderators")
	p.does("add-moderator", "name", "m1")
	p.check(p.Registry.RevokeModerator(p.t.Context(), setup, "m1"))
	p.Reload()
	p.sees("It has been revoked since")
	p.WantNoText("Copy it now", "weir_mod_")
}
