package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/client"
	"github.com/weir/weir/internal/control/learning"
	"github.com/weir/weir/internal/traffic/calibrate"
	"github.com/weir/weir/internal/traffic/report"
	"github.com/weir/weir/internal/traffic/trace"
)

const maxHeadroom = 100

type calibrateCmd struct {
	Policy   string  `placeholder:"FILE" help:"The policy whose categories, budgets and routes to calibrate. Without one, reads and writes are told apart by method."`
	Discover bool    `help:"Propose categories and routes from the endpoints in the logs. With --policy, list the busy or expensive ones that it has no route for."`
	Live     bool    `help:"In place of logs, use the demand that a running weir has measured, and its policy. The token is WEIR_ADMIN_TOKEN."`
	Admin    string  `env:"WEIR_ADMIN_URL" default:"http://127.0.0.1:9090" help:"That weir's admin listener."`
	JSON     bool    `name:"json" help:"Print the whole result as JSON instead of the summary."`
	Out      string  `placeholder:"FILE" help:"Write a policy that runs the recommended limits in shadow."`
	Report   string  `placeholder:"FILE.html" help:"Write a report with charts, as one self-contained file."`
	Force    bool    `help:"Let --out and --report replace existing files."`
	Headroom float64 `default:"1.4" help:"What the highest ordinary peak is multiplied by, from 1 to 100."`
	Sampled  bool    `help:"The logs hold only a sample of the traffic, so none of the policy's limits is lowered."`

	logFlags
}

func (*calibrateCmd) Help() string {
	return `Each limit is the highest ordinary peak with some headroom, and is checked by replay. Scanners and rare spikes are set aside, and named. A log is never overwritten. Any other file needs --force, except an earlier report.

Examples:

  weir calibrate access.log
  weir calibrate --policy policy.yaml --out shadow.yaml --report report.html logs/
  weir calibrate --discover --out policy.yaml --exclude 'path=*.css|*.js' logs/
  weir calibrate --live --out policy.yaml
  weir calibrate --json --field person=usr.id export.csv`
}

func (c *calibrateCmd) Run(ctx context.Context, env *Env) error {
	if !(c.Headroom >= 1 && c.Headroom <= maxHeadroom) { // or NaN
		return usageError(fmt.Errorf("--headroom %v: want a factor from 1 to %d, such as %v", c.Headroom, maxHeadroom, calibrate.DefaultHeadroom))
	}
	if c.Live && (c.Policy != "" || c.Discover || c.Sampled || !reflect.ValueOf(c.logFlags).IsZero()) {
		return usageError(errors.New("--live reads a running weir's demand under its own policy, so give it no logs, no flags for them, and no --policy"))
	}
	if err := c.checkOutputs(env); err != nil {
		return err
	}
	result, err := c.present(ctx, env)
	if err != nil {
		return err
	}
	c.advise(env, result)
	return nil
}

// present calibrates, writes the files and prints the result.
func (c *calibrateCmd) present(ctx context.Context, env *Env) (*calibrate.Result, error) {
	find := c.fromLogs
	if c.Live {
		find = c.fromDemand
	}
	result, policy, err := find(ctx, env)
	if err != nil {
		return nil, err
	}

	// Files come first, so that a closed pipe does not lose them, and one that
	// fails does not lose the result.
	failed := c.writeOutputs(policy, result)
	if c.JSON {
		err = printIndented(env.Stdout, result)
	} else {
		err = report.Summary(env.Stdout, result)
	}
	return result, errors.Join(failed, err)
}

// A policyWriter returns the text for --out.
type policyWriter func() ([]byte, error)

func (c *calibrateCmd) fromDemand(ctx context.Context, _ *Env) (*calibrate.Result, policyWriter, error) {
	admin, err := adminClient(c.Admin)
	if err != nil {
		return nil, nil, err
	}
	var found learning.Calibration
	if err := admin.Do(ctx, http.MethodGet, fmt.Sprint(client.Path("calibration"), "?headroom=", c.Headroom), nil, &found); err != nil {
		return nil, nil, err
	}
	return found.Result, func() ([]byte, error) {
		if found.Policy == "" {
			return nil, errors.New("--out: the policy cannot be rewritten; the result's warnings say why")
		}
		return []byte(found.Policy), nil
	}, nil
}

func (c *calibrateCmd) fromLogs(ctx context.Context, env *Env) (result *calibrate.Result, _ policyWriter, err error) {
	var source []byte
	opts := calibrate.Options{Headroom: c.Headroom, Sampled: c.Sampled, Discover: c.Discover}
	policy, byIdentity := calibrate.DefaultPolicy(nil), false
	if c.Policy != "" {
		file, err := config.Load(c.Policy)
		if err != nil {
			return nil, nil, err
		}
		source, policy, opts.Policy = file.Source, file.Policy, &file.Policy
		opts.BehindGateway, byIdentity = file.BehindGateway(), len(file.Identity) > 0
	}
	limiter, err := weir.New(weir.Options{Policy: policy})
	if err != nil {
		return nil, nil, err
	}
	defer c.Memory.apply()()
	t, err := c.load(ctx, env, trace.Options{Policies: []*weir.Limiter{limiter}, Describe: true, ByIdentity: byIdentity, DefaultRoutes: c.Policy == ""})
	if err != nil {
		return nil, nil, err
	}
	defer t.Close()
	if result, err = calibrate.Run(ctx, t, opts); err != nil {
		return nil, nil, err
	}
	if c.Out != "" && t.Identified() && !byIdentity {
		warning := fmt.Sprintf("The logs name their callers, but %s has no identity section. Add one, or weir serve counts by address.", c.Out)
		result.Warnings = slices.Insert(result.Warnings, 0, warning)
	}
	return result, func() ([]byte, error) { return report.Policy(source, c.Policy, result) }, nil
}

func (c *calibrateCmd) writeOutputs(text policyWriter, result *calibrate.Result) error {
	if c.Report+c.Out == "" {
		return nil
	}
	var page bytes.Buffer
	var pageErr error
	policy, policyErr := text()
	if c.Report != "" {
		pageErr = report.HTML(&page, result, policy)
		if pageErr == nil {
			pageErr = c.reportOutput().write(page.Bytes())
		}
	}
	if c.Out == "" {
		return pageErr // the report does without a policy
	}
	if policyErr == nil {
		policyErr = c.policyOutput().write(policy)
	}
	return errors.Join(pageErr, policyErr)
}

func (c *calibrateCmd) policyOutput() wholeFile {
	return wholeFile{flag: "--out", path: c.Out, replaceable: func(io.Reader) bool { return c.Force }}
}

// reportOutput replaces nothing but a report unasked, or "--report logs/*"
// would cost the first log.
func (c *calibrateCmd) reportOutput() wholeFile {
	return wholeFile{flag: "--report", path: c.Report, replaceable: func(old io.Reader) bool { return c.Force || report.IsHTML(old) }}
}

// checkOutputs finds what would stop the writing, before the long read.
func (c *calibrateCmd) checkOutputs(env *Env) error {
	policy, page := c.policyOutput(), c.reportOutput()
	switch {
	case page.is(c.Out):
		return usageError(errors.New("--out and --report name the same file"))
	case page.is(c.Policy):
		return usageError(fmt.Errorf("--report %s is the policy: give it another name", c.Report))
	}
	for _, f := range []wholeFile{policy, page} {
		switch {
		case f.path == "":
			continue
		case f.path == "-":
			return usageError(fmt.Errorf("%s needs the name of a file: standard output has the result", f.flag))
		case isInput(f.path, c.Logs, env.Stdin):
			return usageError(fmt.Errorf("%s %s is one of the logs: give it another name", f.flag, f.path))
		}
		if err := f.check(); err != nil {
			return err
		}
	}
	return nil
}

func (c *calibrateCmd) advise(env *Env, result *calibrate.Result) {
	w := env.Stderr
	if !c.JSON {
		w = env.Stdout
		fmt.Fprintln(w)
	}
	if c.Report != "" {
		fmt.Fprintf(w, "Wrote %s. Open it in a browser.\n", c.Report)
	}
	switch {
	case c.Out != "" && !slices.ContainsFunc(result.Findings(), func(f calibrate.Titled) bool { return f.Changed }):
		fmt.Fprintf(w, "Wrote %s, in which no limit has changed.\n", c.Out)
	case c.Out != "":
		fmt.Fprintf(w, "Wrote %s. Next, run it in shadow:\n  weir serve --policy %[1]s --upstream URL --decision-log decisions.jsonl\n", c.Out)
	case c.JSON:
	case c.Report != "":
		fmt.Fprintln(w, "Next: add --out shadow.yaml for a policy to run in shadow.")
	default:
		fmt.Fprintln(w, "Next: add --report report.html for charts, and --out shadow.yaml for a policy to run in shadow.")
	}
}
