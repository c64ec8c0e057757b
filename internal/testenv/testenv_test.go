package testenv

import (
	"os/exec"
	"testing"
)

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	ended string
}

func (v *verdict) Fatalf(string, ...any) { v.end("failed") }
func (v *verdict) Skipf(string, ...any)  { v.end("skipped") }

func (v *verdict) end(how string) {
	if v.ended == "" {
		v.ended = how
	}
}

func TestMissingProgram(t *testing.T) {
	for strict, want := range map[string]string{"": "skipped", "1": "failed"} {
		t.Setenv("WEIR_TEST_STRICT", strict)
		v := &verdict{TB: t}
		Program(v, "no-such-program")
		if v.ended != want {
			t.Errorf("WEIR_TEST_STRICT=%q: the test %s, want %s", strict, v.ended, want)
		}
	}
}

func TestProcessEndsWithItsTest(t *testing.T) {
	sh := Program(t, "sh")
	var p *Process
	t.Run("owner", func(t *testing.T) {
		p = Start(t, exec.Command(sh, "-c", "echo port; echo ready on port 7 >&2; exec sleep 600"))
		if got := p.WaitFor("port", "ready"); got != "ready on port 7" {
			t.Errorf("got line %q", got)
		}
	})
	if !p.HasExited() {
		t.Error("the process outlived its test")
	}
}
