package stores

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/algorithm"
	"github.com/weir/weir/internal/engine/store"
)

// ErrUnavailable means that the shared store did not answer, and nothing could in its place.
var ErrUnavailable = errors.New("weir: the store is unavailable")

func unavailable(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// fallBack answers q after the shared store has failed to.
func (s *Stores) fallBack(ctx context.Context, q *store.Query, cause error) error {
	q.Fallback, q.Now = true, s.Local.Now()
	if slices.ContainsFunc(q.Items, func(it store.Item) bool { return it.OnFailure == store.FailQuery }) {
		s.tellLater(copyOf(q), cause)
		return unavailable(cause)
	}

	unjudged := func(it store.Item) bool {
		return it.OnFailure == store.PassAndCharge || it.OnFailure == store.PassUncharged
	}
	here := copyOf(q)
	here.Items = slices.DeleteFunc(here.Items, unjudged)
	if err := s.Local.Decide(ctx, here); err != nil {
		return err
	}
	q.Now, q.Seq = here.Now, here.Seq
	failed, judged := here.Failed(), here.Items
	for i := range q.Items {
		it := &q.Items[i]
		if unjudged(*it) {
			it.Verdict.Charged = it.OnFailure == store.PassAndCharge && it.Needs&failed == 0 && !it.Peek && !q.Peek
			continue
		}
		it.Verdict, it.Overflowed = judged[0].Verdict, judged[0].Overflowed
		judged = judged[1:]
		if it.OnFailure == store.FailUnlessHeld && it.Verdict.Fails() {
			return unavailable(cause)
		}
	}
	s.tellLater(copyOf(q), cause)
	return nil
}

// tellLater sees to it that the shared store ends up with just the charges that q has.
// If the query that failed with cause may have run, that waits for what became of it.
func (s *Stores) tellLater(q *store.Query, cause error) {
	sent, inDoubt := errors.AsType[*store.Unanswered](cause)
	if !inDoubt {
		s.addToBacklog(q)
		return
	}
	// Places need not wait, since telling of one twice does no harm.
	places := copyOf(q)
	places.Items = slices.DeleteFunc(places.Items, func(it store.Item) bool { return !isPlace(&it) })
	places.Renewal = true
	s.addToBacklog(places)
	select {
	case <-sent.Ended:
		s.reconcile(q, sent)
	default:
		go func() {
			<-sent.Ended
			s.reconcile(q, sent)
		}()
	}
}

func isPlace(it *store.Item) bool { return it.Budget.Rules[0].Kind == algorithm.InFlight }

// reconcile adds to the backlog the difference between what was decided here and what
// the shared store made of the same query. Nothing is ever charged twice, so a charge
// whose fate is unknown is left out.
func (s *Stores) reconcile(q *store.Query, sent *store.Unanswered) {
	fate := sent.Fate()
	missing, undone := &store.Query{Event: q.Event}, &store.Query{Event: q.Event}
	if fate == store.Answered {
		undone.ChargedAt, undone.ChargedSeq = sent.Query.Now, sent.Query.Seq
	}
	for i, it := range q.Items {
		here := it.Verdict.Charged
		there := fate == store.Answered && sent.Query.Items[i].Verdict.Charged
		switch {
		case here && !there && fate != store.Unknown && !isPlace(&it):
			missing.Add(q.Key(&it), it)
		case !here && it.Cost > 0 && (there || fate == store.Unknown && isPlace(&it)):
			undone.Add(q.Key(&it), store.Item{Budget: it.Budget, Cost: -it.Cost, Verdict: algorithm.Verdict{Charged: true}})
		}
	}
	s.addToBacklog(missing)
	s.addToBacklog(undone)
}
