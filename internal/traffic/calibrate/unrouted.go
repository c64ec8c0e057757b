package calibrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/traffic/endpoints"
)

// An endpoint is busy if it has this share of the requests, or of the backend's time.
const busyShare = 0.05

// Unrouted is a busy or expensive endpoint that no route names, unless by a path that takes everything.
type Unrouted struct {
	Match  string `json:"match"`
	Reason string `json:"reason"`
}

// findUnrouted lists those in place of the routes that were discovered.
func (r *run) findUnrouted() {
	proposed := r.Discovered.Routes
	r.Discovered, r.Unrouted = nil, []Unrouted{}
	for _, e := range r.Endpoints {
		method, path := e.Example()
		x, _ := r.router.limiter.Explain(weir.Request{Method: method, Path: path}) // it names no category
		if path == "" || x.Route >= 0 && !strings.HasSuffix(" "+r.router.policy.Routes[x.Route].Match, " /**") {
			continue
		}
		expensive := slices.IndexFunc(proposed, func(p endpoints.Route) bool { return p.Match == e.Match && p.Resource != "" })
		switch share := float64(e.Requests) / float64(r.Requests); {
		case expensive >= 0:
			r.Unrouted = append(r.Unrouted, Unrouted{e.Match, proposed[expensive].Reason})
		case share >= busyShare:
			r.Unrouted = append(r.Unrouted, Unrouted{e.Match, fmt.Sprintf("%.0f%% of the requests", 100*share)})
		case e.TimeShare != nil && *e.TimeShare >= busyShare:
			r.Unrouted = append(r.Unrouted, Unrouted{e.Match, fmt.Sprintf("%.0f%% of the time", 100**e.TimeShare)})
		}
	}
}
