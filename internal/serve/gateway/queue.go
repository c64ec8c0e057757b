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

// queue has the request wait for a place if it must, and reports whether it has one. Even a
// resource with no limit is told, so that a reload that gives it one knows what is running.
func (p *passage) queue(x *exchange) bool {
	p.joined, p.leave = time.Now(), p.leaveQueue
	if p.settings.LimitsInFlight() {
		p.decided = make(chan struct{})
		p.turn.Decided = func(fair.State) { close(p.decided) }
	}
	weight := cmp.Or(p.settings.Queue.Weights[x.decision.Tier], 1)
	state := p.resource.queue.Join(&p.turn, queueSettings(&p.settings), x.queueKey(p.resource.name), weight, p.joined)
	switch {
	case state != fair.Waiting:
	case p.settings.Shadow:
		p.queueInShadow()
		return true
	default:
		inbound.ReadAhead(x.r)
		state, _ = p.await(x.r.Context())
	}
	return state == fair.Running
}

// await ends the wait for a place, which is still Waiting only if ctx has ended first.
func (p *passage) await(ctx context.Context) (state fair.State, waited time.Duration) {
	select {
	case <-ctx.Done():
		return fair.Waiting, 0
	case <-p.decided:
	case <-time.After(p.settings.Queue.Wait):
	}
	now := time.Now()
	state, waited = p.resource.queue.Expire(&p.turn, now), now.Sub(p.joined)
	p.resource.timeQueued.Observe(waited.Seconds())
	return state, waited
}

func (p *passage) leaveQueue() { p.resource.queue.Leave(&p.turn, time.Now()) }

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
		defer p.leaveQueue()
		state, waited := p.await(context.Background())
		<-ended
		if state == fair.Shed {
			p.resource.noteWouldRefuse(byMaxInFlight, p.who)
			outcome, waited = weir.WouldRefuse, 0
		}
		if observe != nil {
			observe(p.resource.name, p.settings, p.who, outcome)
		}
		time.Sleep(waited)
	}()
}
