package admin_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/instance"
)

const lookupPolicy = `version: 1
algorithm: fixed-window
trusted_proxies: [127.0.0.1]
edge: {limit: 12/hour}
identity:
  - header: {application: X-App, person: X-User, tier: X-Tier, values: {org: X-Org}, from: [127.0.0.1]}
categories:
  default: {limit: 2/24 hours, tiers: {pro: 5/24 hours}}
budgets:
  organization: {per: value.org, limit: 3/hour}
`

var maria = []string{"X-App: river-maps", "X-User: maria", "X-Forwarded-For: 192.0.2.7"}

const mariasPage = "/principal?application=river-maps&person=maria"

// wantRequest sends one request to the API, and checks its status.
func (w *running) wantRequest(status int, headers ...string) {
	w.t.Helper()
	w.send("http://"+w.server.Addr(), "GET /", "", headers...).want(status)
}

func (a answer) wantNo(markup ...string) answer {
	a.t.Helper()
	for _, text := range markup {
		if strings.Contains(a.body, text) {
			a.t.Errorf("%s has %q: %.3000s", a.request, text, a.text())
		}
	}
	return a
}

const healthy = "verdict text good"

func TestAnyPartOfANameFindsARefusedCaller(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	_, err := w.Registry.Put(t.Context(), setup, registry.Edit{ID: "river-maps", Name: new("Flusskarten")})
	w.check(err)
	w.traffic(3, "/", maria...)
	w.traffic(1, "/", "X-User: someone-else")
	for _, typed := range []string{"maria", "maria ", "MARÍA", "river", "river-maps / maria", "192.0.2.", "flusskarten"} {
		w.get("/principal?"+form("search", typed)).want(http.StatusOK, "1 principal,", "river-maps / maria", "refused by the budget “default”")
	}
	for _, person := range []string{"maria", "maria "} {
		page := w.get("/principal?"+form("person", person)).want(http.StatusOK, "Nothing is counted under this exact name", "river-maps / maria").wantNo(healthy)
		w.submit(page, "reset").want(http.StatusConflict, "Not done. Nothing is counted there").wantNo("notice good")
	}
	w.wantRequest(http.StatusTooManyRequests, maria...)

	page := w.get(mariasPage).want(http.StatusOK, "Refused by the budget “default”, at 2/day. It has room again in ")
	w.submit(page, "reset").want(http.StatusOK, "You reset what was spent")
	w.wantRequest(http.StatusOK, maria...)
}

func TestLookUpShowsTheTierInForceOrThatItIsNotKnown(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	w.get(mariasPage).want(http.StatusOK, "Tier not known", "if no other tier").wantNo(healthy)
	w.traffic(3, "/", append(slices.Clip(maria), "X-Tier: pro", "X-Org: acme")...)
	w.get(mariasPage).want(http.StatusOK, "Tier pro from its credentials", "default 5/day 2 left")
}

func TestLookUpShowsWhatRefuses(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	inAcme := append(slices.Clip(maria), "X-Org: acme")
	w.traffic(1, "/", inAcme...)
	w.get(mariasPage).want(http.StatusOK, "Not refused: every limit has room.")

	// Others spend what she shares with them: her organization's budget, and her address's at the edge.
	w.traffic(2, "/", "X-User: colleague", "X-Org: acme")
	w.get(mariasPage).want(http.StatusOK, "The next request would be refused by the budget “organization”")
	w.traffic(1, "/", inAcme...)
	page := w.get(mariasPage).want(http.StatusOK, "Refused by the budget “organization”, at 3/hour for", "acme")
	w.submit(page, "reset").want(http.StatusOK, "You reset what was spent (organization")

	for i := range 11 {
		w.traffic(1, "/", fmt.Sprint("X-User: neighbour", i), maria[2])
	}
	w.traffic(1, "/", inAcme...)
	w.get("/v1/budgets?address=192.0.2.7").want(http.StatusOK, `"summary":"Refused by the edge, at 12/hour`)
	w.get("/principal?address=192.0.2.7").want(http.StatusOK, "Refused by the edge, at 12/hour", "river-maps / maria")
	page = w.get(mariasPage).want(http.StatusOK, "Refused by the edge, at 12/hour", "It has room again in ")
	w.submit(page, "raise", "who", "person=maria", "limit", "99/hour").want(http.StatusBadRequest, "Not done.", "address")
	w.submit(page, "reset").want(http.StatusOK, "You reset what was spent (edge")
	w.wantRequest(http.StatusOK, inAcme...)
}

func TestRaiseExemptAndBlockFromALookUp(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	w.traffic(3, "/", maria...)
	w.submit(w.get(mariasPage), "raise", "limit", "3/day").want(http.StatusOK, "You added an override", "default 3/day 1 left")
	w.wantRequest(http.StatusOK, maria...)
	w.wantRequest(http.StatusTooManyRequests, maria...)
	w.submit(w.get(mariasPage), "exempt").want(http.StatusOK, "Exempt by the override", "not consulted")
	w.wantRequest(http.StatusOK, maria...)
	w.submit(w.get(mariasPage), "block").want(http.StatusOK, "Blocked by the override")
	w.wantRequest(http.StatusForbidden, maria...)
	w.wantRequest(http.StatusOK, maria[0], "X-User: another", maria[2])
}

func TestBlockLastsUntilTheLatestOfSeveral(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	block := func(until string) {
		w.do("POST /v1/overrides", `{"person":"u9","block":true,"until":"`+until+`"}`, asAdmin).want(http.StatusCreated)
	}
	block("2091-01-05T10:00:00Z")
	block("2090-01-05T10:00:00Z")
	w.get("/v1/budgets?person=u9").want(http.StatusOK, `"summary":"Blocked by the override person=u9: block, until 5 Jan 2091`)
	block("")
	block("2092-01-05T10:00:00Z")
	w.get("/v1/budgets?person=u9").want(http.StatusOK, `"summary":"Blocked by the override person=u9: block."`)
}

func TestOverrideOfAValueThatNoRequestHasIsRefused(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	w.do("POST /v1/overrides", `{"value.org_id":"acme","block":true}`, asAdmin).want(http.StatusBadRequest, "names no value", "its values are org")
	w.do("POST /v1/overrides", `{"value.org":"acme","block":true}`, asAdmin).want(http.StatusCreated)
}

func TestNothingClaimsToReachEnvoysFiles(t *testing.T) {
	t.Parallel()
	rules := filepath.Join(t.TempDir(), "api.yaml")
	if err := os.WriteFile(rules, []byte("domain: api\ndescriptors: [{key: remote_address, rate_limit: {unit: day, requests_per_unit: 2}}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	alone := start(t, "", func(o *instance.Options) { o.Node.PolicyFile, o.Node.EnvoyConfig = "", rules })
	const fault = "decides only by Envoy"
	alone.do("POST /v1/overrides", `{"address":"192.0.2.1","block":true}`, asAdmin).want(http.StatusConflict, fault)
	alone.do("POST /v1/budgets/reset", `{"address":"192.0.2.1"}`, asAdmin).want(http.StatusConflict, fault)
	alone.get("/v1/budgets?address=192.0.2.1").want(http.StatusConflict, fault)
	alone.get("/principal?address=192.0.2.1").want(http.StatusConflict, fault)

	both := start(t, lookupPolicy, func(o *instance.Options) { o.Node.EnvoyConfig = rules })
	both.get("/v1/budgets?address=192.0.2.1").want(http.StatusOK, "files are counted apart")
}

func TestARefusalIsBlamedOnlyUntilItsLimitTurns(t *testing.T) {
	t.Parallel()
	const policy = "version: 1\nidentity: [{header: {person: X-User, from: [127.0.0.1]}}]\ncategories: {default: {limit: 2/hour}}"
	for ago, says := range map[time.Duration]string{30 * time.Minute: "Refused by the budget", 2 * time.Hour: "The next request would be refused by the budget"} {
		w := start(t, policy)
		w.traffic(2, "/", "X-User: u1")
		w.burst(policy, time.Now().Add(-ago), 3)
		w.get("/principal?person=u1").want(http.StatusOK, says)
	}
}

func TestAUsedUpBudgetNamesTheCategoriesThatItRefuses(t *testing.T) {
	t.Parallel()
	w := start(t, `version: 1
trusted_proxies: [127.0.0.1]
identity: [{header: {application: X-App, person: X-User, from: [127.0.0.1]}}]
categories: {default: {limit: 100/hour}, login: {limit: 100/hour}}
budgets: {logins: {categories: [login], per: address, limit: 1/hour}}
routes: [{match: /login, category: login}]`)
	w.traffic(1, "/login", maria...)
	w.get(mariasPage).want(http.StatusOK, "The next request in “login” would be refused by the budget “logins”")
	w.wantRequest(http.StatusOK, maria...)
}

func TestARefusalInFlightIsNamedOnceItsRequestsHaveEnded(t *testing.T) {
	t.Parallel()
	const policy = "version: 1\nidentity: [{header: {person: X-User, from: [127.0.0.1]}}]\ncategories: {default: {limit: 25/hour;2 in flight}}"
	w := start(t, policy)
	w.traffic(1, "/", "X-User: u1")
	observe := w.History.Observer(parseFile(t, policy))
	observe(&weir.Record{Time: time.Now(), Decision: weir.Decision{
		Outcome: weir.Refused, By: weir.ByLimit, Category: "default", Principal: weir.Principal{Person: "u1"}, Limit: weir.Limit{Count: 2, Kind: weir.InFlight},
	}})
	w.traffic(0, "/")
	page := w.get("/principal?person=u1").want(http.StatusOK, "No limit is used up", "by the budget “default”, at 2 in flight.")
	if got := page.filledIn("raise").Get("limit"); got != "2 in flight" {
		t.Errorf("a raise starts on %q, want the limit that refused", got)
	}
}

func TestARaiseOfTheLimitThatTheFormStartsOn(t *testing.T) {
	t.Parallel()
	const acme = "/principal?budget=organization&value.org=acme"
	w := start(t, lookupPolicy)
	w.submit(w.get(acme), "raise").want(http.StatusBadRequest, "The limit is 3/hour already")
	w.submit(w.get(acme), "raise", "budget", "default").want(http.StatusOK, "value.org=acme: default 3/hour")
	w.submit(w.get(acme), "raise", "limit", "50/hour").want(http.StatusOK, "organization 50/hour, until")
	w.submit(w.get(acme), "raise", "for", "").want(http.StatusOK, "value.org=acme: organization 50/hour)")
	w.submit(w.get(acme), "raise", "tier", "pro").want(http.StatusOK, "value.org=acme: tier pro, until")
}

func TestARaiseThatDoesNotReachTheCallerSaysSo(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy+"overrides: [{person: maria, limits: {organization: 1/hour}}]")
	inAcme := append(slices.Clip(maria), "X-Org: acme")
	w.traffic(2, "/", inAcme...)
	w.submit(w.get(mariasPage), "raise", "limit", "50/hour").
		want(http.StatusOK, "value.org=acme: organization 50/hour", "a more specific override still wins: person=maria: organization 1/hour")
	w.wantRequest(http.StatusTooManyRequests, inAcme...)
	w.submit(w.get(mariasPage), "raise", "limit", "900/month").want(http.StatusOK, "Done").wantNo("still wins")
}

func TestARaiseThatLowersALimitSaysSo(t *testing.T) {
	t.Parallel()
	const policy = `version: 1
identity: [{header: {application: X-App, person: X-User, tier: X-Tier, from: [127.0.0.1]}}]
categories:
  default: {limit: 10/minute, tiers: {pro: 5/second;100/minute, basic: 20/minute}}
  free: {limit: unlimited}
`
	w := start(t, policy)
	for i, c := range []struct {
		typed []string
		says  string
	}{
		{[]string{"limit", "50/minute"}, "This lowers the limit in default, which was 5/second;100/minute."},
		{[]string{"limit", "1000/hour"}, "This lowers"},
		{[]string{"limit", "4/second;200/minute"}, "This lowers"},
		{[]string{"tier", "basic"}, "This lowers"},
		{[]string{"budget", "free", "limit", "900/minute"}, "This lowers the limit in free, which was unlimited."},
		{[]string{"limit", "200/minute"}, ""},
		{[]string{"limit", "5/second;9000/hour"}, ""},
		{[]string{"limit", "unlimited"}, ""},
	} {
		person := fmt.Sprint("u", i)
		w.traffic(1, "/", "X-User: "+person, "X-Tier: pro")
		page := w.submit(w.get("/principal?person="+person), "raise", append([]string{"budget", "default"}, c.typed...)...).want(http.StatusOK, "Done", c.says)
		if c.says == "" {
			page.wantNo("This lowers")
		}
	}
	w.submit(w.get("/overrides"), "raise", "address", "10.0.0.0/8", "budget", "default", "limit", "9/minute").want(http.StatusOK, "which was 10/minute.")
	w.submit(w.get("/overrides"), "raise", "person", "new", "budget", "default", "limit", "11/minute").want(http.StatusOK, "Done").wantNo("This lowers")
}

func TestAPageWithNothingToOfferSaysWhy(t *testing.T) {
	t.Parallel()
	const why = "It takes an operator or the admin"
	w := start(t, lookupPolicy)
	w.do("GET "+mariasPage, "", w.signIn(w.moderator("m1"))).want(http.StatusOK, why)
	w.get(mariasPage).wantNo(why)
	w.get("/queues").want(http.StatusOK, "Nothing queues here")
}
