// Package demand keeps what callers have asked of each budget, refused or not, in a
// bounded space. It holds the times of their requests, and draws no conclusion: package
// calibrate reads them as it reads a log's.
//
// Times from several nodes can be merged, so a key's peak is the fleet's. While all fit,
// all are kept. Past that, only the busiest callers' peaks are: see thin.go.
package demand

import (
	"cmp"
	"hash/maphash"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
	"github.com/weir/weir/internal/traffic/trace"
)

// Edge is the Budget of what each address has sent.
const Edge = "edge"

const hour = int64(time.Hour / time.Millisecond)

// A Span is the demand of a minute or an hour, on one node or on several. The zero Span is empty.
type Span struct {
	// From and To are the times of its first and last requests, in Unix milliseconds.
	From, To int64
	Requests int
	Callers  []*Caller
	// Thinned is set if some requests are missing from Callers. Dropped counts those of the callers that are.
	Thinned bool
	Dropped map[Series]int

	byHash             map[uint64]*Caller
	entries, nameBytes int
}

// A Series is those who have one tier in one budget.
type Series struct{ Budget, Tier string }

// A Caller is a principal, an address, or a key in a named budget. One can be all three.
type Caller struct {
	Key weir.Key
	Counts
	Spends []Spend

	hash             uint64 // of Key, which is slow to hash again and again
	allowed, repeats int    // see retries.go
	rank             int    // see thin.go
}

// Counts are a caller's requests. All but the first are of those whose principal it is.
type Counts struct {
	Requests, Own uint32
	// Failed were refused on their merits. NotFound are those of them that got 404 or 410 from an endpoint that works.
	Failed, NotFound, Answered uint32
	// DeadEnds has a bit for each endpoint that it has tried and that never works, by its hash.
	DeadEnds uint32
}

// Add adds the counts of other requests.
func (n *Counts) Add(other Counts) {
	*n = Counts{n.Requests + other.Requests, n.Own + other.Own, n.Failed + other.Failed, n.NotFound + other.NotFound, n.Answered + other.Answered, n.DeadEnds | other.DeadEnds}
}

// AddAnswer counts a status from the endpoint with that hash. works says whether the endpoint has ever answered with success.
func (n *Counts) AddAnswer(status int, endpoint uint32, works bool) {
	switch {
	case endpoints.Answered(status):
		n.Answered++
	case trace.Failed(status):
		n.Failed++
		if !works {
			n.DeadEnds |= 1 << (endpoint >> 27)
		} else if status == http.StatusNotFound || status == http.StatusGone {
			n.NotFound++
		}
	}
}

// A Spend is what one caller has asked of one series.
type Spend struct {
	Series
	Requests int
	Entries  []Entry
}

// An Entry is a request. Where a caller sends thousands a minute, it is those of a tenth of a second.
type Entry struct {
	At   int64
	Cost int
}

// Hour returns the start of the one that the Span ends in.
func (s *Span) Hour() int64 { return s.To - s.To%hour }

// seed is this process's secret, so nobody can choose two keys that have one hash.
var seed = maphash.MakeSeed()

// caller returns a key's, which it adds if need be.
func (s *Span) caller(key weir.Key) *Caller {
	hash := maphash.Comparable(seed, key)
	if c := s.byHash[hash]; c != nil {
		return c
	}
	// The names may be part of something larger, such as a request's body.
	key.Application, key.Person = strings.Clone(key.Application), strings.Clone(key.Person)
	c := &Caller{Key: key, hash: hash}
	s.adopt(c)
	return c
}

// adopt adds a caller that the Span lacks.
func (s *Span) adopt(c *Caller) {
	if s.byHash == nil {
		s.byHash = map[uint64]*Caller{}
	}
	s.byHash[c.hash], s.Callers, s.nameBytes = c, append(s.Callers, c), s.nameBytes+nameSize(c.Key)
	for _, spend := range c.Spends {
		s.entries, s.nameBytes = s.entries+len(spend.Entries), s.nameBytes+len(spend.Tier)
	}
}

func nameSize(key weir.Key) int {
	size := len(key.Application) + len(key.Person)
	for name, text := range key.Values.All() {
		size += len(name) + len(text)
	}
	return size
}

func (s *Span) add(c *Caller, series Series, requests int, entries ...Entry) {
	i := slices.IndexFunc(c.Spends, func(known Spend) bool { return known.Series == series })
	if i < 0 {
		i, c.Spends, s.nameBytes = len(c.Spends), append(c.Spends, Spend{Series: series}), s.nameBytes+len(series.Tier)
	}
	spend := &c.Spends[i]
	spend.Requests, spend.Entries, s.entries = spend.Requests+requests, append(spend.Entries, entries...), s.entries+len(entries)
	for _, e := range entries {
		s.From, s.To = min(cmp.Or(s.From, e.At), e.At), max(s.To, e.At)
	}
}

func (s *Span) drop(series Series, requests int) {
	if s.Dropped == nil {
		s.Dropped = map[Series]int{}
	}
	s.Dropped[series], s.Thinned = s.Dropped[series]+requests, true
}

// Merge takes over another's demand. Merge spans in the order of their times, and call Thin after the last.
func (s *Span) Merge(other *Span) {
	if s.entries > 4*maxEntries || len(s.Callers) > 10*maxCallers || s.nameBytes > 10*maxNameBytes {
		s.Thin()
	}
	s.Requests, s.Thinned = s.Requests+other.Requests, s.Thinned || other.Thinned
	if other.From != 0 {
		s.From, s.To = min(cmp.Or(s.From, other.From), other.From), max(s.To, other.To)
	}
	for series, requests := range other.Dropped {
		s.drop(series, requests)
	}
	for _, from := range other.Callers {
		c := s.byHash[from.hash]
		if c == nil {
			s.adopt(from)
			continue
		}
		c.Add(from.Counts)
		for _, spend := range from.Spends {
			s.add(c, spend.Series, spend.Requests, spend.Entries...)
		}
	}
}

// byHour parts a thinned Span at the turn of each hour. All counts stay with the last part.
func (s *Span) byHour() (parts []*Span) {
	last, earlier := s.Hour(), map[int64]*Span{}
	for _, c := range s.Callers {
		for i := range c.Spends {
			spend := &c.Spends[i]
			for ; len(spend.Entries) > 0 && spend.Entries[0].At < last; spend.Entries = spend.Entries[1:] {
				e := spend.Entries[0]
				part := earlier[e.At/hour]
				if part == nil {
					part = new(Span)
					earlier[e.At/hour], parts = part, append(parts, part)
				}
				part.add(part.caller(c.Key), spend.Series, 0, e)
			}
		}
	}
	s.From = max(s.From, last)
	return append(parts, s)
}
