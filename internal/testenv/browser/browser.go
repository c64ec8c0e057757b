// Package browser gives tests a headless Chromium.
package browser

import (
	"context"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testenv"
)

// Start starts Chromium with an empty profile, until the test ends, and returns
// a chromedp context for its first tab. It reaches 127.0.0.1 and localhost only.
func Start(t testing.TB) context.Context {
	t.Helper()
	// chromedp turns the sandbox off for root alone, who cannot start with it.
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Program(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.WSURLReadTimeout(2 * testenv.Patience),
	})
	ctx, cancel := context.WithTimeout(context.Background(), 4*testenv.Patience)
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
