package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/weirclient"
	"github.com/weir/weir/weirhttp"
)

// Three windows' worth, so that the race takes two seconds.
const (
	raceLimit = "10/second"
	raceCalls = 30
)

// A racer is a caller who needs raceCalls answers.
type racer struct {
	name      string
	transport http.RoundTripper
	refused   atomic.Int64 // as the limiter counts
	took      time.Duration
	err       error
}

// race sets a paced client beside a loop with no sleep in it. Each gets a copy
// of the sample API with its own limiter, so that the loop's thousands of
// refusals stay out of the gateway's metrics.
func race(ctx context.Context, out io.Writer) error {
	sockets := &http.Transport{}
	defer sockets.CloseIdleConnections()
	racers := []*racer{
		{name: "a loop with no sleep", transport: sockets},
		{name: "weirclient with Pace", transport: weirclient.New(weirclient.Options{Base: sockets, Pace: true})},
	}
	var wg sync.WaitGroup
	for _, r := range racers {
		wg.Go(func() { r.err = r.run(ctx) })
	}
	wg.Wait()
	for _, r := range racers {
		if r.err != nil {
			return r.err
		}
		if _, err := fmt.Fprintf(out, "  %s: done in %.1f s, refused %d times\n", r.name, r.took.Seconds(), r.refused.Load()); err != nil {
			return err
		}
	}
	return nil
}

func (r *racer) run(ctx context.Context) error {
	limiter, err := weir.New(weir.Options{Limit: raceLimit, Policy: weir.Policy{Algorithm: weir.FixedWindow}})
	if err != nil {
		return err
	}
	limit := weirhttp.New(limiter, weirhttp.Options{OnDecision: func(_ weir.Request, d weir.Decision) {
		if !d.Allowed {
			r.refused.Add(1)
		}
	}})
	api, stop, err := serveLocally(limit(sampleAPI()))
	if err != nil {
		return err
	}
	defer stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, api+"/v1/gauges", nil)
	if err != nil {
		return err
	}
	client, began := &http.Client{Transport: r.transport}, time.Now()
	for answers := 0; answers < raceCalls; {
		res, err := client.Do(req)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, res.Body)
		if err := errors.Join(err, res.Body.Close()); err != nil {
			return err
		}
		if res.StatusCode != http.StatusTooManyRequests {
			answers++
		}
	}
	r.took = time.Since(began)
	return nil
}
