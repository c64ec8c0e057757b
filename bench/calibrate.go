package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const pipeline = `awk '{print $1, substr($4,1,18)}' "$0" | sort | uniq -c | sort -rn`

func calibrateSuite() []contest {
	var contests []contest
	for _, lines := range []int{1_000_000, 10_000_000} {
		path := writeAccessLog(lines)
		var peak int64
		contests = append(contests, contest{
			title: fmt.Sprintf("Calibrate %d lines", lines), unit: "seconds", rounds: 3,
			ours: []entrant{{"weir calibrate", func() float64 {
				start := time.Now()
				state := run(exec.Command(weirBinary(), "calibrate", path))
				peak = max(peak, state.SysUsage().(*syscall.Rusage).Maxrss)
				return time.Since(start).Seconds()
			}}},
			peers: []entrant{{"awk, sort, uniq, sort", func() float64 {
				start := time.Now()
				// The C locale makes sort several times quicker.
				run(exec.Command("env", "LC_ALL=C", "sh", "-c", pipeline, path))
				return time.Since(start).Seconds()
			}}},
			note: func() string { return fmt.Sprintf("weir's peak resident memory: %d MiB", peak>>10) },
		})
	}
	weirBinary()
	return contests
}

// writeAccessLog writes a synthetic week in nginx's combined format: visits of
// 1 to 30 requests from 50,000 addresses, a few of which make most of them, to
// a million different paths.
func writeAccessLog(lines int) string {
	path := filepath.Join(scratch(), fmt.Sprintf("access-%d.log", lines))
	file := must(os.Create(path))
	defer file.Close()
	w := bufio.NewWriter(file)
	random := rand.New(rand.NewPCG(1, 2))
	callers := rand.NewZipf(random, 1.1, 20, 49_999)
	start, step := time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC), 7*24*time.Hour/time.Duration(lines)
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
		fmt.Fprintf(w, `10.20.%d.%d - - [%s] "%s /v1/items/%d?page=2 HTTP/1.1" 200 %d "-" "Mozilla/5.0 (X11; Linux x86_64) synthetic/1.0"`+"\n",
			v.caller>>8, v.caller&255, start.Add(step*time.Duration(i)).Format("02/Jan/2006:15:04:05 -0700"), method, random.IntN(1_000_000), random.IntN(50_000))
	}
	if err := w.Flush(); err != nil {
		panic(err)
	}
	return path
}
