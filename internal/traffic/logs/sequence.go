package logs

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// unsettled is what a line said that only the lines around it can make sense of.
type unsettled struct {
	time        stamp
	text        string // of the time
	id, message string
}

// retime moves the request to another reading of its logged time.
func (r *Request) retime(millis int64) {
	t := &r.unsettled.time
	r.Time += millis - t.at.UnixMilli()
	t.at = t.at.Add(time.Duration(millis-t.at.UnixMilli()) * time.Millisecond)
}

// A sequence sees a file's requests in order, and settles what depends on that.
// It may hold some back until later ones have come.
type sequence struct {
	dates  dateOrder
	clock  clock
	merger merger
	busy   bool // it has seen a request that was unsettled
}

// settle takes a chunk's requests, and returns those that are ready.
func (s *sequence) settle(out *output) ([]Request, error) {
	s.busy = s.busy || out.unsettled
	if !s.busy {
		return out.requests, nil
	}
	requests, err := s.dates.settle(out.requests)
	if err != nil {
		return nil, err
	}
	for i := range requests {
		s.clock.place(&requests[i])
	}
	return settled(s.merger.merge(requests)), nil
}

// end returns the requests that are still held, and says what is in doubt.
func (s *sequence) end(path string, to *Summary) ([]Request, error) {
	if s.dates.held != nil {
		return nil, s.dates.doubt()
	}
	path = Printable(path)
	s.clock.report(path, to)
	s.merger.report(to)
	return settled(slices.Concat(s.merger.held...)), nil
}

func settled(requests []Request) []Request {
	for i := range requests {
		requests[i].unsettled = nil
	}
	return requests
}

// undatedSize is the bytes that a request may take while it waits for a date that shows
// whether the day or the month comes first. That includes its line, and room to grow the list.
const undatedSize = 2 << 10

// A dateOrder holds requests back from the first date whose day and month could
// be swapped until a date shows which comes first.
type dateOrder struct {
	order, proof string // as the dates have shown it, and the date that did
	example      string // of a date with two readings
	held         []Request
	memory       int // the most bytes for those
}

func (d *dateOrder) settle(requests []Request) ([]Request, error) {
	for i := range requests {
		switch u := requests[i].unsettled; {
		case u == nil:
		case u.time.ambiguous():
			d.example = cmp.Or(d.example, u.text)
		case u.time.proves != "" && d.order == "":
			d.order, d.proof = u.time.proves, u.text
		case u.time.proves != "" && u.time.proves != d.order:
			return nil, fmt.Errorf("the dates %q and %q put day and month in different orders. Give --date-order dmy or --date-order mdy to keep one kind", d.proof, u.text)
		}
	}
	switch {
	case len(d.held) > d.memory/undatedSize && d.order == "":
		return nil, d.doubt()
	case d.example != "" && d.order == "":
		d.held = append(d.held, requests...)
		return nil, nil
	case d.held != nil:
		requests, d.held = append(d.held, requests...), nil
	}
	for i := range requests {
		if r := &requests[i]; d.order == "mdy" && r.unsettled != nil && r.unsettled.time.ambiguous() {
			r.retime(r.unsettled.time.monthFirst.UnixMilli())
		}
	}
	return requests, nil
}

func (d *dateOrder) doubt() error {
	return fmt.Errorf("day and month could be swapped in dates such as %q. Give --date-order dmy or --date-order mdy", d.example)
}

// An application may log several lines about one request. A merger finds them
// among the last mergeChunks, which is 2 MiB of text.
const (
	mergeChunks = 8
	mergeMillis = 10 * 60 * 1000 // the most between two lines of one request
)

// A merger makes one request of the lines that share a request id. Callers can
// choose that id, so it also takes that the lines agree, and say different things.
type merger struct {
	held [][]Request // by chunk
	byID map[string]*Request

	withID, merged, repeated int
}

func hasID(r Request) bool { return r.unsettled != nil && r.unsettled.id != "" }

// merge takes a chunk's requests, and returns those that can no longer change.
func (m *merger) merge(requests []Request) (done []Request) {
	if m.withID == 0 && !slices.ContainsFunc(requests, hasID) {
		return requests
	}
	kept := make([]Request, 0, len(requests))
	for _, r := range requests {
		if hasID(r) {
			m.withID++
			if earlier := m.byID[r.unsettled.id]; earlier != nil && agree(earlier, &r) {
				if (earlier.Status == 0) != (r.Status == 0) || earlier.unsettled.message != r.unsettled.message {
					m.merged++
					earlier.absorb(&r)
					continue
				}
				m.repeated++
			}
			m.byID[r.unsettled.id] = &kept[:len(kept)+1][len(kept)]
		}
		kept = append(kept, r)
	}
	m.held = append(m.held, kept)
	if len(m.held) > mergeChunks {
		done, m.held[0], m.held = m.held[0], nil, m.held[1:]
	}
	for i := range done {
		if hasID(done[i]) && m.byID[done[i].unsettled.id] == &done[i] {
			delete(m.byID, done[i].unsettled.id)
		}
	}
	return done
}

func agree(a, b *Request) bool {
	return max(a.Time-b.Time, b.Time-a.Time) <= mergeMillis && compatible(a.Method, b.Method) && compatible(a.Path, b.Path) &&
		compatible(a.Person, b.Person) && compatible(a.Application, b.Application) && compatible(a.Address, b.Address) && compatible(a.Status, b.Status)
}

func compatible[T comparable](a, b T) bool {
	var none T
	return a == b || a == none || b == none
}

// absorb adds what another line says of the same request.
func (r *Request) absorb(other *Request) {
	r.Time = min(r.Time, other.Time)
	r.Method, r.Host, r.Path, r.Query = cmp.Or(r.Method, other.Method), cmp.Or(r.Host, other.Host), cmp.Or(r.Path, other.Path), cmp.Or(r.Query, other.Query)
	r.Address, r.ForwardedFor, r.UserAgent = cmp.Or(r.Address, other.Address), cmp.Or(r.ForwardedFor, other.ForwardedFor), cmp.Or(r.UserAgent, other.UserAgent)
	r.Application, r.Person, r.Tier = cmp.Or(r.Application, other.Application), cmp.Or(r.Person, other.Person), cmp.Or(r.Tier, other.Tier)
	r.Status, r.Cost = cmp.Or(r.Status, other.Status), cmp.Or(r.Cost, other.Cost)
	r.Duration, r.HasDuration = max(r.Duration, other.Duration), r.HasDuration || other.HasDuration
	if len(other.Parts) > len(r.Parts) {
		r.Parts = other.Parts
	}
	if len(other.Settled) > len(r.Settled) {
		r.Settled = other.Settled
	}
}

func (m *merger) report(to *Summary) {
	if m.merged > 0 {
		to.note("Lines that share a request id were counted as one request. To count each, give --field request_id=-.")
	}
	if 20*m.repeated > m.withID {
		to.warn("Many lines repeat the request id, caller and path of an earlier one, and each was counted. " +
			"If they are one request, keep one line of each, or one hop with --service. If they are retries, give --field request_id=-.")
	}
}
