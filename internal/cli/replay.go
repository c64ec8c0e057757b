package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/traffic/replay"
	"github.com/weir/weir/internal/traffic/trace"
)

type replayCmd struct {
	Policy    string        `group:"Limits" placeholder:"FILE" help:"The policy to replay."`
	Limit     string        `group:"Limits" placeholder:"60/minute" help:"One limit per principal, in place of a policy."`
	Algorithm string        `group:"Limits" placeholder:"NAME" help:"How --limit counts: sliding-window (default), sliding-window-counter, fixed-window, sliding-log or token-bucket."`
	Wait      time.Duration `group:"Limits" placeholder:"5s" help:"How long a request may wait for --limit."`
	Against   string        `group:"Limits" placeholder:"OLD.yaml" help:"An earlier policy: show who is newly refused and who is freed."`

	JSON            bool        `group:"Output" name:"json" help:"Print the whole result as JSON."`
	Decisions       string      `group:"Output" placeholder:"FILE" help:"Write each decision as a line of JSON; - is standard output."`
	MaxRefused      replay.Gate `group:"Output" placeholder:"0.1%" help:"Exit with status 1 if more than this percentage or count of requests is refused."`
	MaxNewlyRefused replay.Gate `group:"Output" placeholder:"0" help:"Exit with status 1 if more than this percentage or count of principals is refused only now, or over twice as often as by the --against policy."`

	logFlags
}

func (*replayCmd) Help() string {
	return `The requests go through the real limiter, on the log's clock. Refusals in shadow and by trials count as refusals. No secret is read and no server is contacted.

Examples:

  weir replay --limit 60/minute /var/log/nginx/access.log*
  weir replay --policy policy.yaml --max-refused 0.1% logs/
  weir replay --policy new.yaml --against policy.yaml --max-newly-refused 0 decisions.jsonl`
}

func (c *replayCmd) Run(ctx context.Context, env *Env) error {
	if err := c.checkFlags(); err != nil {
		return usageError(err)
	}
	opts, byIdentity, err := c.policies()
	if err != nil {
		return err
	}
	reading := trace.Options{KeepPaths: c.Decisions != "", ByIdentity: byIdentity}
	for _, policy := range []*weir.Policy{&opts.Policy, opts.Against} {
		if policy == nil {
			continue
		}
		limiter, err := replay.Limiter(*policy)
		if err != nil {
			return err
		}
		reading.Policies = append(reading.Policies, limiter)
	}
	defer c.Memory.apply()()
	t, err := c.load(ctx, env, reading)
	if err != nil {
		return err
	}
	defer t.Close()
	result, err := c.replay(ctx, env, t, opts)
	if err != nil {
		return err
	}
	// A registry is likely where callers have names, or where weir wrote the log.
	if t.Identified() || t.HasSeqs() {
		fmt.Fprintln(env.Stderr, "note: The registry is not consulted, so the tiers and overrides that weir app or the dashboard set could change this result.")
	}
	if err := c.print(env, result); err != nil {
		return err
	}
	if c.MaxRefused.IsSet() || c.MaxNewlyRefused.IsSet() {
		if err := result.CheckEvidence(); err != nil {
			return err
		}
	}
	if err := c.MaxRefused.Check(result); err != nil {
		return fmt.Errorf("--max-refused: %w", err)
	}
	if err := c.MaxNewlyRefused.CheckNew(result); err != nil {
		return fmt.Errorf("--max-newly-refused: %w", err)
	}
	return nil
}

func (c *replayCmd) checkFlags() error {
	switch {
	case c.Policy == "" && c.Limit == "":
		return errors.New("give --policy FILE, or one limit such as --limit 60/minute")
	case c.Policy != "" && c.Limit != "":
		return errors.New("give either --policy or --limit, not both")
	case c.Policy != "" && c.Algorithm != "":
		return errors.New("--algorithm goes with --limit; a policy sets its own")
	case c.Policy != "" && c.Wait != 0:
		return errors.New("--wait goes with --limit; in a policy, give a category or a budget its wait")
	case c.MaxNewlyRefused.IsSet() && c.Against == "":
		return errors.New("--max-newly-refused needs --against, with the policy to compare to")
	case c.JSON && c.Decisions == "-":
		return errors.New("--json and --decisions - both write to standard output: give --decisions a file")
	}
	return nil
}

func (c *replayCmd) policies() (opts replay.Options, byIdentity bool, err error) {
	var file *config.File
	if c.Limit != "" {
		if file, err = config.FromLimit(c.Limit, weir.Algorithm(c.Algorithm), c.Wait); err != nil {
			return opts, false, usageError(err)
		}
	} else if file, err = config.Load(c.Policy); err != nil {
		return opts, false, err
	}
	opts.Policy, byIdentity = file.Policy, len(file.Identity) > 0
	if c.Against != "" {
		if file, err = config.Load(c.Against); err != nil {
			return opts, false, err
		}
		opts.Against = &file.Policy
	}
	return opts, byIdentity, nil
}

// replay opens --decisions only now, so that a failed read leaves it alone.
func (c *replayCmd) replay(ctx context.Context, env *Env, t *trace.Trace, opts replay.Options) (*replay.Result, error) {
	switch {
	case c.Decisions == "-":
		opts.Decisions = env.Stdout
	case isInput(c.Decisions, append([]string{c.Policy, c.Against}, c.Logs...), env.Stdin):
		return nil, usageError(fmt.Errorf("--decisions %s would overwrite an input: name another file", c.Decisions))
	case !isReplaceable(c.Decisions):
		return nil, usageError(fmt.Errorf("--decisions %s would overwrite a file that no replay wrote: name another file, or remove it first", c.Decisions))
	case c.Decisions != "":
		file, err := os.OpenFile(c.Decisions, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return nil, fmt.Errorf("--decisions: %w", err)
		}
		opts.Decisions = file
		result, err := replay.Run(ctx, t, opts)
		return result, errors.Join(err, file.Close())
	}
	return replay.Run(ctx, t, opts)
}

// isReplaceable reports whether writing to path loses nothing but an earlier replay's
// decisions. Otherwise "--decisions logs/*" would cost the first log. A replay's
// decisions name no node, which tells them from those of weir serve.
func isReplaceable(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return true
	}
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return false
	}
	defer file.Close()
	var first struct{ Outcome, Node string }
	err = json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&first)
	outcomes := []string{weir.Allowed.String(), weir.Refused.String(), weir.WouldRefuse.String()}
	return err == nil && slices.Contains(outcomes, first.Outcome) && first.Node == ""
}

func (c *replayCmd) print(env *Env, r *replay.Result) error {
	for _, w := range r.Warnings {
		fmt.Fprintln(env.Stderr, "warning:", w)
	}
	switch {
	case c.JSON:
		return printIndented(env.Stdout, r)
	case c.Decisions == "-":
		return r.WriteSummary(env.Stderr)
	default:
		return r.WriteSummary(env.Stdout)
	}
}
