package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// TestRecipes follows each page of docs/recipes as a reader would, in an empty
// folder, between the two halves of that folder's README.
func TestRecipes(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob("../docs/recipes/[a-z]*.md")
	if len(pages) == 0 {
		t.Fatal("no recipes")
	}
	before, after, found := strings.Cut(readPage(t, "../docs/recipes/README.md"), "## After a recipe")
	if !found {
		t.Fatal("the README does not say what to do after a recipe")
	}
	for _, page := range pages {
		if filepath.Base(page) == "from-flask-limiter.md" {
			continue // it needs Python's packages, so clients/python/tests/test_recipe.py follows it
		}
		t.Run(strings.TrimSuffix(filepath.Base(page), ".md"), func(t *testing.T) {
			t.Parallel()
			text := readPage(t, page)
			if !strings.Contains(text, "```text\n") {
				t.Fatal("the page shows no output to compare with")
			}
			if strings.Contains(text, "\nnginx -") {
				testenv.Program(t, "nginx")
			}
			sh := newReaderShell(t, strings.Contains(text, "--upstream"))
			for _, step := range recipeSteps(t, before+text+after) {
				sh.follow(step)
			}
		})
	}
}

// A readerShell is the one bash in which a reader types a recipe's commands.
type readerShell struct {
	t       *testing.T
	bash    *testenv.Process
	input   io.Writer
	dir     string // the reader's folder
	scratch string
	ports   *strings.Replacer // from the pages' ports to free ones
	steps   int
}

// commandFailed starts the line that the shell prints when a command fails.
const commandFailed = "FAILED: "

func newReaderShell(t *testing.T, gateway bool) *readerShell {
	testenv.Program(t, "curl")
	testenv.Program(t, "python3")
	cmd, weir := exec.Command(testenv.Program(t, "bash")), testenv.Weir(t)
	awaitWholeDay()

	var ports []string
	for _, port := range []string{"3000", "8000", "8001", "8080", "8081", "9090"} {
		free := unclaimedPort(t)
		ports = append(ports, "127.0.0.1:"+port, "127.0.0.1:"+free, `"127.0.0.1", `+port, `"127.0.0.1", `+free)
	}
	sh := &readerShell{t: t, dir: t.TempDir(), scratch: t.TempDir(), ports: strings.NewReplacer(ports...)}

	// The variables move only the ports that the pages leave to weir's defaults.
	admin := sh.ports.Replace("127.0.0.1:9090")
	cmd.Dir, cmd.Env = sh.dir, []string{
		"PATH=" + filepath.Dir(weir) + ":" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "TMPDIR=" + sh.scratch,
		"GORACE=halt_on_error=1 atexit_sleep_ms=0", "WEIR_ADMIN_LISTEN=" + admin, "WEIR_ADMIN_URL=http://" + admin,
	}
	if gateway {
		cmd.Env = append(cmd.Env, sh.ports.Replace("WEIR_LISTEN=127.0.0.1:8080"))
	}
	var err error
	if sh.input, err = cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	sh.bash = testenv.Start(t, cmd)
	fmt.Fprintf(sh.input, "trap 'kill $(jobs -p); wait' EXIT; trap 'echo \"%s$BASH_COMMAND\"' ERR\n", commandFailed)
	t.Cleanup(func() {
		if log, err := os.ReadFile(filepath.Join(sh.dir, "weir.log")); t.Failed() && err == nil {
			t.Logf("weir.log:\n%s", log)
		}
	})
	return sh
}

// awaitWholeDay keeps a recipe from straddling midnight in UTC, when quotas turn.
func awaitWholeDay() {
	const day, longestRecipe = 24 * time.Hour, 2 * time.Minute
	if left := time.Until(time.Now().Truncate(day).Add(day)); left < longestRecipe {
		time.Sleep(left)
	}
}

var portsTried atomic.Int32

// unclaimedPort returns a free port below those that the system hands out. A
// recipe binds its ports seconds after they are chosen, and by then another
// test could have been given one from [testenv.FreeAddr].
func unclaimedPort(t *testing.T) string {
	const first, count = 20000, 10000
	for range count {
		port := strconv.Itoa(first + (os.Getpid()*100+int(portsTried.Add(1)))%count)
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && l.Close() == nil {
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}

func (sh *readerShell) follow(step recipeStep) {
	text := sh.ports.Replace(step.text)
	if step.file != "" {
		sh.write(filepath.Join(sh.dir, step.file), text)
		return
	}
	got := sh.run(text)
	right := func() bool { return !strings.Contains(got, commandFailed) && showsOutput(step.output, got) }
	for deadline := time.Now().Add(testenv.Patience); step.eventually && !right() && time.Now().Before(deadline); {
		time.Sleep(200 * time.Millisecond)
		got = sh.run(text)
	}
	if !right() {
		sh.t.Fatalf("%s\nprinted:\n%s\nbut the page shows:\n%s", step.text, got, step.output)
	}
	sh.awaitServers(text)
}

func (sh *readerShell) write(path, text string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		sh.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		sh.t.Fatal(err)
	}
}

// run returns what the commands print, on either stream.
func (sh *readerShell) run(commands string) string {
	sh.steps++
	script := filepath.Join(sh.scratch, strconv.Itoa(sh.steps))
	sh.write(script, commands)
	done := fmt.Sprintf("step %d is done", sh.steps)
	fmt.Fprintf(sh.input, "source %q </dev/null >%q 2>&1; echo %s\n", script, script+".out", done)
	// One step can start a hundred programs, which is slow on a busy machine.
	for deadline := time.Now().Add(4 * testenv.Patience); len(sh.bash.Lines(done)) == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			sh.t.Fatalf("this did not end:\n%s", commands)
		}
	}
	return readPage(sh.t, script+".out")
}

var (
	backgroundCommand = regexp.MustCompile(`(?m)^.* &( +#.*)?$`)
	loopbackAddress   = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// awaitServers is the reader's pause after starting something in the
// background: until each address on that line answers, and weir is ready.
func (sh *readerShell) awaitServers(commands string) {
	for _, line := range backgroundCommand.FindAllString(commands, -1) {
		for _, addr := range loopbackAddress.FindAllString(line, -1) {
			testenv.Eventually(sh.t, addr+" to listen", func() bool {
				conn, err := net.Dial("tcp", addr)
				return err == nil && conn.Close() == nil
			})
		}
		if strings.HasPrefix(line, "weir serve") {
			testenv.Eventually(sh.t, "weir to be ready", func() bool {
				res, err := http.Get(sh.ports.Replace("http://127.0.0.1:9090/readyz"))
				return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
			})
		}
	}
}
