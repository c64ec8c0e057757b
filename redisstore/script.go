package redisstore

import (
	"bytes"
	"context"
	_ "embed" // for the script
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

var (
	//go:embed decide.lua
	source     string
	sourceHash = redis.NewScript(source).Hash()
)

// A call is one run of the script, on decisions whose keys share a slot.
type call struct {
	*redis.StringSliceCmd
	decisions []*decision
	items     int
}

// NoRetry stops go-redis from sending the script again after a broken
// connection, whatever the client's options: the charges may have landed. It
// still follows a Cluster's redirections, which say that they did not.
func (call) NoRetry() bool { return true }

// A guarded argument tells its batch that the call is being written, and fails
// the write if that has been given up.
type guarded struct {
	bytes []byte
	batch *batch // nil for a probe
}

func (g *guarded) MarshalBinary() ([]byte, error) {
	if g.batch != nil && !g.batch.mayWrite() {
		return nil, errTimeout
	}
	return g.bytes, nil
}

// newCall names the script by its hash, or else sends it whole.
func (s *Store) newCall(ctx context.Context, decisions []*decision, whole bool) *call {
	args := append(make([]any, 0, len(decisions)*len(decisions[0].keys)+6), "evalsha", sourceHash, 0)
	if whole {
		args[0], args[1] = "eval", source
	}
	var (
		lists  []any
		shapes = make([][]byte, 0, 8)
		order  = make([]byte, len(decisions))
	)
	for i, d := range decisions {
		shape := slices.IndexFunc(shapes, func(known []byte) bool { return bytes.Equal(known, d.shape) })
		if shape < 0 {
			shape, shapes = len(shapes), append(shapes, d.shape)
		}
		order[i] = byte(shape + 1)
		for j := range d.keys {
			args = append(args, &d.keys[j])
			for _, r := range d.query.Items[j].Budget.Rules {
				if r.Kind == algorithm.Log {
					lists = append(lists, listKey(d.keys[j], r.Period))
				}
			}
		}
	}
	if slices.ContainsFunc(decisions, func(d *decision) bool { return !d.slotted }) {
		// The script ignores these, which are in two slots. A Cluster that hides behind one
		// address refuses the call for them, and so never counts in a key that is placed wrongly.
		lists = append(lists, s.prefix+"a}", s.prefix+"b}")
	}
	items := len(args) - 3
	args[2], args[3] = items+len(lists), decisions[0].keys[0] // go-redis finds the slot from a string
	input := binary.LittleEndian.AppendUint16(make([]byte, 0, 2+len(shapes)*len(shapes[0])), uint16(items))
	for _, shape := range shapes {
		input = append(input, shape...)
	}
	b, _ := ctx.(*batch)
	args = append(append(args, lists...), &guarded{input, b}, order)
	c := &call{redis.NewStringSliceCmd(ctx, s.withTestClock(args...)...), decisions, items}
	c.SetFirstKeyPos(3)
	return c
}

// finish gives each decision its part of the reply, or returns the call's error.
func (s *Store) finish(c *call) error {
	reply, err := c.Result()
	if err == nil && len(reply) != c.items+1 {
		err = fmt.Errorf("the script returned %d values, not %d", len(reply), c.items+1)
	}
	if err != nil {
		return err
	}
	micros := number(reply[c.items], 0)
	s.clockAhead.Store(micros/1000 - time.Now().UnixMilli())
	for i, d := range c.decisions {
		d.micros, d.order, d.found, reply = micros, uint32(i), reply[:len(d.keys)], reply[len(d.keys):]
	}
	return nil
}

// withTestClock adds to a script's arguments the time that a test has set, if it has.
func (s *Store) withTestClock(args ...any) []any {
	if clock := s.testClock.Load(); clock != nil {
		return append(args, (*clock)())
	}
	return args
}

// redisNow estimates Redis's clock, in Unix milliseconds.
func (s *Store) redisNow() int64 {
	if clock := s.testClock.Load(); clock != nil {
		return (*clock)() / 1000
	}
	return time.Now().UnixMilli() + s.clockAhead.Load()
}

// run makes the decisions, with one call for each slot, all in one round trip.
// It returns an error that any of them met.
func (s *Store) run(ctx context.Context, decisions []*decision) (err error) {
	slices.SortStableFunc(decisions, func(a, b *decision) int { return int(a.slot) - int(b.slot) })
	var calls, again []*call
	for len(decisions) > 0 {
		n := 1
		for n < min(len(decisions), maxBatch) && decisions[n].slot == decisions[0].slot {
			n++
		}
		calls, decisions = append(calls, s.newCall(ctx, decisions[:n], false)), decisions[n:]
	}
	s.send(ctx, calls)

	// A server that does not know the script has not run it, so it is safe to
	// send once more.
	for i, c := range calls {
		if redis.HasErrorPrefix(c.Err(), "NOSCRIPT") {
			calls[i] = s.newCall(ctx, c.decisions, true)
			again = append(again, calls[i])
		}
	}
	s.send(ctx, again)
	b, _ := ctx.(*batch)
	for _, c := range calls {
		failure := s.finish(c)
		if failure == nil {
			continue
		}
		if says(failure, "CROSSSLOT") {
			s.useSlots()
		}
		if err == nil || concernsOneSlot(err) {
			err = failure
		}
		if b != nil && b.state.Load() == written && mayHaveRun(failure) {
			failure = store.Lost(failure)
		}
		for _, d := range c.decisions {
			d.err = failure
		}
	}
	return err
}

// send leaves each call with its reply or its error.
func (s *Store) send(ctx context.Context, calls []*call) {
	switch len(calls) {
	case 0:
	case 1:
		calls[0].SetErr(s.client.Process(ctx, calls[0]))
	default:
		pipe := s.client.Pipeline()
		for _, c := range calls {
			_ = pipe.Process(ctx, c) // only queues it
		}
		_, _ = pipe.Exec(ctx) // the calls hold their own errors
	}
}
