package fair

import (
	"math"
	"time"
)

// The controller finds the number of places by trial. Now and then it halves the requests in
// flight for a moment, and compares how long each key's requests take then with just before.
//
// A resource that is full finishes as much work with fewer requests in it, so each takes less
// time. One that has room takes as long as ever. The share by which times fall is therefore the
// share of the requests that were only queueing there. No baseline is kept, so none can creep,
// and it does not matter how slow or varied a key's requests are.
//
// Trials start on multiples of trialEvery by the clock. Nodes in front of one resource thus
// make theirs together, and each sees the whole effect.

const (
	trialEvery = 2 * time.Second
	// A resource that has room is tried less often: up to this rest, or restFactor times as long as a trial held it.
	longestRest = 8 * time.Second
	restFactor  = 16
	// headroom is the places for each request that the resource can work on. The rest queue there, and keep it busy.
	headroom = 1.35
	// leastInFlight is too few to hold anybody up.
	leastInFlight = 4
	// sureFor is how long a trial that found the resource full justifies shedding, and keepFor a limit that holds nobody.
	sureFor = 15 * time.Second
	keepFor = time.Minute
	// maxTrials are put together while their result is within the noise.
	maxTrials = 3
	// sampleEvery and maxSamples bound the work and the memory of watching.
	sampleEvery = time.Millisecond
	maxSamples  = 4000
)

type phase uint8

const (
	watching phase = iota // requests, as they are
	holding               // half of them back
	awaiting              // the ends of those that began meanwhile
)

// A controller belongs to its Queue's lock. The zero controller has no limit.
type controller struct {
	limit  int       // 0 for none
	fullAt time.Time // when a trial last found the resource full
	heldAt time.Time // when the limit last held a request
	raises int       // in a row

	phase   phase
	since   time.Time // when the phase began
	next    time.Time // when the next trial may begin, or the phase is to be looked at
	rest    time.Duration
	notTill time.Time // unless times change
	typical time.Duration

	// These are of the present trial.
	lowered   int
	reachedAt time.Time
	samples   []*sample
	sampledAt time.Time
	// earlier are trials at this limit that told too little.
	earlier []effect
}

func (c *controller) places() int {
	if c.phase == holding {
		return c.lowered
	}
	return c.limit
}

func (c *controller) isSure(now time.Time) bool { return now.Sub(c.fullAt) < sureFor }

func (c *controller) noteHeld(now time.Time) {
	if c.phase != holding {
		c.heldAt = now
	}
}

// noteStart returns a sample for a request to fill in, or nil.
func (c *controller) noteStart(now time.Time, inFlight int, k *key) *sample {
	if c.phase == awaiting || len(c.samples) >= maxSamples || now.Sub(c.sampledAt) < sampleEvery && len(c.samples) > maxSamples/8 {
		return nil
	}
	s := &sample{inFlight: inFlight, inTrial: c.phase == holding}
	if k.running > 0 {
		s.key, s.isBusy = k.name, true
	}
	c.samples, c.sampledAt = append(c.samples, s), now
	return s
}

func (c *controller) advance(now time.Time, inFlight int) {
	switch {
	case c.phase == watching && !now.Before(c.next):
		c.beginTrial(now, inFlight)
	case c.phase == holding:
		c.hold(now, inFlight)
	case c.phase == awaiting && !now.Before(c.next):
		c.await(now)
	}
}

func (c *controller) beginTrial(now time.Time, inFlight int) {
	c.next = now.Truncate(trialEvery).Add(trialEvery)
	if now.Sub(c.heldAt) > keepFor && !c.isSure(now) {
		c.limit = 0
	}
	before := summarize(c.samples)
	if before.finished < leastSamples && len(c.samples) < maxSamples/2 {
		return // it goes on watching
	}
	hasSlowed := before.typical > c.typical*3/2
	if before.busy == 0 || inFlight < leastInFlight || now.Before(c.notTill) && !hasSlowed {
		c.samples = nil
		return
	}
	c.phase, c.since, c.typical = holding, now, before.typical
	c.lowered, c.reachedAt = max(int(before.inFlight+1)/2, 1), time.Time{}
	c.samples = c.samples[max(len(c.samples)-maxSamples/2, 0):]
}

// hold ends once requests have begun at the lower number for long enough, or it has taken too long to get there.
func (c *controller) hold(now time.Time, inFlight int) {
	if c.reachedAt.IsZero() && inFlight <= c.lowered {
		c.reachedAt = now
	}
	span := min(max(2*c.typical, 150*time.Millisecond), max(c.typical/2, 500*time.Millisecond))
	isDone := !c.reachedAt.IsZero() && now.Sub(c.reachedAt) >= span
	if isDone || now.Sub(c.since) >= span+c.typical {
		c.notTill = now.Add(restFactor * now.Sub(c.since))
		c.phase, c.since, c.next = awaiting, now, now
	}
}

func (c *controller) await(now time.Time) {
	longest := 4*c.typical + 50*time.Millisecond
	c.next = now.Add(10 * time.Millisecond)
	if now.Sub(c.since) < longest && anyRunning(c.samples) {
		return
	}
	c.conclude(now, compare(c.samples, longest))
	c.phase, c.samples = watching, nil
	c.next = now.Truncate(trialEvery).Add(trialEvery)
}

// conclude changes the limit as far as a trial has shown that it should.
func (c *controller) conclude(now time.Time, latest effect) {
	e := combine(append(c.earlier, latest))
	binds := c.limit > 0 && now.Sub(c.heldAt) < trialEvery+c.typical
	// The places that are needed, if the truth is at either end of what was seen.
	most := headroom * e.before * math.Exp(e.change+2*e.noise)
	least := headroom * e.before * math.Exp(e.change-2*e.noise)
	isFull := e.change+2*e.noise < -0.1
	if isFull {
		c.fullAt, c.raises = now, 0
	}
	limit, rests := c.limit, false
	switch {
	case isFull && most < 0.9*e.before && e.change < 0.9*math.Log(e.during/e.before):
		limit = int(math.Ceil(max(e.during, most/headroom))) // it was full even then
	case isFull && most < 0.9*e.before:
		limit = int(math.Ceil(max(e.during, most)))
	case isFull && (limit == 0 || !binds):
		limit = int(math.Ceil(max(e.before, most)))
	case !binds:
		rests = true
	case isFull && least < 1.1*e.before:
		if len(c.earlier) < maxTrials && e.noise > 0.05 {
			c.earlier, c.notTill = append(c.earlier, latest), now
			return
		}
	case least < 1.1*e.before && len(c.earlier) < maxTrials:
		c.earlier, c.notTill = append(c.earlier, latest), now
		return
	case c.raises > 0:
		limit *= 2
	default:
		limit = int(math.Ceil(max(float64(limit), e.before) * min(max(least/e.before, 1.15), headroom)))
	}
	if limit > c.limit && !isFull {
		c.raises++
	}
	c.limit, c.earlier = limit, nil
	if !rests {
		c.rest, c.notTill = 0, now
		return
	}
	c.rest = min(max(2*c.rest, trialEvery), longestRest)
	if soonest := now.Truncate(c.rest).Add(c.rest); soonest.After(c.notTill) {
		c.notTill = soonest
	}
}
