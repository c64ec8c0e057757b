package logs

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// All the lines here are synthetic.
const (
	plainLine = `192.0.2.1 - - [09/Mar/2025:14:02:11 +0100] "GET /a?q=1 HTTP/1.1" 200 5 "-" "curl/8"` + "\n"
	envoyLine = `[2025-03-09T13:02:11.250Z] "GET /a?q HTTP/2" 200 - 0 5 12 11 "198.51.100.7,192.0.2.1" "a "b"c" "id" "api.example" "10.0.0.2:80"`
	istioLine = `[2025-03-09T13:02:11.250Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 5 12 11 "198.51.100.7" "curl" "id" "api.example" "10.0.0.2:80" inbound|80|| 127.0.0.6:1 10.0.0.2:80 192.0.2.1:5555 - default`
	albStart  = `h2 2025-03-09T13:02:12.000000Z app/x/1 2001:db8::1:4000 10.0.0.2:80 0.001 0.249 -1 200 200 1 5 "GET https://api.example:443/a?q HTTP/2.0" "curl 8" - -`
	iisHeader = "#Software: IIS\n#Fields: date time cs-method cs-uri-stem cs-username c-ip sc-status time-taken\n"
)

var lineTime = time.Date(2025, 3, 9, 13, 2, 11, 0, time.UTC).UnixMilli()

func readPaths(opts Options, paths ...string) (all []Request, summary Summary, err error) {
	summary, err = Read(context.Background(), paths, opts, func(batch []Request) error {
		all = append(all, batch...)
		return nil
	})
	return all, summary, err
}

func readPiped(text string, opts Options) ([]Request, Summary, error) {
	opts.Stdin = strings.NewReader(text)
	return readPaths(opts, "-")
}

// withoutExtras clears what TestServersFormats checks.
func withoutExtras(r Request) Request {
	r.Duration, r.HasDuration, r.UserAgent, r.Query = 0, false, "", ""
	return r
}

func TestTextFormats(t *testing.T) {
	const stamp = "[09/Mar/2025:14:02:11 +0100]"
	person := func(column string) map[string]string { return map[string]string{"person": column} }
	fraction := func(r *Request, ms int64) { r.Time, r.WholeSecond = r.Time+ms, false }
	proxied := func(r *Request) { fraction(r, 250); r.Host, r.ForwardedFor = "api.example", "198.51.100.7" }
	balanced := func(r *Request, ms int64) {
		fraction(r, ms)
		r.Host, r.Address = "api.example", netip.MustParseAddr("2001:db8::1")
	}
	for name, c := range map[string]struct {
		text   string
		opts   Options
		differ func(*Request)
	}{
		"combined":        {text: plainLine},
		"common":          {text: `192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.0" 200 -`, opts: Options{Format: "Common"}},
		"BOM and CRLF":    {text: "\ufeff" + strings.ReplaceAll(plainLine, "\n", "\r\n\r\n")},
		"zero bytes":      {text: "\x00\x00" + plainLine},
		"no protocol":     {text: `::ffff:192.0.2.1 - - ` + stamp + ` "GET /a" 200 5`},
		"no last quote":   {text: plainLine[:len(plainLine)-2]},
		"Traefik":         {text: `192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5 "-" "-" 7 "web@docker" "http://10.0.0.2:80" 12ms`},
		"unverified user": {text: `192.0.2.1 - al ` + stamp + ` "GET /a HTTP/1.1" 200 5`},
		"user":            {`192.0.2.1 - a [b] \x22c ` + stamp + ` "GET /a HTTP/1.1" 200 5`, Options{Fields: person("$remote_user")}, func(r *Request) { r.Person = `a [b] "c` }},
		"forwarded":       {text: strings.TrimSpace(plainLine) + ` "198.51.100.7, ::1" 0.1`, differ: func(r *Request) { r.ForwardedFor = "198.51.100.7, ::1" }},
		"hops first":      {text: "198.51.100.7, " + plainLine, differ: func(r *Request) { r.ForwardedFor = "198.51.100.7" }},
		"virtual host":    {text: "api.example:443 " + plainLine, differ: func(r *Request) { r.Host = "api.example:443" }},
		"DNS name":        {text: "pc.example" + plainLine[9:], differ: func(r *Request) { r.Address, r.Person = netip.Addr{}, "pc.example" }},
		"masked":          {text: "192.0.2.x" + plainLine[9:], differ: func(r *Request) { r.Address, r.Person = netip.Addr{}, "192.0.2.x" }},
		"escapes":         {text: `192.0.2.1 - - ` + stamp + ` "GET /\"a\x22%20 b\\" 200 5`, differ: func(r *Request) { r.Path = `/"a"%20 b\` }},
		"not HTTP":        {text: `192.0.2.1 - - ` + stamp + ` "\x16\x03" 200 5`, differ: func(r *Request) { r.Method, r.Path = "", "" }},

		"Envoy":     {text: `[2025-03-09T13:02:11.250Z] "- - -" 0 - 0 5 12 - "-" "-" "-" "-" "10.0.0.2:80"` + "\n" + envoyLine, differ: proxied},
		"Istio":     {text: istioLine, differ: proxied},
		"ALB":       {text: albStart + ` arn "Root=1" "-" "-" 0 2025-03-09T13:02:11.700000Z "forward"`, differ: func(r *Request) { balanced(r, 700) }},
		"older ALB": {text: albStart, differ: func(r *Request) { balanced(r, 750) }},
		"IIS":       {text: "#Fields: time c-ip\n" + iisHeader + "2025-03-09 13:02:13 GET /a al+b 192.0.2.1 200 2000"},
		"IIS user":  {iisHeader + "2025-03-09 13:02:11 GET /a al+b 192.0.2.1 200 0", Options{Fields: person("CS-Username")}, func(r *Request) { r.Person = "al b" }},
		"CloudFront": {text: "#Fields: date time c-ip cs-method cs(Host) cs-uri-stem sc-status x-host-header time-taken x-forwarded-for\n" +
			"2025-03-09\t13:02:11\t192.0.2.1\tGET\td.example\t/a%2520b\t200\tapi.example\t0.250\t::1,\\x20::2",
			differ: func(r *Request) { r.Time -= 250; r.Host, r.Path, r.ForwardedFor = "api.example", "/a%20b", "::1, ::2" }},

		"bare log_format": {`"GET /a HTTP/1.1" "192.0.2.1" "09/Mar/2025:14:02:11 +0100" "200"`, Options{LogFormat: `"$request" "$remote_addr" "$time_local" "$status"`}, nil},
		"pasted log_format": {`192.0.2.1 ` + stamp + ` "GET /a HTTP/1.1" 200 "a\x22l" 0.1, 0.2 : 0.3 1.250 more`,
			Options{Fields: person("http_x_user"), LogFormat: "log_format main '$remote_addr [$time_local] ' # who\n\t'\"$request\" $status \"${http_x_user}\" '\n \"$upstream_response_time $request_time\";"},
			func(r *Request) { r.Time -= 1250; r.Person = `a"l` }},
		"unquoted values": {"09/Mar/2025:14:02:11 +0100 GET /a HTTP/1.1 198.51.100.7, 192.0.2.1 200", Options{LogFormat: "$time_local $request $http_x_forwarded_for $status"},
			func(r *Request) { r.ForwardedFor = "198.51.100.7" }},
		"tabs and joins": {"1741525331.250\t192.0.2.1\tGET\thttps://api.example/a?q\t200", Options{LogFormat: `$msec\t$remote_addr\t$request_method\t$scheme://$host$uri$is_args$args\t$status`},
			func(r *Request) { fraction(r, 250); r.Host = "api.example" }},
		"colons": {"2025-03-09T14:02:11+01:00:200:GET /a HTTP/1.1:192.0.2.1", Options{LogFormat: "'$time_iso8601:$status:$request:$remote_addr'"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			want := Request{Time: lineTime, WholeSecond: true, Method: "GET", Path: "/a", Status: 200, Address: netip.MustParseAddr("192.0.2.1")}
			if c.differ != nil {
				c.differ(&want)
			}
			got, summary, err := readPiped(c.text, c.opts)
			if err != nil || len(got) != 1 || !reflect.DeepEqual(withoutExtras(got[0]), want) || summary.Skipped != 0 {
				t.Fatalf("got %+v, %v, %v\nwant %+v", got, summary.Broken, err, want)
			}
			if noted := len(summary.Notes) > 0; noted != (name == "unverified user") {
				t.Errorf("notes: %q", summary.Notes)
			}
		})
	}
}

func TestCombinedParserAllocatesNothing(t *testing.T) {
	opts, err := newSettings(Options{})
	if err != nil {
		t.Fatal(err)
	}
	lines := []line{{text: strings.TrimSpace(plainLine)}, {text: "192.0.2.2 - -" + afterClient}}
	out := &output{}
	p, _ := detect(newSource(opts, lines)).newParser(out)
	if n := testing.AllocsPerRun(100, func() {
		out.reset()
		for _, l := range lines {
			if err := p.parse(l); err != nil {
				t.Fatal(err)
			}
		}
	}); n != 0 {
		t.Errorf("%v allocations in two lines", n)
	}
}

func FuzzTextFormats(f *testing.F) {
	const layout = `'$remote_addr - $remote_user [$time_local] "$request" $status $host$uri $time_iso8601';`
	formats := list("", "combined", "envoy", "alb", "elb", "haproxy", "w3c", "logfmt", "ltsv")
	for _, cases := range []map[string]readCase{serverCases, clientCases, logFormatCases} {
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			c := cases[name]
			f.Add(c.text, uint8(slices.Index(formats, c.format)), c.opts.LogFormat)
		}
	}
	f.Add(plainLine, uint8(0), layout)
	f.Fuzz(func(t *testing.T, text string, format uint8, layout string) {
		checkRead(t, text, Options{Format: formats[int(format)%len(formats)]})
		if layout != "" {
			checkRead(t, text, Options{LogFormat: layout})
		}
	})
}

// FuzzShortCut holds the short cut to the result of the long way, which any --field forces.
func FuzzShortCut(f *testing.F) {
	for _, name := range slices.Sorted(maps.Keys(clientCases)) {
		f.Add(clientCases[name].text)
	}
	for _, added := range list("", ` "::1, ::2" 0.250`, ` "-" 7 12ms`) {
		f.Add(strings.TrimSpace(plainLine) + added)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.Repeat(text+"\n", 2)
		short, shortSummary, shortErr := readPiped(text, Options{Format: "combined"})
		long, longSummary, longErr := readPiped(text, Options{Format: "combined", Fields: map[string]string{"tier": NoColumn}})
		if (shortErr == nil) != (longErr == nil) || !reflect.DeepEqual(short, long) || !reflect.DeepEqual(shortSummary, longSummary) {
			t.Errorf("the short cut gives %+v, %+v, %v\nthe long way gives %+v, %+v, %v", short, shortSummary, shortErr, long, longSummary, longErr)
		}
	})
}
