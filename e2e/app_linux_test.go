package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/testenv"
)

// appOnATerminal runs weir app with typed waiting on its terminal, and returns what that showed.
func (g *gateway) appOnATerminal(typed string, args ...string) (screen string, status int) {
	g.t.Helper()
	return g.onATerminal(typed, testenv.Weir(g.t), append([]string{"app"}, args...)...)
}

// onATerminal is appOnATerminal for any program.
func (g *gateway) onATerminal(typed, program string, args ...string) (screen string, status int) {
	g.t.Helper()
	check := func(err error) {
		g.t.Helper()
		if err != nil {
			g.t.Fatal(err)
		}
	}
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	defer user.Close()
	check(unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(user.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	_, err = io.WriteString(user, typed)
	check(err)

	cmd := exec.CommandContext(g.t.Context(), program, args...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0", "WEIR_ADMIN_URL=" + g.admin, "WEIR_ADMIN_TOKEN=" + adminToken}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	check(cmd.Start())
	check(terminal.Close())
	shown, _ := io.ReadAll(user) // it ends in an error, once the command has closed the terminal
	_ = cmd.Wait()               // its status is returned
	return string(shown), cmd.ProcessState.ExitCode()
}

func TestAppDeleteAsksOnATerminal(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: verifying})
	const what = "acme (Acme Maps), its tier verified and its 1 working key"
	g.register("acme", `{"name":"Acme Maps","tier":"verified"}`)
	g.register("other", `{}`)
	wantStatus(t, g.api(http.MethodPost, "/v1/applications/acme/keys", ""), http.StatusCreated)
	for _, c := range []struct {
		typed, says  string
		args         []string
		status, then int
	}{
		{"\n", "Remove " + what + "? This cannot be undone. [y/N] weir: nothing was removed", []string{"delete", "acme"}, 1, http.StatusOK},
		{"y\n", "[y/N] Removed " + what + ".", []string{"delete", "acme"}, 0, http.StatusNotFound},
		{"n\n", "n Removed other.", []string{"delete", "other", "--yes"}, 0, http.StatusNotFound},
	} {
		screen, status := g.appOnATerminal(c.typed, c.args...)
		if wantText(t, screen, c.says); status != c.status {
			t.Errorf("%q after %q: status %d, want %d", c.args, c.typed, status, c.status)
		}
		wantStatus(t, g.api(http.MethodGet, "/v1/applications/"+c.args[1], ""), c.then)
	}
}

func TestAppDeleteNeedsYesWhenItCannotAsk(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: verifying})
	g.register("acme", `{}`)
	for _, line := range []string{`"$0" app delete acme 2>&1 | tee "$1"`, `echo y | "$0" app delete acme`} {
		screen, _ := g.onATerminal("y\n", testenv.Program(t, "sh"), "-c", line, testenv.Weir(t), filepath.Join(t.TempDir(), "log"))
		wantText(t, screen, "nothing was removed", "add --yes to remove acme")
		wantStatus(t, g.api(http.MethodGet, "/v1/applications/acme", ""), http.StatusOK)
	}
}

func TestAppBudgetsSaysWhatRefusesOnATerminal(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("9/hour", "edge: {limit: 1/hour}")})
	g.get("/")
	wantRefused(t, g.get("/"), 1)
	screen, _ := g.appOnATerminal("", "budgets", "--address", "127.0.0.1")
	wantText(t, screen, "by the edge, at 1/hour", "default enforce 9/hour 8")
}
