package serve

import (
	"bytes"
	"log"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

// A serverLog takes net/http's complaints. Any caller can provoke one, with a
// failed TLS handshake for instance, so they are thinned out.
type serverLog struct {
	log       *slog.Logger
	sometimes rate.Sometimes
}

func newServerLog(logger *slog.Logger) *log.Logger {
	return log.New(&serverLog{logger, rate.Sometimes{First: 10, Interval: 5 * time.Second}}, "", 0)
}

func (s *serverLog) Write(p []byte) (int, error) {
	s.sometimes.Do(func() { s.log.Warn("connection failed", "error", string(bytes.TrimSpace(p))) })
	return len(p), nil
}
