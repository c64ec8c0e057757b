package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/weir/weir/internal/testenv"
)

// firefoxPreferences keep it from reaching other hosts, from asking before it
// sends a form again, and from starting processes that no test needs.
const firefoxPreferences = `
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
user_pref("network.trr.mode", 5);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("dom.confirm_repost.testing.always_accept", true);
user_pref("dom.ipc.processPrelaunch.enabled", false);
user_pref("fission.autostart", false);
`

// Firefox starts it with an empty profile, until the test ends, and returns its tab.
func Firefox(t testing.TB) *Tab {
	t.Helper()
	program, profile := testenv.Program(t, "firefox-esr"), t.TempDir()
	testenv.Check(t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxPreferences), 0o600))
	cmd := exec.Command(program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0", "about:blank")
	cmd.Env = append(os.Environ(), "HOME="+profile)
	process := testenv.Start(t, cmd)

	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	t.Cleanup(cancel)
	address := regexp.MustCompile(`ws://\S+`).FindString(process.WaitFor("WebDriver BiDi listening"))
	conn, _, err := websocket.Dial(ctx, address+"/session", nil)
	testenv.Check(t, err)
	conn.SetReadLimit(-1)
	f := &firefox{ctx: ctx, conn: conn}
	t.Cleanup(func() {
		// It has to be gone before its profile can be removed.
		if f.call("browser.close", object{}, nil) == nil {
			_ = process.Wait() // how it exits is no concern of the test's
		}
		_ = conn.CloseNow()
	})
	var tree struct{ Contexts []struct{ Context string } }
	testenv.Check(t, f.call("session.new", object{"capabilities": object{}}, nil))
	testenv.Check(t, f.call("browsingContext.getTree", object{}, &tree))
	f.tab = tree.Contexts[0].Context
	return &Tab{t: t, driver: f}
}

// firefox speaks WebDriver BiDi, one command at a time.
type firefox struct {
	ctx    context.Context
	conn   *websocket.Conn
	tab    string
	lastID int
}

type object = map[string]any

// call subscribes to no events, so the next message is its answer.
func (f *firefox) call(method string, params object, result any) error {
	f.lastID++
	if err := wsjson.Write(f.ctx, f.conn, object{"id": f.lastID, "method": method, "params": params}); err != nil {
		return err
	}
	var answer struct {
		Error, Message string
		Result         json.RawMessage
	}
	switch err := wsjson.Read(f.ctx, f.conn, &answer); {
	case err != nil:
		return err
	case answer.Error != "":
		return fmt.Errorf("%s: %s: %s", method, answer.Error, answer.Message)
	case result == nil:
		return nil
	}
	return json.Unmarshal(answer.Result, result)
}

func (f *firefox) navigate(url string) error {
	return f.call("browsingContext.navigate", object{"context": f.tab, "url": url, "wait": "complete"}, nil)
}

func (f *firefox) reload() error {
	return f.call("browsingContext.reload", object{"context": f.tab, "wait": "complete"}, nil)
}

func (f *firefox) evaluate(expression string) (string, error) {
	var got struct {
		Result           struct{ Value string }
		ExceptionDetails *struct{ Text string }
	}
	err := f.call("script.evaluate", object{"expression": expression, "target": object{"context": f.tab}, "awaitPromise": true}, &got)
	if err == nil && got.ExceptionDetails != nil {
		err = errors.New(got.ExceptionDetails.Text)
	}
	return got.Result.Value, err
}

func (f *firefox) click(x, y float64) error {
	actions := []object{{"type": "pointerMove", "x": x, "y": y}, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}}
	return f.call("input.performActions", object{"context": f.tab, "actions": []object{{"type": "pointer", "id": "mouse", "actions": actions}}}, nil)
}
