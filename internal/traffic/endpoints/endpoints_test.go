package endpoints

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/route"
)

// A call is made times times, with any %d or %s in its path changing.
type call struct {
	request       string
	times, status int
	millis        time.Duration
}

func measure(calls ...call) (*Patterns, *Meter) {
	shapes := NewShapes()
	var numbers []uint32
	for _, c := range calls {
		for i := range c.times {
			word := string([]byte{'a' + byte(i%26), 'a' + byte(i/26%26), 'a' + byte(i/676%26)})
			method, path, _ := strings.Cut(strings.NewReplacer("%d", fmt.Sprint(i), "%s", word).Replace(c.request), " ")
			numbers = append(numbers, shapes.Add(method, path, c.status, c.status >= 400, c.millis*time.Millisecond))
		}
	}
	patterns := shapes.Group()
	meter := NewMeter(patterns)
	for _, c := range calls {
		for i := range c.times {
			meter.Add(numbers[i], uint32(i%3), c.status >= 400, c.millis*time.Millisecond)
		}
		numbers = numbers[c.times:]
	}
	return patterns, meter
}

func TestPatterns(t *testing.T) {
	for want, calls := range map[string][]call{
		"GET /v2/a/{id}/b/{id2}":               {{"GET /v2/a/%d/b/3f2a9c1e-77b0-4c11-9d%d", 9, 200, 0}, {"HEAD //V2/a/7/b/me@example.com/", 1, 200, 0}},
		"GET /oauth2/*.js, POST /oauth2/token": {{"GET /oauth2/app.%d.JS", 5, 200, 0}, {"POST /oauth2/token", 1, 200, 0}},
		"GET /users/{id}/repos, GET /users/me": {{"GET /users/me", 900, 200, 0}, {"GET /users/%s/repos", 2000, 200, 0}},
		"GET /v1/aaa, GET /v1/baa":             {{"GET /v1/%s", 2, 200, 0}},
		"/x":                                   {{"\x16\x03 /x", 1, 400, 0}, {"OPTIONS *", 1, 200, 0}},
	} {
		_, meter := measure(calls...)
		var got []string
		for _, e := range meter.Endpoints() {
			got = append(got, e.Match)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestGuessesDoNotCrowdOutRealPaths(t *testing.T) {
	patterns, meter := measure(call{"GET /%s/%s/%s", 17_000, 404, 0}, call{"GET /api/items", 20_000, 200, 0})
	if top := meter.Endpoints()[0]; top.Match != "GET /api/items" || top.Requests != 20_000 || top.Callers != 3 || len(patterns.OfShape) > 2*maxShapes {
		t.Errorf("the top is %+v, of %d shapes", top, len(patterns.OfShape))
	}
}

func TestDiscover(t *testing.T) {
	_, meter := measure(
		call{"GET /v1/items/%d", 900, 200, 20}, call{"GET /v1/reports/%d", 9, 200, 8000}, call{"GET /v1/reports/%d", 1, 200, 30_000}, call{"GET /v1/reports/kinds", 9, 200, 20},
		call{"GET /v1/feed", 200, 200, 400}, call{"GET /v1/once", 1, 200, 9000}, call{"GET /healthz", 50, 200, 1}, call{"POST /login", 9, 401, 50}, call{"POST /v1/search", 9, 200, 30},
	)
	var got []string
	proposal := meter.Discover()
	for _, r := range proposal.Routes {
		got = append(got, r.Match+" "+r.Category)
	}
	want := []string{"GET /healthz ", "GET /v1/reports/kinds read", "POST /login* login", "POST /v1/search read", "GET /v1/reports/{id} expensive"}
	if !slices.Equal(got, want) || proposal.Timeouts["slow"] != 45 || proposal.Timeouts["default"] != 15 {
		t.Errorf("got %q and %v", got, proposal.Timeouts)
	}
	if top := meter.Endpoints()[0]; *top.Latency != (Latency{8000, 8000, 30_000, 30_000}) || int(1000**top.TimeShare) != 485 {
		t.Errorf("%s has %+v and a share of %v", top.Match, top.Latency, *top.TimeShare)
	}
}

// Whatever a log has, its pattern is a route that matches the shape's example.
func FuzzPattern(f *testing.F) {
	for _, seed := range []string{"/", "/a/1/{b}/*/x.png", "/a/../b;c/%2F/...", "/1/2/3/4/5/6/7/8/9/10/11/12", "/models/x:generate"} {
		f.Add("GET", seed)
	}
	f.Fuzz(func(t *testing.T, method, path string) {
		shapes := NewShapes()
		shape := shapes.Add(method, path, 200, false, 0)
		patterns := shapes.Group()
		if shape == 0 {
			return
		}
		match := patterns.All[patterns.OfShape[shape]].Match
		p, err := route.Parse(match, false)
		if err != nil {
			t.Fatal(err)
		}
		method, path = shapes.Example(shape)
		if index, _ := route.NewTable([]route.Pattern{p}, false).Match(method, "", path); index != 0 {
			t.Errorf("%s does not match %s %s", match, method, path)
		}
	})
}
