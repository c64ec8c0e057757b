//go:build unix

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/redistest"
)

// A modelCall is a POST to a provider, whose X-Mock headers its last fields are.
type modelCall struct {
	path   string
	stream bool
	// hangUpAt is the text at which the caller leaves. With a pause and none, it leaves at the pause.
	hangUpAt     string
	tokens       int
	pause, quirk string
}

// call returns what the caller has read.
func (m servedModel) call(t *testing.T, key, model string, c modelCall) string {
	t.Helper()
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, m.url+c.path, strings.NewReader(fmt.Sprintf(`{"model":%q,"stream":%t}`, model, c.stream)))
	r.Header = http.Header{"Authorization": {"Bearer " + key}, "X-Mock-Tokens": {strconv.Itoa(c.tokens)}, "X-Mock-Pause": {c.pause}, "X-Mock-Quirk": {c.quirk}}
	if c.pause != "" {
		defer inBackground(func() {
			m.provider.await(m.provider.paused)
			if c.hangUpAt == "" {
				hangUp()
			}
			<-ctx.Done()
			m.provider.signal(m.provider.resumed)
		})()
		defer hangUp()
	}
	res, err := m.client.Do(r)
	if ctx.Err() != nil {
		return ""
	}
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	read := readUntil(res.Body, c.hangUpAt)
	if res.StatusCode != http.StatusOK || !strings.Contains(read, c.hangUpAt) {
		t.Fatalf("%s: got %d %q", model, res.StatusCode, read)
	}
	if text := fmt.Sprint(res.Header); strings.Contains(text, "123456") {
		t.Errorf("%s: the provider's own limits reached the caller: %s", model, text)
	}
	return read
}

// readUntil reads to the end of the first line that has text. With no text it reads all.
func readUntil(body io.Reader, text string) (read string) {
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		read += line
		if err != nil || text != "" && strings.Contains(line, text) {
			return read
		}
	}
}

func TestCallsCostTheirTokensHoweverTheyEnd(t *testing.T) {
	t.Parallel()
	const chat, messages = "/v1/chat/completions", "/v1/messages"
	var converse []modelCall
	for i := range 6 {
		converse = append(converse, modelCall{path: "/model/converse/converse-stream", tokens: 7000 + i})
	}
	m := serveModel(t)
	for model, calls := range map[string][]modelCall{
		"left-at-finish-reason": {{path: chat, stream: true, tokens: 20000, pause: "usage", hangUpAt: "finish_reason"}},
		"left-before-headers":   {{path: chat, stream: true, tokens: 20000, pause: "headers"}},
		"left-at-done":          slices.Repeat([]modelCall{{path: chat, stream: true, tokens: 120, pause: "end", hangUpAt: "[DONE]"}}, 50),
		"then-zero":             {{path: chat, stream: true, tokens: 1050, quirk: "then zero"}},
		"anthropic-whole":       {{path: messages, tokens: 3200}},
		"anthropic-split":       {{path: messages, stream: true, tokens: 3200}},
		"anthropic-input-again": {{path: messages, stream: true, tokens: 3200, quirk: "input again"}},
		"converse":              converse,
		"invoke":                {{path: "/model/invoke/invoke-with-response-stream", tokens: 7000}},
	} {
		key, used := m.issueKey(model), 0
		for _, c := range calls {
			if read := m.call(t, key, model, c); strings.Contains(read, "prompt_tokens") {
				t.Errorf("%s: the caller did not ask for usage, and got %q", model, read)
			}
			used += c.tokens
		}
		m.awaitLeft(tokenQuota-used, tokenLimit, bearer(key)...)
	}

	m.call(t, m.key, "stored", modelCall{path: "/v1/responses", tokens: 7000})
	for range 3 {
		wantStatus(t, m.get("/v1/responses/r1", bearer(m.key)...), http.StatusOK, `"total_tokens":7000`)
	}
	if left := m.left(tokenLimit, bearer(m.key)...); left != tokenQuota-7000 {
		t.Errorf("a response of 7000 that was read three times cost %d", tokenQuota-left)
	}
	m.awaitExactTokens()
}

func TestStreamThatIsStoppedByAHangUpIsEstimated(t *testing.T) {
	t.Parallel()
	awaitWholeDay()
	const promptTokens, pieces = 2000, 700
	g := start(t, setup{policy: providerPolicy, env: []string{"PROVIDER_AUTH=" + providerSecret}, upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		stream := &generation{w: w}
		for range pieces {
			stream.event(object{"model": "stopped", "choices": []object{{"delta": object{"content": "word"}}}})
		}
		stream.data([]byte(`{"choices":[{"last":true}]}`))
		<-r.Context().Done()
	})})
	key := g.issueKey("acme")
	prompt := fmt.Sprintf("%-*s", 4*promptTokens, `{"stream":true}`)
	r, _ := http.NewRequest(http.MethodPost, g.url+"/v1/chat/completions", strings.NewReader(prompt))
	r.Header.Set("X-Api-Key", key)
	res, err := g.client.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	readUntil(res.Body, "last")
	_ = res.Body.Close()
	g.awaitLeft(tokenQuota-promptTokens-pieces, tokenLimit, bearer(key)...)
	testenv.Eventually(t, "the ledger to have the estimate", func() bool {
		return g.tokensByModel()["stopped"] == tokens{Used: promptTokens + pieces, Estimated: promptTokens + pieces}
	})
}

// abandon sends a POST, and hangs up when ctx ends. It returns the status, or 0 if none came by then.
func (g *gateway) abandon(ctx context.Context, path string) int {
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, g.url+path, nil)
	res, err := g.client.Do(r)
	if err != nil {
		return 0
	}
	_ = res.Body.Close()
	return res.StatusCode
}

func TestAbandonedCallsKeepTheirPlaces(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var working, most int
	g := start(t, setup{policy: limited("3 in flight", "usage: true"), upstream: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		mu.Lock()
		working++
		most = max(most, working)
		mu.Unlock()
		time.Sleep(1200 * time.Millisecond) // past the time at which it is told of a hang-up
		mu.Lock()
		working--
		mu.Unlock()
	})})
	testenv.Eventually(t, "two rounds of calls to reach the upstream", func() bool {
		atOnce(3, func(int) answer {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			return answer{status: g.abandon(ctx, "/")}
		})
		return len(g.arrivals()) >= 6
	})
	g.awaitLeft(3, "3 in flight")
	mu.Lock()
	defer mu.Unlock()
	if refused := g.metric("weir_decisions_total", "outcome", "refused"); most != 3 || refused == 0 {
		t.Errorf("the upstream had up to %d at once and %d were refused, want 3 and some", most, refused)
	}
}

func TestLoginsRecipeLocksOutOnlyFailures(t *testing.T) {
	t.Parallel()
	policy := recipeSteps(t, readPage(t, "../docs/recipes/logins.md"))[0].text
	for name, nodes := range map[string]int{"one node": 1, "two on Redis": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A login with "leave" is answered only after its caller has left.
			arrived, left := make(chan struct{}), make(chan struct{})
			s := setup{policy: policy, upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("leave") {
					arrived <- struct{}{}
					<-left
				}
				time.Sleep(50 * time.Millisecond) // as hashing a password does
				if r.URL.Query().Has("wrong") {
					w.WriteHeader(http.StatusUnauthorized)
				}
			})}
			if nodes > 1 {
				s.args = []string{"--redis", redistest.Single(t).URL(), "--database", t.TempDir() + "/weir.db"}
			}
			var all []*gateway
			for range nodes {
				all = append(all, start(t, s))
			}
			logIn := func(i int) answer { return all[i%nodes].send(http.MethodPost, all[i%nodes].url+"/login", "") }
			abandonFive := func(query string) {
				t.Helper()
				for i := range 5 {
					ctx, hangUp := context.WithCancel(t.Context())
					ended := make(chan int)
					go func() { ended <- all[i%nodes].abandon(ctx, "/login?leave&"+query) }()
					select {
					case <-arrived:
						hangUp()
						<-ended
						left <- struct{}{}
					case status := <-ended:
						hangUp()
						t.Fatalf("login %d with %q got %d", i+1, query, status)
					}
				}
			}

			if passed := atOnce(12, logIn); passed != 12 {
				t.Errorf("%d of 12 correct logins at once passed", passed)
			}
			abandonFive("right")
			wantStatus(t, logIn(0), http.StatusOK)
			abandonFive("wrong")
			if a := logIn(1); a.status != http.StatusTooManyRequests || a.number("Retry-After") < 800 {
				t.Errorf("after five wrong logins that were abandoned: got %v, want a wait of about 15 minutes", a)
			}
		})
	}
}

func TestTicketsCostIsChargedOrRefused(t *testing.T) {
	t.Parallel()
	const limit = "100000/hour"
	policy := limited("unlimited", byPerson, "usage: true", "budgets: {tokens: {limit: "+limit+", settle: {reserve: 500, from: json.cost}}}")
	node := func(t *testing.T, args ...string) *gateway {
		return start(t, setup{policy: policy, args: slices.Concat(checkArgs, args)})
	}
	begin := func(g *gateway) string {
		return decoded[struct{ Ticket string }](g.t, g.decide(`{"person":"kim","begin":true}`)).Ticket
	}
	finish := func(g *gateway, ticket string, status, left int) {
		g.t.Helper()
		for range 2 { // the second changes nothing
			wantStatus(g.t, g.send(http.MethodPost, "http://"+g.listener("check")+"/v1/finish", `{"ticket":"`+ticket+`","status":200,"cost":20000}`), status)
			if got := g.left(limit, "X-User", "kim"); got != left {
				g.t.Errorf("%d remain, want %d", got, left)
			}
		}
	}
	overRestart := func(t *testing.T, args ...string) {
		args = append(args, "--database", filepath.Join(t.TempDir(), "weir.db"))
		first := node(t, args...)
		ticket := begin(first)
		first.stop()
		finish(node(t, args...), ticket, http.StatusNoContent, 80000)
	}
	sideBySide(t, map[string]func(*testing.T){
		"over a restart":          func(t *testing.T) { overRestart(t) },
		"over a restart on Redis": func(t *testing.T) { overRestart(t, "--redis", redistest.Single(t).URL()) },
		"on another node on Redis": func(t *testing.T) {
			args := []string{"--redis", redistest.Single(t).URL(), "--database", filepath.Join(t.TempDir(), "weir.db")}
			finish(node(t, args...), begin(node(t, args...)), http.StatusNoContent, 80000)
		},
		"on another node without Redis": func(t *testing.T) {
			issuer := node(t)
			ticket := begin(issuer)
			finish(node(t), ticket, http.StatusGone, 100000)
			finish(issuer, ticket, http.StatusNoContent, 80000)
		},
	})
}

func TestGRPCClientDoesNotSleepThroughALongWait(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: limited("1/hour"), args: []string{"--upstream", "h2c://" + serveHealth(t)}})
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(g.url, "http://"),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDefaultServiceConfig(retryOnce))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var trailer metadata.MD
	call := func() error {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest), grpc.Trailer(&trailer))
		return err
	}
	first, refusal := call(), status.Convert(call())
	if first != nil || refusal.Code() != codes.ResourceExhausted || len(refusal.Details()) != 1 {
		t.Fatalf("got %v, and then %v", first, refusal)
	}
	if pushback := trailer.Get("grpc-retry-pushback-ms"); len(pushback) != 1 || !strings.HasPrefix(pushback[0], "-") {
		t.Errorf("the pushback is %q, want a negative one", pushback)
	}
	if wait := refusal.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration(); wait < 50*time.Minute || wait > time.Hour {
		t.Errorf("the wait is %v, want about an hour", wait)
	}
	g.wantMetric(1, "weir_decisions_total", "outcome", "refused")
}

func TestSDKsAreToldNotToRetryThroughForwardAuth(t *testing.T) {
	t.Parallel()
	const policy = `version: 1
algorithm: fixed-window
categories: {default: {limit: 1/hour}, short: {limit: 1/minute}}
routes: [{match: /health, exempt: true}, {match: /short, category: short}]
`
	for _, proxy := range []string{"nginx", "caddy", "traefik"} {
		t.Run(proxy, func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, proxy)
			g := start(t, setup{policy: policy, args: checkArgs})
			url := behind(t, proxy, g)
			wantStatus(t, g.do(http.MethodGet, url, "/long"), http.StatusOK)
			wantStatus(t, g.do(http.MethodGet, url, "/short"), http.StatusOK)
			for _, c := range []struct {
				path, header, want string
			}{{"/long", "X-Stainless-Lang", "false"}, {"/long", "X-Other", ""}, {"/short", "X-Stainless-Lang", ""}} {
				a := g.do(http.MethodGet, url, c.path, c.header, "js")
				wantRefused(t, a, 1)
				wantText(t, a.body, `"error":{"type":"rate_limit_error"`)
				if got := a.header.Get("X-Should-Retry"); got != c.want {
					t.Errorf("%s with %s: X-Should-Retry is %q, want %q", c.path, c.header, got, c.want)
				}
			}
		})
	}
}
