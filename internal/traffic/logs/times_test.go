package logs

import (
	"cmp"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // the machine may have no zone files
)

func paris(t testing.TB) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func parseStamp(text, order string, zone *time.Location) (*stamp, error) {
	return (&timeParser{order: order, zone: cmp.Or(zone, time.UTC)}).parse(text)
}

// These spell lineTime, and 250 ms after it.
var (
	wholeSecondSpellings = []string{
		"2025-03-09T13:02:11Z", "2025-03-09T14:02:11+01:00", "2025-03-09t13:02:11z", "2025-03-09T18:32:11+0530",
		"2025-03-09T13:02:11", "2025-03-09 13:02:11", "2025-03-09 14:02:11+01", "2025-03-09 08:02:11 -05:00",
		"2025-03-09 13:02:11 UTC", "2025-03-09 14:02:11 +0100 CET", "2025/03/09 13:02:11", "2025/3/9 1:02:11 p.m.",
		"2025-03-09T14:02:11+01:00[Europe/Paris]", "20250309130211", "20250309T130211Z", "20250309 13:02:11",
		"9 Mar 2025 13:02:11", "09-MAR-25 13:02:11", "March 9th, 2025 at 1:02:11\u202fPM", "13:02:11 Mar 9, 2025",
		"Sun, 09 Mar 2025 13:02:11 GMT", "Sun Mar  9 13:02:11 2025", "09/Mar/2025:14:02:11 +0100",
		"Sun Mar 09 2025 14:02:11 GMT+0100 (Central European Standard Time)",
		"1741525331", "1,741,525,331", "1.741525331E+09", "45725.54318287",
	}
	fractionSpellings = []string{
		"2025-03-09T13:02:11.250Z", "2025-03-09T13:02:11.250999999Z", "2025-03-09 13:02:11,250", "2025-03-09 14:02:11.25+01",
		"2025-03-09 13:02:11.2500000 +00:00", "Mar  9 2025  1:02:11:250PM", "Mar 9, 2025 @ 13:02:11.250",
		"2025-03-09 14:02:11.25 +0100 CET m=+0.001", "20250309130211.250",
		"1741525331.25", "1741525331,25", "1741525331250", "1741525331250.0", "1 741 525 331 250", "1741525331250000",
		"1741525331250999999", "1.74152533125e+18", "45725.5431857639",
	}
)

func TestTimeSpellings(t *testing.T) {
	for want, spellings := range map[int64][]string{lineTime: wholeSecondSpellings, lineTime + 250: fractionSpellings} {
		for _, text := range spellings {
			s, err := parseStamp(text, "", nil)
			if err != nil || s.at.UnixMilli() != want || s.wholeSecond != (want == lineTime) || s.ambiguous() {
				t.Errorf("%q: got %+v, %v", text, s, err)
			}
		}
	}
}

func TestTimeOrderAndZone(t *testing.T) {
	zone := paris(t)
	for _, c := range []struct {
		text, order string
		zone        *time.Location
		want        string // in UTC
	}{
		{"09/03/2025 13:02:11", "dmy", nil, "2025-03-09 13:02:11"},
		{"09/03/2025 13:02:11", "mdy", nil, "2025-09-03 13:02:11"},
		{"09-03-25 13:02", "dmy", nil, "2025-03-09 13:02:00"},
		{"3/19/25 12:02:11 AM", "", nil, "2025-03-19 00:02:11"},
		{"19.03.2025 12:02:11 pm", "", nil, "2025-03-19 12:02:11"},
		{"03/03/2025 13:02:11", "", nil, "2025-03-03 13:02:11"},
		{"2025-03-09 13:02:11", "dmy", nil, "2025-03-09 13:02:11"},
		{"2025-03-09 14:02:11", "", zone, "2025-03-09 13:02:11"},
		{"2025-07-09 15:02:11", "", zone, "2025-07-09 13:02:11"},
		{"2025-03-09 13:02:11Z", "", zone, "2025-03-09 13:02:11"},
		{"1741525331", "", zone, "2025-03-09 13:02:11"},
		{"45725.5", "", zone, "2025-03-09 11:00:00"},
		// The hour that comes twice.
		{"2025-10-26 02:30:00 CEST", "", zone, "2025-10-26 00:30:00"},
		{"2025-10-26 02:30:00 CET", "", zone, "2025-10-26 01:30:00"},
	} {
		s, err := parseStamp(c.text, c.order, c.zone)
		if got := s.at.UTC().Format(time.DateTime); err != nil || got != c.want || s.ambiguous() {
			t.Errorf("%q as %q in %v: got %s, %v; want %s", c.text, c.order, c.zone, got, err, c.want)
		}
	}
}

func TestTimeErrors(t *testing.T) {
	for want, texts := range map[string][]string{
		"is not a date and time": {"", "soon", "200", "-1741525331", "2025-02-30 13:02:11", "2025-03-09 24:02:11", "2025-03-09 13:02:11 PM",
			"13/13/2025 13:02:11", "2025-03-09T13:02:1", "Mar 9 13:02:11", "2025-03-09 13:02:11 +25:00", strings.Repeat("1", 200)},
		"has no time of day":       {"2025-03-09", "9 Mar 2025"},
		"--field date=":            {"13:02:11", "1:02 PM"},
		"only minutes and seconds": {"02:11.2", "59:11,0"},
		"every digit":              {"1.74153E+12", "1,74153E+12", "1.74153e+09"},
		"year first or last":       {"25-03-09 13:02:11"},
		"--timezone":               {"2025-03-09 14:02:11 CET"},
		"between 1970 and 2200":    {"0001-01-01T00:00:00Z", "9999-12-31 23:59:59"},
	} {
		for _, text := range texts {
			if s, err := parseStamp(text, "", nil); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, %v; want %q", text, s.at, err, want)
			}
		}
	}
}

func TestDateOrderOfAFile(t *testing.T) {
	for _, c := range []struct{ dates, order, want string }{
		{"09/03/2025 10/03/2025 25/03/2025 01/04/2025", "", "Mar 9, Mar 10, Mar 25, Apr 1"},
		{"03/09/2025 2025-03-10 03/25/2025 04/01/2025", "", "Mar 9, Mar 10, Mar 25, Apr 1"},
		{"03/09/2025", "mdy", "Mar 9"},
		{"03/09/2025", "dmy", "Sep 3"},
		{"03/09/2025 03/10/2025", "", `"03/09/2025 13:02:11". Give --date-order dmy or --date-order mdy`},
		{"25/03/2025 03/26/2025", "", "different orders. Give --date-order"},
		{"25/03/2025", "mdy", "not a date in the order mdy"},
		{"25/03/2025", "ymd", "is not dmy or mdy"},
	} {
		table, lines := "time,user\n", ""
		for date := range strings.FieldsSeq(c.dates) {
			table += date + " 13:02:11,ann\n"
			lines += `{"ts":"` + date + ` 13:02:11","user":"ann"}` + "\n"
		}
		for _, text := range []string{table, lines} {
			requests, _, err := readPiped(text, Options{DateOrder: c.order})
			var days []string
			for _, r := range requests {
				days = append(days, time.UnixMilli(r.Time).UTC().Format("Jan 2"))
			}
			if got := strings.Join(days, ", "); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %q, %v; want %q", text, got, err, c.want)
			}
		}
	}
}

func TestDatesInDoubtWaitWithinTheMemory(t *testing.T) {
	const row = "03/09/2025 13:02:11,ann\n"
	n := 3 * chunkSize / len(row)
	text := "time,user\n" + strings.Repeat(row, n) + "03/25/2025 13:02:11,ann\n"
	if got, _, err := readPiped(text, Options{}); err != nil || len(got) != n+1 || got[0].Time != lineTime {
		t.Errorf("got %d requests, %v", len(got), err)
	}
	if _, _, err := readPiped(text, Options{Memory: 1 << 20}); err == nil || !strings.Contains(err.Error(), "--date-order") {
		t.Errorf("with little memory, got %v", err)
	}
}

func FuzzTime(f *testing.F) {
	for _, text := range append(append([]string{"09/03/2025 13:02", "3/19/25 1:02 pm CET"}, wholeSecondSpellings...), fractionSpellings...) {
		f.Add(text)
	}
	zone := paris(f)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseStamp(text, "", zone)
		if err != nil {
			return
		}
		if s.at.Unix() < 0 || s.at.Year() > 2200 || s.wholeSecond && s.at.Nanosecond() != 0 {
			t.Fatalf("unsound: %+v", s)
		}
		// What is read with no order must be what the order would have given.
		readings := map[string]time.Time{"dmy": s.at, "mdy": s.at}
		if s.ambiguous() {
			readings["mdy"] = s.monthFirst
		}
		for order, want := range readings {
			if s.proves != "" && s.proves != order {
				continue
			}
			if got, err := parseStamp(text, order, zone); err != nil || !got.at.Equal(want) {
				t.Errorf("as %s: got %v, %v; want %v", order, got.at, err, want)
			}
		}
	})
}

// FuzzTimeAfterAnother holds a time to the same reading whichever came before it.
func FuzzTimeAfterAnother(f *testing.F) {
	for _, text := range append(list("09/Mar/2025:1:02:11", "03/09/2025 13:02:11"), wholeSecondSpellings...) {
		f.Add(text, strings.Replace(text, "11", "12", 1))
	}
	zone := paris(f)
	f.Fuzz(func(t *testing.T, before, text string) {
		p := &timeParser{zone: zone}
		_, _ = p.parse(before)
		got, err := p.parse(text)
		want, wantErr := parseStamp(text, "", zone)
		if (err == nil) != (wantErr == nil) || err == nil && (!got.at.Equal(want.at) || !got.monthFirst.Equal(want.monthFirst)) {
			t.Errorf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}

func FuzzTimeRoundTrip(f *testing.F) {
	f.Add(uint32(lineTime/1000), uint32(250_000_001), int8(22))
	f.Fuzz(func(t *testing.T, seconds, nanos uint32, quarters int8) {
		want := time.Unix(max(int64(seconds), 1e8), int64(nanos%1e9)).In(time.FixedZone("", int(quarters%57)*900))
		for text, unit := range map[string]time.Duration{
			want.Format(time.RFC3339Nano):                       1,
			want.Format("2006-01-02 15:04:05.000000-07:00"):     time.Microsecond,
			want.Format(time.RFC1123Z):                          time.Second,
			want.Format(localLayout):                            time.Second,
			want.UTC().Format("1/2/2006 3:04:05 PM"):            time.Second,
			want.UTC().Format("January 2, 2006 3:04:05.000 pm"): time.Millisecond,
			want.UTC().Format("20060102T150405Z"):               time.Second,
			strconv.FormatInt(want.Unix(), 10):                  time.Second,
			strconv.FormatInt(want.UnixMilli(), 10):             time.Millisecond,
			strconv.FormatInt(want.UnixMicro(), 10):             time.Microsecond,
			strconv.FormatInt(want.UnixNano(), 10):              1,
		} {
			if got, err := parseStamp(text, "mdy", nil); err != nil || !got.at.Equal(want.Truncate(unit)) {
				t.Errorf("%q: got %v, %v; want %v", text, got.at, err, want)
			}
		}
	})
}
