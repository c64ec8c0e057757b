// Package fair shares a resource's places among the keys that want them, and can find out
// how many places there should be. It reads no clock: callers pass the time in.
//
// Each key has a score, which is the time that it has had of the places, divided by its
// weight. A free place goes to the waiting key with the least. Scores grow only while somebody
// waits, and a key that begins to wait is raised to the score that was last served. So neither
// idleness nor having had the resource alone counts for anything later.
package fair

import (
	"container/list"
	"maps"
	"sync"
	"time"

	"github.com/weir/weir"
)

const (
	// MaxWaiting is how many requests wait for one resource.
	MaxWaiting = 10_000
	// rescoreEvery is how stale the score of a waiting key can be, while its other requests run.
	rescoreEvery = 5 * time.Millisecond
	// maxAdvance bounds what a running request is expected to add to its key's score.
	maxAdvance = 250 * time.Millisecond
)

// Settings come with each request, so that a Queue outlasts a reload.
type Settings struct {
	// Places is 0 for no limit, or if Auto is set.
	Places int
	Auto   bool
	// Waits is false if a request that finds no place is shed at once.
	Waits bool
}

// A State is how far a Turn has got.
type State uint8

// The states.
const (
	Waiting State = iota
	Running
	Shed
	Ended
)

// A Turn is one request's. Call Leave for each.
type Turn struct {
	// Decided is called when one that was Waiting is Running or Shed, with the Queue locked.
	Decided func(State)

	state  State
	key    *key
	inLine *list.Element
	since  time.Time // when it began to wait, or to run
	sample *sample   // nil unless the controller has one of it
}

type key struct {
	name    weir.Key
	weight  float64
	running int
	line    list.List // of *Turn, the oldest first

	score    float64 // in seconds
	scoredAt time.Duration
	// rank is the score with what its running requests are about to add. Without that, one key
	// would take every place that comes free in one instant.
	rank  float64
	since int64 // orders those of equal rank
	// These are its indexes in the two heaps, while it has a line.
	byRank, byLength int
}

// A Queue is one resource's. The zero Queue is empty, and safe for concurrent use.
type Queue struct {
	mu               sync.Mutex
	settings         Settings
	auto             controller
	running, waiting int

	keys     map[weir.Key]*key
	idle     int // how many of those have no request, and are kept for their score
	spare    *key
	byRank   keyHeap
	byLength keyHeap
	// busy are the keys that both wait and run, and so whose rank goes stale.
	busy map[*key]bool

	// contended is a clock that runs only while somebody waits.
	contended, rescoredAt time.Duration
	now                   time.Time
	served                float64 // the highest score that has had a place
	arrivals              int64
	typical               time.Duration // how long requests have taken lately
}

// Join asks for a place. If the result is Waiting, t.Decided says what becomes of that.
func (q *Queue) Join(t *Turn, s Settings, name weir.Key, weight int, now time.Time) State {
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.Auto != q.settings.Auto {
		q.auto = controller{}
	}
	q.settings = s
	q.advance(now)
	k := q.keyNamed(name)
	k.weight, t.key = float64(weight), k
	if k.line.Len() == 0 {
		k.score = max(k.score, q.served)
	}
	switch {
	case q.waiting == 0 && q.hasRoom() || q.mayExceed(k):
		q.start(t)
	case !s.Waits && q.mayShed(), q.waiting >= MaxWaiting && k.line.Len()+1 >= q.byLength.first().line.Len():
		t.state = Shed
		q.auto.noteHeld(now)
		q.update(k)
	case !s.Waits:
		q.start(t)
	default:
		if q.waiting >= MaxWaiting {
			q.decide(q.byLength.first().line.Back().Value.(*Turn), Shed)
		}
		t.inLine, t.since = k.line.PushBack(t), q.now
		q.waiting++
		q.auto.noteHeld(now)
		q.update(k)
	}
	return t.state
}

// Expire ends the wait of a request whose time is up, and returns what has become of it.
func (q *Queue) Expire(t *Turn, now time.Time) State {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.advance(now)
	switch {
	case t.state != Waiting:
	case q.mayShed():
		q.decide(t, Shed)
	default:
		q.decide(t, Running)
	}
	return t.state
}

// Leave gives back a request's place, or takes it out of the queue. Calling it again does nothing.
func (q *Queue) Leave(t *Turn, now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	k := t.key
	if t.state == Waiting {
		q.tick(now)
		q.leaveLine(t)
		t.state = Ended
		q.update(k)
	}
	if t.state != Running {
		return
	}
	q.tick(now)
	t.state = Ended
	took := q.now.Sub(t.since)
	q.typical += (min(took, maxAdvance) - q.typical) / 8
	if t.sample != nil {
		t.sample.took = max(took, time.Microsecond)
	}
	q.rescore(k)
	k.running--
	q.running--
	if k.line.Len() > 0 && q.mayExceed(k) {
		q.decide(k.line.Front().Value.(*Turn), Running)
	} else {
		q.update(k)
	}
	q.advance(now)
}

// places returns how many there are now, or 0 for no limit.
func (q *Queue) places() int {
	if q.settings.Auto {
		return q.auto.places()
	}
	return q.settings.Places
}

func (q *Queue) hasRoom() bool { return q.places() == 0 || q.running < q.places() }

// mayExceed reports whether a key gets a place even if none is free. A number that was
// found by trial can be too low, so under auto every key can have one.
func (q *Queue) mayExceed(k *key) bool { return q.settings.Auto && k.running == 0 }

// mayShed is false under auto, unless the resource has lately been found to be full.
func (q *Queue) mayShed() bool { return !q.settings.Auto || q.auto.isSure(q.now) }

// tick moves the clocks. Callers read the time before they take the lock, so it can be a little behind.
func (q *Queue) tick(now time.Time) {
	if passed := now.Sub(q.now); passed > 0 {
		if q.waiting > 0 {
			q.contended += passed
		}
		q.now = now
	}
}

// advance gives out the places that are free at a time.
func (q *Queue) advance(now time.Time) {
	q.tick(now)
	if q.settings.Auto {
		q.auto.advance(q.now, q.running)
	}
	if q.waiting == 0 || !q.hasRoom() {
		return
	}
	if q.contended-q.rescoredAt >= rescoreEvery {
		q.rescoredAt = q.contended
		for k := range q.busy {
			q.update(k)
		}
	}
	for q.waiting > 0 && q.hasRoom() {
		q.decide(q.byRank.first().line.Front().Value.(*Turn), Running)
	}
}

// decide ends a request's wait.
func (q *Queue) decide(t *Turn, state State) {
	q.leaveLine(t)
	if state == Running {
		q.start(t)
	} else {
		t.state = state
		q.update(t.key)
	}
	t.Decided(state)
}

func (q *Queue) leaveLine(t *Turn) {
	t.key.line.Remove(t.inLine)
	q.waiting--
}

func (q *Queue) start(t *Turn) {
	k := t.key
	q.rescore(k)
	if k.line.Len() > 0 || q.waiting == 0 {
		q.served = max(q.served, k.score)
	}
	if q.settings.Auto {
		t.sample = q.auto.noteStart(q.now, q.running+1, k)
	}
	t.state, t.since = Running, q.now
	k.running++
	q.running++
	q.arrivals++
	k.since = q.arrivals
	q.update(k)
}

func (q *Queue) rescore(k *key) {
	k.score += float64(k.running) * (q.contended - k.scoredAt).Seconds() / k.weight
	k.scoredAt = q.contended
}

// update follows a change to a key's requests.
func (q *Queue) update(k *key) {
	q.rescore(k)
	k.rank = k.score + float64(k.running)*q.typical.Seconds()/k.weight
	waits := k.line.Len() > 0
	q.byRank.place(k, waits)
	q.byLength.place(k, waits)
	if waits && k.running > 0 {
		q.busy[k] = true
	} else if len(q.busy) > 0 {
		delete(q.busy, k)
	}
	switch {
	case waits || k.running > 0:
	case q.waiting > 0 && k.score > q.served && q.idle < MaxWaiting:
		q.idle++
	default:
		delete(q.keys, k.name)
		q.spare = k
	}
	if q.idle > 0 && (q.waiting == 0 || q.idle == MaxWaiting) {
		maps.DeleteFunc(q.keys, func(_ weir.Key, other *key) bool { return other.running+other.line.Len() == 0 })
		q.idle = 0
	}
}

func (q *Queue) keyNamed(name weir.Key) *key {
	k := q.keys[name]
	if k != nil {
		if k.running+k.line.Len() == 0 {
			q.idle--
		}
		q.rescore(k)
		return k
	}
	if q.keys == nil {
		q.keys, q.busy = map[weir.Key]*key{}, map[*key]bool{}
		q.byRank = keyHeap{less: hasLessRank, index: func(k *key) *int { return &k.byRank }}
		q.byLength = keyHeap{less: hasLongerLine, index: func(k *key) *int { return &k.byLength }}
	}
	k = q.spare
	if k == nil {
		k = new(key)
	}
	q.arrivals++
	*k = key{name: name, weight: 1, scoredAt: q.contended, since: q.arrivals, byRank: -1, byLength: -1}
	q.keys[name], q.spare = k, nil
	return k
}
