package browser

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir/internal/testenv"
)

// What is in this file works only in Chromium.

func (b *Tab) context() context.Context { return b.driver.(chromium).tab }

// Another opens a tab in the same browser, with cookies of its own, until t ends.
func (b *Tab) Another(t testing.TB) *Tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(b.context(), chromedp.WithNewBrowserContext())
	t.Cleanup(closeTab)
	other := &Tab{t: t, driver: chromium{ctx}}
	other.Open("about:blank")
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	testenv.Check(t, err)
	return other
}

// ByKeyboard returns the same tab, which then goes to each link, button and field with
// the Tab key, and fails unless that shows it.
func (b *Tab) ByKeyboard() *Tab { return &Tab{b.t, b.driver, true} }

// Press presses keys, such as those of package kb.
func (b *Tab) Press(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	testenv.Check(b.t, chromedp.Do(b.context(), chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...))))
}

// Resize sets the size of the page's window, in CSS pixels.
func (b *Tab) Resize(width, height int) {
	b.t.Helper()
	testenv.Check(b.t, chromedp.Do(b.context(), chromedp.EmulateViewport(int64(width), int64(height))))
}

// Point rests the pointer on an element.
func (b *Tab) Point(selector string) {
	b.t.Helper()
	x, y := b.locate(selector)
	testenv.Check(b.t, chromedp.Do(b.context(), chromedp.MouseEvent("mouseMoved", x, y)))
}

// Tap touches an element with a finger.
func (b *Tab) Tap(selector string) {
	b.t.Helper()
	x, y := b.locate(selector)
	testenv.Check(b.t, chromedp.Do(b.context(), chromedp.TapXY(x, y)))
}

// WantFocus checks that an element has the focus, and that its top is in view with nothing over it.
func (b *Tab) WantFocus(selector string) {
	b.t.Helper()
	b.Await(`(e => {
		const box = e.getClientRects()[0]
		return e.matches(` + literal(selector) + `) && e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + Math.min(box.height / 2, 10)))
	})(document.activeElement)`)
}

// reach presses Tab, or Shift and Tab, until an element has the focus.
func (b *Tab) reach(selector string) {
	b.t.Helper()
	const most = 300
	where := `(e => document.activeElement.matches(` + literal(selector) + `) ? "here" :
		document.activeElement.compareDocumentPosition(e) & Node.DOCUMENT_POSITION_PRECEDING ? "before" : "after")(` + element(selector) + `)`
	for range most {
		switch b.Eval(where) {
		case "here":
			b.WantFocus(selector)
			return
		case "before":
			b.Press(kb.Tab, kb.ModifierShift)
		default:
			b.Press(kb.Tab)
		}
	}
	b.t.Fatalf("the Tab key does not reach %s", selector)
}

// typeIn replaces a field's text. A date is typed as the browser shows it, with its month first.
func (b *Tab) typeIn(field, text string) {
	b.t.Helper()
	b.reach(field) // which selects what it has
	if b.Eval(element(field)+".type") == "date" {
		date, err := time.Parse(time.DateOnly, text)
		testenv.Check(b.t, err)
		text = date.Format("01022006")
	}
	b.Press(text)
}

// Choose goes through a form's list, or its radio buttons, of that name with the arrow keys, until the choice has a text.
func (b *Tab) Choose(form, name, text string) {
	b.t.Helper()
	b.Fill(form)
	b.reach(form + " [name=" + name + "]")
	for _, key := range []string{kb.ArrowDown, kb.ArrowUp} {
		for range 20 {
			if strings.Contains(b.Chosen(form, name), text) {
				return
			}
			b.Press(key)
		}
	}
	b.t.Fatalf("no choice of %s has %q, in: %s", name, text, b.Text())
}

// Download uses a link, and returns the path of the file that it saves.
func (b *Tab) Download(selector string) (path string) {
	b.t.Helper()
	dir := b.t.TempDir()
	_, err := chromedp.CallBrowser(b.context(), browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllow, BrowserContextID: chromedp.FromContext(b.context()).BrowserContextID, DownloadPath: dir,
	})
	testenv.Check(b.t, err)
	b.Use(selector)
	testenv.Eventually(b.t, "the download", func() bool {
		files, _ := os.ReadDir(dir) // it has just been made
		if len(files) != 1 || strings.HasSuffix(files[0].Name(), ".crdownload") || strings.HasPrefix(files[0].Name(), ".") {
			return false
		}
		path = filepath.Join(dir, files[0].Name())
		return true
	})
	return path
}

// Clipboard lets the page use the clipboard, and returns what that has.
func (b *Tab) Clipboard() string {
	b.t.Helper()
	for _, name := range []string{"clipboard-read", "clipboard-write"} {
		_, err := chromedp.CallBrowser(b.context(), browser.SetPermission, browser.SetPermissionParams{
			Permission: &browser.PermissionDescriptor{Name: name}, Setting: browser.PermissionSettingGranted, BrowserContextID: chromedp.FromContext(b.context()).BrowserContextID,
		})
		testenv.Check(b.t, err)
	}
	return b.Eval("navigator.clipboard.readText()")
}
