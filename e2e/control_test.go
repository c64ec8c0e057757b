package e2e

import (
	"errors"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

// A ran is what a command left behind.
type ran struct {
	status         int
	stdout, stderr string
}

// runWeir runs the binary to its end, in an empty folder, with no variables but env.
func runWeir(t *testing.T, env []string, stdin string, args ...string) ran {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Weir(t), args...)
	cmd.Env, cmd.Dir = append([]string{"GORACE=atexit_sleep_ms=0"}, env...), t.TempDir()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return ran{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// appAs runs weir app against g.
func (g *gateway) appAs(token, stdin string, args ...string) ran {
	g.t.Helper()
	return runWeir(g.t, []string{"WEIR_ADMIN_URL=" + g.admin, "WEIR_ADMIN_TOKEN=" + token}, stdin, append([]string{"app"}, args...)...)
}

// app runs weir app as the admin, and returns what it printed. It must succeed.
func (g *gateway) app(args ...string) string {
	g.t.Helper()
	r := g.appAs(adminToken, "", args...)
	if r.status != 0 {
		g.t.Fatalf("weir app %q: %+v", args, r)
	}
	return strings.TrimSpace(r.stdout)
}

// api calls the admin API as the admin.
func (g *gateway) api(method, path, body string) answer {
	g.t.Helper()
	return g.send(method, g.admin+path, body, bearer(adminToken)...)
}

// register adds an application.
func (g *gateway) register(id, fields string) {
	g.t.Helper()
	wantStatus(g.t, g.api(http.MethodPut, "/v1/applications/"+url.PathEscape(id), fields), http.StatusCreated)
}

// trail returns who did what to an application, newest first.
func (g *gateway) trail(id string) (lines []string) {
	g.t.Helper()
	page := decoded[struct {
		Items []struct{ Actor, Action string }
	}](g.t, g.api(http.MethodGet, "/v1/audit?application="+url.QueryEscape(id), ""))
	for _, e := range page.Items {
		lines = append(lines, e.Actor+": "+e.Action)
	}
	return lines
}

func ownersPath(id string) string {
	return "/.weir/applications/" + url.PathEscape(id) + "/verification"
}

// wantStatus checks an answer's status, and that its body has each of parts.
func wantStatus(t *testing.T, a answer, status int, parts ...string) {
	t.Helper()
	if a.status != status {
		t.Fatalf("got %.2000v, want %d", a, status)
	}
	wantText(t, a.body, parts...)
}

// wantText checks that text has each of parts, however wide its spaces are.
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	squeezed := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		if !strings.Contains(squeezed, part) {
			t.Fatalf("want %q in:\n%.4000s", part, text)
		}
	}
}
