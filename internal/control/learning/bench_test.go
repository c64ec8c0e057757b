package learning

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/testenv/dbtest"
)

// In each hour 2,900 new callers send 119,000 requests, which is as much as is kept whole.
func BenchmarkCalibratingAFullWeek(b *testing.B) {
	db, log, random := dbtest.Open(b, b.TempDir()+"/weir.db"), slog.New(slog.DiscardHandler), rand.New(rand.NewPCG(1, 26))
	l := New(db, log)
	for hour := range 168 {
		for i := range 119_000 {
			person := "a-person-with-a-long-id-" + strconv.Itoa(hour*2900+random.IntN(2900))
			request(l, person, netip.Addr{}, noon.Add(time.Duration(hour)*time.Hour+time.Duration(i)*30*time.Millisecond))
		}
		check(b, l.Write(b.Context()))
	}
	file, err := config.FromLimit("60/minute", "", 0)
	check(b, err)
	limiter, err := weir.New(weir.Options{Policy: file.Policy})
	check(b, err)
	for b.Loop() {
		_, err := New(db, log).Calibrate(b.Context(), file, limiter, 0)
		check(b, err)
	}
	_, bytes := stored(b, db)
	b.ReportMetric(float64(bytes)/1e6, "MB")
}
