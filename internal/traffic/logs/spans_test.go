package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/weir/weir/internal/testenv"
)

// All the spans and logs built here are synthetic.

func datadogPage(events ...string) string {
	return `{"meta":{"page":{"after":"x"}},"data":[` + strings.Join(events, ",") + `]}`
}

func datadogSpan(service, kind, custom string) string {
	return fmt.Sprintf(`{"type":"spans","attributes":{"service":%q,"type":%q,"host":"i-1","start_timestamp":"2025-03-09T13:02:11.250Z",`+
		`"end_timestamp":"2025-03-09T13:02:19Z","tags":["service:other"],"custom":{%s}}}`, service, kind, custom)
}

func otlpLine(service string, spans ...string) string {
	return `{"resourceSpans":[{"resource":{"attributes":` + otlpAttributes("service.name="+service) + `},"scopeSpans":[{"spans":[` + strings.Join(spans, ",") + `]}]}]}`
}

func otlpSpan(kind int, pairs ...string) string {
	return fmt.Sprintf(`{"kind":%d,"startTimeUnixNano":"1741525331250999999","attributes":%s}`, kind, otlpAttributes(pairs...))
}

// otlpAttributes takes KEY=TEXT or KEY={VALUE}.
func otlpAttributes(pairs ...string) string {
	var all []string
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		if value[0] != '{' {
			value = fmt.Sprintf(`{"stringValue":%q}`, value)
		}
		all = append(all, fmt.Sprintf(`{"key":%q,"value":%s}`, key, value))
	}
	return "[" + strings.Join(all, ",") + "]"
}

const (
	datadogHTTP = `"http":{"method":"GET","route":"/:x","url":"http://h/a?q","url_details":{"path":"/a"},"status_code":"200"}`
	datadogUser = `"usr":{"id":"ann"},` + datadogHTTP
	annSpan     = "+250 GET /a 200 person=ann sampled=true"
	otlpRequest = "+250 GET /a 200 host=h from=192.0.2.1 person=ann sampled=true"
)

var (
	datadogAnn = datadogSpan("api", "web", `"span":{"kind":"server"},`+datadogUser)
	datadogTwo = datadogPage(datadogAnn, datadogSpan("edge", "web", datadogUser))
	otlpOld    = otlpSpan(2, "http.method=GET", "http.target=/a?q", `http.status_code={"intValue":"200"}`, "net.host.name=h",
		"net.sock.peer.addr=10.0.0.1", "http.client_ip=192.0.2.1", "enduser.id=ann")
	otlpTwo = lines(otlpLine("api", otlpOld), otlpLine("edge", otlpOld, otlpOld))
)

var spanCases = map[string]readCase{
	"Datadog spans": {text: lines(datadogPage(datadogAnn,
		datadogSpan("api", "web", `"span":{"kind":"server"}`), datadogSpan("api", "web", `"span":{"kind":"client"},`+datadogUser), datadogSpan("api", "http", datadogUser),
	), datadogPage(datadogAnn), `{"data":[]}`), format: "datadog", want: list(annSpan, annSpan), others: 3},
	"Datadog pretty":     {text: gjson.Get(datadogPage(datadogAnn), "@pretty").Raw, format: "datadog", want: list(annSpan)},
	"Datadog events":     {text: lines(datadogAnn), format: "datadog", want: list(annSpan)},
	"Datadog empty page": {text: datadogPage(), err: "no usable request when read as jsonl"},
	"Datadog failure":    {text: lines(datadogPage(datadogAnn), `{"errors":["slow down"]}`), want: list(annSpan), broken: list("2: an error from Datadog")},
	"Datadog logs": {text: datadogPage(
		`{"type":"log","attributes":{"timestamp":"`+at+`","status":"ok","attributes":{"timestamp":1,"http":{"method":"GET","url":"/a","status_code":200},"network":{"client":{"ip":"::1"}}}}}`,
		`{"type":"log","attributes":{"timestamp":"`+at+`","message":"warming up"}}`),
		format: "datadog", want: list("+0 GET /a 200 from=::1"), others: 1},
	"Datadog --field":   {text: datadogPage(datadogSpan("api", "web", `"org":{"id":7},`+datadogUser)), opts: fields("application=@org.id"), want: list("+250 GET /a 200 app=7 person=ann sampled=true")},
	"Datadog nobody":    {text: datadogPage(datadogSpan("api", "web", `"application_id":"server",`+datadogHTTP)), err: "--field person=NAME"},
	"Datadog hops":      {text: datadogTwo, err: "--service: api (1), edge (1)"},
	"Datadog --service": {text: datadogTwo, opts: Options{Service: "edge"}, want: list(annSpan), others: 1},

	"OTLP old names": {text: otlpLine("api", otlpOld), format: "otlp", want: list(otlpRequest)},
	"OTLP as Tempo exports it": {
		text: strings.NewReplacer("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans").Replace(otlpLine("api", otlpOld)), format: "otlp", want: list(otlpRequest),
	},
	"OTLP in snake case": {
		text: strings.NewReplacer("Spans", "_spans", "startTimeUnixNano", "start_time_unix_nano").Replace(otlpLine("api", otlpOld)), format: "otlp", want: list(otlpRequest),
	},
	"OTLP new names": {text: otlpLine("api", otlpSpan(2, "http.request.method=GET", "http.route=/:x", "url.path=/a", `http.response.status_code={"intValue":200}`,
		"server.address=h", "client.address=192.0.2.1", "network.peer.address=10.0.0.1", "enduser.id=ann")), format: "otlp", want: list(otlpRequest)},
	"OTLP from Envoy": {text: otlpLine("api", otlpSpan(2, "http.method=GET", "http.url=http://h/a?q", "http.status_code=200", "peer.address=192.0.2.1", "user.id=ann")), want: list(otlpRequest)},
	"OTLP rare method": {text: otlpLine("api", otlpSpan(2, "http.request.method=_OTHER", "http.request.method_original=PURGE",
		`http.request.header.x-forwarded-for={"arrayValue":{"values":[{"stringValue":"::2"},{"stringValue":"::1"}]}}`)), want: list("+250 PURGE from=::1 for=::2 sampled=true")},
	"OTLP respelled": {text: strings.NewReplacer(`"kind":2`, `"kind":"SPAN_KIND_SERVER"`, `"1741525331250999999"`, "1741525331250999999").Replace(otlpLine("api", otlpOld)), want: list(otlpRequest)},
	"OTLP pretty":    {text: gjson.Get(otlpLine("api", otlpOld), "@pretty").Raw, format: "otlp", want: list(otlpRequest)},
	"OTLP mixed": {text: lines(`{"resourceMetrics":[]}`, otlpLine("api", otlpSpan(3, "http.method=GET"), otlpSpan(2, "rpc.system=grpc"), otlpOld), otlpLine("db", otlpSpan(1))),
		want: list(otlpRequest), others: 4},
	"OTLP broken span": {text: otlpLine("api", strings.Replace(otlpOld, "1741525331250999999", "0", 1), otlpOld), want: list(otlpRequest), broken: list(`1: the time "0"`)},
	"OTLP nested": {text: otlpLine("api", `{"spanId":"a",`+otlpOld[1:], `{"spanId":"b","parentSpanId":"a",`+otlpOld[1:]),
		want: list(otlpRequest, otlpRequest), note: "count twice"},
	"OTLP no request":    {text: otlpLine("api", otlpSpan(3, "http.method=GET")), err: "a span of kind server"},
	"OTLP hops":          {text: otlpTwo, err: "--service: api (1), edge (2)"},
	"OTLP --service":     {text: otlpTwo, opts: Options{Service: "api"}, want: list(otlpRequest), others: 2},
	"OTLP wrong service": {text: otlpTwo, opts: Options{Service: "web"}, err: `"web" matches no request. The logs hold: api (1), edge (2)`},
}

func TestSpans(t *testing.T) { runReadCases(t, spanCases) }

func TestRealStructuredLogs(t *testing.T) {
	dir := filepath.Join(testenv.Root(t), "..", "shared", "logs")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("no sample logs")
	}
	for _, c := range []struct{ name, service, want string }{
		{"caddy-json.log", "", "caddy: 4 requests, 0 broken, 0 others"},
		{"datadog-logs-pages.jsonl", "", "datadog: 2 requests, 0 broken, 1 others"},
		{"datadog-spans-search.json", "", "no column holds an identity or an address"},
		{"otlp-spans.jsonl.gz", "", "--service: frontend (128), frontend-proxy (75)"},
		{"otlp-spans.jsonl.gz", "frontend-proxy", "otlp: 75 requests, 0 broken, 472 others"},
	} {
		_, s, err := readPaths(Options{Service: c.service}, filepath.Join(dir, c.name))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s: %d requests, %d broken, %d others", s.Files[0].Format, s.Requests, s.Skipped, s.Ignored)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
