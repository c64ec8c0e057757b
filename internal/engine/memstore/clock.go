package memstore

import "time"

// A Clock tells the time in Unix milliseconds.
type Clock struct {
	custom    func() time.Time
	start     time.Time
	startNano int64
}

// NewClock returns a Clock that calls now. With nil it reads the wall clock
// once and the monotonic clock from then on, which takes a third less time and
// never steps.
func NewClock(now func() time.Time) Clock {
	start := time.Now()
	return Clock{custom: now, start: start, startNano: start.UnixNano()}
}

// Now returns the time.
func (c *Clock) Now() int64 {
	if c.custom != nil {
		return c.custom().UnixMilli()
	}
	return (c.startNano + int64(time.Since(c.start))) / 1e6
}
