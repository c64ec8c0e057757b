package logs

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// A visit is one of the synthetic requests that every format is made to write.
type visit struct {
	at                    time.Time
	address, method, path string
	status                int
}

var sampleVisits = func() (all []visit) {
	for i := range 6 {
		all = append(all, visit{
			time.UnixMilli(lineTime).UTC().Add(time.Duration(i) * time.Second), list("192.0.2.1", "2001:db8::1", "198.51.100.7")[i%3],
			list("GET", "POST")[i%2], fmt.Sprint("/a/", i), []int{200, 404, 429}[i%3],
		})
	}
	return all
}()

// A writing is a format's text: a header, a template for each visit, and a footer.
type writing struct {
	name, header, line, footer string
	opts                       Options
}

func (w writing) lines() []string {
	text := w.header
	for _, v := range sampleVisits {
		withPort := v.address
		if strings.Contains(withPort, ":") {
			withPort = "[" + withPort + "]"
		}
		text += "\n" + strings.NewReplacer("ISO", v.at.Format(time.RFC3339), "CLF", v.at.Format(localLayout), "SQL", v.at.Format(time.DateTime),
			"HAP", v.at.Format("02/Jan/2006:15:04:05.000"), "ZAP", v.at.Format("2006/01/02 15:04:05.000"), "EPOCH", fmt.Sprint(v.at.Unix()),
			"ADDR:PORT", withPort+":5500", "ADDR", v.address, "METHOD", v.method, "PATH", v.path, "STATUS", fmt.Sprint(v.status)).Replace(w.line)
	}
	return strings.Split(strings.Trim(strings.TrimSuffix(text, ",")+"\n"+w.footer, "\n"), "\n")
}

var writings = map[string]writing{
	"combined": {name: "combined", line: `ADDR - - [CLF] "METHOD PATH HTTP/1.1" STATUS 5 "-" "a b"`},
	"common":   {name: "common", line: `ADDR - - [CLF] "METHOD PATH HTTP/1.1" STATUS 5`},
	"Envoy":    {name: "envoy", line: `[ISO] "METHOD PATH HTTP/2" STATUS - 0 5 12 11 "ADDR" "a b" "id" "-" "10.0.0.2:80"`},
	"ALB":      {name: "alb", line: `h2 ISO app/x/1 ADDR:5500 10.0.0.2:80 0.000 0.000 0.000 STATUS STATUS 1 5 "METHOD https://h:443PATH HTTP/2.0" "a b" - -`},
	"ELB":      {name: "elb", line: `ISO lb ADDR:5500 10.0.0.2:80 0.001 0.002 0.003 STATUS STATUS 1 5 "METHOD https://h:443PATH HTTP/1.1" "a b" - -`},
	"HAProxy":  {name: "haproxy", line: `ADDR:5500 [HAP] fe be/s 0/0/0/7/7 STATUS 74 - - ---- 1/1/0/1/0 0/0 "METHOD PATH HTTP/1.1"`},
	"W3C":      {name: "w3c", header: "#Version: 1.0\n#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent)", line: `SQL ADDR METHOD PATH STATUS "a b"`},
	"logfmt":   {name: "logfmt", line: `ip=ADDR time=ISO method=METHOD path=PATH status=STATUS`},
	"LTSV":     {name: "ltsv", line: "remote_addr:ADDR\ttime:[CLF]\treq:METHOD PATH HTTP/1.1\tstatus:STATUS\tua:-\tuser:-"},
	"Caddy":    {name: "caddy", line: `{"ts":EPOCH,"logger":"http.log.access","request":{"remote_ip":"ADDR","method":"METHOD","uri":"PATH"},"status":STATUS}`},
	"Caddy's console": {name: "caddy", line: "ZAP\tINFO\thttp.log.access\thandled request\t" +
		`{"request": {"remote_ip": "ADDR", "method": "METHOD", "uri": "PATH"}, "status": STATUS, "resp_headers": {}}`},
	"Heroku":           {name: "logfmt", line: `ISO heroku[router]: at=info method=METHOD path="PATH" fwd="ADDR" dyno=web.1 service=0ms status=STATUS`},
	"Traefik":          {name: "traefik", line: `{"ClientAddr":"ADDR:PORT","StartUTC":"ISO","RequestMethod":"METHOD","RequestPath":"PATH","DownstreamStatus":STATUS}`},
	"weir":             {name: "weir", line: `{"time":"ISO","method":"METHOD","path":"PATH","address":"ADDR","outcome":"allowed","seq":0,"status":STATUS}`},
	"JSON Lines":       {name: "jsonl", line: `{"ts":"ISO","ip":"ADDR","method":"METHOD","url":"PATH","status":STATUS,"msg":"done"}`},
	"JSON with spaces": {name: "jsonl", line: `{"ts": "ISO", "ip": "ADDR", "method": "METHOD", "url": "PATH", "status": STATUS}`},
	"JSON array":       {name: "jsonl", header: "[", line: "  {\n    \"ts\": \"ISO\", \"ip\": \"ADDR\",\n    \"request\": \"METHOD PATH\", \"status\": STATUS\n  },", footer: "]"},
	"OTLP":             {name: "otlp", line: otlpLine("api", strings.Replace(otlpSpan(2, "http.method=METHOD", "url.path=PATH", "http.status_code=STATUS", "client.address=ADDR"), "1741525331250999999", "EPOCH", 1))},
	"Datadog": {name: "datadog", line: datadogPage(`{"type":"log","attributes":{"timestamp":"ISO","attributes":{"network":{"client":{"ip":"ADDR"}},` +
		`"http":{"method":"METHOD","url":"PATH","status_code":STATUS}}}}`)},
	"CSV":        {name: "csv", header: "ip,time,method,path,status", line: `ADDR,SQL,METHOD,"PATH",STATUS`},
	"TSV":        {name: "tsv", header: "time\tmethod\tpath\tstatus\tip", line: "ISO\tMETHOD\tPATH\tSTATUS\tADDR"},
	"pipes":      {name: "csv", header: "method | time | path | status | ip", line: "METHOD | ISO | PATH | STATUS | ADDR"},
	"log-format": {line: `ADDR SQL METHOD PATH STATUS`, opts: Options{LogFormat: `$remote_addr $time $request_method $uri $status`}},
}

// collected is a time that no request has, so that using it by mistake shows.
const collected = "2025-03-09T14:00:00.123456Z"

func quoted(text string) string {
	b, _ := json.Marshal(text)
	return string(b)
}

type wrapping func(lines []string) []string

// each wraps every line in a template, where TEXT is the line, JSON is the line
// as a string, and NUMBER is its number.
func each(template string) wrapping {
	return func(lines []string) (wrapped []string) {
		for i, text := range lines {
			wrapped = append(wrapped, strings.NewReplacer("TEXT", text, "JSON", quoted(text), "NUMBER", fmt.Sprint(i+1), "WHEN", collected).Replace(template))
		}
		return wrapped
	}
}

func listed(before, template, separator, after string) wrapping {
	return func(lines []string) []string {
		return strings.Split(before+strings.Join(each(template)(lines), separator)+after, "\n")
	}
}

func exported(separator rune, header string, cells ...string) wrapping {
	return func(lines []string) []string {
		var b strings.Builder
		w := csv.NewWriter(&b)
		w.Comma = separator
		for _, text := range lines {
			_ = w.Write(append(slices.Clone(cells), text))
		}
		w.Flush()
		return strings.Split(header+"\n"+strings.TrimSuffix(b.String(), "\n"), "\n")
	}
}

// inPieces cuts each line after its first space, and puts another stream's line between.
func inPieces(piece func(text, stream string, last bool) string) wrapping {
	return func(lines []string) (wrapped []string) {
		for _, text := range lines {
			cut := strings.IndexByte(text, ' ') + 1
			wrapped = append(wrapped, piece(text[:cut], "stdout", false), piece("", "stderr", true), piece(text[cut:], "stdout", true))
		}
		return wrapped
	}
}

func dockerLine(text, stream string, last bool) string {
	if last {
		text += "\n"
	}
	return `{"log":` + quoted(text) + `,"stream":"` + stream + `","time":"` + collected + `"}`
}

func criLine(text, stream string, last bool) string {
	return collected + " " + stream + map[bool]string{true: " F ", false: " P "}[last] + text
}

func both(inner, outer wrapping) wrapping {
	return func(lines []string) []string { return outer(inner(lines)) }
}

var wrappings = map[string]wrapping{
	"none":                 each("TEXT"),
	"Docker":               inPieces(dockerLine),
	"CRI":                  each("WHEN stdout F TEXT"),
	"CRI in pieces":        inPieces(criLine),
	"Compose":              each("web-1  | TEXT"),
	"Compose with colours": each("\x1b[36mshop_web_1  |\x1b[0m WHEN TEXT"),
	"Swarm":                each("shop_web.1.abc123@node-1    | TEXT"),
	"kubectl's prefix":     each("[pod/web-5d4f-x2x9z/nginx] TEXT"),
	"kubectl's times":      each("WHEN TEXT"),
	"kubectl's both":       each("[pod/web-5d4f-x2x9z/nginx] WHEN TEXT"),
	"stern":                each("web-5d4f-x2x9z nginx TEXT"),
	"syslog":               each("Mar  9 14:00:00 web1 nginx: TEXT"),
	"RFC 3164":             each("<190>Mar 9 14:00:00 nginx[12]: TEXT"),
	"rsyslog":              each("2025-03-09T14:00:00.123456+00:00 web1.example docker/a-very-long-name-of-a-container-0123456789[12]: TEXT"),
	"RFC 5424":             each(`<190>1 WHEN web1 nginx 12 - [origin ip="10.0.0.1"][a b="\]"] TEXT`),
	"RFC 5424, long":       each(`<190>1 WHEN web1 nginx 12 - [pod labels="` + strings.Repeat("x", 600) + `"] TEXT`),
	"RFC 5424, counted":    each("120 <190>1 WHEN - - - - - \ufeffTEXT"),
	"journalctl":           listed("-- Logs begin at Sun 2025-03-09 00:00:00 UTC. --\n", "Mar 09 14:00:00 web1 nginx[12]: TEXT", "\n", ""),
	"journalctl's ISO":     each("2025-03-09T14:00:00+0000 web1 nginx[12]: TEXT"),
	"journalctl's full":    each("Sun 2025-03-09 14:00:00 CET web1 nginx[12]: TEXT"),
	"journalctl's Unix":    each("1741528800.123456 web1 nginx[12]: TEXT"),
	"journalctl's uptime":  each("[  512.123456] web1 nginx[12]: TEXT"),
	"journalctl's export":  listed("", "__REALTIME_TIMESTAMP=1741528800123456\n_UID=33\nMESSAGE=TEXT\n", "\n", ""),
	"journalctl's JSON":    each(`{"__REALTIME_TIMESTAMP":"1741528800123456","_UID":"33","_HOSTNAME":"web1","SYSLOG_IDENTIFIER":"nginx","MESSAGE":JSON}`),
	"grep":                 each("access.log.1:TEXT"),
	"grep -n":              each("NUMBER:TEXT"),
	"grep -rn":             each("/var/log/web/2025-03-09.gz:NUMBER:TEXT"),
	"Ruby's logger":        each("I, [2025-03-09T14:00:00.123456 #12]  INFO -- : TEXT"),
	"pdsh":                 each("web1: TEXT"),
	"a time and a level":   each("2025-03-09 14:00:00,123 INFO TEXT"),
	"aws logs tail":        each("WHEN ecs/web/0a1b TEXT"),
	"Fluent Bit":           each(`{"date":1741528800.1,"log":JSON,"stream":"stdout","kubernetes":{"host":"node-1","labels":{"app":"web"}}}`),
	"Fluentd's file":       each("WHEN\tweb.access\t{\"message\":JSON}"),
	"Azure's CSV":          exported(',', "TimeGenerated [UTC],ContainerName,LogMessage", `3/19/2025, 2:00:00.123 PM`, "web"),
	"Logstash":             each(`{"@timestamp":"WHEN","path":"/var/log/web/access.log","host":"web1","message":JSON}`),
	"Elasticsearch":        listed(`{"took":3,"hits":{"total":6,"hits":[`, `{"_id":"NUMBER","_source":{"@timestamp":"WHEN","message":JSON}}`, ",", "]}}"),
	"CloudWatch":           listed("{\n    \"events\": [\n", `        {"timestamp": 1741528800123, "message": JSON}`, ",\n", "\n    ]\n}"),
	"Logs Insights":        listed(`{"results":[`, `[{"field":"@timestamp","value":"WHEN"},{"field":"@message","value":JSON}]`, ",", `],"status":"Complete"}`),
	"Cloud Logging":        listed("[\n", `  {"insertId": "NUMBER", "textPayload": JSON, "timestamp": "WHEN"}`, ",\n", "\n]"),
	"Loki":                 listed(`{"status":"success","data":{"result":[{"stream":{"app":"web"},"values":[`, `["1741528800123456000",JSON]`, ",", "]}]}}"),
	"logcli":               each(`{"labels":{"app":"web"},"line":JSON,"timestamp":"WHEN"}`),
	"Splunk's JSON":        each(`{"preview":false,"result":{"_raw":JSON,"_time":"WHEN","host":"web1","source":"/var/log/access.log"}}`),
	"Datadog's JSON":       listed(`{"data":[`, `{"type":"log","attributes":{"timestamp":"WHEN","service":"api","message":JSON}}`, ",", "]}"),
	"Splunk's CSV":         exported(',', "_time,host,source,_raw", collected, "web1", "/var/log/access.log"),
	"Insights' CSV":        exported(',', "@timestamp,@message", "2025-03-09 14:00:00.123"),
	"Datadog's CSV":        exported(',', "Date,Host,Service,Content", collected, "i-1", "api"),
	"a TSV export":         exported('\t', "timestamp\tmessage", collected),
	"grep of CRI":          both(inPieces(criLine), each("pods/web/0.log:TEXT")),
	"an export of Docker":  both(inPieces(dockerLine), exported(',', "@timestamp,@message", collected)),
	"Docker of syslog":     both(each("<190>Mar  9 14:00:00 nginx[12]: TEXT"), inPieces(dockerLine)),
}

func TestEveryFormatInEveryEnvelopeGivesOneResult(t *testing.T) {
	var want []visit
	for _, v := range sampleVisits {
		v.at = v.at.Local()
		want = append(want, v)
	}
	covered := map[string]bool{}
	for format, w := range writings {
		covered[w.name] = true
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			for envelope, wrap := range wrappings {
				for _, named := range slices.Compact(list("", w.name)) {
					opts := w.opts
					opts.Format = named
					requests, summary, err := readPiped(lines(wrap(w.lines())...), opts)
					var got []visit
					for _, r := range requests {
						got = append(got, visit{time.UnixMilli(r.Time), r.Address.String() + r.Person + r.Application, r.Method, r.Path, r.Status})
					}
					if err != nil || !slices.Equal(got, want) || summary.Skipped > 0 || summary.Warnings != nil {
						t.Errorf("in %s, with --format %q: got %v, %v, %v, %v", envelope, named, got, summary.Broken, summary.Warnings, err)
					}
				}
			}
		})
	}
	for _, name := range Formats() {
		if !covered[name] {
			t.Errorf("nothing here writes %s", name)
		}
	}
}

var (
	commonLine  = "192.0.2.1 - -" + afterClient
	twoServices = lines("Attaching to db-1, lb-1, web-1", "db-1  | ready", "lb-1  | "+haproxyLine, "web-1  | "+commonLine, "web-2  | "+commonLine, "app-1  | "+commonLine)
)

var envelopeCases = map[string]readCase{
	"other output": {text: lines("Mar  9 13:02:11 web1 sshd[1]: Accepted key", "Mar  9 13:02:11 web1 nginx: "+commonLine, "-- Boot 1 --",
		`Mar  9 13:02:11 web1 nginx: 2025/03/09 13:02:11 [error] 7#7: failed, request: "GET /x HTTP/1.1"`, "Mar  9 13:02:11 web1 app: GET /b took 1s", commonLine),
		want: list(plainWant), others: 3, broken: list("5: not in the form", "6: not in syslog"), layout: "as combined, inside syslog:"},
	"several services": {text: twoServices, want: list(plainWant, plainWant, plainWant), others: 2, broken: list("3: not in the form"), warn: "--service, of app (1), web (2)"},
	"--service":        {text: twoServices, opts: Options{Service: "web"}, want: list(plainWant, plainWant), others: 4},
	"another format's": {text: twoServices, opts: Options{Service: "lb"}, want: list("+584 GET /a 200 from=192.0.2.1"), others: 5},
	"no such service":  {text: twoServices, opts: Options{Service: "api"}, err: "The logs hold: app (1), web (2)"},
	"the record's service": {text: lines("web-1 | "+object(`"user":"a","service":"api"`), "web-1 | "+object(`"user":"b","service":"db"`)),
		opts: Options{Service: "api"}, want: list("+0 person=a"), others: 1},

	"the collector's time": {text: dockerLine(`{"user":"a","duration_ms":123}`, "stdout", true), want: list("+3469000 person=a"), layout: "inside Docker's json-file: time=envelope"},
	"the export's time":    {text: object(`"message":"user=a path=/a"`), want: list("+0 /a person=a"), layout: "as logfmt, inside the messages of jsonl: time=ts"},
	"the export's columns": {text: object(`"usr":{"id":"ann"},"ip":"10.0.0.9","env":"prod","message":` + quoted(commonLine)), opts: fields("tier=env"),
		want: list(plainWant + " person=ann tier=prod")},
	"the message's columns":        {text: object(`"message":` + quoted("192.0.2.1 - ann"+afterClient)), opts: fields("person=remote_user"), want: list(plainWant + " person=ann")},
	"--field message":              {text: lines("wann,zeile", at+`,"`+strings.ReplaceAll(commonLine, `"`, `""`)+`"`), opts: fields("message=zeile"), want: list(plainWant)},
	"the export's labels":          {text: lines(object(`"ip":"10.0.0.9","log":"starting"`), object(`"ip":"10.0.0.9","log":`+quoted(commonLine))), want: list(plainWant), others: 1},
	"a remark":                     {text: object(`"user":"ann","message":"user=bob status=200"`), want: list("+0 person=ann")},
	"already parsed":               {text: object(`"user":"ann","method":"PUT","path":"/b","message":` + quoted(commonLine)), want: list("+0 PUT /b person=ann")},
	"a column is missing":          {text: dockerLine(`{"who":"a","path":"/a"}`, "stdout", true), err: "The columns are: path, who"},
	"a last piece":                 {text: lines(criLine(commonLine, "stdout", true), criLine(commonLine, "stdout", false)), want: list(plainWant, plainWant)},
	"a first column like a prefix": {text: lines("user | time | ip", "ann | "+at+" | ::1"), want: list("+0 from=::1 person=ann")},
	"grep's context":               {text: lines("a.log-192.0.2.9 - -"+afterClient, "a.log:"+commonLine, "--"), want: list(plainWant), others: 1, broken: list("1: not in grep's file name")},
}

func TestEnvelopes(t *testing.T) { runReadCases(t, envelopeCases) }

func TestSyslogsTimeIsInTheLastYear(t *testing.T) {
	for _, ago := range []time.Duration{time.Hour, 300 * 24 * time.Hour} {
		want := time.Now().UTC().Add(-ago).Truncate(time.Second)
		got, summary, err := readPiped(want.Format(time.Stamp)+" web1 app: user=a path=/a", Options{})
		if err != nil || got[0].Time != want.UnixMilli() || len(summary.Notes) != 1 {
			t.Errorf("%v: got %+v, %v, %v", want, got, summary.Notes, err)
		}
	}
}

func TestPiecesOverManyChunks(t *testing.T) {
	const n = 10_000
	text := lines(inPieces(criLine)(strings.Split(strings.TrimSpace(numberedLines(n)), "\n"))...) +
		strings.Repeat(criLine(strings.Repeat("x", 16<<10), "stdout", false)+"\n", maxLine>>14) + criLine("x", "stdout", true)
	got, summary, err := readPiped(text, Options{})
	if err != nil || len(got) != n || summary.Skipped != 1 || summary.Broken[0].Reason != errLongLine.Error() {
		t.Errorf("got %d requests, %+v, %v", len(got), summary, err)
	}
}

// The start of the file, by which it is recognised, ends at a different place each time.
func TestExportsLargerThanAChunk(t *testing.T) {
	n := chunkSize / len(haproxyLine)
	for _, name := range list("Elasticsearch", "Loki", "CloudWatch", "Logs Insights", "Datadog's JSON") {
		for shift := 0; shift < 200; shift += 23 {
			all := slices.Repeat(list(haproxyLine), n)
			all[0] += strings.Repeat(" x", shift)
			if got, _, err := readPiped(lines(wrappings[name](all)...), Options{}); err != nil || len(got) != n {
				t.Errorf("%s, shifted by %d: got %d requests, %.100v", name, shift, len(got), err)
			}
		}
	}
}

func FuzzEnvelopes(f *testing.F) {
	formats := slices.Sorted(maps.Keys(writings))
	for i, name := range slices.Sorted(maps.Keys(wrappings)) {
		all := writings[formats[i%len(formats)]].lines()
		f.Add(lines(wrappings[name](all[:3])...), "")
	}
	for _, cases := range []map[string]readCase{envelopeCases, fieldCases, mergeCases, nameCases, numberCases} {
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			f.Add(cases[name].text, cases[name].opts.Service)
		}
	}
	zone := paris(f)
	f.Fuzz(func(t *testing.T, text, service string) { checkRead(t, text, Options{Service: service, Zone: zone}) })
}
