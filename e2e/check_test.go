package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// send sends a request with a body, which may be empty.
func (g *gateway) send(method, url, body string, header ...string) answer {
	g.t.Helper()
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		g.t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	resp, err := g.client.Do(r)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{resp.StatusCode, resp.Header, string(text)}
}

// decoded returns the JSON of an answer that must be a success.
func decoded[T any](t *testing.T, a answer) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(a.body), &v); err != nil || a.status/100 != 2 {
		t.Fatalf("got %v, want a success with JSON: %v", a, err)
	}
	return v
}

type decideReply struct {
	Allowed    bool
	Outcome    string
	Remaining  int
	RetryAfter int `json:"retry_after"`
	Status     int
	Headers    map[string]string
}

func (g *gateway) decide(question string) answer {
	g.t.Helper()
	return g.send(http.MethodPost, "http://"+g.listener("check")+"/v1/decide", question)
}

func TestDecide(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("5/hour"), args: checkArgs})
	if r := decoded[decideReply](t, g.decide(`{"person":"u1","category":"default","cost":4}`)); !r.Allowed || r.Outcome != "allowed" ||
		r.Remaining != 1 || r.Headers["X-RateLimit-Limit"] != "5" || r.Headers["X-RateLimit-Remaining"] != "1" {
		t.Errorf("got %+v, want 1 of 5 remaining", r)
	}
	if r := decoded[decideReply](t, g.decide(`{"person":"u1","cost":2}`)); r.Allowed || r.Outcome != "refused" || r.Status != 429 ||
		r.RetryAfter < 3500 || r.Headers["Retry-After"] != r.Headers["X-RateLimit-Reset"] {
		t.Errorf("got %+v, want a refusal for about an hour", r)
	}
	for question, want := range map[string]string{
		`[]`:                           "one JSON object",
		`{} {}`:                        "one JSON object",
		`{"user":"u1"}`:                "unknown field",
		`{"person":7}`:                 "person cannot be the JSON number",
		`{"headers":{"a":7}}`:          "a string or a list of strings",
		`{"identify":true}`:            "say whom",
		`{"cost":0}`:                   "cost must be",
		``:                             "say whom",
		`{"cost":1.5}`:                 "cost cannot be",
		`{"category":"nope"}`:          "no category",
		`{"path":"/x"}`:                "a method and a path",
		`{"address":"somewhere"}`:      "one IP address",
		`{"method":"GET","path":"x"}`:  "slash",
		strings.Repeat(" ", 65<<10+10): "is over",
	} {
		if a := g.decide(question); a.status/100 != 4 || !strings.Contains(a.body, want) {
			t.Errorf("%.40s: got %v, want an error with %q", question, a, want)
		}
	}
	g.wantMetric(2, "weir_decisions_total")
}

func TestCheckListenerBelievesOnlyCheckFrom(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("5/hour", "check_from: [192.0.2.1]"), args: checkArgs})
	for _, path := range []string{"/check", "/check/nginx"} {
		if a := g.do(http.MethodGet, "http://"+g.listener("check"), path, "X-Forwarded-Method", "GET", "X-Forwarded-Uri", "/"); a.status != http.StatusInternalServerError {
			t.Errorf("%s: got %v, want 500", path, a)
		}
	}
	if a := g.decide(`{"person":"u1"}`); a.status != http.StatusForbidden {
		t.Errorf("got %v, want 403", a)
	}
	g.wantMetric(0, "weir_decisions_total")
	g.WaitFor("not in check_from", "127.0.0.1")
}

func TestDecideIdentifies(t *testing.T) {
	t.Parallel()
	g := start(t, setup{args: checkArgs, policy: limited("5/hour",
		"trusted_proxies: [192.0.2.1]", "identity: [header: {person: X-User, from: [192.0.2.1]}]")})
	for _, step := range []struct {
		fields            string
		status, remaining int
	}{
		{`"address":"198.51.100.7"`, 200, 4},
		{`"address":"192.0.2.1","headers":{"x-forwarded-for":["203.0.113.9","198.51.100.7"]}`, 200, 3},
		{`"address":"198.51.100.7","headers":{"X-Forwarded-For":"203.0.113.9","X-User":"u1"}`, 200, 2},
		{`"address":"192.0.2.1","headers":{"X-User":["forged","u1"]}`, 200, 4},
		{`"address":"192.0.2.1","headers":{"X-User":"u2"},"person":"u1"`, 200, 3},
		{`"address":"unknown"`, 200, 4},
		{`"address":"198.51.100.7","path":"/a#b"`, 400, 0},
		{`"address":"198.51.100.7","path":"a"`, 400, 0},
	} {
		r := decoded[decideReply](t, g.decide(`{"identify":true,"method":"GET","path":"/",`+step.fields+`}`))
		if r.Status != step.status || r.Allowed != (step.status == 200) || r.Remaining != step.remaining {
			t.Errorf("%s: got %+v, want %d with %d remaining", step.fields, r, step.status, step.remaining)
		}
	}
}

func TestDecideHasAHeartbeatWhileItWaits(t *testing.T) {
	t.Parallel()
	g := start(t, setup{args: checkArgs, policy: "version: 1\ncategories: {default: {limit: 1 in flight, wait: 5m}}\n"})
	const question = `{"person":"u1","begin":true,"wait":true,"heartbeat":true}`
	first := decoded[struct{ Ticket string }](t, g.decide(question))

	// The headers come while the place is still held.
	res, err := g.client.Post("http://"+g.listener("check")+"/v1/decide", "application/json", strings.NewReader(question))
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	beats := make([]byte, 2)
	if _, err := io.ReadFull(res.Body, beats); err != nil || string(beats) != "  " {
		t.Fatalf("got %q and %v, want two spaces", beats, err)
	}
	g.send(http.MethodPost, "http://"+g.listener("check")+"/v1/finish", `{"ticket":"`+first.Ticket+`"}`)
	var second decideReply
	if err := json.NewDecoder(res.Body).Decode(&second); err != nil || !second.Allowed {
		t.Errorf("got %+v and %v, want it allowed", second, err)
	}
}
