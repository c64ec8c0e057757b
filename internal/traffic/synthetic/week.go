// Package synthetic makes up traffic for the demo and for tests of calibration: a
// week of an internal API, and days of a public site with scanners.
package synthetic

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/traffic/logs"
)

// Options choose a week. The same Options give the same week.
type Options struct {
	Seed uint64
	// Scale multiplies the people, and every kind of episode. The default is 1.
	Scale int
}

// What a week at Scale 1 holds.
const (
	People         = 900
	LargestPage    = 106  // requests in a second
	Spike          = 1342 // requests in a minute, once
	BulkLoads      = 12   // of 600 to 700 requests in a minute
	busyMinutes    = 60   // of 200 to 300
	writesPerDay   = 45
	reportsPerWeek = 30
)

const (
	second = int64(1000)
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
	// A person does one thing in a slot, so that episodes never add up.
	slot = 10 * minute
)

var (
	monday = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC).UnixMilli()
	reads  = []string{"/v1/projects", "/v1/projects/7/tasks", "/v1/people", "/v1/comments", "/v1/files", "/v1/search"}
)

type week struct {
	*rand.Rand
	people int
	taken  map[[2]int64]bool
	calls  []call
}

type call struct {
	time         int64
	person       int
	method, path string
}

// Week returns the week's requests in time order.
func Week(opts Options) iter.Seq[logs.Request] {
	scale := cmp.Or(opts.Scale, 1)
	w := &week{Rand: rand.New(rand.NewPCG(opts.Seed, 0)), people: People * scale, taken: map[[2]int64]bool{}}
	for range scale {
		w.burst(w.anyone(), Spike, 55*second)
		w.burst(w.anyone(), LargestPage, 800)
		for range BulkLoads {
			w.burst(w.anyone(), 600+w.IntN(101), 50*second)
		}
		for range busyMinutes {
			w.burst(w.anyone(), 200+w.IntN(101), 55*second)
		}
		for range 7 * writesPerDay {
			w.single("POST", "/v1/comments")
		}
		for range reportsPerWeek {
			w.single("GET", fmt.Sprint("/v1/reports/", 1+len(w.calls)%12))
		}
	}
	for person := range w.people {
		for range 1 + int(8*w.ExpFloat64()) {
			w.visit(person)
		}
	}
	slices.SortStableFunc(w.calls, func(a, b call) int { return cmp.Compare(a.time, b.time) })

	return func(yield func(logs.Request) bool) {
		random := rand.New(rand.NewPCG(opts.Seed, 1))
		for _, c := range w.calls {
			median := 30.0 // milliseconds
			if strings.HasPrefix(c.path, "/v1/reports/") {
				median = 12_000
			}
			if !yield(logs.Request{
				Time: c.time, Method: c.method, Path: c.path, Status: 200,
				Duration: time.Duration(median*math.Exp(0.4*random.NormFloat64())) * time.Millisecond, HasDuration: true,
				Person:  fmt.Sprintf("user-%03d", c.person+1),
				Address: netip.AddrFrom4([4]byte{10, byte(c.person >> 16), byte(c.person >> 8), byte(c.person)}),
			}) {
				return
			}
		}
	}
}

func (w *week) anyone() int { return w.IntN(w.people) }

// start returns a time early in a slot that is free for the person: most
// likely around the middle of a working day.
func (w *week) start(person int) int64 {
	for {
		weekday := w.Int64N(7)
		t := weekday*day + 13*hour + int64(w.NormFloat64()*3*float64(hour))
		key := [2]int64{int64(person), t / slot}
		if t < 0 || t >= 7*day || w.taken[key] || weekday >= 5 && w.IntN(8) > 0 {
			continue
		}
		w.taken[key] = true
		return monday + t/slot*slot + w.Int64N(2*minute)
	}
}

func (w *week) single(method, path string) {
	person := w.anyone()
	w.calls = append(w.calls, call{w.start(person), person, method, path})
}

func (w *week) burst(person, n int, span int64) { w.read(person, n, w.start(person), span) }

func (w *week) read(person, n int, start, span int64) {
	for range n {
		w.calls = append(w.calls, call{start + w.Int64N(span), person, "GET", reads[w.IntN(len(reads))]})
	}
}

// visit is a few page loads, each of which fans out. Most are small.
func (w *week) visit(person int) {
	t := w.start(person)
	for range 1 + w.IntN(4) {
		fanOut := int(math.Exp(2 + 0.7*w.NormFloat64()))
		w.read(person, min(1+fanOut, 60+w.IntN(30)), t, 800)
		t += 25*second + w.Int64N(20*second)
	}
}

// WriteLog writes a Week as JSON Lines. None of its text needs escaping.
func WriteLog(w io.Writer, requests iter.Seq[logs.Request]) error {
	const line = `{"time":%q,"method":%q,"path":%q,"address":%q,"person":%q,"status":%d,"duration_ms":%d}` + "\n"
	buffered := bufio.NewWriter(w)
	for r := range requests {
		at := time.UnixMilli(r.Time).UTC().Format("2006-01-02T15:04:05.000Z")
		fmt.Fprintf(buffered, line, at, r.Method, r.Path, r.Address, r.Person, r.Status, r.Duration.Milliseconds())
	}
	return buffered.Flush() // which has any error of a write
}
