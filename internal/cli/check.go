package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/config/lint"
)

type checkCmd struct {
	Policy      string `arg:"" optional:"" help:"The policy file."`
	EnvoyConfig string `placeholder:"PATH" help:"A file or a folder of envoyproxy/ratelimit's."`
	Strict      bool   `help:"Fail on warnings too."`
}

func (checkCmd) Help() string {
	return `Errors give exit status 1. Warnings, about a policy that loads but is unlikely to do what was meant, leave it at 0, unless you give --strict. No secret is read and no server is contacted.

Examples:

  weir check policy.yaml
  weir check --strict policy.yaml
  weir check --envoy-config config`
}

func (c *checkCmd) Run(_ context.Context, env *Env) (err error) {
	if c.Policy == "" && c.EnvoyConfig == "" {
		return usageError(errors.New(`expected "<policy>", or --envoy-config`))
	}
	if c.Policy != "" {
		err = c.checkPolicy(env)
	}
	if c.EnvoyConfig != "" {
		err = errors.Join(err, c.checkEnvoy(env))
	}
	return err
}

func (c *checkCmd) checkEnvoy(env *Env) error {
	files, err := envoyconf.Read(c.EnvoyConfig)
	if err != nil {
		return err
	}
	rules, err := envoyconf.Parse(files, false)
	if err != nil {
		return err
	}
	for _, w := range rules.Warnings {
		fmt.Fprintln(env.Stderr, "warning:", w)
	}
	if err := c.failOn(len(rules.Warnings), c.EnvoyConfig); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "%s: ok (%s, %s)\n", c.EnvoyConfig, count(len(rules.Domains), "domain", "domains"), count(len(rules.Rules), "rule", "rules"))
	return err
}

func (c *checkCmd) checkPolicy(env *Env) error {
	file, err := config.Load(c.Policy)
	if err != nil {
		return err
	}
	warnings := lint.Warnings(file)
	for _, w := range warnings {
		fmt.Fprintln(env.Stderr, "warning:", w)
	}
	if err := c.failOn(len(warnings), c.Policy); err != nil {
		return err
	}
	summary := count(len(file.Policy.Categories), "category", "categories") + ", " +
		count(len(file.Policy.Routes), "route", "routes")
	if n := len(file.Policy.Budgets); n > 0 {
		summary += ", " + count(n, "budget", "budgets")
	}
	if n := len(file.Policy.Overrides); n > 0 {
		summary += ", " + count(n, "override", "overrides")
	}
	if names := lint.OneMaster(file); len(names) > 0 {
		fmt.Fprintf(env.Stdout, "note: on a Redis Cluster one master would count all of these, since their keys have no part in common: %s\n", strings.Join(names, ", "))
	}
	if len(warnings) > 0 {
		summary += ", " + count(len(warnings), "warning", "warnings")
	}
	_, err = fmt.Fprintf(env.Stdout, "%s: ok (%s)\n", c.Policy, summary)
	return err
}

func (c *checkCmd) failOn(warnings int, path string) error {
	if !c.Strict || warnings == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s, and --strict allows none", path, count(warnings, "warning", "warnings"))
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
