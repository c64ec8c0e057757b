package fair

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir"
)

const ms = time.Millisecond

// A simulation is callers, nodes, and an API that is a pool of workers with a line in front.
type simulation struct {
	*rand.Rand
	now    time.Time
	events events
	added  int

	settings Settings
	wait     time.Duration
	nodes    []Queue

	workers, working int
	line             []func()
	// sharesProcessors has every request work at once, and slow down, in place of a line.
	sharesProcessors bool
	jobs             []*job
	busy             time.Duration // the workers' time, since measuring began
	measuredFrom     time.Time
}

type event struct {
	at    time.Time
	order int
	run   func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return e[i].at.Before(e[j].at) || e[i].at.Equal(e[j].at) && e[i].order < e[j].order
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func simulate(seed uint64, s Settings, nodes, workers int) *simulation {
	random := rand.New(rand.NewPCG(seed, 25))
	start := time.Unix(1_800_000_000, random.Int64N(8e9))
	return &simulation{Rand: random, now: start, measuredFrom: start, settings: s, wait: 2 * time.Second, nodes: make([]Queue, nodes), workers: workers}
}

func (s *simulation) after(d time.Duration, run func()) {
	s.added++
	heap.Push(&s.events, event{s.now.Add(d), s.added, run})
}

func (s *simulation) run(d time.Duration) {
	end := s.now.Add(d)
	s.after(d, func() {})
	for len(s.events) > 0 && !s.events[0].at.After(end) {
		e := heap.Pop(&s.events).(event)
		s.busy += time.Duration(s.working) * e.at.Sub(s.now)
		s.now = e.at
		e.run()
	}
}

// hop is the time that a message takes.
func (s *simulation) hop() time.Duration { return time.Duration(100_000 + s.Int64N(300_000)) }

// clock returns a node's, each of which is a little off.
func (s *simulation) clock(node int) time.Time { return s.now.Add(time.Duration(node) * 5 * ms) }

func (s *simulation) serve(takes time.Duration, done func()) {
	if s.sharesProcessors {
		s.jobs = append(s.jobs, &job{takes, done})
		return
	}
	s.line = append(s.line, func() {
		s.after(takes, func() {
			s.working--
			s.employ()
			done()
		})
	})
	s.employ()
}

func (s *simulation) employ() {
	for ; s.working < s.workers && len(s.line) > 0; s.line = s.line[1:] {
		s.working++
		s.line[0]()
	}
}

type job struct {
	left time.Duration
	done func()
}

func (s *simulation) shareProcessors() {
	s.sharesProcessors, s.working = true, min(len(s.jobs), s.workers)
	s.jobs = slices.DeleteFunc(s.jobs, func(j *job) bool {
		j.left -= ms * time.Duration(s.working) / time.Duration(len(s.jobs))
		if j.left <= 0 {
			s.after(0, j.done)
		}
		return j.left <= 0
	})
	s.after(ms, s.shareProcessors)
}

// A caller sends its requests so many at a time.
type caller struct {
	name    string
	weight  int
	takes   func() time.Duration
	stopped bool

	times []time.Duration
	work  time.Duration
	shed  int
}

func (s *simulation) fixed(d time.Duration) func() time.Duration {
	return func() time.Duration { return d + time.Duration(s.Int64N(int64(d)/50)) }
}

// varied has the given mean, and half of its times under a third of that.
func (s *simulation) varied(mean time.Duration) func() time.Duration {
	const sigma = 1.5
	return func() time.Duration {
		return time.Duration(float64(mean) * math.Exp(sigma*s.NormFloat64()-sigma*sigma/2))
	}
}

func (s *simulation) caller(name string, atATime int, takes func() time.Duration) *caller {
	c := &caller{name: name, weight: 1, takes: takes}
	s.begin(c, atATime)
	return c
}

func (s *simulation) begin(c *caller, atATime int) {
	for range atATime {
		var again func()
		again = func() {
			if !c.stopped {
				s.after(s.hop(), func() { s.send(c, again) })
			}
		}
		again()
	}
}

func (s *simulation) send(c *caller, answered func()) {
	node, sent, takes, t := s.IntN(len(s.nodes)), s.now, c.takes(), new(Turn)
	q := &s.nodes[node]
	t.Decided = func(state State) {
		if state == Shed {
			c.shed++
			s.after(10*ms, answered)
			return
		}
		s.after(s.hop(), func() {
			s.serve(takes, func() {
				s.after(s.hop(), func() {
					q.Leave(t, s.clock(node))
					c.times, c.work = append(c.times, s.now.Sub(sent)), c.work+takes
					answered()
				})
			})
		})
	}
	if state := q.Join(t, s.settings, weir.Key{Person: c.name}, c.weight, s.clock(node)); state != Waiting {
		t.Decided(state)
	} else {
		s.after(s.wait, func() { q.Expire(t, s.clock(node)) })
	}
}

// measure forgets what the callers have seen, and runs for a time.
func (s *simulation) measure(d time.Duration, callers ...*caller) {
	for _, c := range callers {
		c.times, c.work, c.shed = nil, 0, 0
	}
	s.busy, s.measuredFrom = 0, s.now
	s.run(d)
}

func (s *simulation) busyShare() float64 {
	return float64(s.busy) / float64(s.now.Sub(s.measuredFrom)) / float64(s.workers)
}

func (s *simulation) quietFive(takes func() time.Duration) (five []*caller) {
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		five = append(five, s.caller(name, 1, takes))
	}
	return five
}

func together(callers []*caller) (median time.Duration, shed int) {
	var times []time.Duration
	for _, c := range callers {
		times, shed = append(times, c.times...), shed+c.shed
	}
	slices.Sort(times)
	return times[len(times)/2], shed
}
