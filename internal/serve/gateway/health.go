package gateway

import (
	"errors"
	"io"
	"net/http"

	"github.com/weir/weir/internal/serve/guard"
	"github.com/weir/weir/internal/wire/grpcstatus"
)

// healthOf returns what a status says of the resource that gave it.
func healthOf(status int) guard.Result {
	switch {
	case status == http.StatusNotImplemented, status == http.StatusHTTPVersionNotSupported:
		return guard.Unsupported
	case status >= http.StatusInternalServerError:
		return guard.Failed
	default:
		return guard.Healthy
	}
}

// judge tells the guards what the upstream's answer says of its health. A gRPC call
// has a 200 whatever becomes of it, and its own status in the headers or the trailers.
func (x *exchange) judge(res *http.Response) {
	if x.passage == nil {
		return
	}
	status, inHeaders := x.grpcStatus(res.Header)
	switch {
	case res.StatusCode != http.StatusOK || !grpcstatus.IsCall(x.r):
		x.passage.report(healthOf(res.StatusCode))
	case inHeaders:
		x.passage.report(healthOf(status))
	default:
		res.Body = &judgedCall{res.Body, x, res}
	}
}

// A judgedCall is the body of a gRPC answer. It reports the status in the
// trailers before the caller gets them, so that their next call meets its effect.
type judgedCall struct {
	io.ReadCloser
	x   *exchange
	res *http.Response
}

func (c *judgedCall) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		result := guard.Healthy // gRPC-Web has no trailers
		if status, ok := c.x.grpcStatus(c.res.Trailer); ok {
			result = healthOf(status)
		}
		c.x.passage.report(result)
	} else if n > 0 {
		c.x.passage.noteMessage()
	}
	return n, err
}
