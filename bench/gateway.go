package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	adminToken = "a-synthetic-token-for-the-benchmark"
	limits     = "categories: {default: {limit: 1000000/second;100000000/minute}}\n"
	fastProxy  = "--experimental.fastproxy=true"
)

func gatewaySuite() []contest {
	upstream := startNginx(answerOK)
	plain := legs{upstream: "http://" + upstream}
	weir, traefik := startGateway(upstream, limits), startTraefik(plain)
	_, script := configured("post.lua", `wrk.method, wrk.body = "POST", string.rep("x", 300)`)

	return []contest{{
		title: "Gateway to nginx, wrk -c64", unit: "requests a second",
		ours: []entrant{
			wrk("weir", weir),
			wrk("weir, POSTs", weir, "-s", script),
			wrk("weir, mode: off", startGateway(upstream, "mode: off\n"+limits)),
			wrk("weir, on Redis", startGateway(upstream, limits, "--redis", "redis://"+startRedis())),
			wrk("nginx, asking weir", startForwardAuth(upstream, startNode("--check-listen", limits).addr)),
		},
		peers: []entrant{
			wrk("Traefik", traefik),
			wrk("Traefik, POSTs", traefik, "-s", script),
			wrk("Traefik, fast proxy", startTraefik(plain, fastProxy)),
			wrk("Caddy", startCaddy(upstream)),
			wrk("nginx", startNginxProxy(plain)),
			wrk("HAProxy", startHAProxy(upstream, haproxyLimit)),
		},
		versus: []string{"Traefik", "Traefik, POSTs", "Traefik, fast proxy", "nginx", "weir"},
	}}
}

// settleSuite has the gateway read each answer's cost from its JSON, or hold a place while it passes.
func settleSuite() (contests []contest) {
	upstream := startNginx(`location / { default_type application/json; return 200 '{"text":"` + strings.Repeat("synthetic ", 30) + `","usage":{"total_tokens":9}}'; }`)
	for _, store := range [][]string{{"in memory"}, {"on Redis", "--redis", "redis://" + startRedis()}} {
		gateway := func(name, budget string) entrant {
			return wrk(name, startWithBudget(budget, upstream, store[1:]...))
		}
		contests = append(contests, wrkContest("Gateway with two budgets "+store[0],
			gateway("unsettled", "limit: 900000000/minute"),
			gateway("settled from JSON", "limit: 900000000/minute, settle: {reserve: 5, from: json.usage.total_tokens}"),
			gateway("a place in flight", "limit: 1000 in flight")))
	}
	return contests
}

const (
	chatPath  = "/v1/chat/completions"
	chatChunk = `{"id":"c1","object":"chat.completion.chunk","model":"synthetic","choices":[{"index":0,"delta":{"content":"synthetic"}}],"usage":null}`
	chatUsage = `"usage":{"prompt_tokens":6,"prompt_tokens_details":{"cached_tokens":0},"completion_tokens":3,"total_tokens":9}`
	// Both gateways of a contest have a budget with this limit, and one settles it.
	chatLimit  = "limit: 900000000/minute"
	chatSettle = ", settle: {reserve: 5, from: llm}"
)

func chatPrompt(stream bool) string {
	return fmt.Sprintf(`{"model":"synthetic","stream":%t,"messages":[{"role":"user","content":"%s"}]}`, stream, strings.Repeat("synthetic ", 30))
}

func startWithBudget(budget, upstream string, args ...string) string {
	policy := "categories: {default: {limit: 100000000/minute}}\nbudgets: {b: {per: address, " + budget + "}}\n"
	return startGateway(upstream, policy, args...)
}

// llmSuite has the gateway read the requests and the answers of chat completions for their tokens.
func llmSuite() (contests []contest) {
	answer := `{"id":"c1","object":"chat.completion","model":"synthetic","choices":[{"index":0,"message":{"role":"assistant","content":"` +
		strings.Repeat("synthetic ", 30) + `"},"finish_reason":"stop"}],` + chatUsage + `}`
	whole := startNginx(`location / { default_type application/json; return 200 '` + answer + `'; }`)
	streaming := startBare("chat")
	_, script := configured("chat.lua", fmt.Sprintf(`wrk.method, wrk.path, wrk.body = "POST", %q, %q`, chatPath, chatPrompt(false)))
	for _, store := range [][]string{{"in memory"}, {"on Redis", "--redis", "redis://" + startRedis()}} {
		args := store[1:]
		contests = append(contests, wrkContest("Chat completions "+store[0],
			wrk("unsettled", startWithBudget(chatLimit, whole, args...), "-s", script),
			wrk("from: llm", startWithBudget(chatLimit+chatSettle, whole, args...), "-s", script)))
		contests = append(contests, contest{
			title: "A stream's first event " + store[0] + ", one at a time", unit: "µs",
			ours:  []entrant{firstEvent("from: llm", startWithBudget(chatLimit+chatSettle, streaming, args...))},
			peers: []entrant{firstEvent("unsettled", startWithBudget(chatLimit, streaming, args...))},
		})
	}
	return contests
}

// firstEvent measures the median time from sending a request to having its first event.
func firstEvent(name, addr string) entrant {
	prompt := chatPrompt(true)
	return entrant{name, func() float64 {
		var times []float64
		for end := time.Now().Add(*loadTime); time.Now().Before(end); {
			sent := time.Now()
			res := must(pooledClient.Post("http://"+addr+chatPath, "application/json", strings.NewReader(prompt))) //nolint:bodyclose // It is, below.
			events := bufio.NewReader(res.Body)
			first := must(events.ReadString('\n'))
			times = append(times, float64(time.Since(sent).Microseconds()))
			rest := must(io.ReadAll(events))
			check(res.Body.Close())
			if !strings.Contains(first, chatChunk) || bytes.Contains(rest, []byte(chatUsage)) {
				panic(name + " did not pass on the stream that was asked for:\n" + first + string(rest))
			}
		}
		return median(times)
	}}
}

// streamChat pauses after its first event, so that a gateway which held that back would be seen to.
func streamChat(w http.ResponseWriter, r *http.Request) {
	prompt := must(io.ReadAll(r.Body))
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, "data: "+chatChunk+"\n\n")
	check(http.NewResponseController(w).Flush())
	time.Sleep(2 * time.Millisecond)
	if bytes.Contains(prompt, []byte("include_usage")) {
		fmt.Fprint(w, `data: {"choices":[],`+chatUsage+"}\n\n")
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func floodSuite() []contest {
	addr := startGateway(startBare("429"), "edge: {limit: 20/second}\ncategories: {default: {limit: 60/minute}}\n")
	return []contest{wrkContest("Refusing a flood",
		wrkExpecting(http.StatusTooManyRequests, "net/http, the status alone", startBare("429")), wrkExpecting(http.StatusTooManyRequests, "weir", addr))}
}
