package weirclient_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/weir/weir/weirclient"
)

func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer api.Close()

	client := &http.Client{Transport: weirclient.New(weirclient.Options{Pace: true})}
	res, err := client.Get(api.URL)
	var limited *weirclient.RateLimited
	if errors.As(err, &limited) {
		fmt.Println("try again in", limited.RetryAfter)
	}
	if err == nil {
		res.Body.Close()
	}
	// Output: try again in 1h0m0s
}
