//go:build unix

package admin_test

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir/internal/testenv/browser"
)

// A task goes from what a person is told to what they see at the end, under a policy.
type task struct {
	policy string
	do     func(*person)
}

// A person has a weir's dashboard open.
type person struct {
	*running
	*browser.Tab
}

// mouseTasks between them use each kind of control: a choice, a date, a download and a list's pages.
var mouseTasks = map[string]task{
	"reset": callerTasks["a reset leaves the month spent"], "raise": callerTasks["raise an organization until a date"],
	"edit": shadowTasks["one edit after another"], "page": listTasks["a later page, a mistyped tier"], "export": usageTasks["export last month, and find one key"],
}

// TestTasks does each by keyboard alone at a phone's width, and some again with a mouse in a wide window.
func TestTasks(t *testing.T) {
	t.Parallel()
	chromium := browser.Chromium(t)
	for group, tasks := range map[string]map[string]task{"caller": callerTasks, "shadow": shadowTasks, "lists": listTasks, "usage": usageTasks, "mouse": mouseTasks} {
		t.Run(group, func(t *testing.T) {
			t.Parallel()
			tab := chromium.Another(t)
			if group == "mouse" {
				tab.Resize(1280, 700)
			} else {
				tab.Resize(390, 700)
				tab = tab.ByKeyboard()
			}
			for _, name := range slices.Sorted(maps.Keys(tasks)) {
				t.Run(name, func(t *testing.T) { tasks[name].do(&person{start(t, tasks[name].policy), tab.For(t)}) })
			}
		})
	}
	t.Run("focus and touch", func(t *testing.T) {
		t.Parallel()
		focusAndTouch(&person{start(t, policy), chromium.Another(t)})
	})
}

// visit opens a page as the admin, and checks that it shows some texts.
func (p *person) visit(path string, texts ...string) {
	p.t.Helper()
	p.open(p.Tab, path)
	p.sees(texts...)
}

// sees checks that the page shows some texts, and is no wider than its window.
func (p *person) sees(texts ...string) {
	p.t.Helper()
	p.WantText(texts...)
	if p.Eval("document.documentElement.scrollWidth > document.documentElement.clientWidth") == "true" {
		p.t.Errorf("the page is too wide: %s", p.Text())
	}
}

// does sends a form, and checks that the focus is then on what became of it.
func (p *person) does(action string, typed ...string) {
	p.t.Helper()
	p.Submit(formTo(action), typed...)
	p.WantFocus("#result, .act .notice")
}

// startsOn checks what a form has chosen before anyone has touched it.
func (p *person) startsOn(action, name, want string) {
	p.t.Helper()
	if got := p.Chosen(formTo(action), name); got != want {
		p.t.Errorf("the form to %s starts on %q, want %q", action, got, want)
	}
}

func (p *person) search(text string) {
	p.t.Helper()
	p.Submit("[role=search]", "search", text)
}

func (w *running) reload(policy string) {
	w.t.Helper()
	w.check(os.WriteFile(w.policyFile, []byte(policy), 0o600))
	w.server.Reload()
}

func (w *running) read(path string) string {
	w.t.Helper()
	text, err := os.ReadFile(path)
	w.check(err)
	return string(text)
}

func focusAndTouch(p *person) {
	p.Resize(390, 700)
	p.traffic(1, "/", "X-App: acme")
	p.visit("/")
	p.Tap(".hover:nth-last-of-type(9)")
	p.Await(`/\d\d:\d\d: 0 allowed/.test(document.querySelector("figcaption").textContent)`)
	p.traffic(1, "/", "X-App: acme")
	p.AwaitText("default enforce 2 requests", ": 0 allowed") // the figures go on, and the bar stays chosen
	p.WantNoText("Paused")

	// An alert stays at the top of the window, and the skip link leaves its fragment in the address.
	p.Tab = p.ByKeyboard()
	p.visit("/principal?application=acme")
	p.Use(".exact summary")
	p.Eval(`document.activeElement.scrollIntoView({block: "start"})`)
	p.reload("version: 0")
	p.AwaitText("was not reloaded")
	p.WantFocus(".exact summary")
	p.Use(".skip")
	p.does("raise", "limit", "lots")
	p.sees("Not done.")
	p.Use(".skip")
	p.does("raise", "limit", "9/hour")
	p.sees("Done")

	p.Use("details:has(" + formTo("block") + ") > summary")
	p.Eval("scrollTo(0, 1e5)")
	for p.Eval(`document.activeElement.matches("[data-search]")`) != "true" {
		p.Press(kb.Tab, kb.ModifierShift)
		p.WantFocus("main *")
	}
}
