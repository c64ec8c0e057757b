package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// tour calls the gateway until it is refused, and prints what came back, how
// a paced client and a noisy caller's neighbour fare, and what to try next.
func tour(ctx context.Context, out io.Writer, noisy *flood, api, dashboard string) error {
	fmt.Fprintf(out, "A sample API is running behind weir at %s, with this policy:\n\n", api)
	for line := range strings.Lines(policy) {
		fmt.Fprint(out, "  ", line)
	}

	fmt.Fprint(out, "\nuser-1 asks for /v1/gauges six times:\n\n")
	for range 6 {
		if err := showCall(ctx, out, api, "user-1"); err != nil {
			return err
		}
	}
	fmt.Fprint(out, "\nuser-2 has a separate budget:\n\n")
	if err := showCall(ctx, out, api, "user-2"); err != nil {
		return err
	}

	fmt.Fprintf(out, "\nTwo callers each need %d answers, at a limit of %s:\n\n", raceCalls, raceLimit)
	raced, err := race(ctx)
	if err != nil {
		return err
	}
	fmt.Fprint(out, raced)

	fmt.Fprintf(out, "\nThe API has %d workers for forecasts, which take %v each. A batch asks for %d at a time,\nwithin its limit. user-3 asks for one, and gets it in:\n\n",
		forecastWorkers, forecastTime, batchAtATime)
	compared, err := compareNeighbours(ctx, noisy, "user-3")
	if err != nil {
		return err
	}

	_, err = fmt.Fprintf(out, `%[3]s
Try it from another terminal. The sixth call in a minute is refused:

  curl -i -H 'X-User: me' %[1]s/v1/gauges

Reports are in shadow. The third call passes, and is counted as would_refuse:

  curl -i -H 'X-User: me' %[1]s/v1/reports/daily

The batch is still running. You go ahead of it, and the Overview shows it queueing:

  curl -i -H 'X-User: me' %[1]s/v1/forecast

The dashboard has synthetic traffic, live and for the past hour, and a request to verify:

  %[2]s

To see limits calibrated from a synthetic week of traffic: weir demo --week weir-week
For your own API: weir serve --limit 60/minute --upstream http://127.0.0.1:3000
Press Ctrl-C to stop.
`, api, dashboard, compared)
	return err
}

func showCall(ctx context.Context, out io.Writer, api, person string) error {
	a, err := get(ctx, unpooled, api+"/v1/gauges", http.Header{"X-User": {person}})
	if err != nil {
		return err
	}
	line := "  " + a.Status
	for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset"} {
		line += "  " + name + ": " + a.Header.Get(name)
	}
	if a.StatusCode == http.StatusTooManyRequests {
		line += fmt.Sprintf("\n      Retry-After: %s\n      %s", a.Header.Get("Retry-After"), strings.TrimSpace(a.text))
	}
	_, err = fmt.Fprintln(out, line)
	return err
}
