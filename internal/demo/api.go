package demo

import (
	"io"
	"net/http"
)

// sampleAPI serves synthetic river readings, and knows nothing of limits.
func sampleAPI() http.Handler {
	mux := http.NewServeMux()
	for pattern, body := range map[string]string{
		"GET /{$}":              `{"paths":["/v1/gauges","/v1/reports/daily"]}`,
		"GET /v1/gauges":        `{"gauges":[{"id":"upper","level_m":1.42},{"id":"lower","level_m":0.87}]}`,
		"GET /v1/reports/daily": `{"peak_m":1.61,"mean_m":1.18}`,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, body+"\n")
		})
	}
	return mux
}
