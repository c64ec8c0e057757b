package logs

import (
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	insightsHeader = "timestamp [UTC],name,url,resultCode,user_AuthenticatedId,client_IP,appId"
	insightsTime   = `"3/19/2025, 1:02:11.250 PM"`
	insightsWant   = "+864000250 GET /a 200 host=h person="
)

// All the records here are synthetic.
var nameCases = map[string]readCase{
	"Application Insights": {others: 2, want: list(insightsWant+"ann", insightsWant+"bob", "+864000250 GET /a 200 host=h"), layout: "person=user_AuthenticatedId", text: lines(insightsHeader,
		insightsTime+",GET Items/Get,https://h/a,200,ann,0.0.0.0,5f0c", insightsTime+",,,,ann,0.0.0.0,5f0c", insightsTime+",GET /other,,200,ann,0.0.0.0,5f0c",
		insightsTime+",GET /a,https://h/a,200,bob,0.0.0.0,5f0c", insightsTime+",GET /a,https://h/a,200,,0.0.0.0,5f0c")},
	"its types": {others: 1, extras: true, want: list(insightsWant + "ann took=12.5ms"), text: lines(insightsHeader+",itemType,duration",
		insightsTime+",GET /a,https://h/a,200,ann,0.0.0.0,5f0c,request,12.5", insightsTime+",Home,https://h/,,ann,0.0.0.0,5f0c,pageView,900")},
	"its workspace": {want: list(insightsWant + "ann"), text: lines("TimeGenerated [UTC],Name,Url,ResultCode,UserAuthenticatedId,ClientIP,Type",
		insightsTime+",GET /a,https://h/a,200,ann,0.0.0.0,AppRequests")},
	"a column that says UTC": {opts: Options{Zone: time.FixedZone("", 3600)}, want: list("+0 from=::1"), text: lines("timestamp [UTC],ip", "2025-03-09 13:02:11,::1")},
	"a date that says UTC":   {opts: Options{Zone: time.FixedZone("", 3600)}, want: list("+0 from=::1"), text: lines("date_utc,time,ip", "2025-03-09,13:02:11,::1")},
	"a hidden address":       {text: lines("time,ip,xff", at+",0.0.0.0,", at+",::,192.0.2.1"), want: list("+0", "+0 for=192.0.2.1")},

	"LTSV": {text: "time:" + at + "\tremote_addr:192.0.2.1\tmethod:GET\turi:/a?q=a:b\tstatus:200", format: "ltsv", want: list(plainWant)},
	"LTSV's own labels": {extras: true, want: list(plainWant[:14] + "host=h from=192.0.2.1 took=250ms agent=curl/8"),
		text: "host:192.0.2.1\tident:-\tuser:-\ttime:[09/Mar/2025:13:02:11 +0000]\treq:GET /a HTTP/1.1\tstatus:200\tua:curl/8\tvhost:h\treqtime:0.250"},
	"LTSV's host alone": {text: "time:" + at + "\thost:192.0.2.1\tmethod:GET\turi:/a\tstatus:200", want: list(plainWant)},

	"an object for a message": {text: object(`"message":{"ip":"192.0.2.1","method":"GET","url":"/a","status":200}`), want: list(plainWant)},
	"AWS WAF": {extras: true, want: list("+0 GET /a host=h from=192.0.2.1 agent=curl/8 ?q=1"), layout: "address=httpRequest.clientIp",
		text: `{"timestamp":1741525331000,"action":"ALLOW","httpSourceName":"ALB","ruleGroupList":[{"ruleGroupId":"x"}],"httpRequest":{"clientIp":"192.0.2.1","country":"NL",` +
			`"headers":[{"name":"Host","value":"h"},{"name":"User-Agent","value":"curl/8"}],"uri":"/a","args":"q=1","httpMethod":"GET","requestId":"1"}}`},
	"a header in a list": {text: object(`"ip":"::1","call":{"headers":[{"name":"X-Client","value":"shop"}]}`), opts: fields("application=call.headers.x-client"), want: list("+0 from=::1 app=shop")},
	"any object":         {text: object(`"a":{"b":{"user":{"id":"ann"},"http":{"method":"GET"},"url":"/a"}}`), want: list("+0 GET /a person=ann")},
	"a list of those":    {text: `{"rows":[` + object(`"call":{"user":"ann","url":"/a"}`) + `]}`, want: list("+0 /a person=ann")},
	"other objects": {want: list("+0 from=::1"),
		text: object(`"ip":"::1","db":{"user":"root"},"kubernetes":{"host":"n1","labels":{"app":"web"}},"upstream":{"method":"PUT","url":"/b"}`)},
	"the outer name wins": {text: object(`"url":"/a","ip":"::1","call":{"method":"GET","path":"/b"}`), want: list("+0 GET /a from=::1")},
	"a nested key":        {text: object(`"call":{"api_key":"abc","url":"/a"}`), want: list("+0 /a app=key-ba7816bf8f01cfea"), note: "SHA-256"},

	"a host before the path": {want: list("+0 /mcp host=shop.example.com from=::1", "+0 /mcp host=web1 from=::1", "+0 / host=shop from=::1", "+0 /a host=h:8080 from=::1", "+0 /a host=192.0.2.9 from=::1"),
		text: lines("time,ip,host,requestPath", at+",::1,shop.example.com,shop.example.com/mcp", at+",::1,web1,shop.example.com/mcp?q", at+",::1,shop,Shop", at+",::1,,h:8080/a", at+",::1,,192.0.2.9/a")},
	"no host before it": {text: lines("time,ip,path", at+",::1,v1.2/a", at+",::1,index.php/a", at+",::1,robots.txt", at+",::1,/shop.example.com/a"),
		want: list("+0 /v1.2/a from=::1", "+0 /index.php/a from=::1", "+0 /robots.txt from=::1", "+0 /shop.example.com/a from=::1")},
	"a list of fields in a query": {text: "web-1 | " + `192.0.2.1 - - [09/Mar/2025:13:02:11 +0000] "GET /a?fields=id,time,user,email HTTP/1.1" 200 5`, want: list(plainWant)},

	"a level on some lines":        {text: lines(at+" WARN user=a path=/a", at+" WARN user=a path=/a", at+" user=a path=/a"), want: slices.Repeat(list("+0 /a person=a"), 3)},
	"calls inside a later request": {text: lines(object(`"user":"a"`), object(`"user":"b","calls":[`+object(`"url":"/c"`)+`]`)), want: list("+0 person=a", "+0 person=b")},
	"a database's user":            {text: object(`"ip":"::1","db":{"user":"root","url":"postgres://h/a"}`), want: list("+0 from=::1")},

	"repeats of JSON": {text: "Mar  9 13:02:12 web1 app: message repeated 2 times: [ " + object(`"message":`+quoted(commonLine)) + "]", want: list(plainWant, plainWant)},
	"rsyslog's repeats": {want: slices.Repeat(list(plainWant), 5), text: lines("Mar  9 13:02:11 web1 nginx: "+commonLine,
		"Mar  9 13:02:12 web1 nginx: message repeated 3 times: [ "+commonLine+"]", "Mar  9 13:02:11 web1 nginx: "+commonLine)},
	"syslogd's repeats": {want: slices.Repeat(list(plainWant), 4), others: 2, text: lines("Mar  9 13:02:11 web1 nginx: "+commonLine,
		"Mar  9 13:02:12 web1 last message repeated 2 times", "Mar  9 13:02:12 web1 last message repeated 1 time",
		"Mar  9 13:02:13 web1 sshd[1]: Accepted key", "Mar  9 13:02:14 web1 last message repeated 9 times")},
	"repeats of no line": {text: lines("Mar  9 13:02:10 web1 last message repeated 2 times", "Mar  9 13:02:11 web1 nginx: "+commonLine), want: list(plainWant), broken: list("1: it repeats")},
	"costs on a later line": {text: lines("time,request_id,user,status,n", at+",1,a,,", at+",1,a,200,7"), opts: fields("settled.tokens=n"), extras: true,
		want: list("+0 200 person=a settled=[{tokens 7}]"), note: "counted as one"},
}

func TestNames(t *testing.T) { runReadCases(t, nameCases) }

func TestRoutesListedAtTheStartDoNotChooseTheFormat(t *testing.T) {
	got, summary, err := readPiped(strings.Repeat(`{"msg":"mapped GET /a"}`+"\n", 2*voters)+numberedLines(5*voters), Options{})
	if err != nil || len(got) != 5*voters {
		t.Errorf("got %d requests, %+v, %v", len(got), summary, err)
	}
}
