// Package axis scales the charts of the calibration report and the dashboard.
package chart

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// Ticks returns round values from 0 to one above most, in at most that many steps.
func Ticks(most, steps int) (ticks []int) {
	step := 1
	for i := 0; step*steps <= most; i++ {
		step = []int{1, 2, 5}[i%3] * int(math.Pow10(i/3))
	}
	for v := 0; v <= most+step; v += step {
		ticks = append(ticks, v)
	}
	return ticks
}

// Label writes a tick's value briefly.
func Label(n int) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%gB", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%gM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%gk", float64(n)/1e3)
	default:
		return humanize.Comma(int64(n))
	}
}
