package calibrate

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/spill"
)

const (
	blockSize = 16 << 10
	// Stretches shorter than this are joined with the key's next, so that sparse traffic
	// does not make one for each request.
	leastStretch = 16
)

// A traffic is the requests of one subject, in memory or in the temporary file. They
// arrive in time order, and are then sorted into stretches, with each key's together.
//
// Each stretch has a header with bounds on its peaks, and so has each block of them. Most
// come nowhere near a limit, so most passes over the traffic read little of it.
type traffic struct {
	run      *run
	periods  []*period
	budget   *weir.BudgetInfo
	waits    bool  // requests may, for the limit or for reserves
	finishes bool  // it is settled, or has a limit in flight
	pause    int64 // milliseconds of idleness that end a stretch

	arrived []spill.Block
	last    int64
	hasMore [columns]bool

	blocks []block
	buffer []byte
	header header // of the block in buffer
}

type block struct {
	spill.Block
	header
}

type header struct {
	from, to int64 // the times of the first and the last request
	// A count of at least this refuses nothing, and no peak is higher. It is by period.
	safe [maxPeriods]int32
}

func newTraffic(r *run, b *weir.BudgetInfo, limits []weir.Limit) traffic {
	t := traffic{run: r, periods: periodsOf(limits), budget: b, waits: b.Wait > 0 || b.WaitsForReserves(), finishes: b.Settle != nil}
	longest := time.Minute
	for _, l := range limits {
		longest, t.finishes = max(longest, l.Period), t.finishes || l.Kind == weir.InFlight
		if l.Burst > l.Count {
			longest = max(longest, l.Period*time.Duration(l.Burst/l.Count+1)) // to refill
		}
	}
	t.pause = 2 * longest.Milliseconds()
	if b.Settle != nil {
		t.pause = math.MaxInt64 // a debt can outlast any pause
	}
	return t
}

func (t *traffic) space() *spill.Space { return t.run.trace.Space }

func (t *traffic) add(key uint32, r *request) {
	if r.principal == key && r.cost == 1 && r.asked == 1 && r.duration == 0 {
		t.buffer = spill.Append(t.buffer, uint64(r.time-t.last), uint64(key)<<1)
	} else {
		t.buffer = spill.Append(t.buffer, uint64(r.time-t.last), uint64(key)<<1|1)
		for col, v := range r.columns(key) {
			t.buffer, t.hasMore[col] = spill.Append(t.buffer, uint64(v)), t.hasMore[col] || v != 0
		}
	}
	t.last = r.time
	if len(t.buffer) >= blockSize {
		t.endArrivals()
	}
}

// endArrivals ends a block of them. The next starts from time 0, so it can be read alone.
func (t *traffic) endArrivals() {
	t.arrived, t.buffer, t.last = append(t.arrived, t.space().Put(t.buffer)), t.buffer[:0], 0
}

func (t *traffic) eachArrival(blocks []spill.Block, visit func(key uint32, at int64, more *[columns]uint32)) {
	var (
		room []byte
		more [columns]uint32
	)
	for _, b := range blocks {
		for r, at := spill.NewReader(t.space().Get(b, &room)), int64(0); r.More(); {
			at += int64(r.Uint())
			key := r.Uint()
			more = [columns]uint32{}
			if key&1 != 0 {
				more = [columns]uint32{r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32()}
			}
			visit(uint32(key>>1), at, &more)
		}
	}
}

// requestSize is the bytes that a request takes in a stretch.
func (t *traffic) requestSize() int {
	size := 8
	for _, has := range t.hasMore {
		if has {
			size += 4
		}
	}
	return size
}

// grow makes room hold n requests or more, and reports whether the memory allows that.
func (t *traffic) grow(room *stretch, n int) bool {
	if n <= len(room.times) {
		return true
	}
	if !t.space().Reserve((n-len(room.times))*t.requestSize(), "the requests of the busiest caller") {
		return false
	}
	room.times = append(make([]int64, 0, n), room.times...)[:n]
	for col, has := range t.hasMore {
		if has {
			room.more[col] = append(make([]uint32, 0, n), room.more[col]...)[:n]
		}
	}
	return true
}

func (t *traffic) release(room *stretch) { t.space().Reserve(-len(room.times)*t.requestSize(), "") }

// sort makes the stretches, and shows visit all of each key's requests on the way.
func (t *traffic) sort(visit func(*stretch)) {
	var room stretch
	pieces := t.group(&room)
	merged := pieces.Cursor()
	for r := merged.Next(); r != nil && t.run.ctx.Err() == nil; {
		n := 0
		for room.key = uint32(r.Major); r != nil && uint32(r.Major) == room.key; r = merged.Next() {
			from := n
			n += int(r.Uint())
			if n > len(room.times) && !t.grow(&room, n+n/8) {
				return
			}
			new(room.slice(from, n)).read(&r.Reader, t.run.trace.From+int64(r.Uint()))
		}
		all := room.slice(0, n)
		visit(&all)
		t.cut(&all)
	}
	t.flush()
	t.release(&room)
	pieces.Free()
	t.space().Reserve(len(t.blocks)*112, "the lists of sorted requests")
}

// group takes a load of requests at a time, within an eighth of the memory, and gives a
// Sorter each key's as one record. That is several times quicker than a record for each.
func (t *traffic) group(room *stretch) *spill.Sorter {
	pieces, names := t.space().NewSorter(), t.run.trace.Names()
	if len(t.buffer) == 0 && t.arrived == nil || !t.space().Reserve(4*names, "the callers' totals") {
		return pieces
	}
	t.endArrivals()
	next := make([]uint32, names) // a key's count, and then where its next request goes
	// Few blocks stay in the processor's cache, but each load also costs a pass over the names.
	fitting := t.space().Memory() / 8 / workers() / (blockSize / 2 * t.requestSize())
	for blocks := range slices.Chunk(t.arrived, max(1, min(fitting, 64+names/1024))) {
		clear(next)
		t.eachArrival(blocks, func(key uint32, _ int64, _ *[columns]uint32) { next[key]++ })
		size := uint32(0)
		for key, n := range next {
			next[key], size = size, size+n
		}
		if !t.grow(room, int(size)) || t.space().Err() != nil || t.run.ctx.Err() != nil {
			break
		}
		t.eachArrival(blocks, func(key uint32, at int64, more *[columns]uint32) {
			i := next[key]
			room.times[i], next[key] = at, i+1
			for col := 0; col < columns && t.hasMore != [columns]bool{}; col++ {
				if t.hasMore[col] {
					room.more[col][i] = more[col]
				}
			}
		})
		t.space().Free(blocks)
		for key, from := 0, 0; key < names; key, from = key+1, int(next[key]) {
			if int(next[key]) > from {
				piece := room.slice(from, int(next[key]))
				pieces.Add(int64(key), 0, piece.appendTo(spill.Append(pieces.Buffer(), uint64(len(piece.times)), uint64(piece.times[0]-t.run.trace.From))))
			}
		}
	}
	pieces.Finish()
	t.space().Reserve(-4*names, "")
	return pieces
}

// cut parts a key's requests at its pauses.
func (t *traffic) cut(all *stretch) {
	from, busyUntil := 0, all.times[0]
	for i, at := range all.times {
		if i-from >= leastStretch && at-busyUntil >= t.pause {
			part := all.slice(from, i)
			t.write(&part)
			from = i
		}
		busyUntil = max(busyUntil, all.end(i))
	}
	part := all.slice(from, len(all.times))
	t.write(&part)
}

func (t *traffic) write(s *stretch) {
	h := header{from: s.times[0], to: s.times[len(s.times)-1]}
	if len(t.buffer) == 0 {
		t.header = h
	}
	t.header.from, t.header.to = min(t.header.from, h.from), max(t.header.to, h.to)
	t.buffer = spill.Append(t.buffer, uint64(s.key), uint64(len(s.times)), uint64(h.from-t.run.trace.From), uint64(h.to-h.from))
	for i, p := range t.periods {
		safe := int32(min(t.safeCount(s, p), maxCount+1))
		t.buffer, t.header.safe[i] = spill.Append(t.buffer, uint64(safe)), max(t.header.safe[i], safe)
	}
	// The requests follow their length, which is known only once they are written.
	start := len(t.buffer)
	t.buffer = s.appendTo(t.buffer)
	var length [10]byte
	t.buffer = slices.Insert(t.buffer, start, spill.Append(length[:0], uint64(len(t.buffer)-start))...)
	if len(t.buffer) >= blockSize {
		t.flush()
	}
}

func (t *traffic) flush() {
	if len(t.buffer) > 0 {
		t.blocks, t.buffer = append(t.blocks, block{t.space().Put(t.buffer), t.header}), t.buffer[:0]
	}
}

func (t *traffic) safeCount(s *stretch, p *period) int {
	if t.budget.Settle == nil || p.length == 0 {
		return s.peak(t.reach(p))
	}
	// Reserves are held, and costs land later than they are asked for: only the total is sure.
	total := 1
	for i := range s.times {
		total += max(s.cost(i), s.asked(i))
	}
	return total
}

// reach is how long a request counts for.
func (t *traffic) reach(p *period) time.Duration {
	if t.budget.Algorithm == weir.SlidingWindowCounter {
		return 2 * p.length // it counts a share of everything in the previous window
	}
	return p.length
}

// keepDoubtful leaves only the requests that a count may refuse, and those that count
// against them. The rest pass whatever else does, so a replay need not ask about them.
func (t *traffic) keepDoubtful(s *stretch, counts *[maxPeriods]int32) {
	if t.finishes || t.waits || t.budget.Algorithm == weir.TokenBucket || t.budget.Algorithm == weir.FixedWindow {
		return // their state depends on requests from further back
	}
	needed := make([]bool, len(s.times))
	for _, p := range t.periods {
		next := 0
		s.scan(t.reach(p), func(i, spent int, since int64) {
			for ; spent > int(counts[p.index]) && next <= i; next++ {
				needed[next] = needed[next] || s.times[next] >= since
			}
		})
	}
	s.keepOnly(func(i int) bool { return needed[i] })
}

// A selection is some of a traffic's requests. The zero selection is all of them.
type selection struct {
	ordinary bool
	// If until is set, they are those from since up to it.
	since, until int64
	// If keys is set, they are those of the keys that it accepts.
	keys func(key uint32) bool
}

func allBut(keys []uint32) func(uint32) bool {
	return func(key uint32) bool { return !slices.Contains(keys, key) }
}

var onlyOrdinary = selection{ordinary: true}

func (sel *selection) has(at int64) bool { return sel.until == 0 || sel.since <= at && at < sel.until }

// maySetAside reports whether any request under a key can have been set aside.
func (t *traffic) maySetAside(key uint32) bool {
	judge := t.run.judge
	return judge.marked(key) || t.hasMore[colPrincipal] && len(judge.failing)+len(judge.outliers) > 0
}

// each shows visit the selected requests of each stretch that is wanted. wanted is also
// asked about whole blocks, and nil wants all. The stretch is good until visit returns.
func (t *traffic) each(sel selection, wanted func(*header) bool, visit func(*stretch)) {
	var (
		bytes   []byte
		room, s stretch
		h       header
		judge   = t.run.judge
	)
	defer t.release(&room)
	passOver := func(h *header) bool {
		return sel.until != 0 && (h.to < sel.since || h.from >= sel.until) || wanted != nil && !wanted(h)
	}
	for b := range t.blocks {
		if passOver(&t.blocks[b].header) {
			continue
		}
		for r := spill.NewReader(t.space().Get(t.blocks[b].Block, &bytes)); r.More(); {
			key, n := r.Uint32(), int(r.Uint())
			h.from = t.run.trace.From + int64(r.Uint())
			h.to = h.from + int64(r.Uint())
			for i := range t.periods {
				h.safe[i] = int32(r.Uint())
			}
			data := r.Bytes()
			if passOver(&h) || sel.keys != nil && !sel.keys(key) {
				continue
			}
			if n > len(room.times) && !t.grow(&room, n+n/8) || t.run.ctx.Err() != nil {
				return
			}
			room.key = key
			s = room.slice(0, n)
			s.read(new(spill.NewReader(data)), h.from)
			judged := sel.ordinary && t.maySetAside(key)
			if judged || !sel.has(h.from) || !sel.has(h.to) {
				s.keepOnly(func(i int) bool {
					return sel.has(s.times[i]) && (!judged || !judge.setsAside(s.principal(i), key, s.times[i]))
				})
			}
			if len(s.times) > 0 {
				visit(&s)
			}
		}
	}
}
