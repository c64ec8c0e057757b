package node

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestCloseWaitsOnlySoLongForTheDecisionLog(t *testing.T) {
	for name, tt := range map[string]struct {
		readAfter, wait time.Duration
		lost            bool
	}{
		"slow reader": {readAfter: time.Second, wait: time.Second},
		"no reader":   {readAfter: time.Hour, wait: flushTimeout, lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var logged bytes.Buffer
				r, w := io.Pipe()
				defer r.Close()
				reader := time.AfterFunc(tt.readAfter, func() { _, _ = io.Copy(io.Discard, r) })
				defer reader.Stop()
				n, stop := start(t, Options{DecisionLog: "-", Stdout: w, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
				decide(n, "ada", "")

				began := time.Now()
				stop()
				if got := time.Since(began); got != tt.wait {
					t.Errorf("Close took %v, want %v", got, tt.wait)
				}
				if got := strings.Contains(logged.String(), "decision log is blocked"); got != tt.lost {
					t.Errorf("said that lines are lost: %v, want %v, in:\n%s", got, tt.lost, &logged)
				}
			})
		})
	}
}

func TestReopenDoesNotWaitForABlockedWrite(t *testing.T) {
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	l := &logFile{path: filepath.Join(t.TempDir(), "log"), log: slog.New(slog.DiscardHandler)}
	l.file.Store(w)
	const size = 4 << 20 // more than a pipe holds
	written := make(chan error)
	go func() {
		_, err := l.Write(make([]byte, size))
		written <- err
	}()
	_, err = r.Read(make([]byte, 1))
	must(t, err)

	must(t, l.reopen())
	if rest, err := io.Copy(io.Discard, r); err != nil || rest != size-1 {
		t.Errorf("the old file got %d more bytes and %v, want %d", rest, err, size-1)
	}
	must(t, <-written)
	must(t, l.close())
}
