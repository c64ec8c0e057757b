package direct

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv"
)

// The gateway's tests compare a Transport with net/http's, byte for byte.

func TestCancelledCallersNeverMixAnswers(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) }))
	defer upstream.Close()
	transport := New(&http.Transport{
		DialContext: new(net.Dialer).DialContext, DisableCompression: true,
		MaxIdleConnsPerHost: 2, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 8 << 10,
	})
	defer transport.CloseIdleConnections()
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 100 {
				patience, path := testenv.Patience, fmt.Sprint("/", caller, "/", i)
				if i%2 == 0 {
					patience = time.Duration(i) * 10 * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				r, _ := http.NewRequestWithContext(ctx, http.MethodPost, upstream.URL+path, nil)
				var got []byte
				res, err := transport.RoundTrip(r)
				if err == nil {
					got, err = io.ReadAll(res.Body)
					_ = res.Body.Close()
				}
				if cancel(); err == nil && string(got) != path || err != nil && i%2 == 1 {
					t.Errorf("%s got %q, %v", path, got, err)
				}
			}
		})
	}
	callers.Wait()
}

func TestDialsWhatNetHTTPDials(t *testing.T) {
	for _, host := range []string{"api.test", "api.test:", "api.test:81", "[::1]", "[fe80::1%25eth0]:81", "bücher.test"} {
		general := &http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return nil, errors.New(address)
		}}
		r := httptest.NewRequest(http.MethodGet, "http://"+host, nil)
		r.Body = nil
		_, got := New(general).RoundTrip(r)
		if _, want := general.RoundTrip(r); got.Error() != want.Error() {
			t.Errorf("%s: dialled %v, and net/http %v", host, got, want)
		}
	}
}
