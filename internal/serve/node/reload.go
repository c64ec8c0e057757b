package node

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/envoyconf"
	"github.com/weir/weir/internal/periodic"
)

// watchInterval is how often the policy file is read. A change is in force
// within two intervals, and reading a few kilobytes this often costs nothing
// to speak of.
const watchInterval = 200 * time.Millisecond

// largePolicy is the size from which a file's memory is handed back once it has been parsed.
// Parsing takes about fifty times the file's size, and an idle node would keep that.
const largePolicy = 1 << 20

// A reading is what one look at the policy file, and at Envoy's files, found.
type reading struct {
	data  []byte
	envoy []envoyconf.File
	err   error
}

func (n *Node) read() (r reading) {
	r.data = n.loaded.data
	if n.readsPolicy {
		r.data, r.err = config.Read(n.opts.PolicyFile)
	}
	if n.opts.EnvoyConfig != "" && r.err == nil {
		r.envoy, r.err = envoyconf.Read(n.opts.EnvoyConfig)
	}
	return r
}

func (r reading) same(other reading) bool {
	return (r.err == nil) == (other.err == nil) && bytes.Equal(r.data, other.data) && slices.Equal(r.envoy, other.envoy)
}

func (n *Node) parse(r reading) (*config.File, error) {
	policy, err := cmp.Or(n.opts.Policy, config.Empty()), r.err
	if n.opts.PolicyFile != "" && err == nil {
		policy, err = config.Parse(n.opts.PolicyFile, r.data)
	}
	if err != nil {
		return nil, err
	}
	file := *policy
	if n.opts.CheckFrom != nil {
		file.CheckFrom = n.opts.CheckFrom
	}
	if n.opts.EnvoyConfig != "" {
		file.Envoy, err = envoyconf.Parse(r.envoy, n.opts.EnvoyShadow)
	}
	return &file, err
}

// HasPolicy reports whether the node was given one, and not only Envoy's files.
func (n *Node) HasPolicy() bool { return n.opts.PolicyFile != "" || n.opts.Policy != nil }

// canReread is false for a pipe, which gives its contents only once.
func canReread(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// watch reloads the policy file whenever it has changed, until ctx ends.
//
// It compares contents instead of asking for file events, which miss a
// swapped symbolic link further up the path, a network file system and some
// container mounts. New contents must read the same twice running, so that a
// file caught in the middle of being saved is not taken for the policy.
func (n *Node) watch(ctx context.Context) {
	var before *reading
	for range periodic.Ticks(ctx, watchInterval) {
		n.reloadMu.Lock()
		now := n.read()
		if before != nil && now.same(*before) && !now.same(n.loaded) {
			n.reloadLocked(now)
		}
		n.reloadMu.Unlock()
		before = &now
	}
}

// Reload reopens the decision log, and loads the policy file and the key files
// that it names, changed or not. Whatever fails stays as it was, and is logged.
func (n *Node) Reload() {
	if n.logFile != nil {
		if err := n.logFile.reopen(); err != nil {
			n.log.Error("decision log not reopened", "error", err)
		}
	}
	if n.opts.PolicyFile+n.opts.EnvoyConfig != "" {
		n.reloadMu.Lock()
		defer n.reloadMu.Unlock()
		n.reloadLocked(n.read())
	}
}

// ReloadFault returns why the policy file is not the one in force, or nil.
func (n *Node) ReloadFault() error {
	if err := n.reloadFault.Load(); err != nil {
		return *err
	}
	return nil
}

// IsCurrent reports whether the policy file still has the text that file was loaded from.
// It is true if there is no file to read again.
func (n *Node) IsCurrent(file *config.File) bool {
	if !n.readsPolicy {
		return true
	}
	data, err := config.Read(n.opts.PolicyFile)
	return err == nil && bytes.Equal(data, file.Source)
}

func (n *Node) reloadLocked(r reading) {
	if len(r.data) >= largePolicy {
		defer debug.FreeOSMemory()
	}
	n.loaded = r
	file, err := n.parse(r)
	if err == nil {
		err = n.install(file)
	}
	if err != nil {
		n.reloadFault.Store(&err)
		n.metrics.reloadFailures.Inc()
		n.log.Error("policy not reloaded; the previous one stays in force", "file", cmp.Or(n.opts.PolicyFile, n.opts.EnvoyConfig), "error", err)
		return
	}
	n.metrics.reloadSuccesses.Inc()
	n.log.Info("policy reloaded", "file", cmp.Or(n.opts.PolicyFile, n.opts.EnvoyConfig))
}
