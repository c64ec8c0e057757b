package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/serve/gateway/meter"
	"github.com/weir/weir/internal/serve/gateway/transport"
)

const (
	// maxPrompt is the largest request for a completion. It is read whole, to see whether it asks for usage.
	maxPrompt = 32 << 20
	// maxPrompts is the bytes of all those that a node holds at once.
	maxPrompts = 512 << 20
)

// A rejection is weir's answer to a request that it will not pass on.
type rejection struct {
	status int
	detail string
}

func (r rejection) Error() string { return r.detail }

// methodOverrides would have a provider take a request that is free for a POST.
var methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// isCompletion reports whether the request is one whose stream has no usage unless it asks.
func (x *exchange) isCompletion() bool {
	readsTokens := slices.ContainsFunc(x.sources, func(s plan.Source) bool { return s.LLM })
	return readsTokens && strings.Contains(strings.ToLower(x.r.URL.Path), "completions")
}

// readPrompt returns the body of a completion, and makes out fit it. It asks for usage if a stream would have none.
func (x *exchange) readPrompt(out *transport.Request) ([]byte, error) {
	if coding := x.r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return nil, rejection{http.StatusBadRequest, "The request body is compressed. Send it as plain JSON."}
	}
	prompt, err := x.readBody()
	if err != nil {
		return nil, err
	}
	prompt, x.hidesUsage, err = meter.AskForUsage(prompt)
	if err != nil {
		return nil, rejection{http.StatusBadRequest, "The request body " + err.Error() + "."}
	}
	if x.hidesUsage {
		out.Header.Set("Accept-Encoding", "identity") // so that an event can be taken out
	}
	out.Header.Del("Expect")
	out.ContentLength, out.TransferEncoding = int64(len(prompt)), nil
	return prompt, nil
}
