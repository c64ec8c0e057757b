package cli

import (
	"context"

	"github.com/weir/weir/internal/demo"
)

type demoCmd struct {
	Listen      string `default:"127.0.0.1:8080" help:"Where the gateway listens. If that is taken, a free loopback port is used."`
	AdminListen string `default:"127.0.0.1:9090" help:"Where the metrics are, likewise."`
}

func (*demoCmd) Help() string {
	return `It needs no set-up, writes no files, and runs until it is interrupted.

Examples:

  weir demo`
}

func (c *demoCmd) Run(ctx context.Context, env *Env) error {
	return demo.Run(ctx, env.Stdout, demo.Options{Listen: c.Listen, AdminListen: c.AdminListen, Version: version()})
}
