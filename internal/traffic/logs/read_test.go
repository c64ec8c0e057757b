package logs

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func gzipText(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func zstdText(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func numberedLines(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `10.0.%d.%d - - [09/Mar/2025:14:%02d:%02d +0100] "GET /items/%d?page=2 HTTP/1.1" 200 5120 "https://app.example/" "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128.0"`+"\n",
			i%7, i%251, i/600%60, i/10%60, i)
	}
	return b.String()
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	var size int64
	for name, text := range map[string]string{
		"access.log": plainLine, "access.log.1": "", "old/2": gzipText(plainLine) + gzipText(plainLine), "old/3": zstdText(envoyLine),
		"old/4.gz": gzipText(""), "iis.log": iisHeader, ".hidden": "junk", ".git/HEAD": "junk",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
		if name[0] != '.' {
			size += int64(len(text))
		}
	}
	if err := os.Symlink(dir, filepath.Join(dir, "old", "loop")); err != nil {
		t.Fatal(err)
	}
	var done, total int64
	got, summary, err := readPaths(Options{Progress: func(d, t int64) { done, total = d, t }}, dir, dir+"/./access.log")
	if err != nil || len(got) != 4 || summary.Requests != 4 || len(summary.Files) != 6 {
		t.Fatalf("got %d requests, %+v, %v", len(got), summary, err)
	}
	if total != size || done == 0 || done > total {
		t.Errorf("progress: %d of %d, want a total of %d", done, total, size)
	}
}

func TestErrorLogsAreLeftOut(t *testing.T) {
	const (
		nginx  = `2025/03/09 14:02:11 [error] 7#7: *1 open() "/x" failed, client: 203.0.113.7, server: _, request: "GET /x HTTP/1.1", host: "a"` + "\n"
		apache = "[Sun Mar 09 14:02:11.250000 2025] [mpm_event:notice] [pid 7] AH00489: resuming normal operations\n"
	)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"access.log": plainLine, "container.log": nginx + plainLine, "error.log": nginx + nginx, "error.log.2.gz": gzipText(nginx), "error_log": apache,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, opts := range []Options{{}, {Format: "combined"}} {
		got, summary, err := readPaths(opts, dir)
		if err != nil || len(got) != 2 || summary.Skipped != 1 || len(summary.Broken) != 1 || len(summary.Files) != 2 || len(summary.Notes) != 1 {
			t.Errorf("got %d requests, %+v, %v", len(got), summary, err)
		}
	}
	if _, _, err := readPiped(nginx, Options{}); err == nil || !strings.Contains(err.Error(), "give its access log") {
		t.Errorf("an error log alone: got %v", err)
	}
}

func TestOrderAndLineNumbers(t *testing.T) {
	const junk, n = 30_000, 20_000
	for _, top := range []int{1, junk} {
		got, summary, err := readPiped(strings.Repeat("starting up\n", top)+numberedLines(n), Options{})
		if err != nil || len(got) != n || summary.Skipped != top || len(summary.Broken) != min(top, maxBroken) {
			t.Fatalf("got %d requests, %+v, %v", len(got), summary, err)
		}
		for i, r := range got {
			if r.Path != fmt.Sprint("/items/", i) {
				t.Fatalf("request %d is %s", i, r.Path)
			}
		}
	}
	for _, text := range []string{numberedLines(n), iisHeader + strings.Repeat("2025-03-09 13:02:11 GET /a - ::1 200 1\n", n-2)} {
		_, summary, err := readPiped(text+"\n\x1b[2Jjunk", Options{})
		if err != nil || len(summary.Broken) != 1 {
			t.Fatalf("got %+v, %v", summary, err)
		}
		if s := summary.Broken[0].String(); !strings.HasPrefix(s, "standard input:20002: ") || strings.Contains(s, "\x1b") {
			t.Errorf("got %q", s)
		}
	}
}

func TestLongLineMemory(t *testing.T) {
	const length = 10 * maxLine
	xs := bytes.Repeat([]byte("x"), 64<<10)
	long := io.LimitReader(readerFunc(func(p []byte) (int, error) { return copy(p, xs), nil }), length)
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	got, summary, err := readPaths(Options{Stdin: io.MultiReader(strings.NewReader(plainLine), long, strings.NewReader("\n"+plainLine+"junk"))}, "-")
	runtime.ReadMemStats(&end)
	if err != nil || len(got) != 2 || summary.Skipped != 2 {
		t.Fatalf("got %d requests, %+v, %v", len(got), summary, err)
	}
	if b := summary.Broken; b[0].Line != 2 || b[0].Reason != errLongLine.Error() || b[1].Line != 4 {
		t.Errorf("got %v", b)
	}
	if used := end.TotalAlloc - start.TotalAlloc; used > length/2 {
		t.Errorf("allocated %d bytes", used)
	}
}

// Rotation by truncating leaves as many zero bytes as the file had.
func TestZeroBytesCostNoLine(t *testing.T) {
	got, summary, err := readPiped(strings.Repeat("\x00", 2*maxLine)+plainLine, Options{})
	if err != nil || len(got) != 1 || summary.Skipped != 0 {
		t.Errorf("got %d requests, %+v, %v", len(got), summary, err)
	}
}

func TestLongestLine(t *testing.T) {
	for extra, want := range []int{3, 2} {
		long := plainLine[:len(plainLine)-1] + strings.Repeat("x", maxLine+extra-len(plainLine)+1) + "\n"
		if got, _, err := readPiped(plainLine+long+plainLine, Options{}); err != nil || len(got) != want {
			t.Errorf("%d over the limit: got %d requests, %v", extra, len(got), err)
		}
	}
}

func TestReadErrors(t *testing.T) {
	lines := numberedLines(5000)
	gz, zst := gzipText(lines), zstdText(lines)
	for _, c := range []struct {
		text string
		opts Options
		want string
	}{
		{"", Options{}, "standard input: no usable request: it is empty"},
		{"hello\nworld", Options{}, "It begins:\n  hello\n  world"},
		{iisHeader, Options{}, "no usable request when read as w3c"},
		{"one two three four " + plainLine, Options{}, "no usable request"},
		{plainLine, Options{Format: "alb"}, "Line 1: not in the format of an Application"},
		{plainLine, Options{Format: "nginx2"}, "is not one of w3c, combined"},
		{plainLine, Options{Fields: map[string]string{"person": "usr.id"}}, "remote_addr, remote_user"},
		{plainLine, Options{Fields: map[string]string{"persn": "remote_user"}}, "application, person"},
		{plainLine, Options{LogFormat: "%h %l %u %t"}, "no $time_local"},
		{plainLine, Options{LogFormat: "$msec$status"}, "nothing separates $msec from $status"},
		{plainLine, Options{LogFormat: `$remote_addr - - [$time_local] $status `}, "does not match --log-format at $status"},
		{gz[:5], Options{}, "gzip archive is truncated"},
		{gz[:len(gz)-20], Options{}, "gzip archive is truncated"},
		{zst[:len(zst)-20], Options{}, "zstd archive is truncated"},
	} {
		if _, _, err := readPiped(c.text, c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestReadStops(t *testing.T) {
	full := errors.New("full")
	for _, want := range []error{full, context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		calls := 0
		_, err := Read(ctx, []string{"-"}, Options{Stdin: strings.NewReader(numberedLines(20_000))}, func([]Request) error {
			if calls++; errors.Is(want, full) {
				return full
			}
			cancel()
			return nil
		})
		cancel()
		if !errors.Is(err, want) || calls != 1 {
			t.Errorf("got %v after %d calls, want %v after 1", err, calls, want)
		}
	}
}

func BenchmarkCombined(b *testing.B) {
	const n = 500_000
	text := numberedLines(n)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		summary, err := Read(b.Context(), []string{"-"}, Options{Stdin: strings.NewReader(text)}, func([]Request) error { return nil })
		if err != nil || summary.Requests != n {
			b.Fatal(summary, err)
		}
	}
	b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "lines/s")
}
