package logs

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var mergeCases = map[string]readCase{
	"three lines": {note: "--field request_id=-", extras: true, want: list("+0 GET /a 200 from=::1 person=ann took=5ms", "+0 GET /a from=::1"), text: lines(
		object(`"request_id":"1","ip":"::1","method":"GET","path":"/a","msg":"started"`), object(`"request_id":"2","ip":"::1","method":"GET","path":"/a","msg":"started"`),
		object(`"request_id":"1","user":"ann","msg":"query"`), `{"ts":"2025-03-09T13:02:12Z","request_id":"1","user":"ann","status":200,"duration_ms":5,"msg":"done"}`)},
	"in a table": {text: lines("time,Request ID,user,status", at+",1,a,", at+",1,a,200"), want: list("+0 200 person=a"), note: "counted as one"},
	"in logfmt":  {text: lines("time="+at+" req_id=1 user=a msg=in", "time="+at+" req_id=1 user=a msg=out"), want: list("+0 person=a"), note: "counted as one"},
	"off":        {text: lines("time,request_id,user,status", at+",1,a,", at+",1,a,200"), opts: fields("request_id=-"), want: list("+0 person=a", "+0 200 person=a")},
	"one id for all": {text: lines("time,request_id,user,path,msg", at+",0,a,/a,in", at+",0,b,/a,out", at+",0,b,/b,in"),
		want: list("+0 /a person=a", "+0 /a person=b", "+0 /b person=b")},
	"retries or hops": {text: lines("time,request_id,user,status", at+",1,a,503", at+",1,a,503"), want: list("+0 503 person=a", "+0 503 person=a"), warn: "repeat the request id"},
}

func TestLinesOfOneRequest(t *testing.T) { runReadCases(t, mergeCases) }

func TestLinesOfOneRequestOverManyChunks(t *testing.T) {
	const n, apart = 40_000, 1000
	var b strings.Builder
	for i := range n + apart {
		if i < n {
			fmt.Fprintln(&b, object(fmt.Sprintf(`"request_id":%d,"path":"/%[1]d","msg":"started"`, i)))
		}
		if i >= apart {
			fmt.Fprintln(&b, object(fmt.Sprintf(`"request_id":%d,"user":"%[1]d","msg":"done"`, i-apart)))
		}
	}
	got, _, err := readPiped(b.String(), Options{})
	if err != nil || len(got) != n {
		t.Fatalf("got %d requests, %v", len(got), err)
	}
	for i, r := range got {
		if r.Person != fmt.Sprint(i) || r.Path != "/"+r.Person {
			t.Fatalf("request %d is %s", i, describe(r))
		}
	}
}

func TestTheHourThatComesTwice(t *testing.T) {
	for place, change := range map[string]time.Time{
		"Europe/Berlin":       time.Date(2025, 10, 26, 1, 0, 0, 0, time.UTC),
		"America/New_York":    time.Date(2025, 11, 2, 6, 0, 0, 0, time.UTC),
		"Australia/Lord_Howe": time.Date(2025, 4, 5, 15, 0, 0, 0, time.UTC), // by half an hour
	} {
		zone, err := time.LoadLocation(place)
		if err != nil {
			t.Fatal(err)
		}
		var times []time.Time
		for at := change.Add(-2 * time.Hour); at.Before(change.Add(2 * time.Hour)); at = at.Add(20 * time.Second) {
			times = append(times, at.In(zone))
		}
		reversed, byText := slices.Clone(times), slices.Clone(times)
		slices.Reverse(reversed)
		slices.SortStableFunc(byText, func(a, b time.Time) int { return strings.Compare(a.Format(time.DateTime), b.Format(time.DateTime)) })
		for name, c := range map[string]struct {
			times []time.Time
			zone  *time.Location
			warn  string // if empty, every time must be right
		}{
			"in order": {times, zone, ""}, "newest first": {reversed, zone, ""}, "ending in it": {times[:len(times)/2+9], zone, ""},
			"starting before the change": {times[len(times)/2-9:], zone, ""},
			"starting after the change":  {times[len(times)/2+9:], zone, "comes twice"},
			"sorted as text":             {byText, zone, "comes twice"},
			"with no zone":               {times, nil, "--timezone"},
			"newest first with no zone":  {reversed, nil, "--timezone"},
		} {
			if c.zone == nil && place == "Australia/Lord_Howe" {
				continue
			}
			for _, w := range []struct{ header, before, layout, after string }{
				{"time,user\n", "", time.DateTime, ",a"}, {"", `{"user":"a","ts":"`, "Jan 2 2006 3:04:05 PM", `"}`},
				{"", "192.0.2.1:5500 [", "02/Jan/2006:15:04:05.000", strings.TrimPrefix(haproxyLine, "192.0.2.1:5500 [09/Mar/2025:13:02:11.584")},
			} {
				text := w.header
				for _, at := range c.times {
					text += w.before + at.Format(w.layout) + w.after + "\n"
				}
				got, summary, err := readPiped(text, Options{Zone: c.zone})
				right := slices.EqualFunc(got, c.times, func(r Request, at time.Time) bool { return r.Time == at.UnixMilli() })
				if warnings := strings.Join(summary.Warnings, ""); err != nil || !strings.Contains(warnings, c.warn) || c.warn == "" && (!right || warnings != "") {
					t.Errorf("%s, %s, as %s: right %v, %q, %v", place, name, w.layout, right, warnings, err)
				}
			}
		}
	}
}

// traffic is n synthetic requests, about ten a second, as combined lines.
func traffic(seed uint64, n int) []string {
	rng := rand.New(rand.NewPCG(seed, 0))
	var all []string
	for i := range n {
		all = append(all, fmt.Sprintf(`192.0.2.%d - - [%s] "GET /%d HTTP/1.1" 200 5`,
			rng.IntN(20), time.UnixMilli(lineTime+int64(i)*100).UTC().Format(localLayout), rng.IntN(5)))
	}
	return all
}

// readFolder reads files that are named a, b, c and so on.
func readFolder(t *testing.T, texts ...string) ([]Request, Summary, error) {
	t.Helper()
	dir := t.TempDir()
	for i, text := range texts {
		if err := os.WriteFile(filepath.Join(dir, string(rune('a'+i))), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return readPaths(Options{}, dir)
}

func TestTheSameRequestsTwice(t *testing.T) {
	const n = 4 * maxSightings
	all, other := traffic(1, n), traffic(2, n)
	few := all[:500]
	var checks, checked []string // a balancer's health checks, alone and among requests
	for _, text := range few {
		check := "10.0.0.1" + text[strings.Index(text, " "):strings.Index(text, `"`)] + `"GET /health HTTP/1.1" 200 5`
		checks, checked = append(checks, check), append(checked, check, text)
	}
	asJSON := func(text string) string {
		requests, _, _ := readPiped(text, Options{})
		text = ""
		for i, r := range requests {
			text += fmt.Sprintf(`{"ts":%d,"ip":"%s","method":"GET","path":%q,"status":200}`+"\n", r.Time+int64(i%10*100), r.Address, r.Path)
		}
		return text
	}
	for name, c := range map[string]struct {
		files      []string
		requests   int
		note, warn string
	}{
		"a small copy":     {list(lines(few...), gzipText(lines(few...))), 500, "is a copy of", ""},
		"large copies":     {list(lines(all[:9000]...), zstdText(lines(all[:9000]...)), lines(all[:9000]...)), 9000, "is a copy of", ""},
		"past the head":    {list(lines(all[:20000]...), lines(all[:19000]...), gzipText(lines(all[:19000]...))), 39000, "is a copy of", "in both"},
		"an earlier copy":  {list(lines(all[:9000]...), lines(all[:8000]...)), 17000, "", "in both"},
		"a small overlap":  {list(lines(all[:n/2+300]...), lines(all[n/2:]...)), n + 300, "", "in both"},
		"grep's output":    {list(lines(few...), lines(slices.DeleteFunc(slices.Clone(few), func(l string) bool { return !strings.Contains(l, "/3 ") })...)), -1, "", "in both"},
		"another format":   {list(lines(few...), asJSON(lines(few...))), 1000, "", "in both"},
		"joined by cat":    {list(lines(few...) + lines(few...)), 1000, "", " twice, from about 2025-03-09 13:02:11 to 2025-03-09 13:03:00 UTC"},
		"rotation":         {list(lines(all[:1005]...), lines(all[1000:1005]...)+lines(all[1005:2000]...)), 2005, "", ""},
		"two servers":      {list(lines(all[:9000]...), lines(other[:9000]...)), 18000, "", ""},
		"an idle server":   {list(lines(checked...), lines(checks...)), 1500, "", ""},
		"two servers, cat": {list(lines(few...) + lines(other[:500]...)), 1000, "", ""},
	} {
		got, summary, err := readFolder(t, c.files...)
		notes, warnings := strings.Join(summary.Notes, ""), strings.Join(summary.Warnings, "")
		if err != nil || c.requests >= 0 && len(got) != c.requests || !strings.Contains(notes, c.note) || !strings.Contains(warnings, c.warn) || (warnings == "") != (c.warn == "") {
			t.Errorf("%s: got %d requests, %q, %q, %v", name, len(got), notes, warnings, err)
		}
	}
}

func TestOverlapsMemoryIsBounded(t *testing.T) {
	var o overlaps
	o.startPart("a")
	for i := range int64(20 * maxSightings) {
		o.add([]Request{{Time: lineTime + i*10, Path: strings.Repeat("/", int(i%50))}})
	}
	if n := len(o.sample); n >= maxSightings || n < maxSightings/4 {
		t.Errorf("the sample holds %d", n)
	}
}

func TestSmallFilesWithNoRequest(t *testing.T) {
	for _, stray := range []string{
		"Mar  9 00:00:00 web1 newsyslog[1]: logfile turned over\n", "logfile turned over", "1234\n", "d41d8cd98f00b204e9800998ecf8427e  access.log\n",
		"Enable AccessLog for ELB: app/x/1 at 2025-03-09T13:02:11.250Z", "These are the logs, from March.\nAsk first, please.\n",
		`{"exported":"2025-03-09","rows":2}`, "name,size\na,1\n", "\x00\x01\xff",
	} {
		got, summary, err := readFolder(t, stray, plainLine)
		if err != nil || len(got) != 1 || summary.Skipped != 0 || len(summary.Notes) != 1 {
			t.Errorf("%q: got %+v, %v", stray, summary, err)
		}
		if _, _, err := readFolder(t, stray); err == nil {
			t.Errorf("%q alone was read", stray)
		}
	}
	for _, log := range []string{"GET /a from someone\n", strings.Repeat("something\n", maxStray), "Zeit,user,path\n1,a,/a\n", "time,Wer\n" + strings.Repeat(at+",a\n", 5)} {
		if _, summary, err := readFolder(t, log, plainLine); err == nil {
			t.Errorf("%.40q was passed over: %q", log, summary.Notes)
		}
	}
}
