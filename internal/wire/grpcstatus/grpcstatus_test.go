package grpcstatus

import (
	"math"
	"net/http"
	"testing"
)

// The largest is negative as an int of 32 bits.
func TestUnknownCodesAreServerErrors(t *testing.T) {
	for _, code := range []uint32{uint32(len(statuses)), math.MaxUint32} {
		if got := HTTP(code); got != http.StatusInternalServerError {
			t.Errorf("code %d: got %d, want 500", code, got)
		}
	}
}
