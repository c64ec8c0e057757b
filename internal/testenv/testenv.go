// Package testenv gives tests real programs to run: weir itself, and those
// that it works with.
package testenv

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Program returns the path of an installed program. If it is missing the test
// is skipped, or fails when WEIR_TEST_STRICT is 1, as scripts/test sets it.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	if os.Getenv("WEIR_TEST_STRICT") == "1" {
		t.Fatalf("%s is not on PATH: add it to the programs in scripts/test", name)
	}
	t.Skipf("%s is not on PATH; scripts/test installs it", name)
	return ""
}

// FreeAddr returns a loopback host:port on which nothing listens just now. It is below the
// ports that systems hand out for port 0 and for outgoing connections, which tests use by the thousand.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for tries := 1; ; tries++ {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(20_000)))
		if err == nil || tries == 100 {
			Check(t, err)
			Check(t, l.Close())
			return l.Addr().String()
		}
	}
}

// Root returns the folder of the module under test.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	Check(t, err)
	return dir
}

var root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
})

// DependOnSource makes go test run this test again, and not repeat a cached
// result, when any file in the module changes. A test needs it when another
// process reads the source, because go test sees only what the test opens.
func DependOnSource(t testing.TB) {
	t.Helper()
	dir := Root(t)
	// A folder that vanishes meanwhile is no loss, so errors are dropped.
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && path != dir && d.IsDir() && (d.Name()[0] == '.' || d.Name() == "node_modules") {
			return fs.SkipDir
		}
		return nil
	})
}

// Weir returns the path of the weir binary, built once per test process, with
// the race detector if the test has it.
func Weir(t testing.TB) string {
	t.Helper()
	DependOnSource(t)
	path, err := build()
	Check(t, err)
	return path
}

// build keeps one binary per checkout, under .cache, since no hook runs at the
// end of a test process to remove a temporary one.
var build = sync.OnceValues(func() (string, error) {
	dir, err := root()
	if err != nil {
		return "", err
	}
	race := Racing()
	bin, name := filepath.Join(dir, ".cache", "bin"), "weir"
	if race {
		bin += "-race"
	}
	if runtime.GOOS == "windows" {
		name += ".exe"
	}

	// Other packages' tests may be running the binary: replace it in one step.
	fresh := filepath.Join(bin, fmt.Sprint(os.Getpid(), "-", name))
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", fresh, "./cmd/weir")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building weir: %w\n%s", err, out)
	}
	path := filepath.Join(bin, name)
	return path, os.Rename(fresh, path)
})

// Racing reports whether the race detector is on, here and in [Weir], where it multiplies memory.
func Racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
