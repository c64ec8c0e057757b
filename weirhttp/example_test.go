package weirhttp_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weir/weir"
	"github.com/weir/weir/weirhttp"
)

func ExampleLimit() {
	mux := http.NewServeMux()
	handler := weirhttp.Limit("60/minute")(mux)

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
	fmt.Println(w.Header().Get("X-RateLimit-Remaining"))
	// Output: 59
}

// A flood is stopped before authentication, and each person has a budget after it.
func ExampleEdge() {
	limiter, err := weir.New(weir.Options{
		Limit:  "60/minute",
		Policy: weir.Policy{Edge: weir.Edge{Limit: "20/second"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	opts := weirhttp.Options{
		Identify: func(r *http.Request) weir.Identity {
			person, _, _ := r.BasicAuth() // checked by authenticate
			return weir.Identity{Person: person}
		},
	}
	api := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		d, _ := weirhttp.FromContext(r.Context())
		fmt.Println(d.Principal, "has", d.Remaining, "left")
	})
	handler := weirhttp.Edge(limiter, opts)(authenticate(weirhttp.New(limiter, opts)(api)))

	r := httptest.NewRequest("GET", "/", nil)
	r.SetBasicAuth("u1", "example")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	// Output: person=u1 has 59 left
}

func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "example" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
