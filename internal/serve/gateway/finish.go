package gateway

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/serve/gateway/meter"
	"github.com/weir/weir/internal/wire/grpcstatus"
)

// costSources returns where the answer has the real costs of the request's budgets.
func (x *exchange) costSources() (all []plan.Source) {
	for name := range x.pending.Reserves() {
		all = append(all, x.snapshot.CostSources[name]...)
	}
	return all
}

// finishWith has the request finish as the upstream's answer ends.
func (x *exchange) finishWith(res *http.Response) {
	if len(x.sources) > 0 {
		x.meter = meter.New(res, x.sources)
	}
	if res.StatusCode == http.StatusSwitchingProtocols {
		return // its body is the connection, which lasts as long as the handler
	}
	x.noteGRPCStatus(res.Header)
	res.Body = &finishingBody{res.Body, x, res, res.ContentLength}
	if x.hidesUsage {
		meter.HideUsage(res)
	}
}

// noteGRPCStatus settles a gRPC call by its own status, since HTTP's is always 200.
func (x *exchange) noteGRPCStatus(h http.Header) {
	if status, ok := x.grpcStatus(h); ok {
		x.setStatus(status)
	}
}

// grpcStatus returns the HTTP status that stands for the gRPC status in h, if there is one.
func (x *exchange) grpcStatus(h http.Header) (status int, ok bool) {
	text := h.Get("Grpc-Status")
	if text == "" || !grpcstatus.IsCall(x.r) {
		return 0, false
	}
	code, err := strconv.ParseUint(text, 10, 32)
	return grpcstatus.HTTP(uint32(code)), err == nil
}

// A finishingBody finishes its request before the caller can tell that the answer
// is whole, so that their next request, to any node, finds the places free and
// the cost charged.
type finishingBody struct {
	io.ReadCloser
	x    *exchange
	res  *http.Response
	left int64 // negative if the length is not known
}

func (b *finishingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	x := b.x
	x.meter.Write(p[:n])
	b.left -= int64(n)
	switch {
	case b.left == 0 || errors.Is(err, io.EOF):
		// An upstream that has been told may end a stream early, and as if all were well.
		if b.left == 0 || !x.lifeline.told() || !x.meter.IsStream() {
			x.meter.End()
		}
		x.noteGRPCStatus(b.res.Trailer)
		x.finish()
	case x.meter.HasEnded():
		x.finish()
	}
	return n, err
}

// finishIfServed is called as the upstream's answer is passed on. A request with no place
// and no reserve finishes then, so that a crash in a long stream cannot lose it.
func (x *exchange) finishIfServed() {
	if !x.pending.AwaitsEnd() {
		x.finish()
	}
}

// finish gives back the request's places and settles its reserves, once.
func (x *exchange) finish() {
	x.meter.Close()
	if x.pending == nil {
		return
	}
	// The store's failures are counted and logged there.
	if x.unserved {
		_ = x.pending.FinishUnserved(x.r.Context(), x.status)
	} else {
		x.setCosts()
		_ = x.pending.Finish(x.r.Context(), x.status)
	}
	x.pending = nil
}

// setCosts gives each settled budget what the meter has read for it.
func (x *exchange) setCosts() {
	first := 0
	for name, reserve := range x.pending.Reserves() {
		sources := x.snapshot.CostSources[name]
		var certainty meter.Certainty
		switch {
		case len(sources) == 0:
			continue
		case sources[0].LLM:
			certainty = x.setTokens(name, reserve)
		default:
			certainty = x.setSum(name, reserve, first, len(sources))
		}
		first += len(sources)
		if certainty != meter.Exact && x.status < http.StatusBadRequest {
			x.gateway.metrics.costsUnread.Inc()
		}
		if certainty == meter.Absent && x.status < http.StatusMultipleChoices && x.meter.Whole() {
			x.gateway.node.Misconfigured(x.peer, "an answer lacks the number that a budget is settled from, so the request costs at least the reserve",
				"correct budgets."+name+".settle.from, or give that budget only the categories whose answers have the number")
		}
	}
}

func (x *exchange) setSum(budget string, reserve, first, sources int) meter.Certainty {
	if x.meter == nil {
		return meter.Absent
	}
	cost, certainty := x.meter.Sum(first, sources)
	switch certainty {
	case meter.Exact:
		x.pending.SetBudgetCost(budget, cost)
	case meter.AtLeast:
		x.pending.SetBudgetCost(budget, max(cost, reserve))
	}
	return certainty
}

func (x *exchange) setTokens(budget string, reserve int) meter.Certainty {
	tokens, certainty := x.meter.Tokens(max(x.held, x.body.progress().read), int64(reserve))
	if certainty != meter.Absent || x.status < http.StatusBadRequest { // an error that reports none is free
		tokens.Model = meter.ModelOf(tokens.Model, x.r.URL.Path)
		x.pending.SetTokens(budget, tokens)
	}
	return certainty
}
