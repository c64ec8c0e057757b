package algorithm

// SlotsPerPeriod is how finely a Window dates its charges. Periods are whole
// seconds, so a slot is a whole number of milliseconds.
const SlotsPerPeriod = 8

// Slots are what a Window was charged in each slot, the newest first. A charge counts
// until its slot's start plus the period, which is never later than it truly does.
type Slots [SlotsPerPeriod]int32

func (s *State) advanceWindow(period, now int64) int64 {
	slot := period / SlotsPerPeriod
	switch elapsed := now - s.At; {
	case s.Used == 0 || elapsed >= period:
		s.At, s.Used, s.Slots = windowStart(now, slot), 0, Slots{}
	case elapsed >= slot:
		passed := elapsed / slot
		for _, expired := range s.Slots[SlotsPerPeriod-passed:] {
			s.Used -= int64(expired)
		}
		copy(s.Slots[passed:], s.Slots[:])
		clear(s.Slots[:passed])
		s.At += passed * slot
	}
	return s.Used
}

// AddToSlot adds an amount, which may be negative, to the slot of a Window that t is in,
// unless that has expired. A time after the newest slot counts as that one's.
func (s *State) AddToSlot(period, t, amount int64) {
	slot := period / SlotsPerPeriod
	if age := max(s.At-windowStart(t, slot), 0) / slot; uint64(age) < SlotsPerPeriod {
		amount = min(max(amount, -int64(s.Slots[age])), narrow-s.Used)
		s.Slots[age] += int32(amount)
		s.Used += amount
	}
}

// windowFallsTo returns the first instant at which no more than allowed
// counts against s. More than that does now.
func (s *State) windowFallsTo(allowed, period int64) int64 {
	age, left := int64(SlotsPerPeriod), s.Used
	for left > allowed {
		age--
		left -= int64(s.Slots[age])
	}
	return s.At - age*(period/SlotsPerPeriod) + period
}

// CarryOver gives a Window that has nothing in it what a Counter of the same period
// had counted. A Counter takes the charges of each of its windows to be evenly spread,
// and so does this.
func (s *State) CarryOver(counter *State, period, now int64) {
	if s.advanceWindow(period, now) > 0 {
		return
	}
	for i := range int64(SlotsPerPeriod) {
		share := func(total int64) int64 { return (total + SlotsPerPeriod - 1 - i) / SlotsPerPeriod }
		t := counter.At + i*(period/SlotsPerPeriod)
		s.AddToSlot(period, t-period, share(counter.Part))
		s.AddToSlot(period, t, share(counter.Used))
	}
}
