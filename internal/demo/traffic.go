package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/periodic"
)

// The synthetic applications. eager outgrows the ordinary limit, and has asked
// to be verified.
const (
	eager    = "flood-watch"
	ordinary = "river-maps"
	batch    = "nightly-export"
)

func register(ctx context.Context, r *registry.Registry) error {
	_, putErr := r.Put(ctx, registry.Cause{Actor: "admin", Reason: "Synthetic, for the demo"},
		registry.Edit{ID: eager, Name: new("Flood Watch"), Owner: new("dev-1")},
		registry.Edit{ID: ordinary, Name: new("River Maps"), Owner: new("dev-2")},
		registry.Edit{ID: batch, Name: new("Nightly Export"), Owner: new("dev-3")})
	_, _, askErr := r.Ask(ctx, eager, "dev-1", "We poll every gauge while a river is rising, and five calls a minute is too few.")
	return errors.Join(putErr, askErr)
}

// second returns the synthetic requests of one second. They swell and ebb.
func second(at time.Time) (all []weir.Request) {
	tide := math.Sin(float64(at.Unix()) / 400)
	add := func(perSecond float64, application string, people int, path string) {
		for range int(perSecond + rand.Float64()) {
			all = append(all, weir.Request{Method: http.MethodGet, Path: path, Application: application, Person: fmt.Sprint("person-", 1+rand.IntN(people))})
		}
	}
	add(3+tide, ordinary, 300, "/v1/gauges")
	add(0.6+0.35*tide, eager, 3, "/v1/gauges")
	add(0.7-0.2*tide, ordinary, 300, "/v1/reports/daily")
	if at.Minute()%12 < 2 {
		add(0.4, batch, 1, "/v1/reports/daily")
	}
	return all
}

// pastHour fills the history with what a limiter makes of the hour until now.
func pastHour(ctx context.Context, h *history.History, file *config.File) error {
	at := time.Now().Add(-time.Hour)
	limiter, err := weir.New(weir.Options{Policy: file.Policy, Now: func() time.Time { return at }, OnFinish: h.Observer(file)})
	if err != nil {
		return err
	}
	for left := 3600; left > 0; left-- {
		// Only so many callers are noted between two writes, and they should be the latest.
		if left == 120 {
			if err := h.Write(ctx); err != nil {
				return err
			}
		}
		at = at.Add(time.Second)
		for _, r := range second(at) {
			_, _ = limiter.Decide(ctx, r) // every route has a category
		}
		for range forecastWorkers * time.Second / forecastTime { // the batch has kept the workers busy
			_, _ = limiter.Decide(ctx, weir.Request{Method: http.MethodGet, Path: forecastPath, Application: batch})
		}
		h.Collect(at)
	}
	return h.Write(ctx)
}

// liveTraffic sends the gateway each second's requests until ctx ends.
func liveTraffic(ctx context.Context, api string) {
	for range periodic.Ticks(ctx, time.Second) {
		for _, r := range second(time.Now()) {
			_, _ = get(ctx, unpooled, api+r.Path, http.Header{"X-App": {r.Application}, "X-User": {r.Person}}) // only the dashboard shows these
		}
	}
}
