package gateway

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/engine/plan"
	"github.com/weir/weir/internal/serve/fair"
	"github.com/weir/weir/internal/wire/inbound"
)

// A place is a request's in a resource, or in the queue for one.
type place struct {
	resource *resource
	turn     fair.Turn
	state    fair.State
	decided  chan struct{} // closed once one that was Waiting is not
	joined   time.Time
}

func queueSettings(r *config.Resource) fair.Settings {
	// Auto finds the number by holding requests back, which shadow may not do.
	return fair.Settings{Places: r.MaxInFlight, Auto: r.AutoInFlight && !r.Shadow, Waits: r.Queue.Wait > 0}
}

// queueKey returns whose share of a resource the request takes from.
func (x *exchange) queueKey(resource string) weir.Key {
	who := x.decision.Principal
	if keyer := x.snapshot.File.QueueKeyers[resource]; keyer != nil {
		req := &x.request
		if key, ok := keyer.Key(plan.Caller{
			Principal: who, Values: x.decision.Values, Address: req.Address,
			Method: req.Method, Host: req.Host, Path: req.Path, Query: req.Query, Header: req.Header,
		}); ok {
			return key
		}
	}
	return weir.Key{Application: who.Application, Person: who.Person, Address: who.Address}
}

// join asks for a place. Even a resource with no limit is told, so that a reload that gives it one knows what is running.
func (pl *place) join(x *exchange, r *resource, settings *config.Resource) {
	pl.resource, pl.joined = r, time.Now()
	if settings.LimitsInFlight() {
		pl.decided = make(chan struct{})
		pl.turn.Decided = func(fair.State) { close(pl.decided) }
	}
	weight := cmp.Or(settings.Queue.Weights[x.decision.Tier], 1)
	pl.state = r.queue.Join(&pl.turn, queueSettings(settings), x.queueKey(r.name), weight, pl.joined)
}

// await ends the wait for a place, which is still Waiting only if ctx has ended first.
func (pl *place) await(ctx context.Context, longest time.Duration) (waited time.Duration) {
	timer := time.NewTimer(longest)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return 0
	case <-pl.decided:
	case <-timer.C:
	}
	now := time.Now()
	pl.state, waited = pl.resource.queue.Expire(&pl.turn, now), now.Sub(pl.joined)
	pl.resource.timeQueued.Observe(waited.Seconds())
	return waited
}

func (pl *place) leave() { pl.resource.queue.Leave(&pl.turn, time.Now()) }

// queue has the request wait for a place if it must, and reports whether it has one.
func (p *passage) queue(x *exchange) bool {
	p.place.join(x, p.resource, &p.settings)
	p.leave = p.place.leave
	switch {
	case p.place.state != fair.Waiting:
	case p.settings.Shadow:
		p.queueInShadow()
		return true
	default:
		inbound.ReadAhead(x.r)
		p.place.await(x.r.Context(), p.settings.Queue.Wait)
	}
	return p.place.state == fair.Running
}

// queueInShadow lets the request go on, and has a goroutine wait in its stead. If that gets a
// place, it holds it for as long as the request really took.
func (p *passage) queueInShadow() {
	var (
		observe = p.observe
		outcome = weir.Allowed // by the other guards; theirs until ended is closed
		ended   = make(chan struct{})
	)
	p.observe = func(_ string, _ config.Resource, _ weir.Principal, o weir.Outcome) { outcome = o }
	p.leave = func() { close(ended) }
	go func() {
		defer p.place.leave()
		waited := p.place.await(context.Background(), p.settings.Queue.Wait)
		<-ended
		if p.place.state == fair.Shed {
			p.resource.noteWouldRefuse(byMaxInFlight, p.who)
			outcome, waited = weir.WouldRefuse, 0
		}
		if observe != nil {
			observe(p.resource.name, p.settings, p.who, outcome)
		}
		time.Sleep(waited)
	}()
}
