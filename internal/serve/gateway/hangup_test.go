package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/weirhttp"
)

const settledWithAPlace = `version: 1
categories: {default: {limit: 1 in flight}}
budgets: {tokens: {limit: 100000/month, settle: {reserve: 500, from: llm}}}
`

// The steps of a synthetic answer of 20,000 tokens. The first is its headers.
var steps = []string{
	"", `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n", `data: {"choices":[{"finish_reason":"stop"}]}` + "\n\n",
	`data: {"choices":[],"usage":{"prompt_tokens":5000,"completion_tokens":15000,"total_tokens":20000}}` + "\n\n", "data: [DONE]\n\n",
}

func speaking(http2 bool) *http.Protocols {
	var p http.Protocols
	p.SetHTTP1(!http2)
	p.SetUnencryptedHTTP2(http2)
	return &p
}

func serveBoth(t *testing.T, h http.Handler) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	s.Config.Protocols = speaking(true)
	s.Config.Protocols.SetHTTP1(true)
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// behind returns the address of an API behind a front end, and that one's limiter.
func behind(t *testing.T, frontEnd, policy string, api http.HandlerFunc) (string, *weir.Limiter) {
	upstream := serveBoth(t, api).URL
	if frontEnd == "to HTTP/2" {
		upstream = strings.Replace(upstream, "http", "h2c", 1)
	}
	f := inFrontOf(t, policy, upstream)
	if frontEnd == "middleware" {
		return serveBoth(t, weirhttp.New(f.node.Limiter(), weirhttp.Options{})(api)).URL, f.node.Limiter()
	}
	return serveBoth(t, f.Config.Handler).URL, f.node.Limiter()
}

func left(t *testing.T, l *weir.Limiter) (all []int) {
	usage, err := l.Usage(t.Context(), weir.Principal{Address: netip.MustParseAddr("127.0.0.1")}, "")
	must(t, err)
	for _, u := range usage {
		all = append(all, u.Remaining)
	}
	return all
}

// post returns a way to hang up, which waits until the connection has been closed.
func post(t *testing.T, url string, http2 bool) (hangUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	transport := &http.Transport{Protocols: speaking(http2)}
	var calling sync.WaitGroup
	calling.Go(func() {
		r, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(`{"stream":true}`))
		if res, err := transport.RoundTrip(r); err == nil {
			_, _ = io.Copy(io.Discard, res.Body)
			_ = res.Body.Close()
		}
	})
	return func() {
		cancel()
		calling.Wait()
		transport.CloseIdleConnections()
	}
}

func eachFrontEnd(t *testing.T, test func(t *testing.T, frontEnd string, http2 bool)) {
	t.Parallel()
	for _, frontEnd := range []string{"to HTTP/1", "to HTTP/2", "middleware"} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s from HTTP/2 %t", frontEnd, http2), func(t *testing.T) {
				t.Parallel()
				test(t, frontEnd, http2)
			})
		}
	}
}

// A caller hangs up before each step of an answer in turn, and after the last. The API stops as
// soon as it is told, or a write fails. Its place is held while it works, and it is paid in full.
func TestHangingUpEarnsNothing(t *testing.T) {
	eachFrontEnd(t, func(t *testing.T, frontEnd string, http2 bool) {
		for point := range len(steps) + 1 {
			reached, goOn := make(chan struct{}), make(chan struct{})
			url, limiter := behind(t, frontEnd, settledWithAPlace, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Type", "text/event-stream")
				for i := range len(steps) + 1 {
					if i == point {
						close(reached)
						<-goOn
					}
					if i == len(steps) {
						break
					}
					_, err := io.WriteString(w, steps[i])
					if err != nil || http.NewResponseController(w).Flush() != nil || r.Context().Err() != nil {
						return
					}
				}
				weirhttp.SetCost(r.Context(), 20_000)
			})
			hangUp := post(t, url, http2)
			<-reached
			hangUp()
			time.Sleep(20 * time.Millisecond) // in which a place would have been given back
			if got := left(t, limiter); point < len(steps) && got[0] != 0 {
				t.Errorf("before step %d: the place is free while the API works", point)
			}
			close(goOn)
			testenv.Eventually(t, "the place to be free", func() bool { return left(t, limiter)[0] == 1 })
			if got := left(t, limiter)[1]; got != 80_000 {
				t.Errorf("before step %d: the call cost %d", point, 100_000-got)
			}
		}
	})
}

// What it answers then says nothing of the work, and so earns no refund.
func TestAnAPIIsToldToStop(t *testing.T) {
	eachFrontEnd(t, func(t *testing.T, frontEnd string, http2 bool) {
		policy, reached := settledWithAPlace, make(chan struct{})
		if frontEnd == "to HTTP/2" {
			policy = strings.Replace(policy, ", from: llm", "", 1) // an answer with a cost to read would get its 10 seconds
		}
		url, limiter := behind(t, frontEnd, policy, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if frontEnd == "to HTTP/2" {
				_ = http.NewResponseController(w).Flush()
			}
			close(reached)
			<-r.Context().Done()
			w.WriteHeader(http.StatusInternalServerError)
		})
		hangUp := post(t, url, http2)
		<-reached
		hangUp()
		testenv.Eventually(t, "the place to be free", func() bool { return left(t, limiter)[0] == 1 })
		if got := left(t, limiter)[1]; got != 99_500 {
			t.Errorf("the call cost %d, want its reserve", 100_000-got)
		}
	})
}

func TestAnAbandonedLoginCountsByItsStatus(t *testing.T) {
	eachFrontEnd(t, func(t *testing.T, frontEnd string, http2 bool) {
		var status atomic.Int32
		reached, goOn := make(chan struct{}), make(chan struct{})
		url, limiter := behind(t, frontEnd, "version: 1\ncategories: {default: {limit: 1 in flight}}\nbudgets: {logins: {limit: 5/month, settle: {keep_on: [401]}}}",
			func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				reached <- struct{}{}
				<-goOn
				w.WriteHeader(int(status.Load()))
			})
		for _, next := range []int32{200, 401, 302} {
			status.Store(next)
			hangUp := post(t, url, http2)
			<-reached
			hangUp()
			time.Sleep(20 * time.Millisecond)
			goOn <- struct{}{}
			testenv.Eventually(t, "the place to be free", func() bool { return left(t, limiter)[0] == 1 })
		}
		if got := left(t, limiter)[1]; got != 4 {
			t.Errorf("%d are left, want 4", got)
		}
	})
}

func TestWhatGoesOnAfterAHangUpIsBounded(t *testing.T) {
	t.Parallel()
	reached := make(chan struct{}, 1)
	f := start(t, settledWithAPlace, func(w http.ResponseWriter, r *http.Request) {
		reached <- struct{}{}
		for pause := time.Duration(len(r.URL.RawQuery)) * 50 * time.Millisecond; ; time.Sleep(pause) { // whatever it is told
			if _, err := w.Write(make([]byte, 1<<15)); err != nil {
				return
			}
		}
	})
	g := f.Config.Handler.(*Gateway)
	for _, c := range []struct {
		bound, query string
		others       int64
	}{{"bytes", "", 0}, {"number", "?slow", maxAbandoned}, {"time", "?slow", 0}} {
		g.abandoned.Store(c.others)
		conn, _ := f.send(t, "POST /"+c.query)
		<-reached
		must(t, conn.Close())
		testenv.Eventually(t, "the bound on "+c.bound, func() bool { return left(t, f.node.Limiter())[0] == 1 })
		testenv.Eventually(t, "it to be counted out", func() bool { return g.abandoned.Load() == c.others })
	}
}

// A drain ends the exchange with the upstream and the caller's request one after the other, in either order.
func TestWhatADrainCutsOffKeepsItsReserve(t *testing.T) {
	cutOff, cut := context.WithCancel(t.Context())
	defer cut()
	f := start(t, "version: 1\nbudgets: {tokens: {per: everyone, limit: 1000/year, settle: {reserve: 100, from: header.X-Cost}}}", func(_ http.ResponseWriter, r *http.Request) {
		cut()
		<-r.Context().Done()
	})
	f.Config.Handler.(*Gateway).CutOff = cutOff

	_, r := f.send(t, "GET /")
	if answer, _ := io.ReadAll(r); len(answer) > 0 {
		t.Errorf("the caller got %.40q, want a broken connection", answer)
	}
	left, err := f.node.Limiter().UsageOf(t.Context(), weir.Request{})
	must(t, err)
	if left[0].Remaining != 900 || f.upstreamErrors(t) != 0 {
		t.Errorf("%d remain after %v upstream errors, want 900 after none", left[0].Remaining, f.upstreamErrors(t))
	}
}
