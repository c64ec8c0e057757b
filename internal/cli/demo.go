package cli

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/demo"
	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/report"
)

type demoCmd struct {
	Week        string `placeholder:"DIR" help:"Instead, write a synthetic week of traffic into this folder, and calibrate limits from it."`
	Listen      string `default:"127.0.0.1:8080" help:"Where the gateway listens. If that is taken, a free loopback port is used."`
	AdminListen string `default:"127.0.0.1:9090" help:"Where the dashboard is, likewise."`
}

func (*demoCmd) Help() string {
	return `It needs no set-up, writes no files, and runs until it is interrupted. With --week it starts no server: it writes a log, a policy and a calibration report, and overwrites nothing.

Examples:

  weir demo
  weir demo --week weir-week`
}

func (c *demoCmd) Run(ctx context.Context, env *Env) error {
	if c.Week != "" {
		return c.calibrateWeek(ctx, env)
	}
	return demo.Run(ctx, env.Stdout, demo.Options{Listen: c.Listen, AdminListen: c.AdminListen, Version: version()})
}

func (c *demoCmd) calibrateWeek(ctx context.Context, env *Env) error {
	week, err := demo.WriteWeek(c.Week)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stdout, "Wrote a synthetic week of traffic, and a policy whose limits are guesses.\n$ weir calibrate --policy %s %s\n\n", week.Policy, week.Log)

	logs := logFlags{Logs: []string{week.Log}, ownLogs: true}
	withPolicy := calibrateCmd{Policy: week.Policy, Out: week.Calibrated, Report: week.Report, Headroom: calibrate.DefaultHeadroom, logFlags: logs}
	if _, err := withPolicy.present(ctx, env); err != nil {
		return err
	}
	if err := discoverWeek(ctx, env, week, logs); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, `
Open %s in a browser. The recommended limits are in %s.
See whom the guesses refuse, whom calibration frees, and what more headroom does:

  weir replay --policy %[3]s %[4]s
  weir replay --policy %[2]s --against %[3]s %[4]s
  weir calibrate --policy %[3]s --headroom 2 %[4]s
`, week.Report, week.Calibrated, week.Policy, week.Log)
	return err
}

// discoverWeek shows what the log alone gives.
func discoverWeek(ctx context.Context, env *Env, week demo.Week, logs logFlags) error {
	discover := calibrateCmd{Discover: true, Out: week.Discovered, Headroom: calibrate.DefaultHeadroom, logFlags: logs}
	result, policy, err := discover.fromLogs(ctx, env)
	if err == nil {
		err = discover.writeOutputs(policy, result)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(env.Stdout, "\nWith no policy, weir finds the expensive endpoints itself.\n$ weir calibrate --discover --out %s %s\n\n", week.Discovered, week.Log)
	return report.Routes(env.Stdout, result)
}
