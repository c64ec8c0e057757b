//go:build !race || lint

package weirhttp_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir/weir/weirhttp"
)

// They are the request with its context, the header values, and the digits of
// each number over 999.
func TestAtMostFourAllocations(t *testing.T) {
	for limit, most := range map[string]float64{"900/minute": 2, "100000/day": 4} {
		h := weirhttp.Limit(limit)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)
		got := testing.AllocsPerRun(100, func() {
			clear(w.Header())
			h.ServeHTTP(w, r)
		})
		if got > most || w.Header().Get("X-RateLimit-Remaining") == "" {
			t.Errorf("%s: %v allocations, want at most %v; headers %v", limit, got, most, w.Header())
		}
	}
}
