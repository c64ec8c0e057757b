package redisstore

import (
	"context"
	_ "embed" // for the script
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

var (
	//go:embed decide.lua
	source string
	digest = redis.NewScript(source).Hash()
)

// A decision is one caller's query, and its answer once the batch is done.
type decision struct {
	tag     tag
	slot    uint16
	budgets [2]*store.Budget // live and trial; either may be nil
	cost    int64
	charge  bool

	answer store.Answer
	err    error
}

func (s *Store) newDecision(q *store.Query) *decision {
	d := &decision{tag: tagOf(&q.Principal), budgets: [2]*store.Budget{q.Live, q.Trial}, cost: q.Cost, charge: !q.Peek}
	if s.cluster != nil {
		d.slot = d.tag.slot()
	}
	return d
}

// An item is one budget of a decision.
type item struct {
	*decision
	budget  *store.Budget
	verdict *algorithm.Verdict
}

// items yields the live budgets and then the trials, which makes for long runs
// of items that are alike.
func items(decisions []*decision) iter.Seq[item] {
	return func(yield func(item) bool) {
		for _, d := range decisions {
			if b := d.budgets[0]; b != nil && !yield(item{d, b, &d.answer.Live}) {
				return
			}
		}
		for _, d := range decisions {
			if b := d.budgets[1]; b != nil && !yield(item{d, b, &d.answer.Trial}) {
				return
			}
		}
	}
}

// appendRun starts a run of items like it, with a length of 0.
func (it item) appendRun(b []byte) []byte {
	var charge byte
	if it.charge {
		charge = 1
	}
	// Any cost above MaxCount is equally too much.
	b = binary.LittleEndian.AppendUint32(append(b, 0), uint32(min(it.cost, algorithm.MaxCount+1)))
	b = append(b, charge, byte(it.budget.Rules[0].Kind), byte(len(it.budget.Rules)))
	for _, r := range it.budget.Rules {
		b = binary.LittleEndian.AppendUint32(b, uint32(r.Count))
		b = binary.LittleEndian.AppendUint32(b, uint32(r.Capacity))
		b = binary.LittleEndian.AppendUint64(b, uint64(r.Period))
	}
	return b
}

// A call is one run of the script, on decisions whose keys share a slot.
type call struct {
	*redis.IntSliceCmd
	decisions []*decision
}

// NoRetry stops go-redis from sending the script again after a broken
// connection, whatever the client's options: the charges may have landed. It
// still follows a Cluster's redirections, which say that they did not.
func (call) NoRetry() bool { return true }

// newCall names the script by its digest, or else sends it whole.
func (s *Store) newCall(ctx context.Context, decisions []*decision, whole bool) *call {
	args := append(make([]any, 0, len(decisions)+6), "evalsha", digest, 0)
	if whole {
		args[0], args[1] = "eval", source
	}
	var lists []any
	input, run := make([]byte, 1, 64), 0
	var last item
	for it := range items(decisions) {
		if input[0]++; last.budget != it.budget || it.cost != last.cost || it.charge != last.charge {
			last, run, input = it, len(input), it.appendRun(input)
		}
		input[run]++
		key := s.key(&it.tag, it.budget)
		args = append(args, key)
		for _, r := range it.budget.Rules {
			if r.Kind == algorithm.Log {
				lists = append(lists, listKey(key, r.Period))
			}
		}
	}
	args = append(args, lists...)
	args[2] = len(args) - 3
	args = append(args, input)
	if clock := s.testClock.Load(); clock != nil {
		args = append(args, (*clock)())
	}
	c := &call{redis.NewIntSliceCmd(ctx, args...), decisions}
	c.SetFirstKeyPos(3)
	return c
}

// finish gives each decision its part of the reply, or the call's error, which
// it also returns.
func (c *call) finish() error {
	reply, err := c.Result()
	want := 1
	for range items(c.decisions) {
		want += 2
	}
	if err == nil && len(reply) != want {
		err = fmt.Errorf("the script returned %d numbers, not %d", len(reply), want)
	}
	if err != nil {
		for _, d := range c.decisions {
			d.err = err
		}
		return err
	}

	micros, resets := reply[want-1], reply[want/2:]
	for i, d := range c.decisions {
		// No two runs of the script start in one microsecond.
		d.answer.Time, d.answer.Seq = micros/1000, uint32(micros%1000)*maxBatch+uint32(i)
	}
	for it := range items(c.decisions) {
		*it.verdict = algorithm.Verdict{Result: algorithm.Result(reply[0] & 7), Rule: uint8(reply[0] >> 3 & 7), Remaining: reply[0] >> 6, Reset: resets[0]}
		reply, resets = reply[1:], resets[1:]
	}
	return nil
}

// run makes the decisions, with one call for each slot, all in one round trip.
// It returns an error that any of them met.
func (s *Store) run(ctx context.Context, decisions []*decision) (err error) {
	slices.SortStableFunc(decisions, func(a, b *decision) int { return int(a.slot) - int(b.slot) })
	var calls, again []*call
	for len(decisions) > 0 {
		n := 1
		for n < len(decisions) && decisions[n].slot == decisions[0].slot {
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
	for _, c := range calls {
		if failure := c.finish(); failure != nil {
			err = failure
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
