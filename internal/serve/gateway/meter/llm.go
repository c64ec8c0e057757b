package meter

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/algorithm"
)

const (
	// bytesPerToken is what the providers give for English text and for code.
	bytesPerToken = 4
	maxModelName  = 128
)

// A meaning is what one field of a language model's answer says.
type meaning uint8

const (
	eventType meaning = iota // some of its values end a stream
	isDone
	model

	input       // with cachedPart
	cachedPart  // of input
	cacheRead   // beside input
	cacheWrite  // beside input
	toolInput   // beside input
	output      // so far, and at the end all of it
	firstOutput // at the start of a stream, and so not all of it
	thoughts    // beside output
	total

	// These are of one step in a call that takes several, and are added up.
	stepInput
	stepCacheRead // beside stepInput
	stepOutput
	meanings
)

// llmFields has the providers' formats. The first two are all that tells the end of any other stream.
var llmFields = []struct {
	path string
	meaning
}{
	{"type", eventType}, // Anthropic, and OpenAI's Responses
	{"done", isDone},    // Ollama
	{"model", model}, {"response.model", model}, {"message.model", model}, {"modelVersion", model},

	// OpenAI's chat, completions and embeddings
	{"usage.prompt_tokens", input}, {"usage.prompt_tokens_details.cached_tokens", cachedPart},
	{"usage.completion_tokens", output}, {"usage.total_tokens", total},
	// OpenAI's Responses, whole and streamed
	{"usage.input_tokens", input}, {"usage.input_tokens_details.cached_tokens", cachedPart}, {"usage.output_tokens", output},
	{"response.usage.input_tokens", input}, {"response.usage.input_tokens_details.cached_tokens", cachedPart},
	{"response.usage.output_tokens", output}, {"response.usage.total_tokens", total},
	// Anthropic, which also has the usage.input_tokens and usage.output_tokens above
	{"usage.cache_read_input_tokens", cacheRead}, {"usage.cache_creation_input_tokens", cacheWrite},
	{"message.usage.input_tokens", input}, {"message.usage.output_tokens", firstOutput},
	{"message.usage.cache_read_input_tokens", cacheRead}, {"message.usage.cache_creation_input_tokens", cacheWrite},
	// Its usage leaves out some of the steps that it lists, such as compacting the context.
	{"usage.iterations.*.input_tokens", stepInput}, {"usage.iterations.*.cache_creation_input_tokens", stepInput},
	{"usage.iterations.*.cache_read_input_tokens", stepCacheRead}, {"usage.iterations.*.output_tokens", stepOutput},
	// Gemini
	{"usageMetadata.promptTokenCount", input}, {"usageMetadata.cachedContentTokenCount", cachedPart}, {"usageMetadata.toolUsePromptTokenCount", toolInput},
	{"usageMetadata.candidatesTokenCount", output}, {"usageMetadata.thoughtsTokenCount", thoughts}, {"usageMetadata.totalTokenCount", total},
	// Ollama
	{"prompt_eval_count", input}, {"prompt_eval_cached_count", cachedPart}, {"eval_count", output},
	// Bedrock's Converse, and the last event of its InvokeModel
	{"usage.inputTokens", input}, {"usage.cacheReadInputTokens", cacheRead}, {"usage.cacheWriteInputTokens", cacheWrite},
	{"usage.outputTokens", output}, {"usage.totalTokens", total},
	{bedrockMetrics + ".inputTokenCount", input}, {bedrockMetrics + ".outputTokenCount", output},
	{bedrockMetrics + ".cacheReadInputTokenCount", cacheRead}, {bedrockMetrics + ".cacheWriteInputTokenCount", cacheWrite},
}

const bedrockMetrics = "amazon-bedrock-invocationMetrics"

var (
	bedrockHeaders = map[string]meaning{
		"X-Amzn-Bedrock-Input-Token-Count": input, "X-Amzn-Bedrock-Output-Token-Count": output,
		"X-Amzn-Bedrock-Cache-Read-Input-Token-Count": cacheRead, "X-Amzn-Bedrock-Cache-Write-Input-Token-Count": cacheWrite,
	}
	terminalTypes = []string{"message_stop", "response.completed", "response.incomplete", "response.failed"}
	// textFields are the names under which the providers deliver what a model has written.
	textFields = []string{
		"content", "text", "delta", "arguments", "partial_json", "thinking", "reasoning", "reasoning_content", "refusal",
		"response", "completion", "generation", "outputText", "input",
	}

	llmPaths = func() (all [][]string) {
		for _, field := range llmFields {
			all = append(all, strings.Split(field.path, "."))
		}
		return all
	}()
	terminalPaths = llmPaths[:2]
)

// An llmReader gathers what a language model's answer says of itself.
type llmReader struct {
	counts    [meanings]int64
	has       [meanings]bool
	steps     [meanings]int64 // the sums so far in one event, since a later one lists the same steps again
	model     string
	terminal  bool
	inHeaders bool // the counts were, so the body is not needed
	// These measure what was delivered: the pieces of text in the JSON, or else all of a plain text.
	texts, textBytes, plainBytes int64
}

func (r *llmReader) readHeaders(h http.Header) {
	for name, of := range bedrockHeaders {
		if values := h[name]; values != nil {
			r.count(of, values[0])
		}
	}
	r.inHeaders = r.has[input] && r.has[output]
}

// read takes the value of one of llmFields.
func (r *llmReader) read(field int, text []byte) {
	switch of := llmFields[field].meaning; of {
	case eventType:
		r.terminal = r.terminal || slices.Contains(terminalTypes, string(text))
		clear(r.steps[:])
	case stepInput, stepCacheRead, stepOutput:
		r.addStep(of, string(text))
	case isDone:
		r.terminal = r.terminal || string(text) == "true"
	case model:
		if len(text) > 0 && string(text) != r.model {
			r.model = string(text)
		}
	default:
		r.count(of, string(text))
	}
}

// count keeps the latest number, since those of a stream are running totals. A 0 erases none.
func (r *llmReader) count(of meaning, text string) {
	if number, usable := parseCost(text); usable {
		r.has[of] = true
		if number > 0 {
			r.counts[of] = int64(math.Ceil(number))
		}
	}
}

func (r *llmReader) addStep(of meaning, text string) {
	if number, usable := parseCost(text); usable {
		r.steps[of] = min(r.steps[of]+int64(math.Ceil(number)), algorithm.MaxQuota)
		r.counts[of] = max(r.counts[of], r.steps[of])
	}
}

func (r *llmReader) countText(name []byte, bytes int) {
	if bytes > 0 && slices.Contains(textFields, string(name)) {
		r.texts++
		r.textBytes += int64(bytes)
	}
}

// reported reports whether the answer has said what it cost. One that has only input, as an
// embedding does, has delivered no text. Some servers say 0 where they have not counted.
func (r *llmReader) reported() bool {
	hasAll := r.has[output] || r.has[total] || r.has[input] && !r.has[firstOutput] && r.texts == 0
	return hasAll && (r.tokens().Total() > 0 || r.texts == 0)
}

// tokens returns those that were reported. Where there is a total, it has the last word.
func (r *llmReader) tokens() weir.Tokens {
	c := &r.counts
	in, out := c[input]+c[cacheRead]+c[cacheWrite]+c[toolInput], max(c[output], c[firstOutput])+c[thoughts]
	switch all := c[total]; {
	case all > 0 && (in == 0 || in+out > all && c[input]+out <= all):
		in = max(all-out, 0) // the input was not given apart, or has the cache's in it
	case all > in+out:
		out = all - in // reasoning that was not given apart
	}
	in, out = max(in, c[stepInput]+c[stepCacheRead]), max(out, c[stepOutput])
	cached := min(max(c[cachedPart], c[cacheRead], c[stepCacheRead]), in)
	return weir.Tokens{Model: r.model, Input: in - cached, Cached: cached, Output: out}
}

// Tokens returns what a closed Meter's answer has cost. Unless that is Exact, it has an estimate for
// whatever was not reported, from the bytes that were sent and delivered, and is at least the reserve.
func (m *Meter) Tokens(sent, reserve int64) (weir.Tokens, Certainty) {
	r := new(llmReader)
	if m != nil {
		r = &m.llm
	}
	t := r.tokens()
	if r.reported() && (r.inHeaders || m.Whole() && m.isJSON) {
		return t, Exact
	}
	certainty := AtLeast
	if t.Total() == 0 {
		certainty = Absent
	}
	if t.Input+t.Cached == 0 {
		t.Estimated = inTokens(sent)
	}
	delivered := max(r.texts, inTokens(max(r.textBytes, r.plainBytes))) // each piece of a stream has a token or more
	t.Estimated += max(delivered-t.Output, 0)
	t.Estimated += max(reserve-t.Total(), 0)
	return t, certainty
}

func inTokens(bytes int64) int64 { return (bytes + bytesPerToken - 1) / bytesPerToken }

// ModelOf returns a model's name as the ledger keeps it. Bedrock's answers have none, and its paths do.
func ModelOf(answered, path string) string {
	if _, rest, isBedrock := strings.Cut(path, "/model/"); answered == "" && isBedrock {
		answered = rest[:max(strings.LastIndexByte(rest, '/'), 0)]
	}
	answered = strings.ReplaceAll(answered[:min(len(answered), maxModelName)], `\/`, "/")
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, strings.ToValidUTF8(answered, ""))
}
