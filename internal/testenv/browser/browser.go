// Package browser gives tests a headless Chromium or Firefox.
package browser

import (
	"context"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testenv"
)

// lifetime ends a browser that a test is stuck in.
const lifetime = 8 * testenv.Patience

// Start starts Chromium with an empty profile, until the test ends, and returns
// a chromedp context for its first tab. It reaches 127.0.0.1 and localhost only.
func Start(t testing.TB) context.Context {
	t.Helper()
	// chromedp turns the sandbox off for root alone, who cannot start with it.
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Program(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.IgnoreCertErrors, // a test's TLS proxy signs its own
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.WSURLReadTimeout(2 * testenv.Patience),
	})
	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	t.Cleanup(cancel)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	return ctx
}

// Chromium starts it, and returns its tab.
func Chromium(t testing.TB) *Tab {
	t.Helper()
	return &Tab{t: t, driver: chromium{Start(t)}}
}

type chromium struct{ tab context.Context }

func (c chromium) navigate(url string) error { return chromedp.Do(c.tab, chromedp.Navigate(url)) }

func (c chromium) reload() error { return chromedp.Do(c.tab, chromedp.Reload()) }

func (c chromium) evaluate(expression string) (string, error) {
	return chromedp.Run(c.tab, chromedp.Evaluate[string](expression, chromedp.EvalAwaitPromise))
}

func (c chromium) click(x, y float64) error { return chromedp.Do(c.tab, chromedp.MouseClickXY(x, y)) }
