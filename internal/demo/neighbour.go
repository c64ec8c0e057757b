package demo

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// batchAtATime keeps a caller behind the batch for about two and a half seconds.
const batchAtATime = 6 * forecastWorkers

// A flood is an application that asks for forecasts without a pause.
type flood struct {
	api      string
	answered atomic.Int64
	underWay chan struct{} // closed at its first answer
	stop     func()
}

func startFlood(ctx context.Context, api, application string, atATime int) *flood {
	ctx, cancel := context.WithCancel(ctx)
	var sending sync.WaitGroup
	f := &flood{api: api, underWay: make(chan struct{}), stop: func() { cancel(); sending.Wait() }}
	for i := range atATime {
		sending.Go(func() {
			// Staggered, so that the workers do not all come free at once.
			pause(ctx, time.Duration(i%forecastWorkers)*forecastTime/forecastWorkers)
			for ctx.Err() == nil {
				if askForecast(ctx, api, "X-App", application) != nil {
					pause(ctx, time.Second)
				}
				if f.answered.Add(1) == 1 {
					close(f.underWay)
				}
			}
		})
	}
	return f
}

// askBeside asks for one forecast during the flood, and says how that went.
func (f *flood) askBeside(ctx context.Context, person string) (string, error) {
	select {
	case <-ctx.Done():
	case <-f.underWay:
	}
	began, before := time.Now(), f.answered.Load()
	err := askForecast(ctx, f.api, "X-User", person)
	return fmt.Sprintf("%.1f s, behind %d of the batch's requests", time.Since(began).Seconds(), f.answered.Load()-before), err
}

// compareNeighbours has a person ask beside the batch that goes through weir, and
// beside one that goes straight to a copy of the API.
func compareNeighbours(ctx context.Context, throughWeir *flood, person string) (string, error) {
	api, stop, err := serveLocally(sampleAPI())
	if err != nil {
		return "", err
	}
	defer stop()
	direct := startFlood(ctx, api, batch, batchAtATime)
	defer direct.stop()
	with, err := throughWeir.askBeside(ctx, person)
	if err != nil {
		return "", err
	}
	without, err := direct.askBeside(ctx, person)
	return fmt.Sprintf("  straight to the API: %s\n  through weir: %s\n", without, with), err
}

func askForecast(ctx context.Context, api, header, caller string) error {
	a, err := get(ctx, unpooled, api+forecastPath, http.Header{header: {caller}})
	if err == nil && a.StatusCode != http.StatusOK {
		return fmt.Errorf("a forecast got %s", a.Status)
	}
	return err
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
