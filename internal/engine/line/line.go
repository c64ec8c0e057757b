// Package line keeps the requests that wait for a key in the order in which they came, and
// lets them sleep until their turn, on the real clock or in a [Simulation].
package line

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxPerLine is how many requests wait for one key. Each holds a connection and about 40 KB.
	MaxPerLine = 1000
	// MaxInAll is how many wait on a node.
	MaxInAll = 20_000

	// Forever is a sleep that only a wake ends.
	Forever = time.Duration(1<<63 - 1)
)

// A Name is that of one key's line in one budget, or in its trial.
type Name struct {
	Budget string
	Trial  bool
	Key    string
}

// A Room has all of a process's lines. The zero Room is on the real clock, and is safe for concurrent use.
type Room struct {
	// Simulation, if set before the first use, replaces the real clock.
	Simulation *Simulation

	arrivals, standing atomic.Int64

	mu         sync.Mutex
	lines      map[Name][]member // each by arrival
	stopping   chan struct{}
	background sync.WaitGroup
}

type member struct {
	spot *Spot
	cost int64
}

// A Spot is one request's. It can stand in several lines, and is behind all who came earlier
// in each. So the earliest of all is first in all of its own, and no two wait for each other.
type Spot struct {
	room    *Room
	arrival int64
	since   time.Time
	lines   []Name
	woken   chan struct{}
	sleeper *task // in a simulation
	// Passing is set while the store may have charged a request that has yet to leave its lines.
	Passing atomic.Bool
}

// NewSpot returns a Spot that is in no line yet.
func (r *Room) NewSpot() *Spot {
	return &Spot{room: r, arrival: r.arrivals.Add(1), since: r.now(), woken: make(chan struct{}, 1)}
}

func (r *Room) now() time.Time {
	if r.Simulation != nil {
		return time.UnixMilli(r.Simulation.Now)
	}
	return time.Now()
}

// Age returns how long ago s was made.
func (s *Spot) Age() time.Duration { return s.room.now().Sub(s.since) }

// Standing returns how many requests are in lines.
func (r *Room) Standing() int64 { return r.standing.Load() }

// Ahead returns the cost of those in a line who came before s, and the part of that which is not Passing.
func (s *Spot) Ahead(name Name) (cost, uncharged int64) {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	line := s.room.lines[name]
	for _, m := range line[:s.indexIn(line)] {
		cost += m.cost
		if !m.spot.Passing.Load() {
			uncharged += m.cost
		}
	}
	return cost, uncharged
}

// Stand puts s in just these lines, with its cost in each. It is false if there is no room,
// and s is then in none. Whoever joins a line at its head is woken, since what it waits for
// may have come just before.
func (s *Spot) Stand(costs map[Name]int64) bool {
	r := s.room
	r.mu.Lock()
	defer r.mu.Unlock()
	fits := len(s.lines) > 0 || r.standing.Load() < MaxInAll
	for name := range costs {
		fits = fits && (len(r.lines[name]) < MaxPerLine || slices.Contains(s.lines, name))
	}
	if !fits {
		costs = nil
	}
	if len(s.lines) > 0 {
		r.standing.Add(-1)
	}
	s.lines = slices.DeleteFunc(s.lines, func(name Name) bool {
		_, stays := costs[name]
		if !stays {
			s.leaveLocked(name)
		}
		return !stays
	})
	for name, cost := range costs {
		if !slices.Contains(s.lines, name) {
			s.joinLocked(name, cost)
		}
	}
	if len(s.lines) > 0 {
		r.standing.Add(1)
	}
	return fits
}

// Leave takes s out of every line.
func (s *Spot) Leave() {
	if len(s.lines) > 0 {
		s.Stand(nil)
	}
}

func (s *Spot) indexIn(line []member) int {
	i, _ := slices.BinarySearchFunc(line, s.arrival, func(m member, arrival int64) int { return cmp.Compare(m.spot.arrival, arrival) })
	return i
}

func (s *Spot) joinLocked(name Name, cost int64) {
	r := s.room
	if r.lines == nil {
		r.lines = map[Name][]member{}
	}
	i := s.indexIn(r.lines[name])
	r.lines[name] = slices.Insert(r.lines[name], i, member{s, cost})
	s.lines = append(s.lines, name)
	if i == 0 {
		s.Wake()
	}
}

func (s *Spot) leaveLocked(name Name) {
	r := s.room
	i := s.indexIn(r.lines[name])
	rest := slices.Delete(r.lines[name], i, i+1)
	if len(rest) == 0 {
		delete(r.lines, name)
		return
	}
	r.lines[name] = rest
	if i == 0 {
		rest[0].spot.Wake()
	}
}

// WakeFirst wakes whoever is first in a line, since a place or a reserve has been given back.
func (r *Room) WakeFirst(name Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if line := r.lines[name]; len(line) > 0 {
		line[0].spot.Wake()
	}
}

// Wake ends the sleep that s is in, or else its next.
func (s *Spot) Wake() {
	if s.sleeper != nil {
		s.room.Simulation.schedule(s.sleeper, 0)
		return
	}
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Sleep returns after that long, or when s is woken. It is false if gone has been closed.
func (s *Spot) Sleep(d time.Duration, gone <-chan struct{}) bool {
	if simulation := s.room.Simulation; simulation != nil {
		if len(s.woken) > 0 {
			<-s.woken
			return true
		}
		s.sleeper = simulation.running
		simulation.sleep(d)
		s.sleeper = nil
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-s.woken:
	case <-timer.C:
	case <-gone:
	}
	select {
	case <-gone:
		return false
	default:
		return true
	}
}

// Go runs something that sleeps, in the background. stopping is closed by Stop.
func (r *Room) Go(run func(stopping <-chan struct{})) {
	if r.Simulation != nil {
		r.Simulation.Go(func() { run(nil) })
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopping == nil {
		r.stopping = make(chan struct{})
	}
	stopping := r.stopping
	r.background.Go(func() { run(stopping) })
}

// Stop ends what Go has started, and waits for that. Call it after the last request.
func (r *Room) Stop() {
	r.mu.Lock()
	if r.stopping != nil {
		close(r.stopping)
		r.stopping = nil
	}
	r.mu.Unlock()
	r.background.Wait()
}
