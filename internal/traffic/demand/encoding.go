package demand

import (
	"bytes"
	"compress/flate"
	"encoding/gob"
	"errors"
	"fmt"
	"net/netip"

	"github.com/weir/weir"
)

// These are a Span as it is stored, so they may only gain fields.
type (
	storedSpan struct {
		From, To int64
		Requests int
		Thinned  bool
		Dropped  map[Series]int
		Callers  []storedCaller
	}
	storedCaller struct {
		Application, Person string
		Address             netip.Addr
		Values              []string // names and texts
		StandIn             bool
		Counts              Counts
		Spends              []storedSpend
	}
	storedSpend struct {
		Series   Series
		Requests int
		// Gaps has the milliseconds from each entry's predecessor, or from the Span's start.
		Gaps  []int64
		Costs []int
	}
)

// Encode returns the Span as it is stored.
func (s *Span) Encode() []byte {
	stored := storedSpan{From: s.From, To: s.To, Requests: s.Requests, Thinned: s.Thinned, Dropped: s.Dropped}
	for _, c := range s.Callers {
		caller := storedCaller{Application: c.Key.Application, Person: c.Key.Person, Address: c.Key.Address, StandIn: c.Key.StandIn, Counts: c.Counts}
		for name, text := range c.Key.Values.All() {
			caller.Values = append(caller.Values, name, text)
		}
		for _, spend := range c.Spends {
			to, last := storedSpend{Series: spend.Series, Requests: spend.Requests}, s.From
			for _, e := range spend.Entries {
				to.Gaps, to.Costs, last = append(to.Gaps, e.At-last), append(to.Costs, e.Cost), e.At
			}
			caller.Spends = append(caller.Spends, to)
		}
		stored.Callers = append(stored.Callers, caller)
	}
	var data bytes.Buffer
	w, _ := flate.NewWriter(&data, flate.BestSpeed) // the level is valid
	if err := errors.Join(gob.NewEncoder(w).Encode(stored), w.Close()); err != nil {
		panic(err) // gob can encode these types, and a buffer takes any write
	}
	return data.Bytes()
}

// Decode is the reverse of Encode.
func Decode(data []byte) (*Span, error) {
	var stored storedSpan
	if err := gob.NewDecoder(flate.NewReader(bytes.NewReader(data))).Decode(&stored); err != nil {
		return nil, fmt.Errorf("reading stored demand: %w", err)
	}
	s := &Span{From: stored.From, To: stored.To, Requests: stored.Requests, Thinned: stored.Thinned, Dropped: stored.Dropped}
	for _, from := range stored.Callers {
		c := s.caller(weir.Key{Application: from.Application, Person: from.Person, Address: from.Address, Values: weir.NewValues(from.Values...), StandIn: from.StandIn})
		c.Counts = from.Counts
		for _, spend := range from.Spends {
			entries, at := make([]Entry, min(len(spend.Gaps), len(spend.Costs))), stored.From
			for i := range entries {
				at += spend.Gaps[i]
				entries[i] = Entry{at, spend.Costs[i]}
			}
			s.add(c, spend.Series, spend.Requests, entries...)
		}
	}
	return s, nil
}
