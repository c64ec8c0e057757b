package e2e

import "testing"

func TestReloadLogsWhatItDoesToAQuota(t *testing.T) {
	t.Parallel()
	const policy = "version: 1\nbudgets: {plan: {limit: 5/year}}\n"
	g := start(t, setup{policy: policy})
	wantAllowed(t, g.get("/"), 5, 4)

	g.reload(policy + "timezone: Asia/Tokyo\n")
	g.WaitFor("the timezone has changed", `"budget":"plan"`, `"old_end"`, "T00:00:00+09:00")
	wantAllowed(t, g.get("/"), 5, 3)

	g.reload(edit(t, policy, "plan", "yearly"))
	g.WaitFor("a quota is gone", `"budget":"plan"`)
	g.WaitFor("a quota is new", `"budget":"yearly"`)
	wantAllowed(t, g.get("/"), 5, 4)
}
