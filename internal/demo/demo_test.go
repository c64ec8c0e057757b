package demo

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

type pages chan string

func (p pages) Write(b []byte) (int, error) { p <- string(b); return len(b), nil }

func TestDemoWithItsPortsTaken(t *testing.T) {
	taken, err := net.Listen("tcp", freePort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	out, done := make(pages, 1), make(chan error, 1)
	go func() {
		done <- Run(ctx, out, Options{Listen: taken.Addr().String(), AdminListen: taken.Addr().String()})
	}()
	var page string
	for !strings.Contains(page, "Ctrl-C") {
		select {
		case more := <-out:
			page += more
		case err := <-done:
			t.Fatalf("the demo ended early: %v", err)
		}
	}

	var answers string
	for _, m := range regexp.MustCompile(`(?m)^  (\d{3}) .*Remaining: (\d)`).FindAllStringSubmatch(page, -1) {
		answers += m[1] + "/" + m[2] + " "
	}
	if want := "200/4 200/3 200/2 200/1 200/0 429/0 200/4 "; answers != want {
		t.Errorf("answers = %s, want %s\n%s", answers, want, page)
	}

	if !regexp.MustCompile(`no sleep: .* refused [1-9]\d* times\n.*Pace: .* refused 0 times`).MatchString(page) {
		t.Errorf("want the loop refused, and the paced client never, in\n%s", page)
	}

	var direct, throughWeir int
	if m := regexp.MustCompile(`to the API: .* behind (\d+) of .*\n  through weir: .* behind (\d+) of `).FindStringSubmatch(page); m != nil {
		direct, _ = strconv.Atoi(m[1])
		throughWeir, _ = strconv.Atoi(m[2])
	}
	if throughWeir >= direct {
		t.Errorf("want fewer of the batch ahead through weir, in\n%s", page)
	}

	// Each curl line does what the page says.
	curls := regexp.MustCompile(`curl .*(http://\S+)`).FindAllStringSubmatch(page, -1)
	if len(curls) != 3 {
		t.Fatalf("want three curl lines in\n%s", page)
	}
	for i, step := range []struct {
		times, status int
		body          string
	}{
		{6, 429, "Too Many Requests"},
		{3, 200, "peak_m"},
		{1, 200, "tomorrow_m"},
	} {
		var status int
		var body []byte
		for range step.times {
			req, _ := http.NewRequest(http.MethodGet, curls[i][1], nil)
			req.Header.Set("X-User", "me")
			res, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			status = res.StatusCode
			body, _ = io.ReadAll(res.Body)
			res.Body.Close()
		}
		if status != step.status || !strings.Contains(string(body), step.body) {
			t.Errorf("%s: got %d %s, want %d with %s", curls[i][0], status, body, step.status, step.body)
		}
	}

	// The link opens onto an hour of traffic and a pending request.
	link := regexp.MustCompile(`http://\S+/sign-in\S+`).FindString(page)
	jar, _ := cookiejar.New(nil)
	for next, want := range map[string]string{"/": `class="refused" d="M`, "/?hours=1": "<bdi>nightly-export</bdi></td>", "/verification": "Flood Watch", "/shadow": "would refuse callers"} {
		res, err := (&http.Client{Jar: jar}).Get(link + "&next=" + next)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(res.Body)
		if res.Body.Close(); !strings.Contains(string(body), want) {
			t.Errorf("%s has no %s:\n%s", next, want, body)
		}
	}

	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}
