package line

import (
	"cmp"
	"container/heap"
	"iter"
	"time"
)

// A Simulation lets requests wait on a clock that its user moves. Each runs as a coroutine,
// so it is the same code that waits on the real clock. It is for one goroutine.
type Simulation struct {
	// Now is the time, in Unix milliseconds.
	Now int64

	alarms  alarms
	set     int64 // how many alarms have been, which orders those of one millisecond
	running *task
}

type task struct {
	resume func() (struct{}, bool)
	pause  func(struct{}) bool
	sleeps int // that have ended; an alarm for an earlier one is void
}

type alarm struct {
	at, order int64
	task      *task
	sleep     int
}

type alarms []alarm

func (a alarms) Len() int      { return len(a) }
func (a alarms) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(x any)   { *a = append(*a, x.(alarm)) }

func (a alarms) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(a[i].at, a[j].at), cmp.Compare(a[i].order, a[j].order)) < 0
}

func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// Go runs something until it ends or has to wait. Step runs the rest.
func (s *Simulation) Go(run func()) {
	t := new(task)
	t.resume, _ = iter.Pull(func(pause func(struct{}) bool) {
		t.pause = pause
		run()
	})
	s.run(t)
}

func (s *Simulation) run(t *task) {
	outer := s.running
	s.running = t
	t.resume()
	s.running = outer
}

// Next returns when the next sleep ends, if there is one.
func (s *Simulation) Next() (at int64, ok bool) {
	for len(s.alarms) > 0 && s.alarms[0].sleep != s.alarms[0].task.sleeps {
		heap.Pop(&s.alarms)
	}
	if len(s.alarms) == 0 {
		return 0, false
	}
	return s.alarms[0].at, true
}

// Step moves the clock to the time that Next has returned, and ends that sleep.
func (s *Simulation) Step() {
	next := heap.Pop(&s.alarms).(alarm)
	s.Now = next.at
	next.task.sleeps++
	s.run(next.task)
}

func (s *Simulation) schedule(t *task, after time.Duration) {
	s.set++
	heap.Push(&s.alarms, alarm{s.Now + after.Milliseconds(), s.set, t, t.sleeps})
}

func (s *Simulation) sleep(d time.Duration) {
	t := s.running
	if d != Forever {
		s.schedule(t, max(d, time.Millisecond))
	}
	t.pause(struct{}{})
}
