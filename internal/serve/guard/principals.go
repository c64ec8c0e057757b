package guard

import (
	"container/list"

	"github.com/weir/weir"
)

// maxPrincipals is how many have a circuit of their own at one resource. With
// the longest names, that is at most 16 MB.
const maxPrincipals = 10_000

// ownCircuits has a circuit for each principal that has had a failure. When it is
// full it forgets the one that has been away longest, who then starts afresh.
// So a flood of strangers can let a request through, but never refuse one.
type ownCircuits struct {
	byPrincipal map[weir.Principal]*list.Element
	latestFirst list.List // of *ownCircuit
}

type ownCircuit struct {
	circuit
	of weir.Principal
}

// find returns who's circuit, or nil.
func (o *ownCircuits) find(who weir.Principal) *circuit {
	e := o.byPrincipal[who]
	if e == nil {
		return nil
	}
	o.latestFirst.MoveToFront(e)
	return &e.Value.(*ownCircuit).circuit
}

// add returns a closed circuit for who, who has none.
func (o *ownCircuits) add(who weir.Principal) *circuit {
	if o.byPrincipal == nil {
		o.byPrincipal = map[weir.Principal]*list.Element{}
	}
	if len(o.byPrincipal) >= maxPrincipals {
		oldest := o.latestFirst.Remove(o.latestFirst.Back()).(*ownCircuit)
		delete(o.byPrincipal, oldest.of)
	}
	own := &ownCircuit{of: who}
	o.byPrincipal[who] = o.latestFirst.PushFront(own)
	return &own.circuit
}

func (o *ownCircuits) clear() {
	o.byPrincipal = nil
	o.latestFirst.Init()
}

func (o *ownCircuits) count(matches func(*circuit) bool) (n int) {
	for e := o.latestFirst.Front(); e != nil; e = e.Next() {
		if matches(&e.Value.(*ownCircuit).circuit) {
			n++
		}
	}
	return n
}
