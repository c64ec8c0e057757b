package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// scratch is a folder that main removes at the end.
var scratch = sync.OnceValue(func() string { return must(os.MkdirTemp("", "weir-bench-")) })

// weirBinary is the command, built from the module above this one.
var weirBinary = sync.OnceValue(func() string {
	path := filepath.Join(scratch(), "weir")
	run(exec.Command("go", "-C", "..", "build", "-o", path, "./cmd/weir"))
	return path
})

// run runs cmd to its end, and drops its standard output.
func run(cmd *exec.Cmd) *os.ProcessState {
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		panic(fmt.Sprint(cmd, ": ", err))
	}
	return cmd.ProcessState
}
