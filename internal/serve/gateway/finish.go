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
	if sources := x.costSources(); len(sources) > 0 {
		x.meter = meter.New(res, sources)
	}
	if res.StatusCode != http.StatusSwitchingProtocols { // whose body is the connection, which lasts as long as the handler
		x.noteGRPCStatus(res.Header)
		res.Body = &finishingBody{res.Body, x, res, res.ContentLength}
	}
}

// noteGRPCStatus settles a gRPC call by its own status, since HTTP's is always 200.
func (x *exchange) noteGRPCStatus(h http.Header) {
	if status, ok := x.grpcStatus(h); ok {
		x.status = status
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
	b.x.meter.Write(p[:n])
	if b.left -= int64(n); b.left == 0 || errors.Is(err, io.EOF) {
		b.x.meter.End()
		b.x.noteGRPCStatus(b.res.Trailer)
		b.x.finish()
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
		sources := len(x.snapshot.CostSources[name])
		if x.meter == nil || sources == 0 {
			continue
		}
		cost, certainty := x.meter.Sum(first, sources)
		switch first += sources; certainty {
		case meter.Exact:
			x.pending.SetBudgetCost(name, cost)
			continue
		case meter.AtLeast:
			x.pending.SetBudgetCost(name, max(cost, reserve))
		}
		if x.status < http.StatusBadRequest {
			x.metrics.costsUnread.Inc()
		}
		if x.status < http.StatusMultipleChoices && certainty == meter.Absent && x.meter.Whole() {
			x.node.Misconfigured(x.peer, "an answer lacks the number that a budget is settled from, so the request costs the reserve",
				"correct budgets."+name+".settle.from, or give that budget only the categories whose answers have the number")
		}
	}
}
