package redisstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// cellSize is that of any cell but a bucket's.
const cellSize = 19

// void is what the script returns in place of a state, for a refund or a late
// charge that an [algorithm.ResetMark] has overtaken.
const void = "void"

// A decision is one query as the script takes it, and what the script found.
type decision struct {
	query *store.Query
	keys  []string // of each item's state
	slot  uint16
	// shape is all that the script is told but the keys. Decisions that have
	// the same one share a copy.
	shape []byte

	found  []string // each item's state before the decision
	micros int64
	order  uint32 // within its run of the script
	err    error
	// slotted is set if its keys are placed as on a Cluster.
	slotted bool
	// probesBreaker has it sent even though the breaker is open.
	probesBreaker bool
}

// spareDecisions have been answered, so nothing refers to them.
var spareDecisions = sync.Pool{New: func() any { return new(decision) }}

// newDecision places q's keys by the parts that their budgets have in common.
func (s *Store) newDecision(q *store.Query) *decision {
	return s.newPlacedDecision(q, q.Items[0].Budget.Common, nil)
}

// newPlacedDecision places q's keys by the given parts, on a Cluster. With
// seeds, q has one item, whose states are raised to those.
func (s *Store) newPlacedDecision(q *store.Query, common store.Parts, seeds []algorithm.State) *decision {
	d := spareDecisions.Get().(*decision)
	*d = decision{query: q, keys: slices.Grow(d.keys[:0], len(q.Items))[:len(q.Items)], shape: append(d.shape[:0], flag(!q.Peek), byte(len(q.Items)))}
	d.slotted = s.slotted.Load()
	var own, tag digest
	for i := range q.Items {
		it := &q.Items[i]
		if i == 0 || it.Key != q.Items[i-1].Key || it.Budget.Per != q.Items[i-1].Budget.Per {
			own = ownDigest(it.Budget, q.Key(it))
		}
		if !d.slotted {
			tag = own
		} else if i == 0 {
			tag = tagOf(it.Budget, q.Key(it), common)
			d.slot = tag.slot()
		}
		d.keys[i] = s.redisKey(it.Budget, &own, &tag)
		d.shape = s.appendItem(d.shape, it, &q.Event, seeds)
	}
	return d
}

// chargeNothing makes a peek of a decision that has not been sent.
func (d *decision) chargeNothing() { d.shape[0] = flag(false) }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// appendNumbers writes doubles, which are what Lua reads quickest.
func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func number(s string, i int) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(s[8*i:][:8]))))
}

// appendItem writes what decide.lua reads of every item, and then the rest with its length.
func (s *Store) appendItem(b []byte, it *store.Item, e *algorithm.Event, seeds []algorithm.State) []byte {
	rules := it.Budget.Rules
	first, last := &rules[0], &rules[len(rules)-1]
	capacity := int64(algorithm.MaxQuota)
	for i := range rules {
		capacity = min(capacity, rules[i].Capacity)
	}
	var layout, size int // see LAYOUTS
	if it.Cost > 0 && len(rules) <= 2 && !e.Late {
		switch first.Kind {
		case algorithm.Window, algorithm.Counter, algorithm.Fixed:
			layout, size = len(rules), cellSize*len(rules)
		case algorithm.Quota:
			layout, size = 2+len(rules), cellSize*len(rules)
		}
	}
	b = append(b, flag(capacity > 0 && !it.Peek && (it.Cost != 0 || seeds != nil)), byte(layout), byte(size))
	b = binary.LittleEndian.AppendUint32(b, 1<<it.Group)
	b = appendNumbers(binary.LittleEndian.AppendUint32(b, uint32(it.Needs)), it.Cost)
	for _, r := range [...]*algorithm.Rule{first, last} {
		span := r.Period // from the time in a cell to the end of its window
		switch r.Kind {
		case algorithm.Quota:
			span = 0
		case algorithm.Window:
			span /= algorithm.SlotsPerPeriod
		}
		b = appendNumbers(b, cellID(r), span, r.Capacity-it.Cost)
	}
	start := len(b)
	b = s.appendRules(store.BeginPart(b), it, capacity, e, seeds)
	store.EndPart(b, start)
	return b
}

// appendRules writes what read_rules in decide.lua reads. capacity is the least of the rules'.
func (s *Store) appendRules(b []byte, it *store.Item, capacity int64, e *algorithm.Event, seeds []algorithm.State) []byte {
	rules := it.Budget.Rules
	dated := it.Cost < 0 || e.Late
	b = append(b, byte(rules[0].Kind), byte(len(rules)), flag(capacity == 0), flag(seeds != nil), flag(dated))
	if dated {
		b = appendNumbers(b, e.ChargedAt, int64(e.ChargedSeq))
	}
	switch rules[0].Kind {
	case algorithm.Log:
		wanted := it.Cost // the cost that the verdict will give the wait for
		if wanted < 1 || wanted > capacity {
			wanted = 1
		}
		b = appendNumbers(b, wanted)
	case algorithm.InFlight:
		b = appendNumbers(binary.LittleEndian.AppendUint64(b, e.Place), e.Lease)
	}
	for i := range rules {
		r := &rules[i]
		b = appendNumbers(b, r.Count, r.Capacity, r.Period, r.MostUsed())
		switch {
		case it.Cost < 0 && r.Kind == algorithm.Quota:
			b = appendNumbers(b, r.WindowEnd(e.ChargedAt))
		case it.Cost < 0:
			b = appendNumbers(b, e.ChargedAt)
		}
		switch {
		case r.Kind == algorithm.Quota && r.Zone == nil:
			b = appendNumbers(b, 0, 0, 0)
		case r.Kind == algorithm.Quota:
			// The first of these is the end of the window that was open a minute ago.
			first := r.WindowEnd(s.redisNow() - 60_000)
			second := r.WindowEnd(first)
			b = appendNumbers(b, first, second, r.WindowEnd(second))
		}
		if seeds != nil {
			b = appendSeed(b, r, &seeds[i], e.Now)
		}
	}
	return b
}

// appendSeed writes how much counts against a state, and then the state.
func appendSeed(b []byte, r *algorithm.Rule, st *algorithm.State, now int64) []byte {
	numbers := []int64{st.Advance(r, now)}
	if r.Kind != algorithm.Log && r.Kind != algorithm.Window {
		numbers = append(numbers, st.At, st.Used, st.Part)
	}
	for at, cost := range st.Charges(r) {
		numbers = append(numbers, at, cost)
	}
	return appendNumbers(append(b, byte(len(numbers))), numbers...)
}

// answer gives the query its verdicts, by making the script's decision again on
// the states that it found. It leaves the states after that in the query.
func (d *decision) answer() error {
	if d.err != nil {
		return d.err
	}
	q := d.query
	// No two runs of the script start in one microsecond.
	q.Now, q.Seq = d.micros/1000, uint32(d.micros%1000)*maxBatch+d.order
	var room [8]int
	starts := room[:0]
	q.States = q.States[:0]
	for i := range q.Items {
		rules := q.Items[i].Budget.Rules
		starts, q.States = append(starts, len(q.States)), append(q.States, make([]algorithm.State, len(rules))...)
		if d.found[i] != void && !readStates(q.States[starts[i]:][:len(rules)], rules, d.found[i], q.Event) {
			return store.Lost(errors.New("the key " + d.keys[i] + " holds something that is not weir's"))
		}
	}
	q.Run(func(i int, charging algorithm.Charging) {
		it := &q.Items[i]
		rules, states := it.Budget.Rules, q.States[starts[i]:]
		if d.found[i] == void {
			it.Verdict = algorithm.Verdict{Result: algorithm.Void}
			return
		}
		if it.Cost >= 0 || rules[0].Kind != algorithm.InFlight || states[0].Holds(q.Place) {
			algorithm.Decide(rules, states, it.Cost, &q.Event, charging, &it.Verdict)
			return
		}
		// Redis has said that the place is none of the others, so giving it back frees none.
		algorithm.Decide(rules, states, it.Cost, &q.Event, algorithm.Never, &it.Verdict)
		it.Verdict.Charged = charging == algorithm.Always && it.Verdict.Result != algorithm.Closed
	})
	return nil
}

// fate says what became of a decision whose sender has returned.
func (d *decision) fate() store.Fate {
	err := d.answer()
	if err == nil {
		return store.Answered
	}
	if _, lost := errors.AsType[*store.Unanswered](err); lost {
		return store.Unknown
	}
	return store.NeverRan
}

// cellID names the cell that has a rule's state.
func cellID(r *algorithm.Rule) int64 { return r.Period*8 + int64(r.Kind) }

// readStates sets the state of each rule from what the script found, and
// reports whether that made sense.
func readStates(states []algorithm.State, rules []algorithm.Rule, found string, e algorithm.Event) bool {
	switch rules[0].Kind {
	case algorithm.InFlight:
		states[0] = algorithm.OtherPlaces(number(found, 0), e.Now+store.Lease)
		e.Lease = store.Lease
		if number(found, 1) == 1 {
			states[0].Take(&e)
		}
	case algorithm.Log:
		for i := range states {
			states[i] = readLogSummary(found[48*i:])
		}
	default:
		return readCells(states, rules, found, e.Now)
	}
	return true
}

// readCells is readStates for the kinds whose state is all in its cells.
func readCells(states []algorithm.State, rules []algorithm.Rule, found string, now int64) bool {
	own := rules[0].Kind
	var counters []algorithm.State // by rule, if any carry over
	for found != "" {
		kind, period, cell, size := readCell(found)
		if size == 0 {
			return false
		}
		found = found[size:]
		switch i := slices.IndexFunc(rules, func(r algorithm.Rule) bool { return r.Period == period }); {
		case i < 0:
		case own == algorithm.Window && kind == algorithm.Window:
			states[i].At = cmp.Or(states[i].At, cell.At) // the newest slot comes first
			states[i].AddToSlot(period, cell.At, cell.Used)
		case own == algorithm.Window && kind == algorithm.Counter:
			if counters == nil {
				counters = make([]algorithm.State, len(rules))
			}
			counters[i] = cell
		case own == kind:
			states[i] = cell
		}
	}
	for i := range counters {
		states[i].CarryOver(&counters[i], rules[i].Period, now)
	}
	return true
}

// readLogSummary returns a log of at most three entries. It gives the verdict
// that the whole log would, and never lets more through later.
func readLogSummary(summary string) (st algorithm.State) {
	before := int64(0)
	for i := 0; i < 6; i += 2 {
		if at, total := number(summary, i), number(summary, i+1); total > before {
			if st.Entries == nil {
				st.Entries = new(algorithm.Entries)
			}
			st.Entries.Append(at, total-before)
			st.At, st.Used, before = at, 1, total
		}
	}
	return st
}

// readCell reads the first cell of a state. Its size is 0 if that is cut short.
func readCell(s string) (kind algorithm.Kind, period int64, st algorithm.State, size int) {
	var widths [3]int // of Used, Part and Rate, after 5 bytes of id and 6 of At
	kind = algorithm.Kind(s[0] % 8)
	switch kind {
	case algorithm.Bucket:
		widths = [3]int{4, 5, 4}
	case algorithm.Quota:
		widths = [3]int{7, 1}
	default:
		widths = [3]int{4, 4}
	}
	if len(s) < 11+widths[0]+widths[1]+widths[2] {
		return 0, 0, st, 0
	}
	next := func(width int) int64 {
		var b [8]byte
		size += copy(b[:], s[size:size+width])
		return int64(binary.LittleEndian.Uint64(b[:]))
	}
	period = next(5) / 8
	st.At = next(6) << 16 >> 16
	st.Used, st.Part, st.Rate = next(widths[0]), next(widths[1]), next(widths[2])
	return kind, period, st, size
}
