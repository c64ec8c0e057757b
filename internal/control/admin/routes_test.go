package admin_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/instance"
)

// A sample is a request that one route grants, in the state that prepare makes.
// It says again who may send it, so that a slip in the route tables shows.
type sample struct {
	status                               int
	query, body                          string
	adminOnly, operates, withoutDatabase bool
}

var samples = map[string]sample{
	"GET /v1/applications":                            {status: 200, query: "?limit=1"},
	"GET /v1/applications/{id}":                       {status: 200},
	"PUT /v1/applications/{id}":                       {status: 200, body: `{"owner":"u2"}`, adminOnly: true},
	"DELETE /v1/applications/{id}":                    {status: 204, adminOnly: true},
	"POST /v1/import":                                 {status: 200, body: `{"applications":[{"id":"acme","tier":"gold"}]}`, adminOnly: true},
	"GET /v1/verifications":                           {status: 200, query: "?limit=1"},
	"POST /v1/applications/{id}/verification/approve": {status: 200},
	"POST /v1/applications/{id}/verification/reject":  {status: 200, body: `{"reason":"No."}`},
	"POST /v1/applications/{id}/verification/revoke":  {status: 200},
	"GET /v1/applications/{id}/keys":                  {status: 200, query: "?limit=1"},
	"POST /v1/applications/{id}/keys":                 {status: 201, adminOnly: true},
	"DELETE /v1/applications/{id}/keys/{key}":         {status: 204, adminOnly: true},
	"GET /v1/moderators":                              {status: 200, query: "?limit=1", adminOnly: true},
	"POST /v1/moderators":                             {status: 201, body: `{"name":"new"}`, adminOnly: true},
	"DELETE /v1/moderators/{name}":                    {status: 204, adminOnly: true},
	"GET /v1/audit":                                   {status: 200, query: "?limit=1"},
	"GET /v1/budgets":                                 {status: 200, query: "?application=acme&person=u1", withoutDatabase: true},
	"POST /v1/budgets/reset":                          {status: 204, body: `{"person":"u1"}`, operates: true, withoutDatabase: true},
	"GET /v1/overrides":                               {status: 200, query: "?limit=2"},
	"POST /v1/overrides":                              {status: 201, body: `{"person":"u9","tier":"verified","month_starts":14}`, operates: true},
	"DELETE /v1/overrides/{id}":                       {status: 204, operates: true},
	"GET /v1/usage":                                   {status: 200, query: "?budget=reports&limit=1"},
	"GET /v1/history":                                 {status: 200},
	"GET /v1/shadow":                                  {status: 200},
	"GET /v1/calibration":                             {status: 200},
	"GET /v1/status":                                  {status: 200, withoutDatabase: true},
	"GET /v1/openapi.yaml":                            {status: 200, withoutDatabase: true},

	"GET /":             {status: 200, withoutDatabase: true},
	"GET /status":       {status: 200, withoutDatabase: true},
	"GET /usage":        {status: 200},
	"GET /usage.csv":    {status: 200, query: "?budget=idle"},
	"GET /queues":       {status: 200, withoutDatabase: true},
	"GET /refused":      {status: 200},
	"GET /policy":       {status: 409, query: "?review=ended"},
	"GET /limits":       {status: 200},
	"GET /shadow":       {status: 200},
	"GET /principal":    {status: 200, query: "?application=acme", withoutDatabase: true},
	"GET /overrides":    {status: 200, withoutDatabase: true},
	"GET /verification": {status: 200},
	"GET /applications": {status: 200},
	"GET /application":  {status: 200, query: "?id=acme"},
	"GET /moderators":   {status: 200, adminOnly: true},
	"GET /audit":        {status: 200},

	// Any page takes any form, so these go to one that is open to all.
	"FORM reset":            {status: 200, body: form("what", "person=u1"), operates: true, withoutDatabase: true},
	"FORM raise":            {status: 200, body: "person=u9&tier=verified", operates: true},
	"FORM exempt":           {status: 200, body: "person=u9", operates: true},
	"FORM block":            {status: 200, body: "person=u9&for=1h", operates: true},
	"FORM remove-override":  {status: 200, body: "subject={key}", operates: true},
	"FORM approve":          {status: 200, body: "subject=acme&verified_tier=verified"},
	"FORM reject":           {status: 200, body: "subject=acme&verified_tier=verified&for_owner=No."},
	"FORM revoke":           {status: 200, body: "subject=acme&verified_tier=verified"},
	"FORM register":         {status: 200, body: "id={key}", adminOnly: true},
	"FORM save":             {status: 200, body: "subject=acme&owner=u2", adminOnly: true},
	"FORM issue-key":        {status: 200, body: "subject=acme", adminOnly: true},
	"FORM revoke-key":       {status: 200, body: "application=acme&subject={key}", adminOnly: true},
	"FORM add-moderator":    {status: 200, body: "name=new", adminOnly: true},
	"FORM revoke-moderator": {status: 200, body: "subject=other", adminOnly: true},
}

// prepare returns a route's sample request, having made what it acts on afresh.
func (w *running) prepare(pattern string) (request, body string) {
	w.t.Helper()
	ctx, key := w.t.Context(), rand.Text()
	if w.Registry != nil {
		// These fail if there is nothing to remove.
		_, _, _ = w.Registry.Delete(ctx, setup, "acme"), w.Registry.RevokeModerator(ctx, setup, "new"), w.Registry.RevokeModerator(ctx, setup, "other")
		w.pending("acme", "Acme", "u1", "Please.")
		if strings.Contains(pattern, "override") {
			for _, o := range []weir.Override{
				{Person: "u8", Tier: "verified"},
				{Person: "u9", Application: "a9", Tier: "verified", Limits: map[string]string{"default": "5/hour"}, Until: time.Now().Add(time.Hour)},
				{Address: netip.MustParsePrefix("10.0.0.0/8"), Values: weir.NewValues("org", "o9"), Exempt: true},
			} {
				made, err := w.Registry.AddOverride(ctx, registry.Cause{Actor: "admin", Reason: "why"}, o)
				w.check(err)
				key, pattern = made.ID, strings.Replace(pattern, "{id}", "{key}", 1)
			}
		}
		if strings.Contains(pattern, "/keys") || strings.HasSuffix(pattern, "-key") {
			for range 2 {
				k, err := w.Registry.IssueKey(ctx, setup, "acme", "")
				w.check(err)
				key = k.ID
			}
		}
		if strings.HasSuffix(pattern, "/usage") {
			for _, person := range []string{"u1", "u2"} {
				w.Ledger.Record(&weir.Record{Time: time.Now().UTC(), Ledger: []weir.LedgerEntry{{Budget: "reports", Key: weir.Key{Person: person}, Cost: 1, Tokens: weir.Tokens{Model: "m", Input: 1}}}})
			}
		}
		if strings.Contains(pattern, "moderator") {
			w.moderator("other")
		}
		if strings.HasSuffix(pattern, "revoke") {
			_, err := w.Registry.Approve(ctx, setup, "acme", "verified")
			w.check(err)
		}
	}
	fill := strings.NewReplacer("{id}", "acme", "{key}", key, "{name}", "other").Replace
	if action, isForm := strings.CutPrefix(pattern, "FORM "); isForm {
		w.traffic(1, "/", "X-User: u1") // for a reset to forget
		return "POST /status", form("do", action, "nonce", rand.Text()) + "&" + fill(samples[pattern].body)
	}
	return fill(pattern) + samples[pattern].query, fill(samples[pattern].body)
}

func allRoutes() []string { return slices.Concat(admin.APIRoutes(), admin.PageRoutes()) }

func TestEveryRouteHasASample(t *testing.T) {
	if routes, sampled := slices.Sorted(slices.Values(allRoutes())), slices.Sorted(maps.Keys(samples)); !slices.Equal(routes, sampled) {
		t.Errorf("the routes are\n%q\nand the samples\n%q", routes, sampled)
	}
}

func TestWhoMayUseEachRoute(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	const bearer = "Authorization: Bearer "
	moderator, revoked := w.moderator("m1"), w.moderator("gone")
	operator := w.operator("o1")
	operatorSession := w.signIn(operator)
	adminSession, moderatorSession, revokedSession := w.signIn(adminToken), w.signIn(moderator), w.signIn(revoked)
	w.do("DELETE /v1/moderators/gone", "", asAdmin).want(http.StatusNoContent)
	w.pending("keyed", "", "u1", "")
	key, err := w.Registry.IssueKey(t.Context(), setup, "keyed", "")
	w.check(err)
	w.traffic(1, "/")

	for i, pattern := range allRoutes() {
		s, isPage, reads := samples[pattern], !strings.Contains(pattern, " /v1/"), strings.HasPrefix(pattern, "GET ")
		from := fmt.Sprint("X-Forwarded-For: 192.0.2.", i) // to stay under the limit on failures
		request, body := w.prepare(pattern)
		before := w.changes()

		strangers := []string{"", bearer + "wrong", bearer + revoked, bearer + key.Key, "X-API-Key: " + key.Key, "Authorization: Basic " + adminToken, revokedSession, "Cookie: weir_session=" + adminToken}
		granted := []string{asAdmin, bearer + moderator, bearer + operator}
		if isPage {
			granted = append(granted, adminSession, moderatorSession, operatorSession)
		} else {
			strangers = append(strangers, adminSession)
		}
		for _, credential := range strangers {
			if a := w.do(request, body, credential, from).want(http.StatusUnauthorized); strings.Contains(a.body, "Acme") || a.Header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s: got %v %s", a.request, a.Header, a.body)
			}
		}
		granted = slices.DeleteFunc(granted, func(credential string) bool {
			isModerator := credential == bearer+moderator || credential == moderatorSession
			isOperator := credential == bearer+operator || credential == operatorSession
			forbidden := isModerator && (s.adminOnly || s.operates) || isOperator && s.adminOnly
			if forbidden {
				w.do(request, body, credential, from).want(http.StatusForbidden, "takes the admin token")
			}
			return forbidden
		})
		if isPage && !reads {
			for _, elsewhere := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://elsewhere.test", "Origin: null"} {
				w.do(request, body, adminSession, elsewhere).want(http.StatusForbidden, "cross-origin")
			}
		}
		if !reads {
			w.do(request, strings.Repeat(" ", 1<<20+1), asAdmin).want(http.StatusRequestEntityTooLarge)
		}
		if w.changes() != before {
			t.Errorf("%s: a refused request changed something", pattern)
		}

		for _, credential := range granted {
			w.do(request, body, credential, from, "Origin: "+w.url).want(s.status)
			if changed := w.changes() != before; changed == reads {
				t.Errorf("%s: in the audit trail = %t", pattern, changed)
			} else if changed {
				request, body = w.prepare(pattern)
				before = w.changes()
			}
		}
	}
}

func TestEachRouteWithoutADatabase(t *testing.T) {
	t.Parallel()
	w := start(t, policy, func(o *instance.Options) { o.Database = "" })
	w.traffic(3, "/", "X-App: acme")
	for _, pattern := range allRoutes() {
		request, body := w.prepare(pattern)
		if a := w.do(request, body, asAdmin); samples[pattern].withoutDatabase {
			a.want(samples[pattern].status)
		} else {
			a.want(http.StatusNotImplemented, "--database off", "Give --database a SQLite file")
		}
	}
	w.do("GET /", "", w.signIn(adminToken)).want(http.StatusOK, "no charts without a database", "2/hour")
	w.do("GET /", "", "Authorization: Bearer weir_mod_X").want(http.StatusUnauthorized)
}

func TestWhatIsNoRoute(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.get("/v1/nothing").want(http.StatusNotFound, `"detail":"There is no such route`)
	if a := w.do("POST /v1/applications/acme", "", asAdmin).want(http.StatusMethodNotAllowed, `"detail"`); a.Header.Get("Allow") != "GET, PUT, DELETE" {
		t.Errorf("Allow = %q", a.Header.Get("Allow"))
	}
	for _, path := range []string{"/nothing", "/static/", "/static/%2e", "/static/%2F", "/static/..%2Fpages%2Flayout.tmpl", "/keys"} {
		w.get(path).want(http.StatusNotFound, "no such page", "Sign out")
	}
	if a := w.do("GET /nothing", "").want(http.StatusNotFound); strings.Contains(a.body, "Sign out") {
		t.Errorf("a stranger is shown as signed in: %s", a.text())
	}
	for name, kind := range map[string]string{"dashboard.css": "text/css", "dashboard.js": "javascript", "icon.svg": "image/svg+xml"} {
		if got := w.do("GET /static/"+name, "").want(http.StatusOK).Header.Get("Content-Type"); !strings.Contains(got, kind) {
			t.Errorf("%s is %s", name, got)
		}
	}
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	before := w.changes()
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"GET /v1/applications?limit=many", "", 400, "Limit is from 1 to 1000"},
		{"GET /v1/applications?limit=0", "", 400, "Limit is from 1 to 1000"},
		{"GET /v1/audit?after=x", "", 400, "After must be"},
		{"GET /v1/history?hours=0", "", 400, "Hours is from 1"},
		{"GET /?hours=99999", "", 400, "Hours is from 1"},
		{"GET /v1/budgets", "", 400, "or else an address"},
		{"GET /v1/budgets?person=u1&address=192.0.2.1", "", 400, "or else an address"},
		{"GET /principal?address=here", "", 400, `"here" is not an IP address`},
		{"GET /v1/budgets?person=" + strings.Repeat("x", 1025), "", 400, "at most 1024 bytes"},
		{"GET /application?id=%ff%00", "", 404, "There is no application"},
		{"PUT /v1/applications/acme", `{"id":"other"}`, 400, "not the one in the path"},
		{"PUT /v1/applications/acme", `{"teir":"gold"}`, 400, "teir"},
		{"PUT /v1/applications/acme", `[]`, 400, "object"},
		{"POST /v1/import", `{"applications":[{"id":"a"},{"id":""}]}`, 400, "id is empty"},
		{"POST /v1/applications/acme/verification/reject", "", 400, "Give a reason"},
		{"POST /v1/applications/acme/verification/revoke", "", 409, "is not verified"},
		{"POST /v1/moderators", "", 400, "Name is empty"},
		{"POST /v1/moderators", `{"name":"m","role":"admin"}`, 400, "The role is moderator or operator"},
		{"POST /applications", "do=register&nonce=1&seen=-1&id=acme&name=Other", 409, "registered already"},
		{"POST /applications", "do=save&nonce=1&seen=1&subject=removed&name=Back", 409, "has been removed"},
		{"POST /applications", "id=acme&name=Other", 400, "another version of weir"},
		{"POST /overrides", "do=raise&nonce=1&person=u1", 400, "Give a new limit"},
		{"POST /overrides", "do=block&nonce=1&person=u1&for=soon", 400, "is not a length of time"},
		{"GET /principal?search=" + strings.Repeat("x", 1025), "", 400, "at most 1024 bytes"},
		{"POST /overrides", "do=block&nonce=1&person=u1&for=date", 400, "Give its last day"},
		{"POST /overrides", "do=block&nonce=1&person=u1&until=31/3/2027", 400, "write one such as 2027-03-31"},
		{"POST /overrides", "do=block&nonce=1&person=u1&until=2020-03-31", 400, "Its last day is in the past"},
		{"GET /usage?period=December", "", 400, "write one such as 2026-12"},
		{"GET /usage?since=2026-12-02&until=2026-12-01", "", 400, "The last day is before the first"},
		{"GET /usage?key=%00", "", 400, "not a key"},
		{"GET /usage?search=" + strings.Repeat("x", 1025), "", 400, "at most 1024 bytes"},
		{"GET /usage?budget=nothing", "", 404, "those that have one are idle"},
		{"GET /usage.csv?budget=idle&by=week", "", 400, "by day or by model"},
		{"GET /refused?review=ended", "", 404, "That review has ended"},
		{"GET /policy", "", 400, "Name an edit"},
		{"GET /policy?all=other", "", 409, "no longer the one"},
		{"POST /applications", "id=%zz", 400, "cannot be read"},
		{"POST /principal", form("do", "reset", "nonce", "1", "what", "%zz"), 400, "cannot be read"},
	} {
		w.do(c.request, c.body, asAdmin).want(c.status, c.says)
	}
	if w.changes() != before {
		t.Error("bad input changed something")
	}
}
