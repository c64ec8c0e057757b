package report

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testenv/browser"
	"github.com/weir/weir/internal/traffic/calibrate"
)

func htmlOf(t *testing.T, r *calibrate.Result) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := HTML(&b, r, nil); err != nil {
		t.Fatal(err)
	}
	for _, fault := range []string{"NaN", "Inf%", "ZgotmplZ"} {
		if strings.Contains(b.String(), fault) {
			t.Errorf("the page has %s in it", fault)
		}
	}
	return b.Bytes()
}

func TestHTMLOfAlmostNoTraffic(t *testing.T) {
	r := sampleResult("u1")
	read := r.Categories["read"]
	read.Busiest, read.Prices = []calibrate.PrincipalPeak{{}}, []calibrate.Price{{Period: "second"}}
	read.Timeline.Requests, read.Timeline.Refused = []int{0, 0}, nil
	r.Edge = &calibrate.Finding{Basis: calibrate.Measured, Recommended: "unlimited"}
	if !IsHTML(bytes.NewReader(htmlOf(t, r))) || IsHTML(strings.NewReader("<!doctype html><title>mine</title>")) {
		t.Error("IsHTML does not tell a report from another page")
	}
}

func TestHTMLInChromium(t *testing.T) {
	ctx := browser.Start(t)
	const hostile = `</title></svg><script>alert(1)</script><img/src=/x>`
	r := sampleResult(hostile + strings.Repeat("x", 200))
	r.Categories[hostile] = r.Categories["write"]
	r.Warnings = append(r.Warnings, hostile)
	page := htmlOf(t, r)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) }))
	defer server.Close()

	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check := func(expression, want string) {
		t.Helper()
		got, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
		if err != nil || got != want {
			t.Errorf("%s = %q, %v; want %q", expression, got, err, want)
		}
	}
	var requests atomic.Int32
	must(chromedp.Listen(ctx, func(event any) {
		if e, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(e.Request.URL, "data:") {
			requests.Add(1)
		}
	}))
	must(chromedp.Do(ctx, chromedp.Navigate(server.URL)))

	check(`document.querySelector("h1").innerText`, "Try 1 new limit in shadow.")
	check(`document.querySelectorAll("script, img").length`, "0")
	check(`document.querySelector(".outliers code").innerText.replace(/x+"$/, "")`, `person="`+hostile)
	check(`[...document.querySelectorAll("figure:has(svg)")].map(f => f.closest("section").id + " " + f.className)`,
		"limit-0 traffic,limit-0 peaks,limit-0 peaks,limit-0 prices")
	check(`document.querySelector(".area").getBoundingClientRect().height > 100`, "true")
	check(`[...document.querySelectorAll(".threshold + text")].map(e => e.textContent)`, "limit 1,000,was 400,limit 150")
	// Only the outlier is drawn above the limit.
	check(`[...document.querySelector(".peaks").querySelectorAll("circle")].map(c =>
		c.getBoundingClientRect().bottom < document.querySelector(".threshold").getBoundingClientRect().top)`, "true,false")
	check(`[...document.querySelectorAll("#published tbody th")].map(e => e.innerText.split("\n")[0])`, "Slack,read,Stripe")

	for _, c := range []struct{ media, scheme, background string }{
		{"print", "dark", "rgb(255, 255, 255)"},
		{"screen", "light", "rgb(255, 255, 255)"},
		{"screen", "dark", "rgb(16, 23, 28)"},
	} {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Media: c.media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: c.scheme}},
		})
		must(err)
		check(`getComputedStyle(document.body).backgroundColor`, c.background)
	}
	must(chromedp.Do(ctx, chromedp.EmulateViewport(375, 700)))
	check(`document.documentElement.scrollWidth - document.documentElement.clientWidth`, "0")
	check(`document.querySelector(".verdict").innerText.includes("In the policy: 200/minute")`, "true")

	if n := requests.Load(); n != 1 {
		t.Errorf("the browser made %d requests, want only the one for the page", n)
	}
}
