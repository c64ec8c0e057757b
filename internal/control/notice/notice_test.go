package notice

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/testenv/dbtest"
)

func TestOnEachDatabase(t *testing.T) {
	dbtest.Suite{Both: map[string]func(*testing.T, string){"a flood becomes a summary": testFlood, "a day of retries": testRetries}}.Run(t)
}

func outboxTo(t *testing.T, database string, receive http.HandlerFunc) (*Outbox, *config.Receiver) {
	server := httptest.NewServer(receive)
	t.Cleanup(server.Close)
	o, r := New(dbtest.Open(t, database), slog.New(slog.DiscardHandler)), config.Receiver{URL: server.URL}
	r.URLEnv, r.Events = "HOOK_URL", []string{config.BreakerOpen}
	o.SetReceivers([]config.Receiver{r})
	return o, &r
}

func testFlood(t *testing.T, database string) {
	var got []notice
	o, r := outboxTo(t, database, func(_ http.ResponseWriter, r *http.Request) {
		got = append(got, notice{})
		_ = json.NewDecoder(r.Body).Decode(&got[len(got)-1])
	})
	const flood = maxPending + 500
	for i := range 2 * flood {
		o.BreakerOpened(strconv.Itoa(i/2), 1000*24*time.Hour)
	}
	now := time.Now()
	if err := o.store(t.Context(), now); err != nil {
		t.Fatal(err)
	}
	for _, at := range []time.Time{now, now.Add(2 * time.Minute)} {
		for taken := true; taken; {
			taken = o.sendNext(t.Context(), r, at)
		}
	}
	if len(got) != perMinute+1 || got[perMinute].Data["more"] != float64(flood-perMinute) {
		t.Errorf("got %d notices, and the last is %+v", len(got), got[len(got)-1])
	}
}

func testRetries(t *testing.T, database string) {
	attempts := 0
	o, r := outboxTo(t, database, func(w http.ResponseWriter, _ *http.Request) {
		attempts++
		w.WriteHeader(http.StatusBadGateway)
	})
	o.BreakerOpened("db", time.Minute)
	now := time.Now()
	if err := o.store(t.Context(), now); err != nil {
		t.Fatal(err)
	}
	for _, after := range []time.Duration{0, time.Second / 2, time.Second, 2 * time.Second, 3 * time.Second, 23 * time.Hour, 25 * time.Hour, 26 * time.Hour} {
		o.sendNext(t.Context(), r, now.Add(after))
	}
	if err := o.round(t.Context(), now.Add(27*time.Hour)); err != nil {
		t.Fatal(err)
	}
	if got := o.Statuses(); attempts != 5 || len(got) != 1 || got[0] != (Status{"HOOK_URL", 0, 1, "it answered 502"}) {
		t.Errorf("after %d attempts the statuses are %+v", attempts, got)
	}
}
