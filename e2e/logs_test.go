package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// syntheticLog repeats a template for 60 requests, one a second, in which CLIENT
// is one of 30 addresses, <N> is the request's number, and ISO and CLF are its time.
// REST is the remainder of a line in the common format.
func syntheticLog(header string, templates ...string) string {
	text := header
	for i := range 60 {
		at := time.Date(2026, 3, 2, 8, 0, i, 0, time.UTC)
		line := strings.Replace(templates[i%len(templates)], "REST", `- - [CLF] "GET /a HTTP/1.1" 200 5`, 1)
		text += strings.NewReplacer("CLIENT", fmt.Sprint("203.0.113.", 1+i/2), "<N>", fmt.Sprint(i), "ISO", at.Format(time.RFC3339),
			"CLF", at.Format("02/Jan/2006:15:04:05 -0700")).Replace(line) + "\n"
	}
	return text
}

const routedPolicy = `version: 1
categories:
  default: {limit: 1000/hour}
  strict: {limit: 1/hour}
routes:
  - {match: GET /a, category: strict}
`

// Each log is what a user might have. Read rightly, it has 30 callers, and the
// second request of each is refused.
func TestLogsAsPeopleHaveThem(t *testing.T) {
	t.Parallel()
	const request = `"ts":"ISO","method":"GET","path":"/a"`
	right := replayTotals{Requests: 60, Refused: 30, Principals: 30}
	forwarded := syntheticLog("", `10.0.0.1 REST "-" "-" "CLIENT"`, `10.0.0.2 REST "-" "-" "CLIENT, 10.0.1.1"`, `10.0.0.3 REST "-" "-" "CLIENT"`)
	for name, c := range map[string]struct {
		log, policy, flags string
		want               replayTotals // right, if zero
		stderr             string       // a pattern
		fails              bool
	}{
		"a label for the application": {log: syntheticLog("", `{`+request+`,"app":"web","client_ip":"CLIENT"}`), stderr: `(?s)no person, application.*note: The column app says "web".*--field application=app`},
		"a label for the person":      {log: syntheticLog("time,user,ip,method,path\n", "ISO,www-data,CLIENT,GET,/a"), stderr: "--field person=user"},
		"a word for nobody":           {log: syntheticLog("", `{`+request+`,"user_id":"anonymous","ip":"CLIENT"}`), stderr: `says "anonymous"`},
		"a label on other lines too":  {log: syntheticLog(`{"ts":"2026-03-02T08:00:00Z","app":"web"}`+"\n", `{`+request+`,"app":"web","ip":"CLIENT"}`), want: replayTotals{60, 1, 30, 30}},
		"a label that is asked for": {log: syntheticLog("", `{`+request+`,"app":"web","ip":"CLIENT"}`), flags: "--field application=app",
			want: replayTotals{Requests: 60, Refused: 59, Principals: 1}, stderr: `\A(read|  ).*\n  .*\n  .*\nnote: The registry.*\n(warning: The times.*\n)?\z`},
		"several labels": {log: syntheticLog("", `{`+request+`,"app":"web","ip":"CLIENT"}`, `{`+request+`,"app":"api","ip":"CLIENT"}`),
			want: replayTotals{Requests: 60, Refused: 58, Principals: 2}, stderr: "warning: The application \"web\" has 30 or more addresses.*--field application=-"},
		"several labels, turned off": {log: syntheticLog("", `{`+request+`,"app":"web","ip":"CLIENT"}`, `{`+request+`,"app":"api","ip":"CLIENT"}`), flags: "--field application=-"},

		"grep":                    {log: syntheticLog("", "access.log.1:CLIENT REST"), stderr: "as combined, inside grep's file name: 60 requests"},
		"two addresses":           {log: syntheticLog("", "10.0.0.1 CLIENT, 10.0.0.2 REST", "10.0.0.1 CLIENT REST"), fails: true, stderr: `--log-format '\$remote_addr \$http_x_forwarded_for `},
		"a list on every line":    {log: syntheticLog("", "10.0.0.1 CLIENT, 10.0.0.2 REST"), fails: true, stderr: `--log-format '\$remote_addr \$http_x_forwarded_for `},
		"a list first, in syslog": {log: syntheticLog("", "Mar  2 08:00:01 web1 httpd: CLIENT, 10.0.0.2 10.0.0.1 REST"), fails: true, stderr: `--log-format '\$http_x_forwarded_for \$remote_addr `},
		"Splunk":                  {log: syntheticLog("_time,clientip,method,uri_path\n", "ISO,CLIENT,GET,/a"), stderr: "time=_time address=clientip method=method path=uri_path; no "},

		"a host before the path": {log: syntheticLog("", `{"ts":"ISO","ip":"CLIENT","method":"GET","host":"shop.example.com","requestPath":"shop.example.com/a"}`)},
		"LTSV":                   {log: syntheticLog("", "time:ISO\tremote_addr:CLIENT\tmethod:GET\turi:/a")},
		"AWS WAF":                {log: syntheticLog("", `{"timestamp":"ISO","httpRequest":{"clientIp":"CLIENT","uri":"/a","httpMethod":"GET"}}`)},
		"Application Insights": {log: syntheticLog("timestamp [UTC],name,url,resultCode,user_AuthenticatedId,client_IP,appId\n",
			"ISO,GET /a,https://h/a,200,uCLIENT,0.0.0.0,5f0c\nISO,,,,uCLIENT,0.0.0.0,5f0c")},
		"rsyslog's repeats": {log: syntheticLog("", "Mar  2 08:00:01 web1 nginx: message repeated 3 times: [ CLIENT REST]"), want: replayTotals{Requests: 180, Refused: 150, Principals: 30}},

		"no path":   {log: syntheticLog("time,ip,method,where\n", "ISO,CLIENT,GET,/a"), fails: true, stderr: "need a path.*--field path=COLUMN. The columns are: ip, method, time, where"},
		"no method": {log: syntheticLog("time,ip,how,path\n", "ISO,CLIENT,GET,/a"), fails: true, stderr: "need a method.*--field method=COLUMN"},
		"no path, and none needed": {log: syntheticLog("time,ip\n", "ISO,CLIENT"),
			policy: "version: 1\ncategories: {default: {limit: 1/hour}}\nroutes: [{match: GET /health, exempt: true}]\n"},
		"a log file for a path": {log: syntheticLog("", `{"ts":"ISO","ip":"CLIENT","method":"GET","path":"/var/log/app.log"}`), fails: true, stderr: "need a path"},
		"names for paths": {log: syntheticLog("time,ip,method,route\n", "ISO,CLIENT,GET,users_index"),
			want: replayTotals{Requests: 60, Principals: 30}, stderr: "No request matches a route.*from route"},

		"proxies that are not trusted": {log: forwarded, want: replayTotals{Requests: 60, Refused: 57, Principals: 3},
			stderr: `warning: 100% of requests .* trusted_proxies: \[10.0.0.1, 10.0.0.2, 10.0.0.3, 10.0.1.1\]`},
		"those proxies, trusted": {log: forwarded, policy: routedPolicy + "trusted_proxies: [10.0.0.1, 10.0.0.2, 10.0.0.3, 10.0.1.1]\n"},
		"many proxies": {log: syntheticLog("", `172.16.0.<N> REST "-" "-" "CLIENT"`), policy: routedPolicy + "trusted_proxies: [192.0.2.0/24]\n",
			want: replayTotals{Requests: 60, Principals: 60}, stderr: `trusted_proxies: \[192.0.2.0/24, 172.16.0.0/12\]`},
		"a public proxy": {log: syntheticLog("", `198.51.100.1 REST "-" "-" "CLIENT"`),
			want: replayTotals{Requests: 60, Refused: 59, Principals: 1}, stderr: `trusted_proxies: \[198.51.100.1\]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for name, text := range map[string]string{"log": c.log, "policy.yaml": cmp.Or(c.policy, routedPolicy)} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			cmd := exec.Command(testenv.Weir(t), strings.Fields("replay --json --policy policy.yaml log "+c.flags)...)
			var stderr bytes.Buffer
			cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, []string{"GORACE=atexit_sleep_ms=0"}
			out, err := cmd.Output()
			if (err != nil) != c.fails || !regexp.MustCompile(c.stderr).Match(stderr.Bytes()) {
				t.Fatalf("got %v, and want %q in:\n%s", err, c.stderr, &stderr)
			}
			var got replayTotals
			if err := json.Unmarshal(out, &got); !c.fails && (err != nil || got != cmp.Or(c.want, right)) {
				t.Errorf("got %+v, %v\n%s", got, err, &stderr)
			}
		})
	}
}

func TestLocalTimesThroughTheEndOfSummerTime(t *testing.T) {
	t.Parallel()
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Skip(err)
	}
	text, start := "time,user\n", time.Date(2025, 10, 25, 23, 0, 0, 0, time.UTC)
	for i := range 7200 {
		text += start.Add(time.Duration(i)*2*time.Second).In(zone).Format(time.DateTime) + ",ann\n"
	}
	path := filepath.Join(t.TempDir(), "local.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, _ := replayJSON(t, "--limit", "40/minute", "--timezone", "Europe/Berlin", path); got != (replayTotals{Requests: 7200, Principals: 1}) {
		t.Errorf("got %+v", got)
	}
	if got, text := replayJSON(t, "--limit", "40/minute", path); got.Refused == 0 || !strings.Contains(text, "Name their zone with --timezone") {
		t.Errorf("with no zone, got %s", text)
	}
}
