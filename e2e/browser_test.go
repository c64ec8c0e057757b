package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testenv/browser"
)

func TestCrossOriginPageReadsARefusal(t *testing.T) {
	t.Parallel()
	tab := browser.Start(t)
	g := start(t, setup{
		policy: limited("1/hour", "edge: {limit: 100/second}", "refusal: {body: '"+tooOften+"'}"),
		upstream: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Access-Control-Allow-Origin", "*")
			w.Header().Set("Access-Control-Allow-Headers", "Authorization")
			w.Header().Set("Access-Control-Expose-Headers", "X-Request-Id")
			w.Header().Set("X-Request-Id", "7")
		}),
	})
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><title>Another origin</title>")
	}))
	defer page.Close()
	if err := chromedp.Do(tab, chromedp.Navigate(page.URL)); err != nil {
		t.Fatal(err)
	}

	// fetch returns what the page's script can see. The Authorization header
	// makes the browser send a preflight first, for each new path.
	fetch := func(path string) answer {
		type visible struct {
			Status  int               `json:"status"`
			Body    string            `json:"body"`
			Headers map[string]string `json:"headers"`
		}
		got, err := chromedp.Run(tab, chromedp.Evaluate[visible](fmt.Sprintf(`
			fetch(%q, {headers: {Authorization: "Bearer synthetic"}}).then(async r =>
				({status: r.status, body: await r.text(), headers: Object.fromEntries(r.headers)}))`,
			g.url+path), chromedp.EvalAwaitPromise))
		if err != nil {
			t.Fatalf("fetching %s: %v", path, err)
		}
		a := answer{got.Status, http.Header{}, got.Body}
		for name, value := range got.Headers {
			a.header.Set(name, value)
		}
		return a
	}

	first := fetch("/first")
	wantAllowed(t, first, 1, 0)
	if first.number("X-Request-Id") != 7 {
		t.Errorf("got %v, want the header that the upstream exposes too", first)
	}
	second := fetch("/second")
	wantRefused(t, second, 1)
	if second.body != tooOften {
		t.Errorf("the page read the body as %q", second.body)
	}
}
