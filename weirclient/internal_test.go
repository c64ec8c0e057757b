package weirclient

import (
	"net/http"
	"strconv"
	"testing"
	"time"
)

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"", "5, 5;w=1", "-1", "4m30s", "99999999999999999999", `"a\"";r=0;t=9, b;a=1`, "11/40", "Fri, 15 Jan 2027 08:00:05 GMT", "0001-01-01T00:00:00Z"} {
		f.Add(seed, seed, "0")
	}
	f.Fuzz(func(t *testing.T, a, b, c string) {
		for _, h := range []http.Header{
			{"X-Ratelimit-Limit": {a}, "X-Ratelimit-Reset": {b}, "X-Ratelimit-Remaining": {c}, "Date": {a}},
			{"Ratelimit": {a, c}, "Ratelimit-Policy": {b}, "Retry-After": {b}},
			{"X-Shopify-Shop-Api-Call-Limit": {a}, "Retry-After-Ms": {b}},
		} {
			now := time.Now()
			r := read(http.StatusTooManyRequests, h, now)
			if !r.refused || r.wait < 0 || r.Reset < 0 || r.Limit < 0 || r.Remaining < 0 {
				t.Fatalf("%v reads as %+v", h, r)
			}
			var b budget
			b.answer(b.send(now), &r, r.wait, now)
			if at, _ := b.next(now); at.Sub(now) < r.wait {
				t.Fatalf("%v: the queue opens at %v, before %v has passed", h, at, r.wait)
			}
		}
	})
}

func TestIdleKeysAreForgotten(t *testing.T) {
	var qs queues
	held := qs.join("held")
	held.report(&reading{refused: true}, time.Hour)
	held.leave()
	for i := range 10_000 {
		qs.join(strconv.Itoa(i)).leave()
	}
	if len(qs.byKey) > 100 || qs.byKey["held"] == nil {
		t.Errorf("%d keys are kept, and the refused one is %v", len(qs.byKey), qs.byKey["held"])
	}
}
