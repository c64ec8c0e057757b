package gateway

import (
	"bytes"
	"io"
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
	return readsTokens && x.r.ContentLength != 0 && strings.Contains(strings.ToLower(x.r.URL.Path), "completions")
}

// attachPrompt is attachBody for a completion. It asks for usage if a stream would have none.
func (x *exchange) attachPrompt(out *transport.Request) error {
	if coding := x.r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return rejection{http.StatusBadRequest, "The request body is compressed. Send it as plain JSON."}
	}
	prompt, err := x.readPrompt()
	if err != nil {
		return err
	}
	prompt, x.hidesUsage, err = meter.AskForUsage(prompt)
	if err != nil {
		return rejection{http.StatusBadRequest, "The request body " + err.Error() + "."}
	}
	if x.hidesUsage {
		out.Header.Set("Accept-Encoding", "identity") // so that an event can be taken out
	}
	out.Header.Del("Expect")
	out.ContentLength, out.TransferEncoding = int64(len(prompt)), nil
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(prompt)), nil }
	out.Body, err = out.GetBody()
	return err
}

// readPrompt takes memory only as the body arrives, so that announcing a large one takes none.
func (x *exchange) readPrompt() ([]byte, error) {
	tooLarge := rejection{http.StatusBadRequest, "The request body is over 32 MiB, which is the most."}
	if x.r.ContentLength > maxPrompt {
		return nil, tooLarge
	}
	var prompt bytes.Buffer
	_, err := prompt.ReadFrom(io.LimitReader(pacedBody{x}, maxPrompt+1))
	switch {
	case err != nil:
		return nil, err
	case prompt.Len() > maxPrompt:
		return nil, tooLarge
	}
	return prompt.Bytes(), nil
}
