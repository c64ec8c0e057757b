//go:build unix

package admin_test

import (
	"net/http"
	"slices"
	"time"
)

const callerPolicy = `version: 1
trusted_proxies: [127.0.0.1]
identity:
  - header: {application: X-App, person: X-User, tier: X-Tier, values: {org: X-Org}, from: [127.0.0.1]}
`

const organizations = callerPolicy + `categories: {default: {limit: 100/hour}}
budgets:
  organization: {per: value.org, limit: 5/second;3/hour;1000/month}
`

var callerTasks = map[string]task{
	"a quota that is used up is not blamed": {callerPolicy + `categories: {default: {limit: 2/hour}, exports: {limit: 3/month}}
routes: [{match: /export, category: exports}]`, usedUpIsNotBlamed},
	"refused under another organization": {organizations, refusedUnderAnotherOrganization},
	"refused by a cost": {callerPolicy + `categories: {default: {limit: 10/hour}}
routes: [{match: /search, cost: 4}]`, refusedByACost},
	"a reset leaves the month spent":       {organizations, resetLeavesTheMonth},
	"raise an organization until a date":   {organizations + "timezone: Asia/Tokyo", raiseUntilADate},
	"raise the edge":                       {callerPolicy + "edge: {limit: 2/hour}\ncategories: {default: {limit: 100/hour}}", raiseTheEdge},
	"block a name with a space, two times": {organizations, blockTwice},
	"on call":                              {organizations, onCall},
}

func mariaIn(org string) []string { return append(slices.Clip(maria), "X-Org: "+org) }

// findMaria starts from all that support is told.
func (p *person) findMaria(texts ...string) {
	p.t.Helper()
	p.visit("/principal")
	p.search("maria")
	p.Follow(".callers a")
	p.sees(texts...)
}

func usedUpIsNotBlamed(p *person) {
	p.traffic(3, "/export", maria...)
	p.findMaria("The next request in “exports” would be refused by the budget “exports”")
	p.traffic(3, "/", maria...)
	p.Reload()
	p.sees("Refused by the budget “default”, at 2/hour", "default refusing", "exports used up")
	p.startsOn("reset", "what", "default Forgets 2 of 2/hour.")
	p.startsOn("raise", "budget", "default")
	p.does("reset")
	p.sees("Done", "by the budget “default”, at 2/hour. The next request in “exports” would be refused by the budget “exports”")
	p.wantRequest(http.StatusOK, maria...)
	p.send("http://"+p.server.Addr(), "GET /export", "", maria...).want(http.StatusTooManyRequests)
}

func refusedUnderAnotherOrganization(p *person) {
	p.traffic(4, "/", mariaIn("acme")...)
	p.traffic(1, "/", mariaIn("bolt")...)
	p.findMaria("Refused by the budget “organization”, at 3/hour for value.org=acme", "with org=bolt")
	p.does("reset")
	p.wantRequest(http.StatusOK, mariaIn("acme")...)
}

func refusedByACost(p *person) {
	p.traffic(3, "/search", maria...)
	p.findMaria("Refused by the budget “default”, at 10/hour: a request costs 4, with 2 left.")
	p.does("reset")
	p.send("http://"+p.server.Addr(), "GET /search", "", maria...).want(http.StatusOK)
}

func resetLeavesTheMonth(p *person) {
	const organization = "/v1/budgets?budget=organization&value.org=acme"
	p.traffic(4, "/", mariaIn("acme")...)
	p.findMaria()
	p.Fill(formTo("reset"))
	p.sees("3 of 3/hour. Leaves 3 of 1000/month spent.", "Refunds 3 of 1000/month.")
	p.does("reset")
	p.sees("You reset the rates, and left the quotas spent")
	p.wantRequest(http.StatusOK, mariaIn("acme")...)
	p.get(organization).want(http.StatusOK, `"capacity":1000,"remaining":996`)

	p.Choose(formTo("reset"), "what", "with a refund of the quota")
	p.does("reset")
	p.get(organization).want(http.StatusOK, `"capacity":1000,"remaining":1000`)
}

func raiseUntilADate(p *person) {
	last := time.Now().AddDate(0, 2, 0)
	p.traffic(4, "/", mariaIn("acme")...)
	p.findMaria()
	p.startsOn("raise", "who", "everyone with org=acme")
	p.startsOn("raise", "budget", "organization")
	p.startsOn("block", "who", "river-maps / maria")
	p.wantValue(p.Tab, "raise", "limit", "5/second;3/hour")
	p.does("raise", "limit", "50/hour", "until", last.Format(time.DateOnly))
	p.sees("value.org=acme: organization 50/hour, until "+last.Format("2 Jan 2006")+" 15:00 UTC", "1000/month")
	p.wantRequest(http.StatusOK, "X-User: colleague", "X-Org: acme")
}

func raiseTheEdge(p *person) {
	p.traffic(3, "/", maria...)
	p.findMaria("Refused by the edge")
	p.startsOn("raise", "who", "everyone at 192.0.2.7")
	p.startsOn("raise", "budget", "edge")
	p.does("raise", "limit", "9/hour")
	p.wantRequest(http.StatusOK, maria...)
}

func blockTwice(p *person) {
	p.visit("/overrides")
	p.does("block", "values", "org=Acme Corp")
	p.wantRequest(http.StatusForbidden, mariaIn("Acme Corp")...)
	p.does("block", "values", p.Eval(`document.querySelector(".rows bdi").innerText`)) // as the page prints it
	p.search("org=acme corp")
	p.sees("2 overrides")

	p.Fill(formTo("remove-override"))
	p.sees(`Another block still stands: value.org="Acme Corp"`)
	p.does("remove-override")
	p.sees("You removed an override", "Another block still stands")
	p.wantRequest(http.StatusForbidden, mariaIn("Acme Corp")...)
	p.does("exempt", "values", "org=Acme Corp")
	p.sees("It has no effect while this one stands")
	p.Use(".rows li:last-child summary")
	p.Follow(".rows li:last-child button")
	p.WantNoText("Another block")
	p.wantRequest(http.StatusOK, mariaIn("Acme Corp")...)
}

func onCall(p *person) {
	p.visit("/moderators")
	p.Choose(formTo("add-moderator"), "role", "Operator")
	p.does("add-moderator", "name", "o1")
	token := p.Eval(`document.getElementById("secret").innerText`)
	p.Follow(".user button")
	p.Submit(formTo("sign-in"), "token", token)

	p.traffic(4, "/", mariaIn("acme")...)
	p.Open(p.url + mariasPage)
	p.WantNoText("Moderators")
	p.does("reset")
	p.wantRequest(http.StatusOK, mariaIn("acme")...)
	p.does("block", "reason", "Scraping")
	p.wantRequest(http.StatusForbidden, mariaIn("acme")...)
	p.FollowText("Audit")
	p.sees("operator o1 override.add", "operator o1 rates.reset")
}
