package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestTheUpstreamsCredential(t *testing.T) {
	t.Setenv("PROVIDER_AUTH", "Bearer sk-secret\n")
	f := start(t, `version: 1
mode: shadow
identity: [{header: {application: X-App, from: [127.0.0.1]}}, {api_key: {header: X-Key}}]
identity_required: true
categories: {default: {limit: 9/hour}, open: {limit: 9/hour, identity_required: false}}
routes: [{match: /health, exempt: true}, {match: /open, category: open}, {match: /other, resource: other}]
resources: {default: {headers_env: {authorization: PROVIDER_AUTH}}, other: {}}
`, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Got", fmt.Sprint(r.Header["Authorization"], append(r.Header["X-Key"], r.Header["X.key"]...), r.Host == "api.test"))
		w.Header().Set("X-Ratelimit-Remaining-Tokens", "7")
	})
	const lent, withheld = "[Bearer sk-secret] [] false", "[] [] false"
	for _, c := range []struct{ line, header, want string }{
		{"GET /", "X-App: acme", lent}, {"GET /health", "X-App: acme", lent}, {"GET /open", "X-Any: 1", lent},
		{"GET /", "Connection: Authorization", withheld}, {"GET /health", "X-Any: 1", withheld},
		{"GET /other", "X-App: acme", "[own] [own own] true"}, {"TRACE /", "X-App: acme", ""},
	} {
		a := f.do(t, c.line, c.header, "Authorization: own", "X-Key: own", "X.Key: own")
		if got := a.Header.Get("X-Got"); got != c.want || (a.Header.Get("X-Ratelimit-Remaining-Tokens") != "") != (c.line == "GET /other") {
			t.Errorf("%s with %s: got %v, want the upstream to get %s", c.line, c.header, a.Header, c.want)
		}
	}
}

func TestAPromptThatCouldHideItsCostIsRejected(t *testing.T) {
	t.Parallel()
	f := start(t, settledWithAPlace, func(http.ResponseWriter, *http.Request) { t.Error("it reached the upstream") })
	for want, c := range map[string][2]string{
		"compressed": {"Content-Encoding: gzip\r\nContent-Length: 2", "{}"},
		"32 MiB":     {"Content-Length: 99999999", ""},
		"twice":      {"Transfer-Encoding: chunked", "1e\r\n" + `{"stream":false,"stream":true}` + "\r\n0\r\n\r\n"},
	} {
		conn, r := f.send(t, "POST /v1/chat/%43ompletions/", c[0])
		write(t, conn, c[1])
		a := receive(t, r)
		if body, _ := io.ReadAll(a.Body); a.StatusCode != http.StatusBadRequest || !strings.Contains(string(body), want) {
			t.Errorf("got %d %s, want %s", a.StatusCode, body, want)
		}
		_ = conn.Close()
	}
	if got := left(t, f.node.Limiter()); got[1] != 100_000 {
		t.Errorf("%v are left", got)
	}
}

func TestAWebSocketCannotGetRoundTheCountOfTokens(t *testing.T) {
	t.Parallel()
	f := start(t, settledWithAPlace, func(http.ResponseWriter, *http.Request) {})
	for offer, want := range map[string]int{"websocket": http.StatusNotImplemented, "h2c": http.StatusOK} {
		if a := f.do(t, "GET /v1/realtime", "Connection: Upgrade", "Upgrade: "+offer); a.StatusCode != want {
			t.Errorf("an offer of %s got %d, want %d", offer, a.StatusCode, want)
		}
	}
}
