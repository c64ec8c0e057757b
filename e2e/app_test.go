package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

func wantFailure(t *testing.T, r ran, status int, parts ...string) {
	t.Helper()
	if r.status != status || r.stdout != "" {
		t.Fatalf("got %+v, want status %d and no output", r, status)
	}
	wantText(t, r.stderr, parts...)
}

func TestAppCommands(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: verifying})
	wantText(t, g.appAs(adminToken, "", "list").stderr, "There are none.")
	wantText(t, g.app("set", "acme", "--name", "Acme Maps", "--owner", "u1"), "ID NAME OWNER TIER VERIFICATION acme Acme Maps u1 - none")
	wantText(t, g.app("set", "acme", "--tier", "Verified"), "acme Acme Maps u1 verified")
	wantText(t, g.appAs(adminToken, "", "set", "acme", "--tier", "verifeid").stderr, `no limits for the tier "verifeid"`)
	wantText(t, g.app("set", "acme", "--tier", ""), "acme Acme Maps u1 - none")
	wantText(t, g.app("set", "a/b?c#d%"), "a/b?c#d% - - - none")
	wantText(t, g.app("show", "acme", "--json"), `{"id":"acme","name":"Acme Maps","owner":"u1"`)
	if got := g.app("list", "MAPS"); !strings.Contains(got, "acme") || strings.Contains(got, "a/b") {
		t.Errorf("a search listed:\n%s", got)
	}

	token := g.app("moderator", "add", "m1")
	moderator := func(args ...string) ran { return g.appAs(token, "", args...) }
	wantText(t, g.app("moderator", "list"), "NAME ADDED ROLE m1")
	wantFailure(t, moderator("approve", "acme"), 1, "has not asked")
	wantStatus(t, g.send(http.MethodPost, g.url+ownersPath("acme"), `{"note":"two\nlines"}`, "X-User", "u1"), http.StatusAccepted)
	wantText(t, moderator("queue").stdout, "acme Acme Maps u1", "two lines")
	wantFailure(t, moderator("reject", "acme"), 1, "reason")
	wantText(t, moderator("reject", "acme", "--reason", "no website").stdout, "u1 - rejected")
	wantText(t, moderator("approve", "acme", "--reason", "found it").stdout, "u1 verified approved")

	principal := []string{"--application", "acme", "--person", "u2"}
	spend := func() answer { return g.get("/", "X-App", "acme", "X-User", "u2") }
	wantAllowed(t, spend(), 600, 599)
	wantText(t, g.app(append([]string{"budgets"}, principal...)...), "default enforce 600/hour 599")
	wantAllowed(t, spend(), 600, 598)
	testenv.Eventually(t, "the person alone to lead to the pair", func() bool {
		return strings.Contains(g.api(http.MethodGet, "/v1/budgets?person=u2", "").body, `"related"`)
	})
	wantText(t, g.appAs(adminToken, "", "reset", "--person", "u2").stderr, "Nothing was counted under this exact name", "application=acme")
	g.app(append([]string{"reset", "--reason", "a retry loop"}, principal...)...)
	wantAllowed(t, spend(), 600, 599)

	wantText(t, moderator("revoke", "acme").stdout, "u1 - revoked")
	wantFailure(t, moderator("set", "acme", "--owner", "m1"), 1, "admin token")
	g.app("moderator", "revoke", "m1")
	wantFailure(t, moderator("list"), 1, "401")

	wantFailure(t, g.appAs(adminToken, "y\n", "delete", "acme"), 2, "nothing was removed", "add --yes to remove acme (Acme Maps)")
	wantText(t, g.appAs(adminToken, "", "delete", "acme", "--yes", "--reason", "closed").stderr, "Removed acme (Acme Maps).")
	wantFailure(t, g.appAs(adminToken, "", "show", "acme"), 1, `no application "acme"`)
	wantText(t, g.app("audit", "acme"), "admin application.delete acme", "closed", "a retry loop", `moderator m1 verification.approve acme tier "verified" found it`)
}

func TestAppImport(t *testing.T) {
	t.Parallel()
	const rows = 1001 // more than a batch, and more than a page
	g := start(t, setup{policy: verifying})
	list := "Client ID,Name,Owner,Tier,Country\nacme,\"Maps, Inc.\",u1,Verified,NZ\nother,,,gold,\n"
	for i := range rows - 2 {
		list += fmt.Sprintf("app%d,,,,\n", i)
	}
	file := filepath.Join(t.TempDir(), "applications.csv")
	if err := os.WriteFile(file, []byte(list), 0o600); err != nil {
		t.Fatal(err)
	}

	wantFailure(t, g.appAs(adminToken, list+",no id,,,\n", "import", "-"), 1, "nothing was imported", fmt.Sprint("line ", rows+2))
	r := g.appAs(adminToken, "", "import", file)
	wantText(t, r.stdout, fmt.Sprint("CREATED UPDATED UNCHANGED ", rows, " 0 0"))
	wantText(t, r.stderr, "Country", `"gold"`)
	wantAllowed(t, g.get("/", "X-App", "acme"), 600, 599)

	// What list prints can be imported.
	listed := g.app("list", "--json")
	if n := strings.Count(listed, "\n") + 1; n != rows {
		t.Errorf("%d are listed, want %d", n, rows)
	}
	wantText(t, g.appAs(adminToken, edit(t, listed, "Maps, Inc.", "Maps"), "import", "-").stdout, fmt.Sprint("0 1 ", rows-1))
}

func TestAppSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: verifying, upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })})
	g.register("acme", `{}`)
	wantFailure(t, g.appAs("", "", "list"), 2, "WEIR_ADMIN_TOKEN")
	wantFailure(t, g.appAs(g.admin+"/sign-in?token=x", "", "list"), 2, "what follows token=")
	wantText(t, g.appAs(adminToken, "", "key", "issue", "acme").stderr, "under api_key")
	for _, command := range []string{"budgets", "reset"} {
		wantText(t, g.appAs(adminToken, "", command, "--application", "acme").stderr, "add --person")
	}
	wantStatus(t, g.send(http.MethodGet, g.url+ownersPath("acme"), "", "X-User", "u1"), http.StatusNotFound)
	g.WaitFor("verification denied", "has no owner")
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"list", "--admin", testenv.FreeAddr(t)}, 1, "is weir serve running"},
		// The API's address is an easy mistake, and the API may answer anything with 200.
		{[]string{"delete", "acme", "--admin", g.url}, 1, "admin listener"},
		{[]string{"list", "--admin", g.url}, 1, "admin listener"},
		{[]string{"list", "--admin", g.admin + "/v1/"}, 2, "address alone"},
		{[]string{"list", "--admin", g.admin + "/sign-in?token=x"}, 2, "address alone"},
		{[]string{"show", ""}, 1, "cannot be"},
		{[]string{"key", "revoke", "acme", ".."}, 1, "cannot be"},
		{[]string{"set", "acme", "--name", "\xff"}, 2, "UTF-8"},
		{[]string{"import", "missing.csv"}, 1, "missing.csv"},
		{[]string{"budgets"}, 1, "an application, a person or both"},
	} {
		wantFailure(t, g.appAs(adminToken, "", c.args...), c.status, c.want)
	}
}
