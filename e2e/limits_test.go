package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv/browser"
)

func TestALimitThatIsTooTightIsShownAndToldOf(t *testing.T) {
	t.Parallel()
	tab, hook := browser.Chromium(t), newReceiver(t)
	s := setup{policy: limited("10/minute", byPerson), env: hook.env(), args: []string{"--database", t.TempDir() + "/weir.db"}}
	g := start(t, s)
	d := dashboard{tab, t, g.admin}
	d.signIn(adminToken)
	d.open("/limits", "Nothing to show yet")
	for i := range 600 {
		g.get(fmt.Sprint("/things/", i), "X-User", fmt.Sprint("<b>u", i%30))
	}
	g.stop()

	s.policy += "notify: [{url_env: HOOK_URL, secret_env: HOOK_SECRET, events: limit.stale}]\n"
	g = start(t, s)
	d = dashboard{tab, t, g.admin}
	d.open("/limits", "too tight", "600 requests", "too little for 30 callers", "The limit now refuses", "Show 24 more", "<b>u1", "now 10", "recommended 30")
	offered := d.Eval(`fetch(document.querySelector("a[data-copy]").href).then(answer => answer.text())`)
	if !strings.Contains(offered, "trial") || !strings.Contains(offered, "30/minute") {
		t.Errorf("the page offers\n%s", offered)
	}
	g.reload(offered)
	wantStatus(t, g.api(http.MethodGet, "/v1/shadow", ""), http.StatusOK, "30/minute")
	wantStatus(t, g.api(http.MethodGet, "/v1/calibration?headroom=0", ""), http.StatusBadRequest, "from 1 to 100")
	if n := hook.await(t, "limit.stale"); n.Data["budget"] != "default" || n.Data["kind"] != "tight" {
		t.Errorf("got %+v", n)
	}
}

func TestARefusalCanBeTraced(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("0/minute", byPerson), args: []string{"--decision-log", "-"}})
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	for want, header := range map[string][]string{
		trace:                    {"Traceparent", "00-" + trace + "-00f067aa0ba902b7-01", "X-Request-Id", "other"},
		"r-1":                    {"Traceparent", "nonsense", "X-Request-Id", "r-1"},
		strings.Repeat("x", 128): {"X-Request-Id", strings.Repeat("x", 5000)},
	} {
		g.get("/", append(header, "X-User", want)...)
		g.WaitFor(`"msg":"refused"`, `"retry_after":"0s"`, `"request_id":"`+want+`"`)
		g.WaitFor(`"seq":`, `"request_id":"`+want+`"`)
	}
}
