package node

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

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

func (n *Node) closeDecisionLog() error {
	if n.decisions == nil {
		return nil
	}
	err := n.decisions.Close()
	if n.logFile != nil {
		err = errors.Join(err, n.logFile.close())
	}
	if err != nil {
		return fmt.Errorf("decision log: %w", err)
	}
	return nil
}

// A logFile appends to a path, and can let go of a file that was rotated away.
type logFile struct {
	path string
	log  *slog.Logger

	mu      sync.Mutex
	file    *os.File
	failing bool // the last write failed, and that has been logged
}

func (l *logFile) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, err := l.file.Write(p)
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
	l.mu.Lock()
	old := l.file
	l.file = file
	l.mu.Unlock()
	if old == nil {
		return nil
	}
	return old.Close()
}

func (l *logFile) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Close()
}
