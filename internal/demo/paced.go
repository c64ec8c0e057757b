package demo

import (
	"cmp"
	"context"
	"fmt"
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

// race sets a paced client beside a loop with no sleep in it. Each gets a copy
// of the sample API with its own limiter, so that the loop's thousands of
// refusals stay out of the gateway's metrics.
func race(ctx context.Context) (string, error) {
	sockets := &http.Transport{}
	defer sockets.CloseIdleConnections()
	var (
		looping sync.WaitGroup
		loop    string
		loopErr error
	)
	looping.Go(func() { loop, loopErr = timeCalls(ctx, sockets) })
	paced, err := timeCalls(ctx, weirclient.New(weirclient.Options{Base: sockets, Pace: true}))
	looping.Wait()
	return fmt.Sprintf("  a loop with no sleep: %s\n  weirclient with Pace: %s\n", loop, paced), cmp.Or(loopErr, err)
}

// timeCalls asks until it has raceCalls answers, and says how that went.
func timeCalls(ctx context.Context, transport http.RoundTripper) (string, error) {
	limiter, err := weir.New(weir.Options{Limit: raceLimit, Policy: weir.Policy{Algorithm: weir.FixedWindow}})
	if err != nil {
		return "", err
	}
	var refused atomic.Int64 // as the limiter counts, since a client may retry unseen
	limit := weirhttp.New(limiter, weirhttp.Options{OnDecision: func(_ weir.Request, d weir.Decision) {
		if !d.Allowed {
			refused.Add(1)
		}
	}})
	api, stop, err := serveLocally(limit(sampleAPI()))
	if err != nil {
		return "", err
	}
	defer stop()

	began := time.Now()
	for answers := 0; answers < raceCalls; {
		a, err := get(ctx, transport, api+"/v1/gauges", http.Header{})
		if err != nil {
			return "", err
		}
		if a.StatusCode != http.StatusTooManyRequests {
			answers++
		}
	}
	return fmt.Sprintf("done in %.1f s, refused %d times", time.Since(began).Seconds(), refused.Load()), nil
}
