package redisstore

import (
	"context"
	_ "embed" // for the script

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

//go:embed reset.lua
var resetSource string

// Reset leaves a log's list alone. That means nothing without its state, and
// expires by itself.
func (s backend) Reset(ctx context.Context, q *store.Query) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout+patience)
	defer cancel()
	markArgs := s.withTestClock(cellID(&algorithm.ResetMark), maxBatch)
	pipe := s.client.Pipeline() // the keys may be in any slots
	for i, it := range q.Items {
		d := s.newDecision(&store.Query{Items: q.Items[i : i+1], Keys: q.Keys})
		if it.Budget.Refunds {
			pipe.Eval(ctx, resetSource, d.keys, markArgs...)
		} else {
			pipe.Del(ctx, d.keys[0])
		}
		if s.slotted.Load() {
			for _, peek := range s.elsewhere(ctx, d) {
				pipe.Del(ctx, peek.keys[0])
			}
		}
	}
	// go-redis does not notice a cancellation while it waits for a reply.
	done := make(chan error, 1)
	go func() {
		_, err := pipe.Exec(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
