package cli

import (
	"context"
	"io"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/describe"
)

type describeCmd struct {
	Policy string `required:"" env:"WEIR_POLICY" placeholder:"FILE" help:"The policy file."`
}

func (describeCmd) Help() string {
	return `The page has the limits by tier and route, the headers, and what to do about a 429. It names no caller, and nothing that is in shadow or on trial. No secret is read.

Examples:

  weir describe --policy policy.yaml > rate-limits.md`
}

func (c *describeCmd) Run(_ context.Context, env *Env) error {
	file, err := config.Load(c.Policy)
	if err != nil {
		return err
	}
	page, err := describe.Markdown(file)
	if err == nil {
		_, err = io.WriteString(env.Stdout, escapeControls(page))
	}
	return err
}
