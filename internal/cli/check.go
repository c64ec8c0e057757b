package cli

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/config"
)

type checkCmd struct {
	Policy string `arg:"" help:"The policy file."`
}

func (checkCmd) Help() string {
	return `Errors give exit status 1. Warnings, about a policy that loads but is unlikely to do what was meant, leave it at 0. No secret is read and no server is contacted.

Examples:

  weir check policy.yaml`
}

func (c *checkCmd) Run(_ context.Context, env *Env) error {
	file, err := config.Load(c.Policy)
	if err != nil {
		return err
	}
	warnings := file.Warnings()
	for _, w := range warnings {
		fmt.Fprintln(env.Stderr, "warning:", w)
	}
	summary := count(len(file.Policy.Categories), "category", "categories") + ", " +
		count(len(file.Policy.Routes), "route", "routes")
	if len(warnings) > 0 {
		summary += ", " + count(len(warnings), "warning", "warnings")
	}
	_, err = fmt.Fprintf(env.Stdout, "%s: ok (%s)\n", c.Policy, summary)
	return err
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
