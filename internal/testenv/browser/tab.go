package browser

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir/internal/testenv"
)

// A driver is the little that differs between browsers.
type driver interface {
	navigate(url string) error
	reload() error
	// evaluate takes an expression that gives a string, or the promise of one.
	evaluate(expression string) (string, error)
	click(x, y float64) error
}

// A Tab does to a page what a person would, and fails its test if it cannot.
type Tab struct {
	t      testing.TB
	driver driver
	// keyboard is set if it uses no pointer.
	keyboard bool
}

// For returns the same tab for a subtest.
func (b *Tab) For(t testing.TB) *Tab { return &Tab{t, b.driver, b.keyboard} }

// Open loads a page.
func (b *Tab) Open(url string) {
	b.t.Helper()
	testenv.Check(b.t, b.driver.navigate(url))
}

// Reload loads the page again, and agrees to send the form that led to it.
func (b *Tab) Reload() {
	b.t.Helper()
	b.leave(func() { testenv.Check(b.t, b.driver.reload()) })
}

func (b *Tab) evaluate(expression string) (string, error) {
	return b.driver.evaluate("(async () => String(await (" + expression + ")))()")
}

// Eval returns the value of a JavaScript expression, as a string.
func (b *Tab) Eval(expression string) string {
	b.t.Helper()
	value, err := b.evaluate(expression)
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

const visibleText = `document.body.innerText.replace(/\s+/g, " ")`

// Text returns what a reader can see, on one line.
func (b *Tab) Text() string {
	b.t.Helper()
	return b.Eval(visibleText)
}

// Await waits for an expression to be true. The page may be replaced meanwhile.
func (b *Tab) Await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(20 * time.Millisecond) {
		value, err := b.evaluate(expression)
		if value == "true" {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s, which is %q, %v, in: %s", expression, value, err, b.Text())
		}
	}
}

// AwaitText waits until the page shows all of texts.
func (b *Tab) AwaitText(texts ...string) {
	b.t.Helper()
	b.Await(literal(texts) + ".every(text => " + visibleText + ".includes(text))")
}

// WantText checks that the page shows all of texts now.
func (b *Tab) WantText(texts ...string) {
	b.t.Helper()
	page := b.Text()
	for _, text := range texts {
		if !strings.Contains(page, text) {
			b.t.Fatalf("no %q in: %s", text, page)
		}
	}
}

// WantNoText checks that the page shows none of texts now.
func (b *Tab) WantNoText(texts ...string) {
	b.t.Helper()
	page := b.Text()
	for _, text := range texts {
		if strings.Contains(page, text) {
			b.t.Fatalf("%q is in: %s", text, page)
		}
	}
}

func literal(v any) string {
	text, _ := json.Marshal(v) // v is a string, or a list of them
	return string(text)
}

func element(selector string) string { return "document.querySelector(" + literal(selector) + ")" }

// locate scrolls to an element, and returns a point of it that nothing covers.
func (b *Tab) locate(selector string) (x, y float64) {
	b.t.Helper()
	b.Await(`(e => {
		e.scrollIntoView({block: "center"})
		const box = e.getClientRects()[0]
		window.testPoint = [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)]
		return e.contains(document.elementFromPoint(...testPoint))
	})(` + element(selector) + `)`)
	_, err := fmt.Sscanf(b.Eval("testPoint"), "%g,%g", &x, &y)
	testenv.Check(b.t, err)
	return x, y
}

// Follow uses an element, and waits for the page that it leads to.
func (b *Tab) Follow(selector string) {
	b.t.Helper()
	b.leave(func() { b.Use(selector) })
}

// FollowText is Follow for the first link that starts with a text.
func (b *Tab) FollowText(text string) {
	b.t.Helper()
	b.Follow(b.Link(text))
}

// Link returns a selector for the first link in view that starts with a text.
func (b *Tab) Link(text string) string {
	b.t.Helper()
	b.Await(`(link => (window.testLink = link?.getAttribute("href")) != null)(
		[...document.links].find(a => a.checkVisibility() && a.innerText.startsWith(` + literal(text) + `)))`)
	return `a[href="` + b.Eval("CSS.escape(testLink)") + `"]`
}

// Use clicks an element, or by keyboard goes to it and presses Enter.
func (b *Tab) Use(selector string) {
	b.t.Helper()
	if b.keyboard {
		b.reach(selector)
		b.Press(kb.Enter)
		return
	}
	testenv.Check(b.t, b.driver.click(b.locate(selector)))
}

func (b *Tab) leave(cause func()) {
	b.t.Helper()
	b.Eval("window.testLeaving = true")
	cause()
	b.Await(`!window.testLeaving && document.readyState === "complete"`)
}

// Fill unfolds a form, and gives each of the names in typed the text after it.
func (b *Tab) Fill(form string, typed ...string) {
	b.t.Helper()
	if b.Eval(element(form)+`.closest("details")?.open === false`) == "true" {
		b.Use("details:has(" + form + ") > summary")
	}
	b.Await(element(form) + ".checkVisibility()")
	for pair := range slices.Chunk(typed, 2) {
		field := form + " [name=" + pair[0] + "]"
		if b.keyboard {
			b.typeIn(field, pair[1])
		} else {
			b.Eval(element(field) + ".value = " + literal(pair[1]))
		}
	}
}

// Submit fills in a form, and presses its button.
func (b *Tab) Submit(form string, typed ...string) {
	b.t.Helper()
	b.Fill(form, typed...)
	b.Follow(form + " button")
}

// Chosen returns the label of what a form's list, or its radio buttons, of that name has chosen.
func (b *Tab) Chosen(form, name string) string {
	b.t.Helper()
	field := form + " [name=" + name + "]"
	return b.Eval(`(e => (e?.labels?.[0] ?? e)?.textContent.trim().replace(/\s+/g, " ") ?? "")(` + element(field+":checked, "+field+" :checked") + `)`)
}

// Value returns the text in one of a form's fields.
func (b *Tab) Value(form, name string) string {
	b.t.Helper()
	return b.Eval(element(form+" [name="+name+"]") + ".value")
}
