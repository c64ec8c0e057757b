package logs

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// All the lines here are synthetic, and follow their formats' documentation.

const (
	afterClient = ` [09/Mar/2025:13:02:11 +0000] "GET /a HTTP/1.1" 200 5`
	plainWant   = "+0 GET /a 200 from=192.0.2.1"
	haproxyLine = `192.0.2.1:5500 [09/Mar/2025:13:02:11.584] fe be/s 0/0/0/7/7 200 74 - - ---- 1/1/0/1/0 0/0 "GET /a HTTP/1.1"`
	elbLine     = `2025-03-09T13:02:11.250000Z lb 192.0.2.1:2817 10.0.0.1:80 0.000073 0.001048 0.000057 200 200 0 29 "GET http://h:80/a?q HTTP/1.1" "curl/8" - -`
	herokuLine  = `at=info method=GET path=/a?q=1 host=h request_id=1 fwd="198.51.100.7, 192.0.2.1" dyno=web.1 connect=1ms service=250ms status=200 bytes=13`
)

func istioText(cluster, local, remote string) string {
	return `[2025-03-09T13:02:11.000Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 5 12 11 "-" "-" "id" "-" "10.0.0.2:80" ` +
		cluster + " " + local + " 10.0.0.9:80 " + remote + " - default"
}

func istioObject(cluster, remote, rest string) string {
	return `{"start_time":"` + at + `","upstream_cluster":"` + cluster + `","downstream_remote_address":"` + remote + `","response_flags":"-","duration":14,` + rest + `}`
}

var serverCases = map[string]readCase{
	"HAProxy": {text: "Mar 9 13:02:11 lb haproxy[1]: " + haproxyLine, format: "haproxy", extras: true, want: list("+584 GET /a 200 from=192.0.2.1 took=7ms"),
		layout: "as haproxy, inside syslog: time=request_date address=client_ip method=http_request path=http_request status=status_code duration=Ta; no person, application, user_agent"},
	"HAProxy in a zone": {text: haproxyLine, opts: Options{Zone: time.FixedZone("", 60)}, want: list("-59416 GET /a 200 from=192.0.2.1")},
	"HAProxy's captures": {extras: true, want: list(`+0 GET /a"b 200 host=api.example from=2001:db8::1 for=198.51.100.7 agent=curl/8 ?q`),
		text: `2001:db8::1:5500 [09/Mar/2025:13:02:11.000] fe~ be/s 0/0/0/7/+7 200 +74 - - ---- 1/1/0/1/+1 0/0 {api.example|198.51.100.7|curl/8} {text/html} "GET /a#22b?q HTTP/1.1" 0/0/0/0/0 h/TLSv1.3/X`},
	"HAProxy's other lines": {format: "haproxy", others: 2, want: list("+0 400 from=192.0.2.1", "+0 GET /long from=192.0.2.1"), text: lines(
		`192.0.2.1:1 [09/Mar/2025:13:02:11.000] fe be/s 0/0/5007 212 -- 0/0/0/0/3 0/0`,
		`192.0.2.1:1 [09/Mar/2025:13:02:11.000] fe/1: SSL handshake failure`,
		`192.0.2.1:1 [09/Mar/2025:13:02:11.000] fe fe/<NOSRV> -1/-1/-1/-1/0 400 0 - - CR-- 1/1/0/0/0 0/0 "<BADREQ>"`,
		`192.0.2.1:1 [09/Mar/2025:13:02:11.000] fe be/s 0/0/0/-1/9 -1 0 - - CD-- 1/1/0/0/0 0/0 "GET /long`)},

	"classic ELB": {format: "elb", extras: true, others: 1, want: list("+250 GET /a 200 host=h from=192.0.2.1 took=1.178ms agent=curl/8 ?q", "+0 GET / 504 host=h from=192.0.2.1"),
		text: lines(elbLine, at+` lb 192.0.2.1:1 10.0.0.1:80 0.001 0.002 0.003 - - 82 305 "- - - " "-" - -`, at+` lb 192.0.2.1:1 - -1 -1 -1 504 0 0 0 "GET http://h:80/ HTTP/1.1"`)},
	"ALB": {text: albStart, format: "alb", extras: true, want: list("+750 GET /a 200 host=api.example from=2001:db8::1 took=250ms agent=curl 8 ?q")},

	"logfmt":           {text: `time=` + at + ` method=GET path=/a ip=192.0.2.1`, format: "logfmt", want: list("+0 GET /a from=192.0.2.1")},
	"logfmt, quoted":   {text: `ts="2025-03-09 13:02:11" level=info msg="a \"b\"" user="ann b" path="/a b" status=200 took=1.5s ua=""`, extras: true, want: list("+0 /a b 200 person=ann b took=1.5s")},
	"logfmt, a list":   {text: `time=` + at + ` xff=198.51.100.7, 192.0.2.1 status=200`, want: list("+0 200 from=192.0.2.1 for=198.51.100.7")},
	"logfmt, tabs":     {text: "time=" + at + "\tuser=ann\tpath=/a", want: list("+0 /a person=ann")},
	"logfmt, a level":  {text: `2025-03-09 13:02:11 INFO [web] method=GET path=/a user_id=7`, want: list("+0 GET /a person=7")},
	"logfmt, others":   {text: lines(`time=`+at+` msg=starting`, `time=`+at+` user=a`, `panic: "x"`), want: list("+0 person=a"), others: 1, broken: list("3: not in the form key=value")},
	"logfmt, --field":  {text: `zeit=` + at + ` wer=ann`, opts: fields("time=zeit", "person=wer"), want: list("+0 person=ann")},
	"logfmt, no time":  {text: `zeit=1 user=ann path=/a`, err: "--field time=NAME. The columns are: path, user, zeit"},
	"logfmt in a cell": {text: lines("time\tuser\tnote", at+"\tann\tstatus=200 user=bob"), format: "tsv", want: list("+0 person=ann")},
	"Heroku": {extras: true, others: 1, want: list("+0 GET /a 200 host=h from=192.0.2.1 for=198.51.100.7 took=250ms ?q=1"), layout: "time=envelope address=fwd",
		text: lines("2025-03-09T13:02:11.250000+00:00 heroku[router]: "+herokuLine, "2025-03-09T13:02:11.250000+00:00 app[web.1]: Rendering a page")},
	"Heroku's drain": {text: "120 <158>1 2025-03-09T13:02:11.250000+00:00 host heroku router - " + herokuLine, want: list("+0 GET /a 200 host=h from=192.0.2.1 for=198.51.100.7")},

	"quoted W3C": {format: "w3c", extras: true, want: list(`-250 GET /a 200 from=192.0.2.1 took=250ms agent=a+b "c" ?q=%20`),
		text: lines("#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query cs(User-Agent) sc-status time-taken", `2025-03-09 13:02:11 192.0.2.1 GET "/a" q=%20 "a+b ""c""" 200 0.250`)},
	"W3C with #Date": {opts: Options{Zone: time.FixedZone("", 60)}, extras: true, want: list("-5 /a from=192.0.2.1 took=5ms agent=a b"),
		text: lines("#Date: 2025-03-09 00:00:00", "#Fields: time c-ip cs-uri cs(User-Agent) time-taken", "13:02:11 192.0.2.1 /a a+b 5")},
	"Caddy's console": {format: "caddy", extras: true, others: 1, want: list("+0 GET /a 200 from=192.0.2.1 took=250ms agent=curl/8"), text: lines(
		"2025/03/09 13:02:10.000\tINFO\ttls\tcleaning storage\t"+`{"storage": "x"}`,
		"2025/03/09 13:02:11.250\t\x1b[31mERROR\x1b[0m\thttp.log.error\tdial failed\t"+`{"request": {"remote_ip": "192.0.2.1", "method": "GET", "uri": "/a"}}`,
		"2025/03/09 13:02:11.250\t\x1b[34mINFO\x1b[0m\thttp.log.access.log0\thandled request\t"+
			`{"request": {"remote_ip": "192.0.2.1", "method": "GET", "uri": "/a", "headers": {"User-Agent": ["curl/8"]}}, "duration": 0.25, "status": 200, "resp_headers": {}}`)},

	"Kong": {extras: true, want: list("+250 GET /a 200 host=h from=192.0.2.1 person=ann took=12ms agent=curl/8 ?q", "+0 GET /a from=192.0.2.1 person=c-2 took=1ms"), text: lines(
		`{"started_at":1741525331250,"client_ip":"192.0.2.1","consumer":{"id":"c-1","username":"ann"},"latencies":{"request":12,"kong":1},"route":{"paths":["/"]},"service":{"path":"/x","host":"up"},`+
			`"request":{"method":"GET","uri":"/a?q","headers":{"host":"h","user-agent":"curl/8","apikey":"secret"}},"response":{"status":200}}`,
		`{"started_at":1741525331000,"client_ip":"192.0.2.1","consumer":{"id":"c-2"},"latencies":{"request":1},"request":{"method":"GET","uri":"/a"}}`)},
	"API Gateway": {extras: true, want: list("+0 GET /a 200 from=192.0.2.1 took=12ms"), layout: "time=requestTime",
		text: `{"requestId":"1","ip":"192.0.2.1","caller":"-","user":"-","requestTime":"09/Mar/2025:13:02:11 +0000","httpMethod":"GET","resourcePath":"/a","status":"200","responseLatency":"12"}`},
	"API Gateway's route": {text: `{"ip":"192.0.2.1","requestTime":"1741525331000","routeKey":"GET /a","status":"200"}`, want: list(plainWant)},
	"Splunk":              {text: lines("_time,clientip,method,uri_path,uri_query,status,host,sourcetype", "2025-03-09T13:02:11.000+0000,192.0.2.1,GET,/a,q,200,web1,x"), extras: true, want: list(plainWant + " ?q")},
	"Envoy's path":        {text: object(`"x-envoy-origin-path":"/a","method":"GET","response_code":200,"x-forwarded-for":"192.0.2.1"`), want: list(plainWant)},
	"a log file's path": {text: lines(object(`"path":"/var/log/nginx/access.log","request":"GET /a HTTP/1.1","clientip":"192.0.2.1","status":200`)),
		want: list(plainWant), note: "The column path was passed over, since it holds the name of a log file"},
	"a Windows log file's": {text: lines("time,ip,path,uri", at+`,::1,C:\logs\u_ex1.log,/a`), want: list("+0 /a from=::1"), note: "--field path=path"},
	"a request for a log":  {text: lines("time,ip,path", at+",::1,/error.log", at+",::1,/a"), want: list("+0 /error.log from=::1", "+0 /a from=::1")},
	"a method of Java's":   {text: object(`"method":"doFilter","http_method":"","verb":"GET","user":"a"`), want: list("+0 GET person=a"), note: "no HTTP method"},

	"Istio's sidecar": {format: "envoy", extras: true, others: 2, note: "outbound", want: list(plainWant + " took=12ms"), text: lines(
		istioText("outbound|80||db", "-", "10.0.0.5:1"), istioText("inbound|80||", "127.0.0.6:1", "192.0.2.1:1"), istioText("PassthroughCluster", "-", "10.0.0.5:1"))},
	"Envoy's details": {format: "envoy", want: list(plainWant), text: `[` + at + `] "GET /a HTTP/1.1" 200 - via_upstream 0 5 12 11 "192.0.2.1" "-" "id" "-" "10.0.0.2:80"`},
	"Istio's earlier layouts": {want: list(plainWant, plainWant), text: lines(strings.Replace(istioText("inbound|80||", "-", "192.0.2.1:1"), `via_upstream - "-"`, `"-" "-"`, 1),
		strings.Replace(istioText("inbound|80||", "-", "192.0.2.1:1"), `via_upstream - "-"`, `"-"`, 1))},
	"ALB, with no HTTP": {text: strings.Replace(albStart, "GET https://api.example:443/a?q HTTP/2.0", "- http://h:80- -", 1), want: list("+750 200 from=2001:db8::1")},
	"Istio's gateway": {others: 1, note: "outbound", want: list(plainWant), text: lines(
		istioText("outbound|80||api", "10.0.0.9:7", "192.0.2.1:1"), istioText("outbound|80||db", "10.0.0.5:7", "10.0.0.5:1"))},
	"Istio's JSON": {extras: true, others: 2, note: "outbound", want: list(plainWant + " took=14ms"), text: lines(
		istioObject("inbound|80||", "192.0.2.1:1", `"method":"GET","path":"/a","response_code":200,"x_forwarded_for":null`),
		istioObject("inbound|5432||", "192.0.2.1:1", `"method":null,"path":null`), istioObject("outbound|80||db", "10.0.0.5:1", `"method":"GET","path":"/b"`))},

	"Traefik's duration":       {text: "192.0.2.1 - -" + afterClient + ` "-" "curl/8" 7 "web@docker" "http://10.0.0.2:80" 12ms`, extras: true, want: list(plainWant + " took=12ms agent=curl/8")},
	"ingress-nginx's duration": {text: "192.0.2.1 - -" + afterClient + ` "-" "-" 77 0.250 [api-80] [] 10.0.0.2:80 5 0.249 200 id`, extras: true, want: list(plainWant + " took=250ms")},
	"a duration of 0":          {text: "192.0.2.1 - -" + afterClient + ` "-" "-" "-" uct=0.100 rt=0.000`, extras: true, want: list(plainWant + " took=0s")},
	"a number that is none":    {text: "192.0.2.1 - -" + afterClient + ` "-" "-" 1741525331.250 2.51 1200`, extras: true, want: list(plainWant)},
}

func TestServersFormats(t *testing.T) { runReadCases(t, serverCases) }

// clients writes a line of the common format after each beginning.
func clients(each ...string) string { return strings.Join(each, afterClient+"\n") + afterClient }

var clientCases = map[string]readCase{
	"a name with no dot": {text: clients("build01 - -", "BUILD_2:4000 - -"), want: list("+0 GET /a 200 person=build01", "+0 GET /a 200 person=BUILD_2")},
	"no name":            {text: clients("unknown - -", "unix: - -", "- - -"), want: list("+0 GET /a 200", "+0 GET /a 200", "+0 GET /a 200")},
	"no ident":           {text: clients("192.0.2.1 -"), want: list(plainWant)},
	"a proxy's name":     {text: "lb1 - -" + afterClient + ` "-" "-" "192.0.2.1"`, want: list("+0 GET /a 200 for=192.0.2.1")},
	"IPv6":               {text: clients("2001:db8::1 - -", "2600:db8::2 - -"), want: list("+0 GET /a 200 from=2001:db8::1", "+0 GET /a 200 from=2600:db8::2")},
	"virtual hosts": {text: clients("api.example:443 192.0.2.1 - -", "10.0.0.5:80 198.51.100.7, 192.0.2.1 - -", "_ 192.0.2.1 - -"),
		want: list("+0 GET /a 200 host=api.example:443 from=192.0.2.1", "+0 GET /a 200 host=10.0.0.5:80 from=192.0.2.1 for=198.51.100.7", "+0 GET /a 200 host=_ from=192.0.2.1")},
	"the server's address": {text: clients("10.0.0.5 192.0.2.1 - -", "10.0.0.5 192.0.2.2 - -"),
		want: list("+0 GET /a 200 host=10.0.0.5 from=192.0.2.1", "+0 GET /a 200 host=10.0.0.5 from=192.0.2.2")},
	"one odd line": {text: strings.Repeat(clients("192.0.2.1 - -")+"\n", 30) + clients("192.0.2.7, 192.0.2.8 192.0.2.9 - -"),
		want: append(slices.Repeat(list(plainWant), 30), "+0 GET /a 200 host=192.0.2.7, 192.0.2.8 from=192.0.2.9")},
	"a status of NaN": {text: strings.Replace(clients("192.0.2.1 - -"), "200", "NaN", 1), want: list("+0 GET /a from=192.0.2.1")},
	"another time":    {text: `192.0.2.1 - - [09/Mar/2025 13:02:11] "GET /a HTTP/1.1" 200 -`, want: list(plainWant)},
}

func TestCombinedClients(t *testing.T) { runReadCases(t, clientCases) }

func TestTwoAddressesGiveTheLogFormatThatReadsThem(t *testing.T) {
	for _, beginnings := range [][]string{
		{"10.0.0.1 192.0.2.1, 10.0.0.2 - -", "10.0.0.1 192.0.2.2 - -"},
		{"192.0.2.1, 10.0.0.2 10.0.0.1 - -", "192.0.2.2 10.0.0.1 - -"},
		{"192.0.2.1 10.0.0.1 - -", "192.0.2.2 10.0.0.1 - -"},
		{"10.0.0.1 192.0.2.1 -", "10.0.0.1 192.0.2.2 -"},
		{`10.0.0.1 "192.0.2.1" - -`, `10.0.0.1 "192.0.2.2" - -`},
		{"10.0.0.1 (192.0.2.1, 10.0.0.2) - -", "10.0.0.1 (192.0.2.2) - -"},
		{"10.0.0.1 - 192.0.2.1 - -", "10.0.0.1 - 192.0.2.2 - -"},
	} {
		for _, text := range []string{clients(beginnings...), "Mar  9 13:02:11 web1 httpd: " + strings.ReplaceAll(clients(beginnings...), "\n", "\nMar  9 13:02:11 web1 httpd: ")} {
			_, _, err := readPiped(text, Options{})
			if err == nil {
				t.Fatalf("%q was read", text)
			}
			_, layout, _ := strings.Cut(err.Error(), "--log-format '")
			got, summary, err := readPiped(text, Options{LogFormat: strings.TrimSuffix(layout, "'")})
			if err != nil || len(got) != 2 || summary.Skipped != 0 {
				t.Fatalf("%q as %s: got %+v, %v", text, layout, summary, err)
			}
			for i, r := range got {
				if client := []string{"192.0.2.1", "192.0.2.2"}[i]; r.Address.String() != "10.0.0.1" || !strings.HasPrefix(r.ForwardedFor, client) {
					t.Errorf("%q as %s: got %s", text, layout, describe(r))
				}
			}
		}
	}
}

func described(layout string, pairs ...string) Options {
	opts := fields(pairs...)
	opts.LogFormat = layout
	return opts
}

var logFormatCases = map[string]readCase{
	"date and time": {text: "3/19/2025 1:02:11 PM 192.0.2.1", opts: described("$date $time $remote_addr"), want: list("+864000000 from=192.0.2.1")},
	"--field time":  {text: "192.0.2.1 2025-03-09 13:02:11 200", opts: described("$remote_addr $at $status", "time=at"), want: list("+0 200 from=192.0.2.1")},
	"lengths differ": {text: lines("3/19/2025 11:02:11 ::1", "3/19/2025 11:02:11 PM ::1"), opts: described("$time $remote_addr"),
		want: list("+856800000 from=::1", "+900000000 from=::1")},
	"a zone that is not known": {text: "2025-03-09 14:02:11 CET ::1", opts: described("$time $remote_addr"), err: "--timezone"},
	"day or month":             {text: "03/09/2025 13:02:11 ::1", opts: described("$time_local $remote_addr"), err: "--date-order"},
	"HAProxy's": {text: haproxyLine, extras: true, want: list("+584 GET /a 200 from=192.0.2.1"),
		opts: described(`$remote_addr [$time_local] $fe $be $timers $status $b $c $d $e $f $g "$request"`)},
	"every extra": {text: at + ` ::1 /a q=1 "curl/8" 250 acme NaN`, extras: true, want: list("-250 /a from=::1 took=250ms agent=curl/8 ?q=1 [{value.Org acme false}]"),
		opts: described(`$time_iso8601 $remote_addr $uri $args "$http_user_agent" $d $http_x_org $status`, "duration_ms=d", "value.Org=$http_x_org")},
	"no caller": {text: at + " ann", opts: described("$time $who"), err: "--field person=NAME (or application=, or address=). The columns are: time, who"},
	"its own prefix": {text: "Mar  9 13:02:11 web1 nginx: 192.0.2.1 " + at, opts: described("$month  $day $clock $host $tag: $remote_addr $time_iso8601"),
		want: list("+0 host=web1 from=192.0.2.1")},
}

func TestLogFormat(t *testing.T) { runReadCases(t, logFormatCases) }

func TestLogFormatTakesEveryTimeThatAColumnMayHold(t *testing.T) {
	for want, spellings := range map[string][]string{"+0": wholeSecondSpellings, "+250": fractionSpellings} {
		for _, spelling := range spellings {
			for _, layout := range []string{"$time $request_method $remote_addr", "$request_method $remote_addr $msec", `$remote_addr "$time_local" $request_method`, "$time_iso8601|$remote_addr|$request_method"} {
				text := strings.NewReplacer("$time_local", spelling, "$time_iso8601", spelling, "$time", spelling, "$msec", spelling, "$request_method", "GET", "$remote_addr", "::1").Replace(layout)
				if got, _, err := readPiped(text, Options{LogFormat: layout}); err != nil || describe(got[0]) != want+" GET from=::1" {
					t.Errorf("%q as %s: got %+v, %v", text, layout, got, err)
				}
			}
		}
	}
}
