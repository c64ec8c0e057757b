package demo

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// Forecasts are slow, and only a few can be worked on at once.
const (
	forecastPath    = "/v1/forecast"
	forecastWorkers = 4
	forecastTime    = 400 * time.Millisecond
)

// sampleAPI serves synthetic river readings, and knows nothing of limits.
func sampleAPI() http.Handler {
	mux, workers := http.NewServeMux(), make(chan struct{}, forecastWorkers)
	for pattern, body := range map[string]string{
		"GET /{$}":              `{"paths":["/v1/gauges","/v1/reports/daily","/v1/forecast"]}`,
		"GET /v1/gauges":        `{"gauges":[{"id":"upper","level_m":1.42},{"id":"lower","level_m":0.87}]}`,
		"GET /v1/reports/daily": `{"peak_m":1.61,"mean_m":1.18}`,
		"GET " + forecastPath:   `{"tomorrow_m":1.55}`,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == forecastPath {
				workers <- struct{}{}
				pause(r.Context(), forecastTime)
				<-workers
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, body+"\n")
		})
	}
	return mux
}

// serveLocally serves h on a free port, until stop is called.
func serveLocally(h http.Handler) (url string, stop func(), err error) {
	socket, err := net.Listen("tcp", freePort)
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(socket) }) // if it fails, so do the calls
	return "http://" + socket.Addr().String(), func() { _ = server.Close(); serving.Wait() }, nil
}

// unpooled leaves no connection open, so none holds up a server that stops.
var unpooled = &http.Transport{DisableKeepAlives: true}

// An answer is a response whose body has been read.
type answer struct {
	*http.Response
	text string
}

func get(ctx context.Context, transport http.RoundTripper, url string, header http.Header) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	req.Header = header
	res, err := transport.RoundTrip(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return answer{res, string(body)}, err
}
