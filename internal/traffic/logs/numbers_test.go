package logs

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestEveryColumnReadsNumbersAlike(t *testing.T) {
	for _, c := range []struct {
		separator, values string // the last of which is the one in question
		want              int    // 0 if it is left out
		note              string
	}{
		{";", "1.200", 1200, "read as 1200"},
		{";", "1,200", 1200, "read as 1200"},
		{"\t", "1,200", 1200, "read as 1200"},
		{"\t", "1.200", 0, "If 1.200 means 1200"},
		{"\t", "1.000.000 1.200", 1200, ""},
		{"\t", "5,00 1.200", 1200, ""},
		{"\t", "5.0 1,200", 1200, ""},
		{";", "5.0 2.000", 2, ""},
		{";", "5,0 2,000", 2, ""},
		{";", "1'200", 1200, ""},
		{";", "1\u202f200", 1200, ""},
		{";", "1.200,00", 1200, ""},
		{";", "1,2E+03", 1200, ""},
		{",", "１２００", 1200, ""},
		{",", "+1200", 1200, ""},
	} {
		for _, field := range list("cost", "settled.tokens", "duration_ms") {
			text := "time" + c.separator + "user" + c.separator + strings.TrimPrefix(field, "settled.") + "\n"
			for value := range strings.SplitSeq(c.values, " ") {
				text += at + c.separator + "a" + c.separator + value + "\n"
			}
			opts := Options{}
			if field == "settled.tokens" {
				opts = fields(field + "=tokens")
			}
			requests, summary, err := readPiped(text, opts)
			if err != nil {
				t.Fatal(err)
			}
			r := requests[len(requests)-1]
			got := r.Cost + int(r.Duration.Milliseconds())
			for _, s := range r.Settled {
				got += int(s.Cost)
			}
			want := c.want
			if field == "duration_ms" && want == 0 {
				want = 1 // unlike a cost, a duration is often a fraction
			}
			if notes := strings.Join(summary.Notes, ""); got != want || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
				t.Errorf("%s of %q: got %d and %q, want %d and %q", field, text, got, notes, want, c.note)
			}
		}
	}
}

func caddyLine(duration string) string {
	return `{"ts":1741525331.5,"logger":"http.log.access","request":{"remote_ip":"::1","uri":"/a"},"duration":` + duration + `}`
}

var numberCases = map[string]readCase{
	"a number of JSON's": {text: object(`"user":"a","n":1.200`), opts: fields("settled.tokens=n"), extras: true, want: list("+0 person=a settled=[{tokens 2}]")},
	"a string of JSON's": {text: object(`"user":"a","n":"1.200"`), opts: fields("settled.tokens=n"), extras: true, want: list("+0 person=a"), note: "If 1.200 means 1200"},
	"seconds":            {text: lines("time;user;request_time", at+";a;1.200"), extras: true, want: list("+0 person=a took=1.2s")},
	"statuses": {text: lines("time,user,status", at+",a,404 Not Found", at+",a,２００", at+",a,-1", at+",a,2xx"), note: "status are no status",
		want: list("+0 404 person=a", "+0 200 person=a", "+0 person=a", "+0 person=a")},

	"Caddy's nanoseconds": {text: lines(caddyLine("1250000"), caddyLine("250")), extras: true, want: list("+500 /a from=::1", "+500 /a from=::1"), note: "duration_ns"},
	"those, named":        {text: caddyLine("1250000"), opts: fields("duration_ns=duration"), extras: true, want: list("+498 /a from=::1 took=1.25ms")},
	"Caddy's seconds":     {text: lines(caddyLine("0.25"), caddyLine("2")), extras: true, want: list("+250 /a from=::1 took=250ms", "-1500 /a from=::1 took=2s")},
	"whole request_time":  {text: object(`"ip":"::1","request_time":250`), extras: true, want: list("+0 from=::1"), note: "has no unit"},
	"whole seconds":       {text: object(`"ip":"::1","request_time":2`), opts: fields("duration_s=request_time"), extras: true, want: list("+0 from=::1 took=2s")},
}

func TestNumbers(t *testing.T) { runReadCases(t, numberCases) }

// FuzzNumber checks that any reading is a number, and that one is read back from either style.
func FuzzNumber(f *testing.F) {
	for _, text := range list("1.200", "1,200", "1 200,5", "1.2E+03", ".5", "1.200.000", "-1") {
		f.Add(text, uint32(1_234_567), uint8(25))
	}
	f.Fuzz(func(t *testing.T, text string, whole uint32, cents uint8) {
		plain, thousands := parseNumber(text, 0)
		if n, err := strconv.ParseFloat(plain, 64); plain != "" && (n < 0 || err != nil && n == 0) || plain == "" && thousands != "" {
			t.Errorf("%q: got %q and %q", text, plain, thousands)
		}
		want := fmt.Sprintf("%d.%02d", whole, cents%100)
		grouped := want
		for i := len(want) - 6; i > 0; i -= 3 {
			grouped = grouped[:i] + "," + grouped[i:]
		}
		for _, text := range list(grouped, strings.NewReplacer(",", ".", ".", ",").Replace(grouped)) {
			if plain, thousands := parseNumber(text, 0); plain != want || thousands != "" {
				t.Errorf("%q: got %q and %q, want %q", text, plain, thousands, want)
			}
		}
	})
}
