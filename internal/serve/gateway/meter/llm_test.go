package meter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/aws/smithy-go/eventstream"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/plan"
)

const whole, stream, lines, frames = "application/json", "text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream"

func sse(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

// framed takes an event's type and then its payload, for each.
func framed(typesAndPayloads ...string) string {
	var all bytes.Buffer
	for pair := range slices.Chunk(typesAndPayloads, 2) {
		frame := eventstream.Message{Payload: []byte(pair[1])}
		if pair[0] == "chunk" {
			frame.Payload, _ = json.Marshal(map[string]any{"bytes": frame.Payload, "p": "abc"})
		}
		frame.Headers.Set(":event-type", eventstream.StringValue(pair[0]))
		_ = eventstream.NewEncoder().Encode(&all, frame)
	}
	return all.String()
}

// tokens reads an answer to a request of 400 bytes, under a reserve of 50.
func tokens(h http.Header, body string, size int, ends bool) (_ weir.Tokens, _ Certainty, hasEnded bool) {
	m := New(&http.Response{Header: h}, []plan.Source{{LLM: true}})
	for piece := range slices.Chunk([]byte(body), size) {
		m.Write(piece)
	}
	if hasEnded = m.HasEnded(); ends {
		m.End()
	}
	m.Close()
	t, certainty := m.Tokens(400, 50)
	return t, certainty, hasEnded
}

const (
	anthropicStart = `{"type":"message_start","message":{"model":"claude","usage":{"input_tokens":1000,"cache_creation_input_tokens":500,"cache_read_input_tokens":1500,"output_tokens":1}}}`
	anthropicText  = `{"type":"content_block_delta","delta":{"type":"text_delta","text":"12345678"}}`
	anthropicStop  = `{"type":"message_stop"}`
	anthropicSteps = `"usage":{"input_tokens":100,"output_tokens":50,"iterations":[` +
		`{"type":"compaction","input_tokens":900,"cache_creation_input_tokens":500,"cache_read_input_tokens":1500,"output_tokens":150},` +
		`{"type":"message","input_tokens":100,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,"output_tokens":50}]}`
	chatText       = `{"model":"gpt","choices":[{"delta":{"content":"\"usage\":{\"total_tokens\":1}"}}],"usage":null}`
	chatUsage      = `"usage":{"prompt_tokens":3000,"completion_tokens":200,"total_tokens":3200,"prompt_tokens_details":{"cached_tokens":1500},"completion_tokens_details":{"reasoning_tokens":90}}`
	responsesUsage = `"usage":{"input_tokens":3000,"input_tokens_details":{"cached_tokens":1500},"output_tokens":200,"total_tokens":3200}`
	geminiUsage    = `{"modelVersion":"gemini","usageMetadata":{"promptTokenCount":2900,"cachedContentTokenCount":1500,"toolUsePromptTokenCount":100,"candidatesTokenCount":150,"thoughtsTokenCount":50,"totalTokenCount":3200}}`
	converseUsage  = `{"usage":{"inputTokens":1000,"cacheWriteInputTokens":500,"cacheReadInputTokens":1500,"outputTokens":200,"totalTokens":3200}}`
)

// The answers are synthetic, and each has 1,500 tokens of input, 1,500 more from the cache and 200 of output.
func TestProvidersFormats(t *testing.T) {
	for name, c := range map[string]struct {
		media, body, model string
		terminal           bool
	}{
		"chat":               {whole, `{"model":"gpt",` + chatUsage + `}`, "gpt", false},
		"chat stream":        {stream, sse(chatText, `{"choices":[],`+chatUsage+`}`, "[DONE]"), "gpt", true},
		"a 0 after it":       {stream, sse(chatText, `{`+chatUsage+`}`, `{"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}}`, "[DONE]"), "gpt", true},
		"reasoning apart":    {whole, `{` + strings.Replace(chatUsage, ":200,", ":110,", 1) + `}`, "", false},
		"the cache twice":    {whole, `{` + strings.Replace(chatUsage, `{"prompt`, `{"cache_read_input_tokens":1500,"prompt`, 1) + `}`, "", false},
		"responses":          {whole, `{"model":"gpt",` + responsesUsage + `}`, "gpt", false},
		"responses stream":   {stream, sse(`{"type":"response.created","response":{"usage":null}}`, `{"type":"response.incomplete","response":{"model":"gpt",`+responsesUsage+`}}`), "gpt", true},
		"anthropic":          {whole, `{"model":"claude","usage":{"input_tokens":1000,"cache_creation_input_tokens":500,"cache_read_input_tokens":1500,"output_tokens":200}}`, "claude", false},
		"anthropic stream":   {stream, sse(anthropicStart, anthropicText, `{"type":"message_delta","usage":{"output_tokens":200}}`, anthropicStop), "claude", true},
		"its input repeated": {stream, sse(anthropicStart, `{"type":"message_delta","usage":{"input_tokens":1000,"cache_read_input_tokens":null,"output_tokens":200}}`, anthropicStop), "claude", true},
		"its steps":          {whole, `{"type":"message",` + anthropicSteps + `}`, "", false},
		"its steps repeated": {stream, sse(`{"type":"message_delta",`+anthropicSteps+`}`, `{"type":"message_delta",`+anthropicSteps+`}`, anthropicStop), "", true},
		"ollama":             {lines, `{"done":true,"prompt_eval_count":3000,"prompt_eval_cached_count":1500,"eval_count":200}` + "\n", "", true},
		"gemini":             {whole, geminiUsage, "gemini", false},
		"gemini's array":     {whole, `[{"usageMetadata":{"promptTokenCount":2900,"totalTokenCount":2900}},` + geminiUsage + `]`, "gemini", false},
		"gemini's events":    {stream, strings.ReplaceAll(sse(`{"usageMetadata":{"totalTokenCount":2900}}`, geminiUsage), "\n", "\r\n"), "gemini", false},
		"converse":           {whole, converseUsage, "", false},
		"converse stream":    {frames, framed("contentBlockDelta", `{"delta":{"text":"\"{"}}`, "metadata", converseUsage), "", true},
		"invoke stream": {frames, framed("chunk", anthropicStart, "chunk", anthropicText,
			"chunk", `{"type":"message_stop","amazon-bedrock-invocationMetrics":{"inputTokenCount":1000,"outputTokenCount":200}}`), "claude", true},
	} {
		want := weir.Tokens{Model: c.model, Input: 1500, Cached: 1500, Output: 200}
		check := func(how string, h http.Header, body string, size int, ends bool) {
			if got, certainty, hasEnded := tokens(h, body, size, ends); got != want || certainty != Exact || hasEnded != c.terminal && h["Content-Encoding"] == nil {
				t.Errorf("%s, %s: got %+v, %v, ended %t", name, how, got, certainty, hasEnded)
			}
		}
		for _, size := range []int{1, 7, 1 << 20} {
			check(fmt.Sprint("in pieces of ", size), http.Header{"Content-Type": {c.media}}, c.body, size, !c.terminal)
		}
		for coding, open := range encoders {
			var packed bytes.Buffer
			w := open(&packed)
			_, _ = io.WriteString(w, c.body)
			_ = w.Close()
			check(coding, http.Header{"Content-Type": {c.media}, "Content-Encoding": {coding}}, packed.String(), 5, true)
		}
	}
}

func TestOtherCountsAndEstimates(t *testing.T) {
	pieces := slices.Repeat([]string{`{"choices":[{"delta":{"content":"a"}}]}`}, 300)
	for name, c := range map[string]struct {
		media, body string
		ends        bool
		want        weir.Tokens
		certainty   Certainty
	}{
		"embeddings":          {whole, `{"data":[{"embedding":[0.1]}],"usage":{"prompt_tokens":8,"total_tokens":8}}`, true, weir.Tokens{Input: 8}, Exact},
		"ollama":              {lines, `{"response":"a","done":false}` + "\n" + `{"model":"m","done":true,"prompt_eval_count":7,"eval_count":9}` + "\n", false, weir.Tokens{Model: "m", Input: 7, Output: 9}, Exact},
		"ollama's embeddings": {whole, `{"embeddings":[[0.1]],"prompt_eval_count":7}`, true, weir.Tokens{Input: 7}, Exact},
		"no usage":            {stream, sse(append(pieces, "[DONE]")...), true, weir.Tokens{Estimated: 100 + 300}, Absent},
		"only zeros":          {whole, `{"choices":[{"message":{"content":"` + strings.Repeat("x", 4000) + `"}}],"usage":{"total_tokens":0}}`, true, weir.Tokens{Estimated: 1100}, Absent},
		"cut off":             {stream, sse(anthropicStart, anthropicText, anthropicText), false, weir.Tokens{Model: "claude", Input: 1500, Cached: 1500, Output: 1, Estimated: 3}, AtLeast},
		"ended early":         {stream, sse(anthropicStart, anthropicText), true, weir.Tokens{Model: "claude", Input: 1500, Cached: 1500, Output: 1, Estimated: 1}, AtLeast},
		"a caller's text":     {"text/plain", `{"usage":{"prompt_tokens":1,"total_tokens":1}}`, true, weir.Tokens{Input: 1, Estimated: 49}, AtLeast},
		"a broken frame":      {frames, framed("metadata", converseUsage)[:40], true, weir.Tokens{Estimated: 100}, Absent},
	} {
		if got, certainty, _ := tokens(http.Header{"Content-Type": {c.media}}, c.body, 9, c.ends); got != c.want || certainty != c.certainty {
			t.Errorf("%s: got %+v, %v; want %+v, %v", name, got, certainty, c.want, c.certainty)
		}
	}
	h := http.Header{"Content-Type": {"image/png"}, "X-Amzn-Bedrock-Input-Token-Count": {"7"}, "X-Amzn-Bedrock-Output-Token-Count": {"9"}}
	if got, certainty, _ := tokens(h, "", 1, false); got != (weir.Tokens{Input: 7, Output: 9}) || certainty != Exact {
		t.Errorf("in Bedrock's headers: got %+v, %v", got, certainty)
	}
	if got, _ := (*Meter)(nil).Tokens(40, 50); got != (weir.Tokens{Estimated: 50}) {
		t.Errorf("with no answer: got %+v", got)
	}
}

func TestEveryPathHasRoom(t *testing.T) {
	const ofBudgets = 16 * 8
	if room := 64 * len(pathSet{}); len(llmFields)+ofBudgets > room {
		t.Errorf("%d fields and %d sources do not fit in a pathSet of %d", len(llmFields), ofBudgets, room)
	}
}

func TestModelOf(t *testing.T) {
	for want, got := range map[string]string{
		"org/m": ModelOf(`org\/m`, "/model/x/invoke"), "a.b:0": ModelOf("", "/model/a.b:0/converse"), "ab": ModelOf("a\x00\xffb", "/"),
		strings.Repeat("é", 64): ModelOf(strings.Repeat("é", 99), "/"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPathsEndAtATerminalEvent(t *testing.T) {
	h := http.Header{"Content-Type": {stream}}
	for want, body := range map[string]string{
		"exactly 1050": sse(`{"n":1050}`, `{"n":0}`, "[DONE]"), "exactly 7": sse(`{"n":7}`, anthropicStop), "at least 9": sse(`{"n":9}`), "absent 0": sse("[DONE]"),
	} {
		if got := read("json.n", h, []byte(body), 3, false); got != want {
			t.Errorf("%q: got %s, want %s", body, got, want)
		}
	}
}

func FuzzTokens(f *testing.F) {
	f.Add(sse(anthropicStart, anthropicText, anthropicStop), 3)
	f.Add(`{`+anthropicSteps+`}`, 5)
	f.Add(framed("chunk", anthropicStart, "metadata", converseUsage), 1)
	f.Fuzz(func(t *testing.T, body string, size int) {
		for _, media := range []string{whole, stream, frames} {
			h := http.Header{"Content-Type": {media}}
			got, certainty, _ := tokens(h, body, 1<<20, true)
			if inPieces, _, _ := tokens(h, body, 1+size&63, true); inPieces != got {
				t.Fatalf("as %s the pieces matter: %+v and %+v", media, got, inPieces)
			}
			if min(got.Input, got.Cached, got.Output, got.Estimated) < 0 || certainty != Exact && got.Total() < 50 {
				t.Fatalf("as %s: %+v, %v", media, got, certainty)
			}
		}
	})
}

func TestAskForUsage(t *testing.T) {
	for body, want := range map[string]string{
		` { "stream" : true, "n":1.0 } `:                                                ` { "stream" : true,"stream_options":{"include_usage":true}, "n":1.0 } `,
		`{"str\u0065am":true,"stream_options":null}`:                                    `{"str\u0065am":true,"stream_options":{"include_usage":true}}`,
		`{"stream_options":{ },"stream":true}`:                                          `{"stream_options":{"include_usage":true },"stream":true}`,
		`{"stream_options":{"x":1},"stream":true}`:                                      `{"stream_options":{"include_usage":true,"x":1},"stream":true}`,
		`{"stream":true,"stream_options":{"include_usage":false}}`:                      `{"stream":true,"stream_options":{"include_usage":true}}`,
		`{"stream":true,"stream_options":{"include_usage":true}}`:                       "unchanged",
		`{"stream":false,"messages":[{"stream":true}]}`:                                 "unchanged",
		`{"stream":false,"stream":true}`:                                                "twice",
		`{"Stream":true}`:                                                               "another spelling",
		`{"ſtream":true}`:                                                               "another spelling",
		`{"stream":true,"streamOptions":{}}`:                                            "another spelling",
		`{"stream":true,"stream_options":{"include_usage":true,"include_usage":false}}`: "twice",
		`{"stream":"true"}`:                                                             "neither true nor false",
		`{"stream":true,"stream_options":[]}`:                                           "not an object",
		`{"stream":true,}`:                                                              "not a JSON object",
		`[{"stream":true}]`:                                                             "not a JSON object",
		strings.Repeat("[", 1<<20):                                                      "not a JSON object",
	} {
		edited, changed, err := AskForUsage([]byte(body))
		got := string(edited)
		if !changed && got == body {
			got = "unchanged"
		}
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.80s: got %s, %v; want %s", body, got, err, want)
		}
	}
}

// What encoding/json takes for a stream asks for usage afterwards, and nothing else has changed.
func FuzzAskForUsage(f *testing.F) {
	f.Add(` {"stream":true,"a":[1],"stream_options":{"b":2}}`)
	f.Fuzz(func(t *testing.T, body string) {
		if isValidJSON([]byte(body)) != json.Valid([]byte(body)) {
			t.Fatalf("the two checks differ on %q", body)
		}
		edited, _, err := AskForUsage([]byte(body))
		var before, after map[string]any
		if err != nil || json.Unmarshal([]byte(body), &before) != nil {
			return
		}
		if before["stream"] == true {
			options, _ := before["stream_options"].(map[string]any)
			if options == nil {
				options = map[string]any{}
			}
			options["include_usage"], before["stream_options"] = true, options
		}
		if json.Unmarshal(edited, &after) != nil || !reflect.DeepEqual(before, after) {
			t.Fatalf("%s became %s", body, edited)
		}
	})
}

func hidden(body string, through func(io.Reader) io.Reader) string {
	res := &http.Response{Header: http.Header{"Content-Type": {stream}}, Body: io.NopCloser(through(strings.NewReader(body)))}
	HideUsage(res)
	text, _ := io.ReadAll(res.Body)
	return string(text)
}

func TestHideUsage(t *testing.T) {
	kept := []string{`{"choices":[],"prompt_filter_results":[],"usage":null}`, chatText, `{"choices":[{"delta":{"content":"` + strings.Repeat("x", 20_000) + `"}}],` + chatUsage + `}`}
	for _, lineBreak := range []string{"\n", "\r\n", "\r"} {
		body := strings.ReplaceAll(": ping\n\n"+sse(kept...)+sse(`{"choices":[],`+chatUsage+`}`)+"data: [DONE]", "\n", lineBreak)
		want := strings.ReplaceAll(": ping\n\n"+sse(kept...)+"data: [DONE]", "\n", lineBreak)
		for _, through := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			if got := hidden(body, through); got != want {
				t.Errorf("with %q: got %.300q", lineBreak, strings.ReplaceAll(got, "x", ""))
			}
		}
	}
}

func FuzzHideUsage(f *testing.F) {
	f.Add(sse(chatText, `{"usage":{}}`, "[DONE]"))
	f.Fuzz(func(t *testing.T, body string) {
		got := hidden(body, iotest.HalfReader)
		if len(got) > len(body) || !strings.ContainsAny(body, `u\`) && got != body {
			t.Fatalf("%q became %q", body, got)
		}
	})
}

// BenchmarkChat is for profiling.
func BenchmarkChat(b *testing.B) {
	text := strings.Repeat("synthetic ", 30)
	prompt := []byte(`{"model":"gpt","stream":false,"messages":[{"role":"user","content":"` + text + `"}]}`)
	answer := []byte(`{"id":"c1","object":"chat.completion","model":"gpt","choices":[{"index":0,"message":{"role":"assistant","content":"` + text + `"},"finish_reason":"stop"}],` + chatUsage + `}`)
	res, sources := &http.Response{Header: http.Header{"Content-Type": {whole}}}, []plan.Source{{LLM: true}}
	b.Run("request", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, _, _ = AskForUsage(prompt)
		}
	})
	b.Run("answer", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			m := New(res, sources)
			m.Write(answer)
			m.End()
			m.Close()
			m.Tokens(400, 50)
		}
	})
}
