package e2e

import (
	"syscall"
	"testing"
)

// spend checks that exactly n more requests pass, and sends extra that do not.
func spend(t *testing.T, g *gateway, limit, n, extra int) {
	t.Helper()
	for i := range n {
		wantAllowed(t, g.get("/"), limit, n-1-i)
	}
	for range extra {
		wantRefused(t, g.get("/"), limit)
	}
}

func TestReloadsKeepASpentBudget(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: `version: 1
algorithm: fixed-window
categories:
  default: {limit: 2/hour;100/day}
  other: {limit: 50/hour}
routes: [{match: /other, category: other}]
`})
	spend(t, g, 2, 2, 1)

	g.awaitReload("success", func() { g.Signal(syscall.SIGHUP) })
	wantRefused(t, g.get("/"), 2)

	const reordered = `version: 1
routes: [{match: /other, category: other}]
categories:
  added: {limit: 9/hour}
  other: {limit: 50/hour}
  default: {limit: 100/day;2/hour}
algorithm: fixed-window
`
	g.reload(reordered)
	wantRefused(t, g.get("/"), 2)

	g.awaitReload("failure", func() { g.writePolicy(edit(t, reordered, "limit: 100/day;2/hour", "limt: 500/hour")) })
	g.WaitFor(`"level":"ERROR"`, "policy.yaml:6", "limt")
	wantRefused(t, g.get("/"), 2)

	g.reload(edit(t, reordered, "2/hour", "3/hour"))
	spend(t, g, 3, 1, 1)
}

func TestRaisedLimitDoesNotCountRefusals(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("10/hour")})
	spend(t, g, 10, 10, 40)
	g.reload(limited("20/hour"))
	spend(t, g, 20, 10, 1)
}

func TestLoweredAndRaisedLimitKeepsWhatWasSpent(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("10/hour")})
	for i := range 8 {
		wantAllowed(t, g.get("/"), 10, 9-i)
	}
	g.reload(limited("5/hour"))
	wantRefused(t, g.get("/"), 5)
	g.reload(limited("20/hour"))
	spend(t, g, 20, 12, 1)
}

func TestSpentShadowLimitsChangeNoEnforcedCount(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: `version: 1
algorithm: fixed-window
categories:
  default: {limit: 5/hour, trial: {limit: 1/hour}}
  watched: {limit: 1/hour, mode: shadow}
routes: [{match: /watched, category: watched}]
`})
	for range 3 {
		wantUntouched(t, g.get("/watched"))
	}
	spend(t, g, 5, 5, 1)
	g.wantMetric(2, "weir_decisions_total", "category", "watched", "outcome", "would_refuse")
	g.wantMetric(4, "weir_decisions_total", "category", "default", "outcome", "would_refuse", "by", "trial")
}
