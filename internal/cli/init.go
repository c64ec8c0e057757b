package cli

import (
	"context"
	_ "embed" // for the starter policy
	"errors"
	"fmt"
	"io/fs"
	"os"
)

//go:embed starter.yaml
var starterPolicy []byte

type initCmd struct {
	Out string `placeholder:"FILE" help:"Write to this new file instead of standard output."`
}

func (initCmd) Help() string {
	return `The starter policy is in shadow mode, so it refuses nothing. No file is ever overwritten.

Examples:

  weir init
  weir init --out policy.yaml`
}

func (c *initCmd) Run(_ context.Context, env *Env) error {
	if c.Out == "" || c.Out == "-" {
		_, err := env.Stdout.Write(starterPolicy)
		return err
	}
	f, err := os.OpenFile(c.Out, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // A policy holds no secret.
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists: give --out another name, or remove the file first", c.Out)
	}
	if err != nil {
		return err
	}
	_, err = f.Write(starterPolicy)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(c.Out))
	}
	fmt.Fprintf(env.Stderr, "Wrote %s. Edit it, then run:\n  weir check %[1]s\n  weir serve --policy %[1]s --upstream URL\n", c.Out)
	return nil
}
