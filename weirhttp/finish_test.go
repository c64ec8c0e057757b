package weirhttp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

func TestEveryWayOutFinishes(t *testing.T) {
	for name, c := range map[string]struct {
		handler          func(w http.ResponseWriter, r *http.Request, hangUp func())
		failures, tokens int // left
	}{
		"nothing written": {func(http.ResponseWriter, *http.Request, func()) {}, 5, 900},
		"a cost":          {func(_ http.ResponseWriter, r *http.Request, _ func()) { weirhttp.SetCost(r.Context(), 812) }, 5, 188},
		"a kept status":   {func(w http.ResponseWriter, _ *http.Request, _ func()) { w.WriteHeader(103); w.WriteHeader(401) }, 4, 1000},
		"a panic":         {func(w http.ResponseWriter, _ *http.Request, _ func()) { w.WriteHeader(200); panic("oh") }, 4, 900},
		"a hang-up":       {func(w http.ResponseWriter, _ *http.Request, hangUp func()) { hangUp(); w.WriteHeader(200) }, 5, 900},
		"being stopped by one": {func(w http.ResponseWriter, r *http.Request, hangUp func()) {
			hangUp()
			<-r.Context().Done()
			w.WriteHeader(500)
		}, 4, 900},
	} {
		l := limiter(t, "1 in flight", weir.Policy{Usage: true, Budgets: map[string]weir.Budget{
			"failures": {Limit: "5/hour", Settle: &weir.Settle{KeepOn: []int{401}}},
			"tokens":   {Limit: "1000/hour", Settle: &weir.Settle{Reserve: new(100)}},
			"all":      {Limit: "99/hour", Per: []string{"everyone"}},
			"hidden":   {Limit: "99/hour", Mode: weir.Shadow},
		}})
		ctx, hangUp := context.WithCancel(t.Context())
		var h http.Handler
		// The second limiter must not keep the cost from the first.
		h = weirhttp.New(l, weirhttp.Options{})(weirhttp.Limit("9/hour")(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			expect(t, send(h, "GET /", peer), "429 1 0 1 1")
			c.handler(w, r, hangUp)
		})))
		func() {
			defer func() { _ = recover() }()
			r := httptest.NewRequestWithContext(ctx, "GET", "/", nil)
			r.RemoteAddr = peer
			h.ServeHTTP(httptest.NewRecorder(), r)
		}()
		hangUp()

		body := send(h, "GET /.weir/usage", peer).Body.String()
		for _, want := range []string{
			`"limit":"1 in flight","capacity":1,"remaining":1,`,
			`"capacity":5,"remaining":` + strconv.Itoa(c.failures) + ",",
			`"capacity":1000,"remaining":` + strconv.Itoa(c.tokens) + ",",
		} {
			if !strings.Contains(body, want) || strings.Contains(body, "99/hour") {
				t.Errorf("%s: got %s, want %s and only the caller's own enforced limits", name, body, want)
			}
		}
	}
}
