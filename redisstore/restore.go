package redisstore

import (
	"cmp"
	"context"
	_ "embed" // for the script
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// maxFloorsAtOnce bounds how long restoring blocks Redis: about 2 ms.
const maxFloorsAtOnce = 250

var (
	//go:embed restore.lua
	restoreSource string
	restoreScript = redis.NewScript(restoreSource)
)

func (s backend) Restore(ctx context.Context, floors []store.Floor, readAt int64) (err error) {
	for some := range slices.Chunk(floors, maxFloorsAtOnce) {
		err = cmp.Or(err, s.restore(ctx, some, readAt))
	}
	return err
}

// A restoreCall is one run of the script, on floors whose keys share a slot.
type restoreCall struct {
	floors []*store.Floor
	keys   []string
	input  []byte
	reply  *redis.Cmd
}

// restore leaves out the floors whose master is failing, and then returns why that is.
func (s *Store) restore(ctx context.Context, floors []store.Floor, readAt int64) (failure error) {
	calls := map[uint16]*restoreCall{}
	for i := range floors {
		f := &floors[i]
		key, slot := s.locate(f.Budget, f.Key)
		if err := s.lanes.Load().lane(slot).failure(); err != nil {
			failure = err
			continue
		}
		if calls[slot] == nil {
			calls[slot] = &restoreCall{input: appendNumbers(nil, readAt, cellID(&algorithm.ResetMark), maxBatch)}
		}
		c, rule := calls[slot], &f.Budget.Rules[0]
		c.floors, c.keys = append(c.floors, f), append(c.keys, key)
		c.input = appendNumbers(c.input, cellID(rule), rule.WindowEnd(readAt), f.Least, min(f.Total, rule.MostUsed()))
	}
	err := s.runRestore(ctx, calls, restoreScript.EvalSha)
	if says(err, "NOSCRIPT") {
		err = s.runRestore(ctx, calls, restoreScript.Eval)
	}
	return cmp.Or(err, failure)
}

type evalFunc func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd

// runRestore makes the calls in one round trip, and removes those that were answered.
func (s *Store) runRestore(ctx context.Context, calls map[uint16]*restoreCall, eval evalFunc) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout+patience)
	defer cancel()
	pipe := s.client.Pipeline()
	for _, c := range calls {
		c.reply = eval(ctx, pipe, c.keys, s.withTestClock(c.input)...)
	}
	_, err := pipe.Exec(ctx)
	for slot, c := range calls {
		outcomes, _ := c.reply.Text() // err has the first error
		if len(outcomes) == len(c.floors) {
			for i, f := range c.floors {
				f.Outcome = store.FloorOutcome(outcomes[i])
			}
			delete(calls, slot)
		}
	}
	return err
}
