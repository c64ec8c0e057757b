package stores

import (
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// maxAwaited is about 200 MB. Past it, a ticket that nobody finishes gets no record.
const maxAwaited = 100_000

// Tickets is what a process keeps of the requests that it has handed over: see package hold.
type Tickets struct {
	// Budget has their stubs, and Receipts their finishes, under names that no policy can use.
	Budget, Receipts *store.Budget

	mu      sync.Mutex
	awaited map[uint64]awaited
}

type awaited struct {
	timer  *time.Timer
	giveUp func()
}

func newStubBudget() *store.Budget {
	rule := algorithm.Rule{Kind: algorithm.InFlight, Count: algorithm.MaxInFlight, Capacity: algorithm.MaxInFlight, Period: 1000}
	return &store.Budget{Name: "/ticket", Per: store.Principal, NoMirror: true, Uncapped: true, Rules: []algorithm.Rule{rule}}
}

func newReceiptBudget() *store.Budget {
	rule := algorithm.Rule{Kind: algorithm.Fixed, Count: algorithm.MaxCount, Capacity: algorithm.MaxCount, Period: time.Minute.Milliseconds()}
	return &store.Budget{Name: "/receipt", Per: store.Principal, NoMirror: true, Uncapped: true, Rules: []algorithm.Rule{rule}}
}

// Await calls giveUp after a wait, or at GiveUpAll, unless the ticket is forgotten first.
func (t *Tickets) Await(id uint64, wait time.Duration, giveUp func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.awaited == nil {
		t.awaited = map[uint64]awaited{}
	}
	if len(t.awaited) < maxAwaited {
		t.awaited[id] = awaited{giveUp: giveUp, timer: time.AfterFunc(wait, func() {
			t.Forget(id)
			giveUp()
		})}
	}
}

// Forget ends the wait for a ticket, if there is one.
func (t *Tickets) Forget(id uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a, ok := t.awaited[id]; ok {
		a.timer.Stop()
		delete(t.awaited, id)
	}
}

// GiveUpAll ends every wait, for a process that is stopping.
func (t *Tickets) GiveUpAll() {
	t.mu.Lock()
	all := t.awaited
	t.awaited = nil
	t.mu.Unlock()
	var running sync.WaitGroup
	turns := make(chan struct{}, debtsAtOnce) // so that they travel together
	for _, a := range all {
		if a.timer.Stop() {
			turns <- struct{}{}
			running.Go(func() {
				a.giveUp()
				<-turns
			})
		}
	}
	running.Wait()
}
