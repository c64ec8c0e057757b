package weir

import (
	"cmp"
	"io"
	"strings"

	"github.com/weir/weir/internal/decisionlog"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/engine/keypart"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/linequeue"
)

// maxQueuedLines, in bytes, rides out a writer that stalls for two seconds at 50,000 decisions a second.
const maxQueuedLines = 32 << 20

// DecisionLogOptions configure a [DecisionLog].
type DecisionLogOptions struct {
	// Node names this process in every line. Each node has an edge of its
	// own, so a replay has to tell them apart.
	Node string
}

// A DecisionLog writes decisions as JSON Lines, which "weir replay" and "weir
// calibrate" read. A line never holds a query string or a credential: a value
// that a budget takes from a header or a query is there only as a hash. It is
// safe for concurrent use.
type DecisionLog struct {
	node  string
	queue *linequeue.Queue
}

// NewDecisionLog returns a DecisionLog that writes to w in the background,
// whole lines at a time. Close it when done.
func NewDecisionLog(w io.Writer, opts DecisionLogOptions) *DecisionLog {
	return &DecisionLog{opts.Node, linequeue.New(w, maxQueuedLines)}
}

// Record is [DecisionLog.Add] for those who have a decision. The line of a request
// that has something to finish waits until it has finished.
func (l *DecisionLog) Record(r Request, d Decision) { d.deliver(NewRecord(r, d), l.Add) }

// Add queues a request's line, and fits Options.OnFinish. It never blocks: when the
// writer is 32 MiB behind, the line is dropped and counted.
func (l *DecisionLog) Add(r *Record) {
	if r.Kind != Corrected {
		line := r.LogLine()
		line.Node = cmp.Or(line.Node, l.node)
		_ = line.Write(l.queue) // a Line always encodes, and a Queue never fails
	}
}

// Dropped returns how many lines were lost to a slow or failing writer.
func (l *DecisionLog) Dropped() int64 { return l.queue.Dropped() }

// Close writes the lines that are queued, and returns the writer's first
// error. It does not close the writer. Later records are dropped.
func (l *DecisionLog) Close() error { return l.queue.Close() }

// A LogLine is a line of the decision log, which encoding/json reads and writes.
type LogLine = decisionlog.Line

// LogLine returns the record as the decision log has it.
func (r *Record) LogLine() *LogLine {
	if r.line != nil {
		line := *r.line
		line.End = r.end
		return &line
	}
	req, d := &r.Request, &r.Decision
	line := &LogLine{
		Time: decisionlog.Time(r.Time.UnixMilli() - d.held), Method: req.Method, Host: req.Host, Path: req.Path, Address: req.Address,
		Application: d.Principal.Application, Person: d.Principal.Person, Tier: d.Tier,
		Category: d.Category, Budget: d.Budget, Cost: d.Cost, Outcome: d.Outcome.String(), By: d.By.String(),
		RetryAfter: answer.Seconds(d.RetryAfter.Milliseconds()), Trial: d.Checks.Trial.String(), EdgeTrial: d.Checks.EdgeTrial.String(),
		Waited: float64(d.Waited.Milliseconds()) / 1000, Fallback: d.Fallback, Seq: d.seq, EdgeSeq: d.edgeSeq, Preflight: req.Preflight, BadKey: req.Credential >= UncheckedKey,
		RequestID:     decisionlog.RequestID(req.Header),
		CategoryGiven: req.Category != "", CostGiven: req.Cost != 0, TierAssigned: d.tierAssigned,
		Begun: d.begun || r.Unserved, AddedCost: r.Kind == AddedCost, EnvoyRules: r.Kind == EnvoyCall, End: r.end,
	}
	if i := strings.IndexAny(line.Path, "?#"); i >= 0 {
		line.Path = line.Path[:i]
	}
	if d.Limit != (Limit{}) {
		line.Limit, line.Remaining = d.Limit.String(), new(d.Remaining)
	}
	if (d.Checks.Edge != 0 || d.Checks.EdgeTrial != 0) && d.edgeAt != int64(line.Time) {
		line.EdgeTime = decisionlog.Time(d.edgeAt)
	}

	// These are what a replay needs to make the request's keys again.
	values := cmp.Or(d.Values, req.Values)
	for name, text := range values.All() {
		if line.Values == nil {
			line.Values = map[string]string{}
		}
		if !strings.Contains(name, ".") {
			line.Values[name] = text[:min(len(text), keypart.MaxValue+1)]
		}
	}
	if d.plan != nil {
		line.Hashes = (&plan.Caller{Plan: d.plan, Values: values, Host: req.Host, Query: req.Query, Header: req.Header}).Hashes()
	}
	return line
}
