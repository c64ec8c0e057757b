package admin_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/control/registry"
)

// ownerSees returns what the owner u1 is told of an application's verification.
func (w *running) ownerSees(id string) answer {
	w.t.Helper()
	return w.send("http://"+w.server.Addr(), "GET /.weir/applications/"+id+"/verification", "", "X-App: "+id, "X-User: u1")
}

func TestOnlyTextForTheOwnerReachesThem(t *testing.T) {
	t.Parallel()
	const internal, page = "Suspected of fraud", "/application?id=acme"
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	for _, c := range []struct {
		action string
		typed  []string
		sees   string
	}{
		{"reject", []string{"for_owner", "Name your site."}, `"reason":"Name your site."`},
		{"approve", nil, `"state":"approved"`},
		{"revoke", nil, `"state":"revoked"`},
		{"approve", []string{"for_owner", "Welcome."}, `"reason":"Welcome."`},
		{"save", []string{"tier", ""}, `"state":"revoked"`},
	} {
		w.submit(w.get(page), c.action, append(c.typed, "reason", internal)...).want(http.StatusOK, "Done for acme")
		w.ownerSees("acme").want(http.StatusOK, c.sees).wantNo(internal)
	}
	w.submit(w.get(page), "approve").want(http.StatusOK)
	w.do("PUT /v1/applications/acme", `{"tier":"","reason":"`+internal+`"}`, asAdmin).want(http.StatusOK)
	w.ownerSees("acme").want(http.StatusOK, `"state":"revoked"`).wantNo(internal)
}

func TestADecisionAppliesOnlyToTheRequestThatWasSeen(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	first, second := w.signIn(w.moderator("m1")), w.signIn(w.moderator("m2"))
	w.pending("acme", "Acme", "u1", "The first request.")
	stale := w.do("GET /verification", "", second)
	w.submit(w.do("GET /verification", "", first), "reject", "for_owner", "Name your site.").want(http.StatusOK)
	for _, action := range []string{"approve", "reject"} {
		w.submit(stale, action, "for_owner", "My own words.").want(http.StatusConflict, "Not done.", "moderator m1 rejected the request", "You wrote: My own words.")
	}
	w.ownerSees("acme").want(http.StatusOK, `"state":"rejected"`, "Name your site.")

	w.pending("acme", "Acme", "u2", "A new owner's request.")
	again := w.submit(stale, "approve").want(http.StatusConflict, "owner u2 asked for verification", "A new owner's request.")
	w.get("/v1/applications/acme").want(http.StatusOK, `"state":"pending"`)
	w.submit(again, "approve").want(http.StatusOK, "You approved the request")
}

var formActions = regexp.MustCompile(`data-do="([^"]*)"`)

// TestEveryFormTakesAReasonAndActsOnce sends each form that any page offers, twice.
func TestEveryFormTakesAReasonAndActsOnce(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	w.traffic(1, "/", "X-User: u1")
	sent := map[string]bool{}
	for _, c := range [][]string{
		{"/applications", "register", "id", "new"}, {"/application?id=new", "save", "name", "New"},
		{"/application?id=new", "issue-key"}, {"/application?id=new", "revoke-key"},
		{"/verification", "reject", "for_owner", "No."}, {"/application?id=acme", "approve"}, {"/application?id=acme", "revoke"},
		{"/moderators", "add-moderator", "name", "m1"}, {"/moderators", "revoke-moderator"},
		{"/principal?person=u1", "reset"}, {"/principal?person=u1", "raise", "tier", "verified"}, {"/principal?person=u1", "exempt"},
		{"/overrides", "block", "address", "192.0.2.0/24"}, {"/overrides", "remove-override"},
	} {
		page, action, before := w.get(c[0]), c[1], w.changes()
		typed := append([]string{"reason", "Why I " + action + "."}, c[2:]...)
		w.submit(page, action, typed...).want(http.StatusOK, "Done").wantNo("sent again")
		w.submit(page, action, typed...).want(http.StatusOK, "Done", "the form was sent again, and acted only once")
		w.get("/v1/audit?limit=1").want(http.StatusOK, `"reason":"Why I `+action+`."`)
		if sent[action] = true; w.changes() != before+1 {
			t.Errorf("%s made %d changes", action, w.changes()-before)
		}
	}
	for _, route := range allRoutes() {
		if action, isForm := strings.CutPrefix(route, "FORM "); isForm && !sent[action] {
			t.Errorf("no page offered %s", action)
		}
	}
}

func TestAFormThatChangesNothingSaysSo(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	w.submit(w.get("/application?id=acme"), "save", "reason", "Only this.").want(http.StatusOK, "Not done. There was nothing to change.")
}

func TestTierBeforeAndAfterAVerdict(t *testing.T) {
	t.Parallel()
	const page = "/application?id=acme"
	w := start(t, strings.Replace(policy, "{verified: 20/hour}", "{verified: 20/hour, partner: 90/hour}", 1))
	setTier := func(tier string) {
		_, err := w.Registry.Put(t.Context(), setup, registry.Edit{ID: "acme", Tier: &tier})
		w.check(err)
	}
	setTier("partner")
	w.pending("acme", "Acme", "u1", "")
	queue := w.get("/verification").want(http.StatusOK, "Approving changes its tier from partner to verified", "default 90/hour → 20/hour")
	w.submit(queue, "approve").want(http.StatusOK, `tier "partner" to "verified"`)
	w.get(page).want(http.StatusOK, "Revoking changes its tier from verified to partner")

	setTier("partner")
	changed := w.get(page).want(http.StatusOK, "It is approved, but its tier is partner", "Revoking leaves its tier as it is: partner . No limit changes.")
	w.submit(changed, "revoke").want(http.StatusOK, "It keeps the tier partner, which was set directly")

	w.do("POST /v1/import", `{"applications":[{"id":"acme","tier":"verified"}]}`, asAdmin).want(http.StatusOK)
	w.get(page).want(http.StatusOK, "It has the tier verified without an approval in force", "Revoking changes its tier from verified to none")
	w.get("/applications").want(http.StatusOK, "verified not from verification revoked")
}

func TestARequestOfOneWhoHasTheTierCanBeRevoked(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.do("PUT /v1/applications/acme", `{"tier":"verified"}`, asAdmin).want(http.StatusCreated)
	w.pending("acme", "Acme", "u1", "")
	queue := w.get("/verification").want(http.StatusOK, "change its tier from verified to none")
	w.submit(queue, "revoke").want(http.StatusOK, `tier "verified" removed`, "Nobody is waiting")
}

func TestClearingTheTierIsAnEarlierVerdict(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	w.submit(w.get("/verification"), "approve").want(http.StatusOK)
	w.do("PUT /v1/applications/acme", `{"tier":"","reason":"Unpaid"}`, asAdmin).want(http.StatusOK)
	w.pending("acme", "Acme", "u1", "")
	w.get("/verification").want(http.StatusOK, `Before this request, admin changed the application (tier "verified" removed)`, "The reason: Unpaid")
}
