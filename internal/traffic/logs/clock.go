package logs

import (
	"fmt"
	"time"
)

// A clock follows the times that name no zone through a file. When summer time
// ends, an hour of them comes twice, and only their order tells which is meant.
type clock struct {
	zone *time.Location

	started, wasTwice bool
	last              int64
	forward, backward int

	adrift  bool      // the file began in the hour that comes twice, and nothing has yet shown in which
	twice   time.Time // in that hour
	inDoubt bool
	wentTo  time.Time // after an hour's step back that the zone does not explain
}

// steadyStep is the longest gap between two lines that still shows their order.
const steadyStep = 15 * time.Minute

// place picks the reading of r's time that is nearest to the line before.
func (c *clock) place(r *Request) {
	if r.unsettled == nil || !r.unsettled.time.local {
		return
	}
	logged := r.unsettled.time.at
	first, second := readings(logged)
	at, isTwice := first, first != second
	if c.started && 2*c.last > first+second {
		at = second
	}
	r.retime(at)

	step := time.Duration(at-c.last) * time.Millisecond
	switch {
	case !c.started:
		c.adrift = isTwice
	case isTwice || c.wasTwice:
		c.inDoubt = c.inDoubt || step.Abs() > steadyStep
		c.adrift = c.adrift && isTwice && at == first
	case step.Abs() > time.Hour-steadyStep && step.Abs() <= time.Hour && (logged.Hour() < 4 || logged.Hour() == 23) &&
		(step < 0 && c.forward > 2*c.backward+4 || step > 0 && c.backward > 2*c.forward+4):
		c.wentTo = logged
	case step > 0:
		c.forward++
	case step < 0:
		c.backward++
	}
	if isTwice {
		c.twice = logged
	}
	c.started, c.wasTwice, c.last = true, isTwice, at
}

// readings returns the two moments at which t's zone shows t's time of day, in
// Unix milliseconds. For all but an hour a year they are the same.
func readings(t time.Time) (first, second int64) {
	offset := func(t time.Time) time.Duration {
		_, seconds := t.Zone()
		return time.Duration(seconds) * time.Second
	}
	start, end := t.ZoneBounds()
	if !end.IsZero() {
		if back := offset(t) - offset(end); end.Sub(t) <= back {
			return t.UnixMilli(), t.Add(back).UnixMilli()
		}
	}
	if !start.IsZero() {
		if back := offset(start.Add(-1)) - offset(t); t.Sub(start) < back {
			return t.Add(-back).UnixMilli(), t.UnixMilli()
		}
	}
	return t.UnixMilli(), t.UnixMilli()
}

func (c *clock) report(path string, to *Summary) {
	const minute = "2006-01-02 15:04"
	if c.inDoubt || c.adrift {
		to.warn(fmt.Sprintf("%s has times such as %s, in the hour that comes twice in --timezone %s, and their order does not show which is meant. "+
			"Peaks in that hour may be doubled: export the times in UTC or with their offset.", path, c.twice.Format(minute), c.zone))
	}
	if !c.wentTo.IsZero() {
		to.warn(fmt.Sprintf("The times in %s repeat an hour at %s, as local times do when summer time ends, so peaks in that hour may be doubled. "+
			"Name their zone with --timezone, such as Europe/Berlin.", path, c.wentTo.Format(minute)))
	}
}
