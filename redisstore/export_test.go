package redisstore

import "sync"

// SetClock makes s take its time from milliseconds and not from Redis. Call it
// before the first decision. Only one batch then flies at a time, so that
// batches run in the order in which they read the clock.
func (s *Store) SetClock(milliseconds func() int64) {
	var mu sync.Mutex
	var last, calls int64
	s.maxInFlight = 1
	s.testClock = func() int64 {
		mu.Lock()
		defer mu.Unlock()
		if now := milliseconds(); now != last {
			last, calls = now, 0
		}
		calls = min(calls+1, 999)
		return last*1000 + calls
	}
}
