package logs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// object is a synthetic record at lineTime.
func object(rest string) string { return `{"ts":"` + at + `",` + rest + `}` }

func savedJSON() map[string]readCase {
	a, b := object(`"user":"ann","path":"/{a}"`), object(`"user":"b\u00f6b","path":"/b"`)
	pretty := strings.NewReplacer(`{"`, "{\n  \"", `",`, "\",\n  ", `"}`, "\"\n}").Replace
	cases := map[string]readCase{}
	for name, text := range map[string]string{
		"clean":           lines(a, b),
		"CRLF and blanks": "\ufeff" + a + "\r\n\r\n \t\r\n" + b,
		"CR":              a + "\r" + b + "\r",
		"joined by cat":   lines("\ufeff"+a, "\ufeff"+b),
		"no line ends":    a + b,
		"commas":          lines(a+",", b+","),
		"JSON sequence":   lines("\x1e"+a, "\x1e"+b),
		"array":           "[" + a + "," + b + "]",
		"array of lines":  lines("[", a+",", b, "]"),
		"pretty":          pretty(lines(a, b)),
		"pretty array":    pretty(lines("[", a+",", b, "]")),
		"wrapped":         lines(`{"count":1,"rows":[`+a+`]}`, `{"count":1,"rows":[`+b+`]}`),
		"letter case":     strings.NewReplacer("ts", "TS", "user", "UserName", "path", "URL").Replace(lines(a, b)),
		"zstd":            zstdText(lines(a, b)),
	} {
		cases[name] = readCase{text: text, format: "jsonl", want: list("+0 /{a} person=ann", "+0 /b person=böb")}
	}
	return cases
}

func TestSavedJSON(t *testing.T) { runReadCases(t, savedJSON()) }

var jsonCases = map[string]readCase{
	"nested": {text: object(`"usr":{"id":9007199254740993},"http":{"method":"get","url":"https://h/a?q","status_code":"200"},"network":{"client":{"ip":"192.0.2.1"}}`),
		want: list("+0 GET /a 200 host=h from=192.0.2.1 person=9007199254740993")},
	"wrappers":   {text: object(`"attributes":{"usr.id":"ann"},"req":{"headers":{"X-Forwarded-For":["::2","::1"]}}`), want: list("+0 from=::1 for=::2 person=ann")},
	"tags":       {text: object(`"tags":["env:prod","usr.id:a:b"]`), opts: fields("person=tags.usr.id"), want: list("+0 person=a:b")},
	"--field":    {text: object(`"user":"x","auth":{"subject":"ann","keys":[{"id":"k"}]}`), opts: fields("person=auth.subject", "application=auth.keys.0.id"), want: list("+0 app=k person=ann")},
	"as typed":   {text: object(`"a_b":"x","a":{"b":"ann"}`), opts: fields("person=a.b"), want: list("+0 person=ann")},
	"by address": {text: object(`"ip":"::1"`), opts: fields("person=ip"), want: list("+0 from=::1 person=::1")},
	"null":       {text: object(`"user":null,"ip":"::1","status":"info"`), want: list("+0 from=::1")},
	"empty data": {text: object(`"user":"a","data":[]`), format: "jsonl", want: list("+0 person=a")},
	"epochs":     {text: lines(`{"ts":1741525331.25,"user":"a"}`, `{"ts":1741525331250999999,"user":"a"}`), want: list("+250 person=a", "+250 person=a")},
	"start":      {text: `{"time":"2025-03-09T13:02:19Z","start_time":"` + at + `","user":"a"}`, want: list("+0 person=a")},
	"nginx": {text: `{"time_local":"09/Mar/2025:14:02:11 +0100","msec":"1741525331.500","request_time":"0.250","remote_addr":"::1","remote_user":"","request":"GET /a HTTP/1.1"}`,
		want: list("+250 GET /a from=::1")},
	"access line": {text: object(`"message":"::1 - - [09/Mar/2025:13:02:11 +0000] \"GET /a HTTP/1.1\" 200 5"`), want: list("+0 GET /a 200 from=::1")},
	"other lines": {text: lines(object(`"msg":"up"`), object(`"user":"a"`)), want: list("+0 person=a"), others: 1},
	"broken lines": {text: lines("```json", object(`"user":"a"`), `{"ts":"20`, object(`"user":Nil`), `{"user":"b"}`, object(`"user":"c"`)+"{", object(`"user":"d"`)),
		want:   list("+0 person=a", "+0 person=c", "+0 person=d"),
		broken: list("1: not a JSON object", "3: not valid JSON: unexpected end", "4: not valid JSON: invalid character 'N'", "5: no time", "6: not valid JSON")},
	"cut array":   {text: lines("[", object(`"user":"a"`)+",", `{"ts":`), want: list("+0 person=a"), broken: list("3: not valid JSON")},
	"no time":     {text: `{"when_":{"utc":1},"user":"a"}`, err: "--field time=NAME. The columns are: user, when_.utc"},
	"no identity": {text: object(`"who":"a","path":"/a"`), err: "--field person=NAME"},
	"no column":   {text: object(`"user":"a"`), opts: fields("person=usr.id"), err: "--field person=usr.id matches no column"},

	"Caddy": {text: lines(`{"level":"info","ts":1741525330.1,"logger":"tls.cache.maintenance"}`,
		`{"level":"error","ts":1741525331.5,"logger":"http.log.access.log0","request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.1","method":"GET","host":"h","uri":"/a?q"},"user_id":"ann","duration":0.25,"status":502}`,
		`{"level":"error","ts":1741525331.5,"logger":"http.log.error","request":{"remote_ip":"10.0.0.1","method":"GET","uri":"/a"}}`,
		`{"ts":"2025-03-09T13:02:12Z","logger":"http.log.access","request":{"remote_ip":"10.0.0.1","method":"GET","uri":"/b","headers":{"X-Forwarded-For":["::1"]}},"user_id":"","duration":"1.5s"}`),
		format: "caddy", want: list("+250 GET /a 502 host=h from=192.0.2.1 person=ann", "-500 GET /b from=10.0.0.1 for=::1"), others: 2},
	"Caddy header": {text: `{"ts":1741525331,"logger":"http.log.access","request":{"remote_ip":"::1","uri":"/a","headers":{"X-Client":["shop"]}}}`,
		opts: fields("application=request.headers.x-client"), want: list("+0 /a from=::1 app=shop")},
	"Caddy without log": {text: `{"ts":1741525330.1,"logger":"http.auto_https"}`, err: "the log directive"},
	"Traefik": {text: lines(`{"level":"info","msg":"up","time":"`+at+`"}`,
		`{"ClientAddr":"10.0.0.1:4000","ClientHost":"192.0.2.9, 192.0.2.1","ClientUsername":"-","DownstreamStatus":429,"OriginStatus":0,"RequestHost":"h","RequestMethod":"GET","RequestPath":"/a?q","StartUTC":"2025-03-09T13:02:11.250999999Z","time":"2025-03-09T13:02:19Z"}`,
		`{"ClientHost":"192.0.2.1","ClientUsername":"ann","RequestMethod":"PUT","RequestPath":"/b","StartLocal":"2025-03-09T14:02:11.5+01:00"}`),
		format: "traefik", want: list("+250 GET /a 429 host=h from=10.0.0.1 for=192.0.2.9, 192.0.2.1", "+500 PUT /b from=192.0.2.1 person=ann"), others: 1},

	"decision log": {text: lines(
		`{"time":"`+at+`","method":"GET","path":"/a","person":"-","tier":"pro","tier_assigned":true,"category":"read","cost":2,"outcome":"allowed","node":"n","seq":1,"edge_time":"2025-03-09T13:02:10Z","edge_seq":4}`,
		`{"time":"`+at+`","path":"/a","person":"7.0","tier":"pro","category":"read","category_given":true,"cost":2,"cost_given":true,"preflight":true,"outcome":"allowed","seq":2}`,
		`{"time":"`+at+`","person":"a","seq":-1}`),
		format: "weir", broken: list("3: seq, edge_seq or end_seq"),
		want: list("+0 GET /a person=- node=n seq=1 edge_seq=4 edge_time=1741525330000", "+0 /a person=7.0 tier=pro category=read cost=2 seq=2 preflight=true")},
	"one trace's requests": {format: "weir", want: list("+0 /a 200 person=a seq=1", "+0 /a person=a seq=2", "+0 /a person=a seq=3"), text: lines(
		`{"time":"`+at+`","path":"/a","person":"a","outcome":"allowed","request_id":"t","seq":1,"status":200}`,
		`{"time":"`+at+`","path":"/a","person":"a","outcome":"refused","request_id":"t","seq":2}`,
		`{"time":"`+at+`","path":"/a","person":"a","outcome":"refused","request_id":"t","seq":3}`)},
	"written by hand": {text: `{"time":"` + at + `","person":"ann","cost":2}`, format: "weir", want: list("+0 person=ann cost=2")},
	"--format":        {text: `{"time":"` + at + `","person":"ann","seq":3}`, opts: Options{Format: "jsonl"}, format: "jsonl", want: list("+0 person=ann")},
}

func TestJSON(t *testing.T) { runReadCases(t, jsonCases) }

func TestJSONLimits(t *testing.T) {
	a := object(`"user":"a"`)
	runReadCases(t, map[string]readCase{
		"deep": {text: lines(a, object(`"x":`+strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000))),
			want: list("+0 person=a"), broken: list("2: not valid JSON: invalid character '[' exceeded max depth")},
		"long": {text: lines("[", object(`"x":[`+strings.Repeat(`{"y":1},`, maxLine/8)+`1]`)+",", a, "]"),
			want: list("+0 person=a"), broken: list("2: the JSON object is over 16 MiB")},
	})
}

// The first line decides whether the rest are read in parallel or in order.
func TestJSONOverManyChunks(t *testing.T) {
	const n = 3 * chunkSize / 40
	rest := strings.Repeat(object(`"user":"a"`)+"\n", n) + "junk"
	for _, top := range []int{0, 30} {
		got, summary, err := readPiped(strings.Repeat(object(`"msg":"up"`)+"\n", top)+rest, Options{})
		if err != nil || len(got) != n || summary.Ignored != top || summary.Skipped != 1 || summary.Broken[0].Line != top+n+1 {
			t.Errorf("got %d requests, %+v, %v", len(got), summary, err)
		}
	}
}

func FuzzJSON(f *testing.F) {
	formats := list("", "jsonl", "caddy", "traefik", "weir", "datadog", "otlp")
	for _, cases := range []map[string]readCase{jsonCases, savedJSON(), spanCases} {
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			c := cases[name]
			f.Add(c.text, uint8(slices.Index(formats, c.format)), c.opts.Service)
		}
	}
	f.Fuzz(func(t *testing.T, text string, format uint8, service string) {
		checkRead(t, text, Options{Format: formats[int(format)%len(formats)], Service: service})
	})
}

func TestCallsThatEnvoysRulesDecidedAreLeftOut(t *testing.T) {
	const line = `{"time":"2026-03-01T10:00:00.000Z","person":"u1","category":"default","cost":1,"outcome":"allowed","seq":1%s}`
	got, summary, err := readPiped(lines(fmt.Sprintf(line, `,"envoy_rules":true`), fmt.Sprintf(line, "")), Options{})
	if err != nil || len(got) != 1 || summary.Ignored != 1 || summary.Files[0].Format != decisionFormat {
		t.Errorf("got %+v and %+v: %v", got, summary, err)
	}
}
