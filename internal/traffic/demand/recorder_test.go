package demand

import (
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir"
)

func BenchmarkRecord(b *testing.B) {
	for _, keys := range []int{1000, 1_000_000} {
		b.Run(strconv.Itoa(keys), func(b *testing.B) {
			r, i := NewRecorder(), 0
			record := &weir.Record{Decision: weir.Decision{Allowed: true, Outcome: weir.Allowed, Category: "default", Cost: 1}}
			for b.Loop() {
				i++
				record.Time = time.UnixMilli(1_800_000_000_000 + int64(i/20))
				record.Request.Address = netip.AddrFrom4([4]byte{10, byte(i % keys >> 16), byte(i % keys >> 8), byte(i % keys)})
				record.Decision.Principal.Address = record.Request.Address
				r.Record(record, 64)
				r.Answered(record.Decision.Principal, "GET", "/v1/things/7", 200)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	s := new(Span)
	s.add(s.caller(weir.Key{Person: "u", Values: weir.NewValues("org", "acme")}), Series{Budget: "default"}, 2, Entry{1000, 1}, Entry{1500, 7})
	f.Add(s.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		span, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(span.Encode())
		if err != nil || again.entries != span.entries || len(again.Callers) != len(span.Callers) {
			t.Errorf("%+v became %+v: %v", span, again, err)
		}
	})
}
