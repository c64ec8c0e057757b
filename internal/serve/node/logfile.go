package node

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

func (n *Node) openDecisionLog() error {
	w := n.opts.Stdout
	switch path := n.opts.DecisionLog; path {
	case "":
		return nil
	case "-":
	default:
		n.logFile = &logFile{path: path, log: n.log}
		if err := n.logFile.reopen(); err != nil {
			return fmt.Errorf("decision log: %w", err)
		}
		w = n.logFile
	}
	n.decisions = weir.NewDecisionLog(w, weir.DecisionLogOptions{Node: n.opts.Name})
	return nil
}

// flushTimeout is ample for a disk to take the 32 MiB that can be queued, and
// short enough that a pipe that nobody reads does not get the process killed.
const flushTimeout = 5 * time.Second

func (n *Node) closeDecisionLog() error {
	if n.decisions == nil {
		return nil
	}
	// A blocked write cannot be interrupted, so this may outlive the node.
	closed := make(chan error, 1)
	go func() {
		err := n.decisions.Close()
		if n.logFile != nil {
			err = errors.Join(err, n.logFile.close())
		}
		closed <- err
	}()
	select {
	case err := <-closed:
		if err != nil {
			return fmt.Errorf("decision log: %w", err)
		}
	case <-time.After(flushTimeout):
		n.log.Error("decision log is blocked, so its last lines are lost: check that something reads it",
			"path", n.opts.DecisionLog, "waited", flushTimeout)
	}
	return nil
}

// A logFile appends to a path, and can let go of a file that was rotated away.
type logFile struct {
	path string
	log  *slog.Logger
	file atomic.Pointer[os.File]

	writing sync.Mutex
	failing bool // the last write failed, and that has been logged
}

// Write appends to the file that is open.
func (l *logFile) Write(p []byte) (int, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	n, err := l.file.Load().Write(p)
	if err != nil && !l.failing {
		l.log.Error("decision log not written", "error", err)
	}
	l.failing = err != nil
	return n, err
}

// reopen switches to the file now at the path. If that cannot be opened,
// writes go on to the old one.
func (l *logFile) reopen() error {
	// The log names people and their addresses, so only its owner may read it.
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if old := l.file.Swap(file); old != nil {
		go func() { // so that a blocked pipe does not hold up a reload
			l.writing.Lock()
			defer l.writing.Unlock()
			_ = old.Close() // its writes have reported their own failures
		}()
	}
	return nil
}

func (l *logFile) close() error { return l.file.Load().Close() }
