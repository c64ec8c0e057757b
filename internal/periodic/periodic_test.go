package periodic

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRunWarnsOnceForEachRunOfFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var (
			logged  strings.Builder
			seconds []int
		)
		began, failure := time.Now(), errors.New("down")
		results := []error{failure, failure, nil, failure, nil, context.Canceled}
		Run(ctx, time.Second, func(context.Context) error {
			seconds = append(seconds, int(time.Since(began).Seconds()))
			if len(seconds) == len(results) {
				cancel()
			}
			return results[len(seconds)-1]
		}, slog.New(slog.NewTextHandler(&logged, nil)), "not saved")

		if want := []int{0, 1, 2, 3, 4, 5}; !slices.Equal(seconds, want) {
			t.Errorf("ran at the seconds %v, want %v", seconds, want)
		}
		if n := strings.Count(logged.String(), "not saved"); n != 2 {
			t.Errorf("%d warnings, want 2:\n%s", n, &logged)
		}
	})
}
