package weirclient_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/weirclient"
)

// A testCase is an entry of clients/cases.json, which the TypeScript client is
// held to as well. Times are milliseconds from the start.
type testCase struct {
	Name    string
	Options struct {
		Retries                 *int
		MaxWait, AttemptTimeout int
		RetryAll, Pace          bool
	}
	// Calls start a millisecond apart. Each has the same Request.
	Calls   int
	Request struct {
		Method, Body       string
		Headers            map[string]string
		Stream             bool
		Hosts              []string // of each call, in turn
		Deadline, CancelAt int
	}
	// Answers are given in turn, after Latency, and the last is repeated.
	Latency int
	Answers []struct {
		Status  int
		Headers map[string]string
		Fail    string // connect, reset or silent
	}
	// Sent has the time of each attempt, or its least and greatest.
	Sent [][]int
	// Order has the call that made each attempt.
	Order []int
	// Results has each call's end as "RESULT@TIME", or without the time.
	Results []string
	// Paces has "LIMIT REMAINING RESET" for each call of onPace, in seconds.
	Paces *[]string
}

func TestCases(t *testing.T) {
	file, err := os.Open("../clients/cases.json")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var cases []testCase
	dec := json.NewDecoder(file)
	dec.DisallowUnknownFields()
	if err := dec.Decode(&cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(time.Unix(1_800_000_000, 0)))
				(&run{testCase: c, t: t, start: time.Now()}).check()
			})
		})
	}
}

func ms(n int) time.Duration { return time.Duration(n) * time.Millisecond }

type run struct {
	testCase
	t     *testing.T
	start time.Time

	mu          sync.Mutex
	sent, order []int
	paces       []string
	open        int // bodies
}

func (r *run) now() int { return int(time.Since(r.start).Round(time.Millisecond).Milliseconds()) }

func (r *run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

type answerBody struct {
	io.Reader
	run *run
}

func (b answerBody) Close() error {
	b.run.locked(func() { b.run.open-- })
	if n, _ := b.Read(make([]byte, 1)); n > 0 {
		b.run.t.Error("a body was closed without being drained")
	}
	return nil
}

func (r *run) RoundTrip(req *http.Request) (*http.Response, error) {
	call, _ := strconv.Atoi(req.URL.Path[1:])
	var n int
	r.locked(func() { n, r.sent, r.order = len(r.sent), append(r.sent, r.now()), append(r.order, call) })
	if req.Body != nil {
		if got, _ := io.ReadAll(req.Body); string(got) != r.Request.Body {
			r.t.Errorf("attempt %d had the body %q", n, got)
		}
	}
	a := r.Answers[min(n, len(r.Answers)-1)]
	time.Sleep(ms(r.Latency))
	switch a.Fail {
	case "connect":
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	case "reset":
		return nil, &net.OpError{Op: "read", Err: syscall.ECONNRESET}
	case "silent":
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	r.locked(func() { r.open++ })
	res := &http.Response{StatusCode: a.Status, Header: http.Header{}, Body: answerBody{strings.NewReader("answer"), r}}
	for name, value := range a.Headers {
		res.Header.Set(name, value)
	}
	return res, nil
}

func (r *run) call(client *http.Client, n int) string {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if r.Request.Deadline > 0 {
		ctx, cancel = context.WithDeadline(ctx, r.start.Add(ms(r.Request.Deadline)))
		defer cancel()
	}
	if r.Request.CancelAt > 0 {
		defer time.AfterFunc(time.Until(r.start.Add(ms(r.Request.CancelAt))), cancel).Stop()
	}
	var body io.Reader
	if r.Request.Body != "" {
		if body = strings.NewReader(r.Request.Body); r.Request.Stream {
			body = io.MultiReader(body)
		}
	}
	host := "api"
	if hosts := r.Request.Hosts; hosts != nil {
		host = hosts[n%len(hosts)]
	}
	req, _ := http.NewRequestWithContext(ctx, r.Request.Method, fmt.Sprintf("http://%s.example/%d", host, n), body)
	for name, value := range r.Request.Headers {
		req.Header.Set(name, value)
	}

	res, err := client.Do(req)
	result := "error"
	var limited *weirclient.RateLimited
	switch {
	case err == nil:
		result = strconv.Itoa(res.StatusCode)
		defer res.Body.Close()
	case errors.As(err, &limited):
		result = fmt.Sprint("limited ", min(limited.RetryAfter.Seconds(), 1e9), " ", limited.Limit, " ", limited.Remaining)
		if res = limited.Response; res != nil {
			result += " " + strconv.Itoa(res.StatusCode)
		}
	case errors.Is(err, context.Canceled):
		result = "cancelled"
	case errors.Is(err, os.ErrDeadlineExceeded):
		result = "timeout"
	}
	if res != nil {
		if got, _ := io.ReadAll(res.Body); string(got) != "answer" {
			r.t.Errorf("the caller read the body %q", got)
		}
	}
	return fmt.Sprint(strings.Replace(result, "1e+09", "1000000000", 1), "@", r.now())
}

func (r *run) check() {
	client := &http.Client{Transport: weirclient.New(weirclient.Options{
		Base: r, Retries: r.Options.Retries, MaxWait: ms(r.Options.MaxWait), AttemptTimeout: ms(r.Options.AttemptTimeout),
		RetryAll: r.Options.RetryAll, Pace: r.Options.Pace,
		OnPace: func(p weirclient.Pace) {
			r.locked(func() { r.paces = append(r.paces, fmt.Sprint(p.Limit, p.Remaining, p.Reset.Seconds())) })
		},
	})}
	results := make([]string, cmp.Or(r.Calls, 1))
	var wg sync.WaitGroup
	for n := range results {
		wg.Go(func() { results[n] = r.call(client, n) })
		time.Sleep(time.Millisecond)
	}
	wg.Wait()

	if !slices.EqualFunc(results, r.Results, func(got, want string) bool { return got == want || strings.HasPrefix(got, want+"@") }) {
		r.t.Errorf("results %q, want %q", results, r.Results)
	}
	if !slices.EqualFunc(r.sent, r.Sent, func(got int, want []int) bool { return want[0] <= got && got <= want[len(want)-1] }) {
		r.t.Errorf("sent at %v, want %v", r.sent, r.Sent)
	}
	if r.Order != nil && !slices.Equal(r.order, r.Order) {
		r.t.Errorf("sent in the order %v, want %v", r.order, r.Order)
	}
	if r.Paces != nil && !slices.Equal(r.paces, *r.Paces) {
		r.t.Errorf("paces %q, want %q", r.paces, *r.Paces)
	}
	if r.open != 0 {
		r.t.Errorf("%d bodies were left open", r.open)
	}
}
