// Package cli is the weir command: its subcommands, and the wiring of the
// packages behind them.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/internal/linequeue"
	"github.com/weir/weir/internal/traffic/logs"
)

// Env is the standard streams of one run.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// commands lists the subcommands in the order that help shows them. Each has
// a method Run(context.Context, *Env) error, and a method Help that gives
// examples.
type commands struct {
	Demo      demoCmd      `cmd:"" help:"Run a sample API behind the gateway, and show a refusal."`
	Serve     serveCmd     `cmd:"" help:"Limit an API, as its gateway or behind its proxy."`
	Init      initCmd      `cmd:"" help:"Write a commented starter policy."`
	Check     checkCmd     `cmd:"" help:"Check a policy for errors and likely mistakes."`
	Test      testCmd      `cmd:"" help:"Run tests of a policy, on a simulated clock."`
	Explain   explainCmd   `cmd:"" help:"Show the route, category, limits and resource of a request."`
	Describe  describeCmd  `cmd:"" help:"Print a Markdown page of the limits, for the API's callers."`
	Calibrate calibrateCmd `cmd:"" help:"Recommend limits from access logs."`
	Replay    replayCmd    `cmd:"" help:"Show whom a policy would have refused, from access logs."`
	App       appCmd       `cmd:"" help:"Manage applications, verification, API keys and moderators."`
	Version   versionCmd   `cmd:"" help:"Print the version."`

	PrintVersion kong.VersionFlag `name:"version" env:"-" hidden:"" help:"Print the version."`
}

const description = `Weir is an API rate limiter: run limits in shadow, then enforce them.

Examples:

  weir demo
  weir serve --limit 60/minute --upstream http://127.0.0.1:3000
  weir init --out policy.yaml
  weir check policy.yaml
  weir calibrate --out policy.yaml access.log
  weir replay --policy policy.yaml access.log

The exit status is 0 on success, 1 on a failure and 2 on wrong usage.`

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

type wrongUsage struct{ error }

func (e wrongUsage) Unwrap() error { return e.error }

// usageError marks err as a fault in the command line, for exit status 2.
func usageError(err error) error { return wrongUsage{err} }

func newParser(options ...kong.Option) *kong.Kong {
	return kong.Must(&commands{}, append(options,
		kong.Name("weir"),
		kong.Description(description),
		kong.Vars{"version": versionLine(), "formats": strings.Join(logs.Formats(), ", ")},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
	)...)
}

// Run runs the command line args, which exclude the program's name, and
// returns the exit status. Commands that run until stopped end with ctx.
func Run(ctx context.Context, args []string, env Env) int {
	switch {
	case len(args) == 0:
		env.Stdout = env.Stderr
		Run(ctx, []string{"--help"}, env)
		return exitUsage
	case args[0] == "help":
		args = append(args[1:len(args):len(args)], "--help")
	}

	answered := false // by --help or --version
	parsed, err := newParser(
		kong.Writers(env.Stdout, env.Stderr),
		kong.Exit(func(int) { answered = true }),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(&env),
	).Parse(args)
	if answered {
		return exitOK
	}
	if err != nil {
		if e, ok := errors.AsType[*kong.ParseError](err); ok {
			parsed = e.Context
		}
		err = usageError(err)
	} else {
		err = parsed.Run()
	}
	if err == nil {
		return exitOK
	}

	if queue, ok := env.Stderr.(*linequeue.Queue); ok {
		defer flushLog(queue)
	}
	for line := range strings.Lines(escapeControls(err.Error())) {
		fmt.Fprintln(env.Stderr, "weir:", strings.TrimSuffix(line, "\n"))
	}
	if _, ok := errors.AsType[wrongUsage](err); !ok {
		return exitFailure
	}
	command := "weir"
	if parsed != nil && parsed.Selected() != nil {
		command = parsed.Selected().FullPath()
	}
	fmt.Fprintf(env.Stderr, "Run \"%s --help\" for usage.\n", command)
	return exitUsage
}
