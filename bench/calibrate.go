package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const pipeline = `awk '{print $1, substr($4,1,18)}' "$0" | sort | uniq -c | sort -rn`

func calibrateSuite() []contest {
	log := must(os.Create(filepath.Join(scratch(), "access.log")))
	writeVisits(log, 10_000_000)
	check(log.Close())
	timed := func(name, program string, args ...string) entrant {
		return entrant{name, func() float64 { return timeCommand(exec.Command(program, args...)) }}
	}
	return []contest{{
		title: "Calibrate 10 million lines", unit: "seconds", rounds: 3,
		ours: []entrant{timed("weir calibrate", weirBinary(), "calibrate", log.Name())},
		// The C locale makes sort several times quicker.
		peers: []entrant{timed("awk, sort, uniq, sort", "env", "LC_ALL=C", "sh", "-c", pipeline, log.Name())},
	}}
}

// hugeLogsSuite gives each command, at its default --memory, ten times the lines and
// millions of principals. The lines are piped in, since 100 million are 15 GB.
func hugeLogsSuite() (contests []contest) {
	inputs := []struct {
		name  string
		write func(io.Writer)
	}{
		{"10 million lines", func(w io.Writer) { writeVisits(w, 10_000_000) }},
		{"100 million lines", func(w io.Writer) { writeVisits(w, 100_000_000) }},
		{"3 million principals", func(w io.Writer) { writePeople(w, 3_000_000) }},
	}
	for _, command := range []string{"calibrate", "replay --limit 600/minute"} {
		c := contest{title: "weir " + command, unit: "seconds", rounds: 1, versus: []string{inputs[0].name}}
		for _, in := range inputs {
			cmd := exec.Command(weirBinary(), strings.Fields(command+" -")...)
			c.ours = append(c.ours, entrant{in.name, func() float64 {
				w := must(cmd.StdinPipe())
				go func() { in.write(w); _ = w.Close() }()
				return timeCommand(cmd)
			}})
			c.notes = append(c.notes, func() string {
				return fmt.Sprintf("Peak resident memory with %s: %d MiB", in.name, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
			})
		}
		contests = append(contests, c)
	}
	return contests
}

// timeCommand returns the seconds that cmd takes.
func timeCommand(cmd *exec.Cmd) float64 {
	start := time.Now()
	run(cmd)
	return time.Since(start).Seconds()
}

var weekStart = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// writePeople writes a synthetic week of JSON Lines, in which each person has an id of 36
// characters and an address of their own, and comes twice.
func writePeople(to io.Writer, people int) {
	w, step := bufio.NewWriterSize(to, 1<<16), 7*24*time.Hour/time.Duration(2*people)
	for i := range 2 * people {
		n := i % people
		fmt.Fprintf(w, `{"time":%q,"method":"GET","path":"/v1/items/%d","status":200,"address":"10.%d.%d.%d","person":"00000000-0000-4000-8000-%012x"}`+"\n",
			weekStart.Add(step*time.Duration(i)).Format(time.RFC3339Nano), i, n>>16, n>>8&255, n&255, n)
	}
	check(w.Flush())
}

// writeVisits writes a synthetic week in nginx's combined format: visits of
// 1 to 30 requests from 50,000 addresses, a few of which make most of them, to
// a million different paths.
func writeVisits(to io.Writer, lines int) {
	w := bufio.NewWriterSize(to, 1<<16)
	random := rand.New(rand.NewPCG(1, 2))
	callers := rand.NewZipf(random, 1.1, 20, 49_999)
	step := 7 * 24 * time.Hour / time.Duration(lines)
	var (
		line   []byte
		second int64
		stamp  string
	)
	var visits [16]struct{ caller, left uint64 }
	for i := range lines {
		v := &visits[random.IntN(len(visits))]
		if v.left == 0 {
			v.caller, v.left = callers.Uint64(), 1+random.Uint64N(30)
		}
		v.left--
		method := "GET"
		if random.IntN(10) == 0 {
			method = "POST"
		}
		// Fprintf would take longer than weir does to read the line.
		if at := weekStart.Add(step * time.Duration(i)); at.Unix() != second {
			second, stamp = at.Unix(), at.Format("02/Jan/2006:15:04:05 -0700")
		}
		add := func(text string, n uint64) { line = strconv.AppendUint(append(line, text...), n, 10) }
		line = line[:0]
		add("10.20.", v.caller>>8)
		add(".", v.caller&255)
		line = append(append(append(append(line, " - - ["...), stamp...), `] "`...), method...)
		add(" /v1/items/", random.Uint64N(1_000_000))
		add(`?page=2 HTTP/1.1" 200 `, random.Uint64N(50_000))
		must(w.Write(append(line, ` "-" "Mozilla/5.0 (X11; Linux x86_64) synthetic/1.0"`+"\n"...)))
	}
	check(w.Flush())
}
