package database

import (
	"fmt"
	"time"
)

// Millis returns t as it is stored: Unix milliseconds, or 0 for the zero Time.
func Millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// Time returns a destination for [Scan] that sets *t from what [Millis] gave.
func Time(t *time.Time) any { return storedTime{t} }

type storedTime struct{ t *time.Time }

func (s storedTime) Scan(value any) error {
	millis, ok := value.(int64)
	if !ok && value != nil {
		return fmt.Errorf("a time is stored as %T", value)
	}
	*s.t = time.Time{}
	if millis != 0 {
		*s.t = time.UnixMilli(millis).UTC()
	}
	return nil
}
