package fair

import (
	"flag"
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
)

var seeds = flag.Uint64("seeds", 2, "how many times each simulation is run")

var (
	eight = Settings{Places: 8, Waits: true}
	auto  = Settings{Auto: true, Waits: true}
)

func eachSeed(t *testing.T, name string, test func(t *testing.T, seed uint64)) {
	t.Run(name, func(t *testing.T) {
		for seed := range *seeds {
			test(t, seed)
		}
	})
}

func wantShared(t *testing.T, s *simulation, five []*caller, median time.Duration, busy float64) {
	t.Helper()
	got, shed := together(five)
	t.Logf("%v, %.0f%% busy, %d places", got.Round(ms), 100*s.busyShare(), s.nodes[0].Status(s.settings, 0, s.now).Places)
	if got > median || shed > 0 || s.busyShare() < busy {
		t.Errorf("the five's median is %v with %d shed, and the workers are %.0f%% busy; want %v, none and %.0f%%", got, shed, 100*s.busyShare(), median, 100*busy)
	}
}

func TestABusyCallerLeavesRoomForTheRest(t *testing.T) {
	for _, c := range []struct {
		name               string
		settings           Settings
		nodes, busyCallers int
		median             time.Duration
		busy               float64
	}{
		{"8 places", eight, 1, 1, 80 * ms, 0.95},
		{"8 places and four busy callers", eight, 1, 4, 80 * ms, 0.95},
		{"auto", auto, 1, 1, 120 * ms, 0.85},
		{"auto and four busy callers", auto, 1, 4, 120 * ms, 0.85},
		{"auto on three nodes", auto, 3, 1, 150 * ms, 0.8},
		{"auto, before shared processors", auto, 1, 1, 120 * ms, 0.85},
		{"auto, before varied times", auto, 1, 1, 150 * ms, 0.85},
	} {
		eachSeed(t, c.name, func(t *testing.T, seed uint64) {
			s := simulate(seed, c.settings, c.nodes, 8)
			takes := s.fixed(50 * ms)
			switch c.name {
			case "auto, before shared processors":
				s.shareProcessors()
			case "auto, before varied times":
				takes = func() time.Duration { return time.Duration(s.ExpFloat64() * float64(50*ms)) }
			}
			for i := range c.busyCallers {
				s.caller(strconv.Itoa(i), 100, takes)
			}
			five := s.quietFive(takes)
			s.run(20 * time.Second)
			s.measure(10*time.Second, five...)
			wantShared(t, s, five, c.median, c.busy)
			s.measure(time.Minute, five...)
			wantShared(t, s, five, c.median, c.busy)
		})
	}
}

func TestAutoFollowsCapacity(t *testing.T) {
	for _, c := range []struct {
		from, to int
		median   time.Duration
	}{{8, 64, 120 * ms}, {8, 2, 300 * ms}, {32, 8, 120 * ms}, {200, 8, 120 * ms}, {2, 16, 120 * ms}} {
		eachSeed(t, fmt.Sprint(c.from, " to ", c.to), func(t *testing.T, seed uint64) {
			s := simulate(seed, auto, 1, c.from)
			s.caller("busy", 100, s.fixed(50*ms))
			five := s.quietFive(s.fixed(50 * ms))
			s.run(40 * time.Second)
			s.workers = c.to
			s.run(20 * time.Second)
			s.measure(10*time.Second, five...)
			wantShared(t, s, five, c.median, 0.85)
		})
	}
}

func TestAutoLeavesAHealthyAPIAlone(t *testing.T) {
	for name, times := range map[string]func(*simulation) (busy, quiet func() time.Duration){
		"steady times":        func(s *simulation) (_, _ func() time.Duration) { return s.fixed(50 * ms), s.fixed(50 * ms) },
		"varied times":        func(s *simulation) (_, _ func() time.Duration) { return s.varied(50 * ms), s.varied(50 * ms) },
		"slow, varied times":  func(s *simulation) (_, _ func() time.Duration) { return s.varied(time.Second), s.varied(time.Second) },
		"100 times as slow":   func(s *simulation) (_, _ func() time.Duration) { return s.fixed(500 * ms), s.fixed(5 * ms) },
		"as much, in seconds": func(s *simulation) (_, _ func() time.Duration) { return s.fixed(5 * time.Second), s.fixed(50 * ms) },
		"100 times as quick":  func(s *simulation) (_, _ func() time.Duration) { return s.fixed(30 * ms), s.fixed(3 * time.Second) },
	} {
		eachSeed(t, name, func(t *testing.T, seed uint64) {
			var busy [2][]float64
			for i, settings := range []Settings{{}, auto} {
				s := simulate(seed, settings, 1, 1000)
				slow, quick := times(s)
				all := append(s.quietFive(quick), s.caller("busy", 100, slow))
				for range 3 {
					s.measure(10*time.Second, all...)
					busy[i] = append(busy[i], s.busyShare())
					if _, shed := together(all); shed > 0 {
						t.Errorf("seed %d: %d were shed", seed, shed)
					}
				}
			}
			for i := range busy[0] {
				t.Logf("%.2f", busy[1][i]/busy[0][i])
				if busy[1][i] < 0.85*busy[0][i] {
					t.Errorf("seed %d: it has %.0f%% of its rate", seed, 100*busy[1][i]/busy[0][i])
				}
			}
		})
	}
}

func TestAPageLoadSeesNoRefusal(t *testing.T) {
	eachSeed(t, "auto", func(t *testing.T, seed uint64) {
		s := simulate(seed, auto, 1, 8)
		busy, page := s.caller("busy", 100, s.fixed(50*ms)), &caller{name: "page", weight: 1}
		for _, takes := range []time.Duration{50 * ms, 50 * ms, 50 * ms, time.Second} {
			if takes == time.Second { // the limit that was found is now far too low
				busy.stopped, s.workers = true, 1000
				s.run(20 * time.Second)
			}
			page.takes = s.fixed(takes)
			for range 100 {
				s.send(page, func() {})
			}
			s.run(7 * time.Second)
		}
		if page.shed > 0 || len(page.times) != 400 {
			t.Errorf("seed %d: %d were shed, and %d served", seed, page.shed, len(page.times))
		}
	})
}

// Keys of any weights send requests of any lengths, more at a time than there are places.
// Some have been idle, and some have had the resource alone.
func TestNoCallerTakesTheResourceFromTheRest(t *testing.T) {
	for seed := range 8 * *seeds {
		s := simulate(seed, Settings{Places: 4 << (seed % 3), Waits: true}, 1, 1000)
		s.wait = time.Hour
		var all []*caller
		weights := 0
		for i := range 2 + s.IntN(3) {
			c := s.caller(strconv.Itoa(i), 20+s.IntN(200), s.fixed(5*ms<<s.IntN(7)))
			c.weight = 1 + s.IntN(4)
			all, weights = append(all, c), weights+c.weight
			s.run(time.Duration(s.IntN(20)) * time.Second)
		}
		s.measure(20*time.Second, all...)
		var total time.Duration
		for _, c := range all {
			total += c.work
		}
		for _, c := range all {
			if got, due := float64(c.work)/float64(total), float64(c.weight)/float64(weights); math.Abs(got/due-1) > 0.1 {
				t.Errorf("seed %d: %s has had %.3f of the time, want %.3f", seed, c.name, got, due)
			}
		}
		for _, c := range all {
			c.stopped = true
		}
		s.run(2 * time.Hour)
		if q := &s.nodes[0]; q.running+q.waiting+q.idle+len(q.keys)+len(q.busy)+q.byRank.Len()+q.byLength.Len() > 0 {
			t.Errorf("seed %d: something is left in %+v", seed, q.Status(s.settings, 9, s.now))
		}
	}
}

func TestAFullQueueShedsTheNewestOfTheLongestLine(t *testing.T) {
	var (
		q    Queue
		shed []int
	)
	join := func(i int, name string) State {
		turn := &Turn{Decided: func(State) { shed = append(shed, i) }}
		return q.Join(turn, Settings{Places: 1, Waits: true}, weir.Key{Person: name}, 1, time.Unix(1, 0))
	}
	for i := range MaxWaiting + 1 {
		join(i, "busy")
	}
	if busy, quiet := join(-1, "busy"), join(-2, "quiet"); busy != Shed || quiet != Waiting || fmt.Sprint(shed) != fmt.Sprint([]int{MaxWaiting}) {
		t.Errorf("the busy key's is %v, the quiet one's %v, and those shed %v", busy, quiet, shed)
	}
	if got, want := q.Status(eight, 1, time.Unix(3, 0)), "{8 1 10000 2 [{person=busy 1 9999 2s}]}"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
