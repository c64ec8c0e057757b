package logs

import (
	"fmt"
	"strings"
	"testing"
)

var fieldCases = map[string]readCase{
	"thousands": {text: lines("time;user;cost", at+";a;1,200", at+";a;1 200", at+";a;1'200", at+";a;1.200.000", at+";a;1,200.00", at+";a;1.200,00"), note: "read as 1200",
		want: list("+0 person=a cost=1200", "+0 person=a cost=1200", "+0 person=a cost=1200", "+0 person=a cost=1200000", "+0 person=a cost=1200", "+0 person=a cost=1200")},
	"thousands or a fraction": {text: lines("time,user,cost", at+",a,1.200"), want: list("+0 person=a"), note: "If 1.200 means 1200"},
	"unseen characters": {text: lines("time,user", at+",a\u00a0", at+",\u200ba", at+",a\xa0", at+",a\u202f\ufeff", at+",à"),
		want: list("+0 person=a", "+0 person=a", "+0 person=a", "+0 person=a", "+0 person=à")},
	"unseen in a text format": {text: `::1 - a\xC2\xA0` + afterClient, opts: fields("person=remote_user"), want: list("+0 GET /a 200 from=::1 person=a")},
	"NaN":                     {text: lines(object(`"user":"NaN!","status":NaN,"x":[-Infinity]`), object(`"user":"a","status":"nan"`)), want: list("+0 person=NaN!", "+0 person=a")},
	"NaN before other keys":   {text: object(`"user":NaN,"ip":"::1","status":NaN,"cost":5,"duration_ms":Infinity,"path":"/a"`), want: list("+0 /a from=::1 cost=5"), note: "no duration"},

	"off":           {text: object(`"app":"web","ip":"::1","path":"/a"`), opts: fields("application=-"), want: list("+0 /a from=::1"), layout: "no person, application,"},
	"off in a line": {text: plainLine, opts: fields("method=-", "query=-", "User-Agent=-"), extras: true, want: list("+0 /a 200 from=192.0.2.1")},
	"address off":   {text: object(`"ip":"10.0.0.1","xff":"192.0.2.1"`), opts: fields("address=-"), want: list("+0 from=192.0.2.1"), layout: "address=xff"},
	"time off":      {text: object(`"ip":"::1"`), opts: fields("time=-"), err: "no column holds the time"},
	"two columns": {text: lines("Date,Time,email,User ID", "2025-03-09,13:02:11,e,", "2025-03-09,13:02:11,e,7"), want: list("+0 person=e", "+0 person=7"),
		layout: "time=Time person='User ID'|email date=Date; no application"},

	"units": {extras: true, text: lines(object(`"ip":"::1","duration_ms":1200`), object(`"ip":"::1","latency":"1.2 s"`), object(`"ip":"::1","elapsedMicros":1200000`),
		object(`"ip":"::1","event":{"duration":1.2e9}`), object(`"ip":"::1","end_time":"2025-03-09T13:02:12.2Z"`), object(`"ip":"::1","response_time_ms":"1,200"`)),
		want: strings.Split(strings.Repeat(",+0 from=::1 took=1.2s", 6)[1:], ","), note: "read as 1200"},
	"no unit":        {text: object(`"ip":"::1","duration":12`), extras: true, want: list("+0 from=::1"), note: "--field duration_ms=duration"},
	"a given unit":   {text: object(`"ip":"::1","duration":12`), opts: fields("duration_us=duration"), extras: true, want: list("+0 from=::1 took=12µs")},
	"a name's unit":  {text: object(`"ip":"::1","upstreamMs":12`), opts: fields("duration=upstreamMs"), extras: true, want: list("+0 from=::1 took=12ms")},
	"two units":      {text: object(`"ip":"::1"`), opts: fields("duration_ms=a", "duration_s=b"), err: "the duration twice"},
	"not a duration": {text: lines(object(`"ip":"::1","duration_ms":-1`), object(`"ip":"::1","duration_s":1741525331`)), extras: true, want: list("+0 from=::1", "+0 from=::1"), note: "duration_s are no duration"},
	"a span's extras": {text: otlpLine("api", `{"endTimeUnixNano":"1741525331750999999",`+otlpSpan(2, "http.method=GET", "url.path=/a", "url.query=q", "user_agent.original=curl/8", "enduser.id=ann", "org=acme")[1:]),
		opts: fields("value.org=org"), extras: true, want: list("+250 GET /a person=ann sampled=true took=500ms agent=curl/8 ?q [{value.org acme false}]")},
	"Datadog's extras": {text: datadogPage(datadogSpan("api", "web", `"duration":2700000.0,"usr":{"id":"ann"},"http":{"method":"GET","useragent":"curl/8"}`)),
		extras: true, want: list("+250 GET person=ann sampled=true took=2.7ms agent=curl/8")},
	"Traefik's extras": {text: `{"ClientHost":"::1","StartUTC":"` + at + `","Duration":1500000,"request_User-Agent":"curl/8"}`, extras: true, want: list("+0 from=::1 took=1.5ms agent=curl/8")},

	"parts of a table": {text: lines("time,customer,Key", at+",7.0,k", at+",-,k"), opts: fields("value.orgID=customer", "Header.X-Key=key"), extras: true,
		want: list("+0 person=7 [{header.x-key k false} {value.orgID 7 false}]", "+0 [{header.x-key k false}]"), layout: "header.x-key=Key value.orgID=customer"},
	"parts of JSON":         {text: object(`"ip":"::1","org":{"id":"acme"}`), opts: fields("value.org=org.id"), extras: true, want: list("+0 from=::1 [{value.org acme false}]")},
	"parts of logfmt":       {text: "time=" + at + " ip=::1 org=acme", opts: fields("value.org=org"), extras: true, want: list("+0 from=::1 [{value.org acme false}]")},
	"a part with no column": {text: object(`"ip":"::1"`), opts: fields("value.org=org"), err: "--field value.org=org matches no column"},
	"a decision's objects": {format: "weir", extras: true, broken: list("2: a settled cost"), text: lines(
		`{"time":"`+at+`","person":"a","outcome":"allowed","budget":"b","seq":1,"status":200,"duration_ms":12,"values":{"user":"u","org":"acme"},`+
			`"hashes":{"query.key":"h2","header.x-api-key":"h1"},"settled":{"tokens":812000000000,"logins":0}}`,
		`{"time":"`+at+`","person":"a","outcome":"allowed","seq":2,"settled":{"tokens":1.5}}`),
		want: list("+0 200 person=a seq=1 took=12ms [{header.x-api-key h1 true} {query.key h2 true} {value.org acme false} {value.user u false}] settled=[{logins 0} {tokens 812000000000}]")},
}

func TestFields(t *testing.T) { runReadCases(t, fieldCases) }

func TestPartsAreLimited(t *testing.T) {
	var pairs, values []string
	for i := range maxParts + 1 {
		pairs, values = append(pairs, fmt.Sprintf("value.v%d=ip", i)), append(values, fmt.Sprintf(`"v%d":"x"`, i))
	}
	if got, _, err := readPiped(object(`"ip":"::1"`), fields(pairs[:maxParts]...)); err != nil || len(got[0].Parts) != maxParts {
		t.Errorf("at the limit: got %+v, %v", got, err)
	}
	runReadCases(t, map[string]readCase{
		"--field":      {text: object(`"ip":"::1"`), opts: fields(pairs...), err: "over 256 values"},
		"decision log": {text: `{"time":"` + at + `","person":"a","values":{` + strings.Join(values, ",") + `}}`, err: "over 256 values"},
	})
}
