//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/smithy-go/eventstream"

	"github.com/weir/weir/internal/testenv"
)

const (
	providerSecret = "synthetic-provider-secret-4711"
	tokenQuota     = 1_000_000
	tokenLimit     = "1000000/month"
	// providerText is what every answer says.
	providerText = "synthetic text"

	providerPolicy = `version: 1
usage: true
identity: [{api_key: {header: Authorization}}, {api_key: {header: X-Api-Key}}]
identity_required: true
categories:
  default: {limit: 6000/minute}
  slow: {limit: 1/second, algorithm: fixed-window}
routes: [{match: /slow/**, category: slow}]
resources:
  default: {headers_env: {Authorization: PROVIDER_AUTH}}
budgets:
  tokens:
    per: application
    limit: ` + tokenLimit + `
    settle: {reserve: 500, from: llm}
`
)

// tokens are one model's, by the ledger's columns.
type tokens struct{ Used, Input, Cached, Output, Estimated int }

func (a tokens) plus(b tokens) tokens {
	return tokens{a.Used + b.Used, a.Input + b.Input, a.Cached + b.Cached, a.Output + b.Output, a.Estimated + b.Estimated}
}

// A provider is a mock of the language models' APIs, which counts the synthetic tokens that it makes.
// It carries on when its caller hangs up. These headers of a request steer it:
//
//	X-Mock-Tokens  how many the call uses
//	X-Mock-Pause   where it stops until GET /resume: "headers", "text", "usage" or "end". GET /paused waits until it has.
//	X-Mock-Quirk   "input again" in Anthropic's last count, or "then zero" after OpenAI's
type provider struct {
	t               *testing.T
	paused, resumed chan struct{}

	mu     sync.Mutex
	made   map[string]tokens // by model
	stored object            // the latest response
}

type object = map[string]any

// A servedModel is a gateway in front of a provider, and an application's key to it.
type servedModel struct {
	*gateway
	provider *provider
	key      string
}

func serveModel(t *testing.T) servedModel {
	t.Helper()
	awaitWholeDay()
	p := &provider{t: t, paused: make(chan struct{}), resumed: make(chan struct{}), made: map[string]tokens{}}
	g := start(t, setup{policy: providerPolicy, upstream: p, env: []string{"PROVIDER_AUTH=Bearer " + providerSecret}})
	return servedModel{g, p, g.issueKey("acme")}
}

// issueKey registers an application, and returns a key of its.
func (g *gateway) issueKey(application string) string {
	g.t.Helper()
	g.register(application, "{}")
	return g.app("key", "issue", application)
}

// tokensByModel returns the ledger of the budget "tokens".
func (g *gateway) tokensByModel() map[string]tokens {
	g.t.Helper()
	all := map[string]tokens{}
	for line := range strings.Lines(g.app("usage", "--budget", "tokens", "--by", "model", "--json")) {
		var row struct {
			Model string
			tokens
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			g.t.Fatalf("%q: %v", line, err)
		}
		all[row.Model] = all[row.Model].plus(row.tokens)
	}
	return all
}

// awaitExactTokens waits until the ledger has just what the provider has made, and returns their sum.
func (m servedModel) awaitExactTokens() (sum int) {
	m.t.Helper()
	var got, want map[string]tokens
	defer func() {
		if !maps.Equal(got, want) {
			m.t.Logf("the ledger has\n%+v\nand the provider made\n%+v", got, want)
		}
	}()
	testenv.Eventually(m.t, "the ledger to have the provider's tokens", func() bool {
		time.Sleep(200 * time.Millisecond) // each look starts a program
		got = m.tokensByModel()
		m.provider.mu.Lock()
		defer m.provider.mu.Unlock()
		want = maps.Clone(m.provider.made)
		return maps.Equal(got, want)
	})
	for _, made := range want {
		sum += made.Used
	}
	return sum
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/paused":
		p.await(p.paused)
	case r.URL.Path == "/resume":
		p.signal(p.resumed)
	case r.Header.Get("Authorization") != "Bearer "+providerSecret || r.Header.Get("X-Api-Key") != "":
		http.Error(w, "the provider wants its own credential, and no other", http.StatusUnauthorized)
	case r.Method == http.MethodGet:
		p.mu.Lock()
		defer p.mu.Unlock()
		writeObject(w, p.stored)
	default:
		p.generate(w, r)
	}
}

func (p *provider) await(c <-chan struct{}) {
	select {
	case <-c:
	case <-p.t.Context().Done():
	}
}

func (p *provider) signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	case <-p.t.Context().Done():
	}
}

// A generation is one call to a model.
type generation struct {
	Model         string
	Stream        bool
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`

	provider *provider
	w        http.ResponseWriter
	r        *http.Request
	used     tokens
}

func (p *provider) generate(w http.ResponseWriter, r *http.Request) {
	g := &generation{provider: p, w: w, r: r}
	total, err := strconv.Atoi(r.Header.Get("X-Mock-Tokens"))
	if err == nil {
		err = json.NewDecoder(r.Body).Decode(g)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if rest, isBedrock := strings.CutPrefix(r.URL.Path, "/model/"); isBedrock {
		g.Model, _, _ = strings.Cut(rest, "/")
	}
	g.used = tokens{Used: total, Input: total - total/4 - total/16, Cached: total / 4, Output: total / 16}
	p.mu.Lock()
	p.made[g.Model] = p.made[g.Model].plus(g.used)
	p.mu.Unlock()

	w.Header().Set("X-Ratelimit-Remaining-Tokens", "123456")
	w.Header().Set("Anthropic-Ratelimit-Tokens-Remaining", "123456")
	g.pauseAt("headers")
	switch r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:] {
	case "completions":
		g.chat()
	case "responses":
		g.response()
	case "messages":
		g.message()
	case "converse-stream":
		g.converse()
	case "invoke-with-response-stream":
		g.invoke()
	default:
		http.NotFound(w, r)
	}
	g.pauseAt("end")
}

func (g *generation) pauseAt(point string) {
	if g.r.Header.Get("X-Mock-Pause") == point {
		g.provider.signal(g.provider.paused)
		g.provider.await(g.provider.resumed)
		time.Sleep(20 * time.Millisecond) // for weir to notice a hang-up
	}
}

func (g *generation) has(quirk string) bool { return g.r.Header.Get("X-Mock-Quirk") == quirk }

func marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

func writeObject(w http.ResponseWriter, o object) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(marshal(o))
}

// event sends one of a stream's, under the name of its type if it has one.
func (g *generation) event(data object) {
	g.w.Header().Set("Content-Type", "text/event-stream")
	if name, ok := data["type"]; ok {
		fmt.Fprintf(g.w, "event: %s\n", name)
	}
	g.data(marshal(data))
}

func (g *generation) data(text []byte) {
	fmt.Fprintf(g.w, "data: %s\n\n", text)
	_ = http.NewResponseController(g.w).Flush()
}

func (g *generation) chat() {
	u := g.used
	usage := object{"prompt_tokens": u.Input + u.Cached, "prompt_tokens_details": object{"cached_tokens": u.Cached}, "completion_tokens": u.Output, "total_tokens": u.Used}
	said := object{"role": "assistant", "content": providerText}
	if !g.Stream {
		choice := object{"index": 0, "message": said, "finish_reason": "stop"}
		writeObject(g.w, object{"id": "c1", "object": "chat.completion", "model": g.Model, "choices": []object{choice}, "usage": usage})
		return
	}
	chunk := func(usage object, choices ...object) {
		g.event(object{"id": "c1", "object": "chat.completion.chunk", "model": g.Model, "choices": append([]object{}, choices...), "usage": usage})
	}
	chunk(nil, object{"index": 0, "delta": said})
	g.pauseAt("text")
	chunk(nil, object{"index": 0, "delta": object{}, "finish_reason": "stop"})
	g.pauseAt("usage")
	if g.StreamOptions.IncludeUsage {
		chunk(usage)
	}
	if g.has("then zero") {
		chunk(object{"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0})
	}
	g.data([]byte("[DONE]"))
}

func (g *generation) response() {
	u := g.used
	item := object{"id": "m1", "type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": providerText}}}
	whole := object{
		"id": "r1", "object": "response", "model": g.Model, "status": "completed", "output": []object{item},
		"usage": object{"input_tokens": u.Input + u.Cached, "input_tokens_details": object{"cached_tokens": u.Cached}, "output_tokens": u.Output, "total_tokens": u.Used},
	}
	g.provider.mu.Lock()
	g.provider.stored = whole
	g.provider.mu.Unlock()
	if !g.Stream {
		writeObject(g.w, whole)
		return
	}
	g.event(object{"type": "response.created", "response": object{"id": "r1", "model": g.Model, "status": "in_progress", "output": []object{}, "usage": nil}})
	g.event(object{"type": "response.output_text.delta", "item_id": "m1", "delta": providerText})
	g.pauseAt("text")
	g.event(object{"type": "response.completed", "response": whole})
}

// anthropicMessage has a part of the input as written to the cache.
func (g *generation) anthropicMessage(output int, content ...object) object {
	u := g.used
	return object{
		"id": "m1", "type": "message", "role": "assistant", "model": g.Model, "content": append([]object{}, content...),
		"usage": object{"input_tokens": u.Input - u.Input/3, "cache_creation_input_tokens": u.Input / 3, "cache_read_input_tokens": u.Cached, "output_tokens": output},
	}
}

func (g *generation) message() {
	if !g.Stream {
		writeObject(g.w, g.anthropicMessage(g.used.Output, object{"type": "text", "text": providerText}))
		return
	}
	g.streamMessage(g.event)
	g.event(object{"type": "message_stop"})
}

// streamMessage sends all of Anthropic's events but the last.
func (g *generation) streamMessage(send func(object)) {
	send(object{"type": "message_start", "message": g.anthropicMessage(1)})
	send(object{"type": "content_block_start", "index": 0, "content_block": object{"type": "text", "text": ""}})
	send(object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": providerText}})
	g.pauseAt("text")
	send(object{"type": "content_block_stop", "index": 0})
	var usage any = object{"output_tokens": g.used.Output}
	if g.has("input again") {
		usage = g.anthropicMessage(g.used.Output)["usage"]
	}
	send(object{"type": "message_delta", "delta": object{"stop_reason": "end_turn"}, "usage": usage})
}

// frame sends one of Bedrock's.
func (g *generation) frame(kind string, payload object) {
	g.w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	frame := eventstream.Message{Payload: marshal(payload)}
	frame.Headers.Set(":message-type", eventstream.StringValue("event"))
	frame.Headers.Set(":event-type", eventstream.StringValue(kind))
	_ = eventstream.NewEncoder().Encode(g.w, frame)
	_ = http.NewResponseController(g.w).Flush()
}

// converse pads its frames by a length that varies, as Bedrock does. A frame's length and
// checksums are then bytes that a reader of JSON could take for quotes and brackets.
func (g *generation) converse() {
	u := g.used
	padding := strings.Repeat("p", u.Used%97)
	g.frame("contentBlockDelta", object{"delta": object{"text": providerText}, "p": padding})
	g.frame("messageStop", object{"stopReason": "end_turn", "p": padding})
	g.frame("metadata", object{"usage": object{"inputTokens": u.Input, "cacheReadInputTokens": u.Cached, "outputTokens": u.Output, "totalTokens": u.Used}, "p": padding})
}

func (g *generation) invoke() {
	u := g.used
	chunk := func(event object) { g.frame("chunk", object{"bytes": marshal(event)}) }
	g.streamMessage(chunk)
	chunk(object{"type": "message_stop", "amazon-bedrock-invocationMetrics": object{
		"inputTokenCount": u.Input - u.Input/3, "cacheWriteInputTokenCount": u.Input / 3, "cacheReadInputTokenCount": u.Cached, "outputTokenCount": u.Output,
	}})
}
