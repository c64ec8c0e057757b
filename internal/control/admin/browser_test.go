//go:build unix

package admin_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/browser"
)

func TestChartsInChromium(t *testing.T) {
	t.Parallel()
	tab, w := browser.Start(t), start(t, policy)
	for i := range 10 {
		w.traffic(3, "/", fmt.Sprint("X-App: app", i))
	}
	holds := func(expression string) bool {
		t.Helper()
		ok, err := chromedp.Run(tab, chromedp.Evaluate[bool](expression))
		w.check(err)
		return ok
	}
	want := func(expression string) {
		t.Helper()
		if !holds(expression) {
			t.Errorf("false: %s", expression)
		}
	}
	const shown = `[...document.querySelectorAll("a[href^='/principal?']")].filter(a => a.checkVisibility()).length`
	w.check(chromedp.Do(tab, chromedp.Navigate(admin.SignInLink(w.server.AdminAddr(), adminToken))))
	want(`location.search === "" && document.cookie === ""`)
	want(`document.querySelector("path.refused").getBoundingClientRect().height > 0`)
	want(shown + ` === 6`)

	// Figures arrive without a reload.
	w.traffic(3, "/", "X-App: another")
	testenv.Eventually(t, "the new principal to show", func() bool { return holds(`document.querySelector("a.all").innerText === "5 others"`) })

	want(`document.querySelector(".plot > svg").focus(), true`)
	w.check(chromedp.Do(tab, chromedp.KeyEvent(kb.ArrowLeft)))
	want(`/\d\d:\d\d: \d+ allowed/.test(document.querySelector("figcaption").textContent)`)

	w.check(chromedp.Do(tab, chromedp.Navigate(w.url+"/applications"), chromedp.KeyEvent("/")))
	want(`document.activeElement.name === "search"`)
}

// open shows a page to the admin.
func (w *running) open(tab *browser.Tab, path string) {
	w.t.Helper()
	tab.Open(w.url + "/sign-in?" + form("token", adminToken, "next", path))
}

func TestAlertsArriveWhileThePageIsPaused(t *testing.T) {
	t.Parallel()
	tab, w := browser.Chromium(t), start(t, policy)
	w.traffic(1, "/", "X-App: acme")
	tab.Resize(1280, 500)
	w.open(tab, "/")

	tab.Point(".hover:nth-last-of-type(9)")
	tab.AwaitText("Paused at")
	w.traffic(1, "/", "X-App: acme")
	w.reload("version: 0")
	tab.AwaitText("The policy file was not reloaded", "reload failed")
	tab.Await(`(scrollTo(0, 1e4), document.getElementById("alerts").getBoundingClientRect().top >= 0)`)

	tab.Eval(`getSelection().selectAllChildren(document.querySelector("main"))`)
	tab.Point("h1")
	w.reload(policy)
	tab.Await(`document.getElementById("alerts").innerText === "" && document.getElementById("node").innerText.includes("current")`)
	tab.AwaitText("Paused at")

	tab.Eval(`getSelection().empty()`)
	tab.AwaitText("default enforce 2 requests")
	tab.Await(`document.getElementById("currency").innerText === "Live"`)
}

func TestEveryPageFitsAPhone(t *testing.T) {
	t.Parallel()
	const long = "AnApplicationWithFiftyFourCharactersAndNoSpaceInItsName"
	tab, w := browser.Chromium(t), start(t, strings.NewReplacer("reports", long, "mode: off", "mode: enforce").Replace(policy))
	w.pending(long, long, long, long)
	w.moderator(long)
	w.submit(w.get("/application?id="+long), "issue-key", "name", long, "reason", long).want(http.StatusOK)
	w.submit(w.get("/overrides"), "block", "person", long+"2", "reason", long).want(http.StatusOK)
	for _, path := range []string{"/", "/idle", "/" + long} {
		w.traffic(3, path, "X-App: "+long, "X-User: "+long)
	}
	tab.Resize(390, 800)
	w.open(tab, "/principal?application="+long+"&person="+long)
	tab.WantText("resets in ")

	// Each form is unfolded in turn.
	const overflowing = `[null, ...document.querySelectorAll("details")].flatMap(details => {
		if (details) details.open = true
		return [...document.querySelectorAll("html, .scroll, .card")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)
	})`
	seen := map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(w.crawl(asAdmin))) {
		kind := strings.TrimRight(path, "0123456789")
		if seen[kind] {
			continue
		}
		seen[kind] = true
		if tab.Open(w.url + path); tab.Eval(overflowing) != "" {
			t.Errorf("%s overflows in: %.500s", path, tab.Eval(overflowing))
		}
	}
}
