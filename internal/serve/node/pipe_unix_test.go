//go:build unix

package node

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

func TestAPolicyFromAPipeOutlastsReloads(t *testing.T) {
	pipe, rules := filepath.Join(t.TempDir(), "pipe"), filepath.Join(t.TempDir(), "rules.yaml")
	must(t, syscall.Mkfifo(pipe, 0o600))
	go func() { _ = os.WriteFile(pipe, policy("2/hour"), 0o600) }() // New fails if this does
	must(t, os.WriteFile(rules, []byte("domain: first\n"), 0o600))
	n, err := New(Options{PolicyFile: pipe, EnvoyConfig: rules})
	must(t, err)
	defer n.Close()

	must(t, os.WriteFile(rules, []byte("domain: second\n"), 0o600))
	testenv.Eventually(t, "Envoy's files to be reloaded", func() bool { return n.Snapshot().File.Envoy.Domains["second"] != nil })
	n.Reload()
	must(t, n.ReloadFault())
	if got := n.Limiter().Policy().Categories["default"].Limit; got != "2/hour" {
		t.Errorf("the limit is %q, want 2/hour", got)
	}
}
