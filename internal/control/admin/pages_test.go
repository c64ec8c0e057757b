//go:build unix

package admin_test

import (
	"errors"
	"fmt"
	"html"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/instance"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/traffic/calibrate"
)

var links = regexp.MustCompile(`<a [^>]*href="(/[^"]*)"`)

// steps are the links to the period before or after, which never end.
var steps = regexp.MustCompile(`rel="(prev|next)" href="/usage`)

// crawl follows every link from the overview, and returns those that lead to pages.
func (w *running) crawl(credential string) map[string]answer {
	w.t.Helper()
	pages := map[string]answer{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		if _, seen := pages[queue[0]]; !seen {
			pages[queue[0]] = w.do("GET "+queue[0], "", credential).want(http.StatusOK)
			for _, m := range links.FindAllStringSubmatch(pages[queue[0]].body, -1) {
				if !steps.MatchString(m[0]) {
					queue = append(queue, html.UnescapeString(m[1]))
				}
			}
		}
	}
	maps.DeleteFunc(pages, func(_ string, a answer) bool { return !strings.HasPrefix(a.Header.Get("Content-Type"), "text/html") })
	return pages
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	const markup = `"'><script>alert(1)</script>&amp;+#?/%s`
	w := start(t, policy)
	w.pending(markup, markup, markup, markup)
	w.traffic(3, "/", "X-App: "+markup, "X-User: u"+markup)
	escaped := url.QueryEscape(markup)
	w.submit(w.get("/moderators"), "add-moderator", "name", markup).want(http.StatusOK, markup, "weir_mod_")
	w.submit(w.get("/application?id="+escaped), "issue-key", "name", markup).want(http.StatusOK, markup, "weir_key_")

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

	page := w.submit(w.get("/verification"), "reject", "for_owner", markup).want(http.StatusOK, "You rejected the request", "Nobody is waiting")
	w.submit(w.get("/application?id="+escaped).want(http.StatusOK, "The owner is told: "+markup), "revoke-key").want(http.StatusOK, "You revoked a key")
	w.submit(w.get("/moderators"), "revoke-moderator").want(http.StatusOK, "There are no moderators")
	w.get("/v1/applications/"+url.PathEscape(markup)).want(page.StatusCode, `"state":"rejected"`)
}

func TestAModeratorIsOfferedOnlyWhatTheyMayDo(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	_, err := w.Registry.IssueKey(t.Context(), setup, "acme", "")
	w.check(err)
	for path, page := range w.crawl(w.signIn(w.moderator("m1"))) {
		for _, m := range formActions.FindAllStringSubmatch(page.body, -1) {
			if s := samples["FORM "+m[1]]; s.adminOnly || s.operates {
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
	w.submit(w.get("/verification"), "approve").want(http.StatusConflict, "The policy names no tier")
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
			"default enforce 5 requests", "reports shadow 3 requests", "no category 2 requests", "acme default, latest:", "breaker closed")
	}

	w.traffic(2, "/failing", "X-App: acme")
	w.check(os.WriteFile(w.policyFile, []byte("version: 1\n<b>: 1"), 0o600))
	w.server.Reload()
	w.get("/").want(http.StatusOK, "The breaker of search is open", "was not reloaded", "<b>", "2/hour")
}

func TestMostRefusedTellsABlockFromALimit(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	w.traffic(3, "/", "X-User: u1")
	w.do("POST /v1/overrides", `{"person":"u1","block":true}`, asAdmin).want(http.StatusCreated)
	w.traffic(4, "/", "X-User: u1")
	for _, path := range []string{"/", "/refused"} {
		w.get(path).want(http.StatusOK, "a block 4", "default 1")
	}
	w.get("/v1/history").want(http.StatusOK, `"category":"default","by":"block","requests":4`, `"category":"default","requests":1`)
}

func TestANamedBudgetAllowsOnlyWhatIsServed(t *testing.T) {
	t.Parallel()
	w := start(t, lookupPolicy)
	w.traffic(5, "/", "X-User: u1", "X-Org: acme") // the category refuses three
	var got struct{ Budgets map[string]history.Timeline }
	w.get("/v1/history").decode(&got)
	if total := got.Budgets["organization"].Total; total != (history.Counts{Allowed: 2}) {
		t.Errorf("the budget counts %+v, of two that were served", total)
	}
	w.get("/").want(http.StatusOK, "organization per value.org enforce 2 requests")
}

func TestPagesWhileLearning(t *testing.T) {
	t.Parallel()
	learning, err := config.ForLearning(calibrate.DefaultPolicy(nil))
	if err != nil {
		t.Fatal(err)
	}
	w := start(t, "", func(o *instance.Options) { o.Node.PolicyFile, o.Node.Policy = "", learning })
	w.traffic(2, "/")
	w.get("/").want(http.StatusOK, "read learning 2 requests").wantNo(">shadow<")
	w.get("/shadow").want(http.StatusOK, "weir is learning").wantNo("mode: shadow")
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
		w.submit(page, "reset", "reason", "Asked nicely").want(http.StatusOK, "You reset the rates")
		remaining(2)
	}
	w.get("/audit").want(http.StatusOK, "rates.reset", "Asked nicely")
	w.get("/v1/budgets?application=acme&tier=verified").want(http.StatusOK, `"capacity":20`)
}

func TestSavingChangesOnlyWhatWasEdited(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.submit(w.get("/applications"), "register", "id", " new ", "tier", "VERIFIED").want(http.StatusOK, "Done for new", `tier "verified"`)
	w.pending("acme", "Acme", "u1 ", "")
	stale := w.get("/application?id=acme")
	w.submit(stale, "approve").want(http.StatusOK, "You approved the request")
	again := w.submit(stale, "save", "name", "Renamed").want(http.StatusConflict, "has changed since you saw it")
	w.submit(again, "save").want(http.StatusOK, `You changed the application (name "Acme" to "Renamed")`)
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
	all := links.FindAllStringSubmatch(w.get("/applications?search=a%26b").want(http.StatusOK, "1 to 50 of 51 applications", "a&b 49", "Page 1 of 2").body, -1)
	if text := w.get(html.UnescapeString(all[len(all)-1][1])).text(); !strings.Contains(text, "51 to 51 of 51 applications Id Name Owner Tier Verification a&b 50 First Previous Page 2 of 2 As of") {
		t.Errorf("the second page is: %s", text)
	}
}

func TestEveryPageSaysThatAReloadFailed(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Acme", "u1", "")
	w.traffic(3, "/", "X-App: acme")
	w.check(os.WriteFile(w.policyFile, []byte(policy+"  mode: enforce\n"), 0o600))
	w.server.Reload()
	for _, page := range w.crawl(asAdmin) {
		page.want(http.StatusOK, "The policy file was not reloaded")
	}
	w.get("/nothing").want(http.StatusNotFound, "The policy file was not reloaded")
}

func TestMostRefusedIsOfThePeriodChosen(t *testing.T) {
	t.Parallel()
	const policy = "version: 1\ncategories: {default: {limit: 0/hour}}"
	w := start(t, policy)
	w.burst(policy, time.Now().Add(-2*time.Hour), 7)
	w.burst(policy, time.Now(), 2)
	for hours, n := range map[int]int{1: 2, 24: 9} {
		w.get(fmt.Sprint("/?hours=", hours)).want(http.StatusOK, "Who By Refused Last", fmt.Sprint(" default ", n, " "))
	}
}

func TestSearchesForgiveCaseAccentsAndSpace(t *testing.T) {
	t.Parallel()
	w := start(t, policy)
	w.pending("acme", "Zürich Transit", "u1", "")
	w.pending("other", "", "u2", "")
	w.submit(w.get("/overrides"), "block", "person", "Zoë").want(http.StatusOK)
	for _, typed := range []string{" acme", "Acme", "zurich", "ZÜRICH\u200b "} {
		w.get("/applications?"+form("search", typed)).want(http.StatusOK, "1 application ", "Zürich Transit")
		w.get("/audit?"+form("search", typed)).want(http.StatusOK, "2 changes with", "Zürich Transit")
	}
	w.get("/overrides?search=+zoe").want(http.StatusOK, "1 override ", "Zoë")
}

func TestPagesReadAsAPersonWouldWrite(t *testing.T) {
	t.Parallel()
	const name = "Ada \U0001F469\u200d\U0001F4BB"
	file := filepath.Join(t.TempDir(), "weir.db")
	w := start(t, lookupPolicy, func(o *instance.Options) { o.Database = file })
	w.pending("acme", name, "u1", "")
	w.moderator("m1")
	key, err := w.Registry.IssueKey(t.Context(), setup, "acme", "build server")
	w.check(err)
	w.traffic(3, "/", "X-User: "+name, "X-Org: "+name)
	w.submit(w.get("/principal?"+form("person", name)), "raise", "limit", "1/day").want(http.StatusOK, name)
	dbtest.Exec(t, dbtest.Open(t, file), `UPDATE weir_applications SET created_at = 1583136000000`)

	for path, texts := range map[string][]string{
		"/application?id=acme": {"registered 2 Mar 2020 08:00 UTC", "1 key ", "Revoke the key " + key.ID + " (build server) of " + name + " (acme)?"},
		"/moderators":          {"1 moderator ", "Revoke the token of m1"},
		"/verification":        {"1 request,", "Reject the request of " + name + " (acme)?"},
		"/overrides":           {"1 override ", "Remove the override person=\"" + name},
		"/applications":        {"1 application "},
		"/audit":               {"5 changes,", name},
	} {
		w.get(path).want(http.StatusOK, texts...)
	}
	seconds := regexp.MustCompile(`\d{3} ?s\b`)
	for path, page := range w.crawl(asAdmin) {
		if page.wantNo(`\u200d`); seconds.MatchString(page.text()) {
			t.Errorf("%s gives a long time in seconds: %s", path, page.text())
		}
	}
}

func TestEveryLongListCanBeRead(t *testing.T) {
	t.Parallel()
	policy := callerPolicy + "categories: {default: {limit: 5/hour}}\noverrides:\n"
	for i := range 51 {
		policy += fmt.Sprintf("  - {person: filed%d, block: true}\n", i)
	}
	w := start(t, policy)
	w.pending("acme", "", "u1", "")
	for i := range 51 {
		w.wantRequest(http.StatusOK, fmt.Sprint("X-User: u", i))
		w.moderator(fmt.Sprint("m", i))
		_, keyErr := w.Registry.IssueKey(t.Context(), setup, "acme", "")
		_, overrideErr := w.Registry.AddOverride(t.Context(), setup, weir.Override{Person: fmt.Sprint("made", i), Block: true})
		w.check(errors.Join(keyErr, overrideErr))
	}
	w.traffic(0, "/")
	for path, text := range map[string]string{
		"/principal?page=2": "51 to 51 of 51 principals", "/moderators?page=2": "51 to 51 of 51 moderators", "/application?id=acme&page=2": "51 to 51 of 51 keys",
		"/overrides?page=2": "Made here 51 to 51 of 51 overrides person=made0", "/overrides?file_page=2": "In the policy file 51 to 51 of 51 overrides person=filed50",
		"/audit?page=999999999999999999": "151 to 155 of 155 changes", "/audit?search=key&page=2": "51 to 51 of 51 changes",
	} {
		w.get(path).want(http.StatusOK, text, "First Previous Page")
	}
	w.get("/principal?person=u&tier=gold").want(http.StatusOK, "10 of 51 principals", "no limits for the tier “gold”")
}

func TestUsageOfEveryoneAndOfAMonthThatStartsLater(t *testing.T) {
	t.Parallel()
	w := start(t, callerPolicy+`categories: {default: {limit: 10/month}}
budgets: {all: {per: everyone, limit: unlimited, metered: true}}
overrides: [{person: u1, month_starts: 14}, {person: u2, exempt: true}]`)
	w.traffic(2, "/", "X-User: u1")
	w.traffic(3, "/", "X-User: u2")
	w.check(w.Ledger.Flush(t.Context()))
	w.get("/usage").want(http.StatusOK, "person=u1 2 20.0% of 10 2 in its own month, 14 ", "person=u2 3 no quota")
	w.crawl(asAdmin)["/usage?budget=all&key=everyone"].want(http.StatusOK, "everyone", "Used 5", "Served each day")
	w.get("/usage.csv?budget=default&search=U2").want(http.StatusOK, ",u2,3,,").wantNo("u1")
}

func TestEveryoneInAQueueCanBeListed(t *testing.T) {
	t.Parallel()
	w := start(t, callerPolicy+"categories: {default: {limit: 5/hour}}\nresources: {default: {max_in_flight: 9}}")
	for i := range 7 {
		conn, err := net.Dial("tcp", w.server.Addr())
		w.check(err)
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprintf(conn, "GET /hanging HTTP/1.1\r\nHost: api\r\nX-User: u%d\r\n\r\n", i)
	}
	testenv.Eventually(t, "all to be in flight", func() bool { return strings.Contains(w.get("/").text(), "the busiest of 7 keys") })
	w.crawl(asAdmin)["/queues"].want(http.StatusOK, "u0 1 0", "u6 1 0").wantNo("the busiest of")
}
