package replay

import (
	"bufio"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/decisionlog"
	"github.com/weir/weir/internal/traffic/trace"
)

// A lineWriter gives each line of --decisions the end that the log gave its request,
// and not the one that this policy made of it. A second replay, under any policy,
// then knows as much as the first did and no more.
type lineWriter struct {
	out *bufio.Writer
	// keepSeq is set if the log's own sequence numbers place ends among decisions.
	// Otherwise the lines of each millisecond are numbered from 0.
	keepSeq bool
	last    decisionlog.Time
	nextSeq uint32
}

func (w *lineWriter) write(r weir.Request, d *weir.Decision, e *trace.Event) error {
	line := weir.NewRecord(r, *d).LogLine()
	line.AddedCost = e.AddedCost
	if line.Time != w.last {
		w.last, w.nextSeq = line.Time, 0
	}
	line.Seq = w.nextSeq
	w.nextSeq++
	if w.keepSeq {
		line.Seq = e.Seq
	}
	line.End = decisionlog.End{Status: e.Status, Seq: e.EndSeq, Unserved: e.Unserved}
	if e.HasDuration {
		line.Duration = new(e.Duration.Milliseconds())
	}
	for _, s := range e.Settled {
		if line.Settled == nil {
			line.Settled = map[string]int64{}
		}
		line.Settled[s.Budget] = s.Cost
	}
	line.Begun = line.Begun || !e.Unseen && !e.AddedCost && (e.Status != 0 || e.HasDuration || e.Settled != nil)
	return line.Write(w.out)
}
