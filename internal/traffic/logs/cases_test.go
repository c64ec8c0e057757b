package logs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A readCase is a synthetic file and all that reading it gives.
type readCase struct {
	text   string
	opts   Options
	format string   // checked if set
	want   []string // as describe writes them
	broken []string // the start of "line: reason"
	others int      // records that are no request
	note   string   // part of the only note
	warn   string   // part of the only warning
	layout string   // part of the first layout's Source and Fields
	extras bool     // want has durations, user agents, queries and parts
	err    string   // part of the error
}

// describe writes the milliseconds since lineTime, then each field that is set.
func describe(r Request) string {
	text := fmt.Sprintf("%+d", r.Time-lineTime)
	for _, field := range []struct {
		label string
		value any
	}{
		{"", r.Method}, {"", r.Path}, {"", r.Status}, {"host=", r.Host}, {"from=", r.Address}, {"for=", r.ForwardedFor},
		{"app=", r.Application}, {"person=", r.Person}, {"tier=", r.Tier}, {"category=", r.Category}, {"cost=", r.Cost},
		{"node=", r.Node}, {"seq=", r.Seq}, {"edge_seq=", r.EdgeSeq}, {"edge_time=", r.EdgeTime},
		{"preflight=", r.Preflight}, {"sampled=", r.Sampled},
	} {
		if value := fmt.Sprint(field.value); !slices.Contains([]string{"", "0", "false", "invalid IP"}, value) {
			text += " " + field.label + value
		}
	}
	return text
}

func describeExtras(r Request) (text string) {
	if r.HasDuration {
		text += " took=" + r.Duration.String()
	}
	if r.UserAgent != "" {
		text += " agent=" + r.UserAgent
	}
	if r.Query != "" {
		text += " ?" + r.Query
	}
	if r.Parts != nil {
		text += fmt.Sprint(" ", r.Parts)
	}
	if r.Settled != nil {
		text += fmt.Sprint(" settled=", r.Settled)
	}
	return text
}

func runReadCases(t *testing.T, cases map[string]readCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			requests, summary, err := readPiped(c.text, c.opts)
			if err != nil || c.err != "" {
				if err == nil || c.err == "" || !strings.Contains(err.Error(), c.err) {
					t.Fatalf("got the error %v, want %q", err, c.err)
				}
				return
			}
			var got []string
			for _, r := range requests {
				if text := describe(r); c.extras {
					got = append(got, text+describeExtras(r))
				} else {
					got = append(got, text)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
			if format := summary.Files[0].Format; c.format != "" && format != c.format {
				t.Errorf("read as %s, want %s", format, c.format)
			}
			if summary.Skipped != len(c.broken) || !slices.EqualFunc(summary.Broken, c.broken, func(b Broken, want string) bool {
				return strings.HasPrefix(b.String(), "standard input:"+want)
			}) {
				t.Errorf("skipped %d: %q; want %q", summary.Skipped, summary.Broken, c.broken)
			}
			if n := summary.Layouts[0].Requests; len(summary.Layouts) == 1 && n < summary.Requests {
				t.Errorf("the layout has %d of %d requests", n, summary.Requests)
			}
			if summary.Ignored != c.others {
				t.Errorf("ignored %d, want %d", summary.Ignored, c.others)
			}
			if notes := strings.Join(summary.Notes, "\n"); len(summary.Notes) != min(len(c.note), 1) || !strings.Contains(notes, c.note) {
				t.Errorf("notes: %q, want %q", notes, c.note)
			}
			if warnings := strings.Join(summary.Warnings, "\n"); len(summary.Warnings) != min(len(c.warn), 1) || !strings.Contains(warnings, c.warn) {
				t.Errorf("warnings: %q, want %q", warnings, c.warn)
			}
			if l := summary.Layouts[0]; !strings.Contains(l.Source()+": "+l.Fields(), c.layout) {
				t.Errorf("read %s: %s\nwant %s", l.Source(), l.Fields(), c.layout)
			}
		})
	}
}

func lines(each ...string) string { return strings.Join(each, "\n") + "\n" }

func list(each ...string) []string { return each }

// fields gives the options of --field NAME=COLUMN.
func fields(pairs ...string) Options {
	opts := Options{Fields: map[string]string{}}
	for _, pair := range pairs {
		name, column, _ := strings.Cut(pair, "=")
		opts.Fields[name] = column
	}
	return opts
}

// checkRead holds what must be true of reading any text at all.
func checkRead(t *testing.T, text string, opts Options) {
	t.Helper()
	requests, summary, err := readPiped(text, opts)
	if err != nil {
		if message := strings.ReplaceAll(err.Error(), "\n", ""); Printable(message) != message {
			t.Errorf("the error is not safe to print: %q", err)
		}
		return
	}
	if len(requests) == 0 || len(requests) != summary.Requests || len(summary.Broken) > summary.Skipped {
		t.Errorf("%d requests, and %+v", len(requests), summary)
	}
	for _, r := range requests {
		if r.Path != "" && r.Path[0] != '/' && r.Path != "*" && !strings.Contains(text, "seq") || r.Status < 0 || r.Cost < 0 || r.Address.Is4In6() {
			t.Errorf("unsound request: %+v", r)
		}
		if r.Duration < 0 || r.Duration > 0 && !r.HasDuration || r.unsettled != nil {
			t.Errorf("unsound request: %+v", r)
		}
	}
	said := slices.Concat(summary.Notes, summary.Warnings)
	for _, l := range summary.Layouts {
		said = append(said, l.Source(), l.Fields(), l.Names)
	}
	if text := strings.Join(said, " "); Printable(text) != text {
		t.Errorf("this is not safe to print: %q", text)
	}
}
