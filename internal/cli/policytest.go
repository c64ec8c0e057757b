package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/weir/weir/internal/config/yamldoc"
	"github.com/weir/weir/internal/policytest"
)

type testCmd struct {
	Files []string `arg:"" name:"file" help:"The test files."`
}

func (testCmd) Help() string {
	return `A test file names a policy, and lists requests and what should come of them: see docs/guides/ci.md. Each test runs afresh. A failure gives exit status 1. No secret is read and no request is sent.

Examples:

  weir test policy.test.yml
  weir test examples/*.test.yml`
}

func (c *testCmd) Run(ctx context.Context, env *Env) error {
	var faults []error
	for _, path := range c.Files {
		faults = append(faults, runTests(ctx, env, path))
	}
	return errors.Join(faults...)
}

func runTests(ctx context.Context, env *Env, path string) error {
	file, err := policytest.Load(path)
	if err != nil {
		return err
	}
	failed := 0
	for _, test := range file.Tests {
		failure, err := test.Run(ctx, file.Policy.Policy)
		if err != nil {
			return err
		}
		if failure != nil {
			failed++
			heading := yamldoc.Located(path, failure.Line, "FAIL", test.Name)
			fmt.Fprint(env.Stdout, escapeControls(fmt.Sprintf("%s\n  expected %s\n  got      %s\n", heading, failure.Want, failure.Got)))
		}
	}
	tests := english.Plural(len(file.Tests), "test", "")
	if failed > 0 {
		return fmt.Errorf("%s: %d of %s failed", path, failed, tests)
	}
	_, err = fmt.Fprintf(env.Stdout, "%s: ok (%s)\n", path, tests)
	return err
}
