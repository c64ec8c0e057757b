// Package periodic has the loops that do a node's work in the background.
package periodic

import (
	"context"
	"log/slog"
	"time"
)

// Ticks yields at once and then after each interval, until ctx ends.
func Ticks(ctx context.Context, interval time.Duration) func(yield func() bool) {
	return func(yield func() bool) {
		for tick := time.Tick(interval); ctx.Err() == nil && yield(); {
			select {
			case <-ctx.Done():
			case <-tick:
			}
		}
	}
}

// Run does some work at each of those ticks. It logs a warning for the first of each run of failures.
func Run(ctx context.Context, interval time.Duration, work func(context.Context) error, log *slog.Logger, warning string) {
	failing := false
	for range Ticks(ctx, interval) {
		err := work(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn(warning, "error", err)
		}
		failing = err != nil
	}
}
