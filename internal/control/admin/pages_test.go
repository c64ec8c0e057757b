//go:build unix

package admin_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/instance"
	"github.com/weir/weir/internal/testenv/dbtest"
)

var (
	links  = regexp.MustCompile(`<a [^>]*href="(/[^"]*)"`)
	hidden = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)">`)
)

// submit sends the page's form for action, with more fields, and follows its redirect.
func (w *running) submit(page answer, action string, fields ...string) answer {
	w.t.Helper()
	_, rest, found := strings.Cut(page.body, `method="post" action="`+action+`"`)
	if !found {
		w.t.Fatalf("%s has no form for %s", page.request, action)
	}
	rest, _, _ = strings.Cut(rest, "</form>")
	for _, m := range hidden.FindAllStringSubmatch(rest, -1) {
		fields = append(fields, m[1], strings.ToValidUTF8(html.UnescapeString(m[2]), "\uFFFD"))
	}
	a := w.do("POST "+action, form(fields...), asAdmin)
	if a.StatusCode == http.StatusSeeOther {
		return w.get(a.Header.Get("Location"))
	}
	return a
}

// crawl opens every page that links lead to from the overview.
func (w *running) crawl(credential string) map[string]answer {
	w.t.Helper()
	pages := map[string]answer{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		if _, seen := pages[queue[0]]; !seen {
			pages[queue[0]] = w.do("GET "+queue[0], "", credential).want(http.StatusOK)
			for _, m := range links.FindAllStringSubmatch(pages[queue[0]].body, -1) {
				queue = append(queue, html.UnescapeString(m[1]))
			}
		}
	}
	return pages
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const markup = `"'><script>alert(1)</script>&amp;+#?/%s`
	w := start(t, policy)
	w.pending(markup, markup, markup, markup)
	w.traffic(3, "/", "X-App: "+markup, "X-User: u"+markup)
	escaped := url.QueryEscape(markup)
	w.submit(w.get("/moderators"), "/moderators", "name", markup).want(http.StatusOK, markup, "weir_mod_")
	w.submit(w.get("/application?id="+escaped), "/keys", "name", markup).want(http.StatusOK, markup, "weir_key_")

	w.crawl(asAdmin) // do fails on any page with a script
	for _, path := range []string{"/", "/shadow", "/verification", "/applications?search=" + escaped, "/application?id=" + escaped,
		"/audit?application=" + escaped, "/moderators", "/principal?person=" + escaped + "&tier=" + escaped} {
		w.get(path).want(http.StatusOK, markup)
	}
	w.get("/application?id=x"+escaped).want(http.StatusNotFound, "<script>alert(1)")
	w.do("GET /audit?application="+markup[:15], "").want(http.StatusUnauthorized)
	if a := w.get("/?done=" + escaped); strings.Contains(a.body, "notice good") {
		t.Errorf("a link wrote a notice: %s", a.text())
	}

	page := w.submit(w.get("/verification"), "/verification/reject", "reason", markup).want(http.StatusOK, "Rejected.", "Nobody is waiting")
	w.submit(w.get("/application?id="+escaped).want(http.StatusOK, "rejected just now : "+markup), "/keys/revoke").want(http.StatusOK, "Key revoked")
	w.submit(w.get("/moderators"), "/moderators/revoke").want(http.StatusOK, "There are no moderators")
	w.get("/v1/applications/"+url.PathEscape(markup)).want(page.StatusCode, `"state":"rejected"`)
}

func TestAModeratorIsOfferedOnlyWhatTheyMayDo(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	_, err := w.Registry.IssueKey(t.Context(), setup, "acme", "")
	w.check(err)
	for path, page := range w.crawl(w.signIn(w.moderator("m1"))) {
		for _, m := range regexp.MustCompile(`method="post" action="([^"]*)"`).FindAllStringSubmatch(page.body, -1) {
			if samples["POST "+m[1]].adminOnly {
				t.Errorf("%s offers %s", path, m[1])
			}
		}
	}
}

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	t.Parallel()
	w := start(t, "version: 1\ncategories: {default: {limit: 5/minute}}")
	for path, text := range map[string]string{
		"/": "They appear here within seconds", "/shadow": "mode: shadow", "/principal": "A principal is", "/verification": "verification: {tier: verified}",
		"/applications": "weir app import", "/applications?search=x": "Show them all", "/moderators": "a token of their own",
		"/audit": "Nothing has changed yet", "/audit?application=x": "Show every change",
	} {
		w.get(path).want(http.StatusOK, text)
	}
	w.pending("acme", "", "u1", "")
	w.submit(w.get("/verification"), "/verification/approve").want(http.StatusConflict, "The policy names no tier")
}

func TestOverview(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.traffic(5, "/", "X-App: acme")
	w.traffic(3, "/reports", "X-App: acme")
	w.traffic(2, "/health")
	// Two reports would be refused, and one request by the trial.
	for _, hours := range []int{1, 24, 168, 720, 8784} {
		w.get(fmt.Sprint("/?hours=", hours)).want(http.StatusOK, "Allowed 4 Would be refused 3 30.0% Refused 3 30.0%",
			"default enforce 5 requests", "reports shadow 3 requests", "no category 2 requests", "acme default 3", "breaker closed")
	}

	w.traffic(2, "/failing", "X-App: acme")
	w.check(os.WriteFile(w.policyFile, []byte("version: 1\n<b>: 1"), 0o600))
	w.server.Reload()
	w.get("/").want(http.StatusOK, "The breaker of search is open", "was not reloaded", "<b>", "2/hour")
}

func TestPagesWhileTheDatabaseFails(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "weir.db")
	w := start(t, policy, func(o *instance.Options) { o.Database = name })
	moderator := w.signIn(w.moderator("m1"))
	db := dbtest.Open(t, name)
	for _, table := range []string{"weir_counts", "weir_applications", "weir_moderators"} {
		dbtest.Exec(t, db, "ALTER TABLE "+table+" RENAME TO lost_"+table)
	}
	session := w.signIn(adminToken)
	w.do("GET /", "", session).want(http.StatusOK, "The database is unavailable", "2/hour")
	w.do("GET /principal?person=u1", "", session).want(http.StatusOK, "2/hour")
	for _, a := range []answer{w.get("/applications"), w.get("/v1/shadow"), w.do("GET /", "", moderator)} {
		if a.want(http.StatusServiceUnavailable, "The database is unavailable"); strings.Contains(a.body, "weir_") {
			t.Errorf("%s shows the database's error: %s", a.request, a.text())
		}
	}
}

func TestBudgetsAndReset(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	for query, header := range map[string]string{
		"application=acme":      "X-App: acme",
		"person=caf%E9":         "X-User: caf\xe9",
		"address=2001:db8::abc": "X-Forwarded-For: 2001:db8::1",
	} {
		remaining := func(want int) {
			t.Helper()
			var got admin.Budgets
			w.get("/v1/budgets?" + query).want(http.StatusOK).decode(&got)
			if b := got.Budgets[0]; b.Category != "default" || b.Trial || b.Remaining != want {
				t.Errorf("%s: got %+v, want %d remaining", query, got, want)
			}
		}
		w.traffic(1, "/", header)
		remaining(1)
		page := w.get("/principal?" + query)
		remaining(1)
		w.submit(page, "/principal/reset", "reason", "Asked nicely").want(http.StatusOK, "The budgets are fresh")
		remaining(2)
	}
	w.get("/audit").want(http.StatusOK, "budgets.reset", "Asked nicely")
	w.get("/v1/budgets?application=acme&tier=verified").want(http.StatusOK, `"capacity":20`)
}

func TestSavingChangesOnlyWhatWasEdited(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.submit(w.get("/applications"), "/applications", "id", " new ", "tier", "VERIFIED").want(http.StatusOK, "Saved.", "tier verified")
	w.pending("acme", "Acme", "u1 ", "")
	stale := w.get("/application?id=acme")
	w.submit(stale, "/verification/approve").want(http.StatusOK, "Approved.")
	w.submit(stale, "/applications", "name", "Renamed", "owner", "u1 ", "tier", "").want(http.StatusOK, "Saved.")
	got := w.get("/v1/applications/acme").want(http.StatusOK, `"name":"Renamed","owner":"u1 ","tier":"verified"`)
	w.get("/v1/budgets?application=acme").want(http.StatusOK, `"capacity":20`)

	before := w.changes()
	if w.do("PUT /v1/applications/acme", got.body, asAdmin).want(http.StatusOK); w.changes() != before {
		t.Error("sending back what GET gave changed something")
	}
	w.do("PUT /v1/applications/other", `{"tier":"gold"}`, asAdmin).want(http.StatusCreated)
	w.get("/application?id=other").want(http.StatusOK, "no limits for the tier gold")
}

func TestNextPageKeepsTheSearch(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	edits := []registry.Edit{{ID: "z"}}
	for i := range 51 {
		edits = append(edits, registry.Edit{ID: fmt.Sprintf("a&b %02d", i)})
	}
	_, err := w.Registry.Put(t.Context(), setup, edits...)
	w.check(err)
	all := links.FindAllStringSubmatch(w.get("/applications?search=a%26b").want(http.StatusOK, "a&b 49", "Next page").body, -1)
	if text := w.get(html.UnescapeString(all[len(all)-1][1])).text(); !strings.HasSuffix(text, "Verification a&b 50") {
		t.Errorf("the second page is: %s", text)
	}
}
