package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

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
	if err := warn(env, c.EnvoyConfig, rules.Warnings, c.Strict); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.Stdout, "%s: ok (%s, %s)\n", c.EnvoyConfig, english.Plural(len(rules.Domains), "domain", ""), english.Plural(len(rules.Rules), "rule", ""))
	return err
}

func (c *checkCmd) checkPolicy(env *Env) error {
	file, err := config.Load(c.Policy)
	if err != nil {
		return err
	}
	warnings := lint.Warnings(file)
	if err := warn(env, c.Policy, warnings, c.Strict); err != nil {
		return err
	}
	summary := english.Plural(len(file.Policy.Categories), "category", "") + ", " + english.Plural(len(file.Policy.Routes), "route", "")
	for _, some := range []struct {
		n    int
		noun string
	}{{len(file.Policy.Budgets), "budget"}, {len(file.Policy.Overrides), "override"}, {len(warnings), "warning"}} {
		if some.n > 0 {
			summary += ", " + english.Plural(some.n, some.noun, "")
		}
	}
	if names := lint.OneMaster(file); len(names) > 0 {
		fmt.Fprintf(env.Stdout, "note: on a Redis Cluster one master would count all of these, since their keys have no part in common: %s\n", strings.Join(names, ", "))
	}
	_, err = fmt.Fprintf(env.Stdout, "%s: ok (%s)\n", c.Policy, summary)
	return err
}

// warn prints a file's warnings, which are an error under --strict.
func warn[W error](env *Env, path string, warnings []W, strict bool) error {
	for _, w := range warnings {
		fmt.Fprintln(env.Stderr, "warning:", w)
	}
	if !strict || len(warnings) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s, and --strict allows none", path, english.Plural(len(warnings), "warning", ""))
}
