// Package client calls the admin API.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// maxAnswer is several times a page of 1,000 of the largest applications.
const maxAnswer = 128 << 20

// A Client calls the admin listener at URL.
type Client struct{ URL, Token string }

// It follows no redirect, which would turn a change into a GET that succeeds.
var httpClient = &http.Client{Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Mark is a header on every answer of the admin listener. The API's own address is an easy
// mistake, and a success from there would pass for a change that was made.
const Mark = "Weir-Admin"

// Path returns the route under /v1 that has these segments.
func Path(segments ...string) string {
	path := "/v1"
	for _, s := range segments {
		path += "/" + url.PathEscape(s)
	}
	return path
}

// Do sends body as JSON and reads the answer into result. Either may be nil.
func (c Client) Do(ctx context.Context, method, path string, body, result any) error {
	// A proxy that cleans paths would make another route of these.
	route, _, _ := strings.Cut(path[1:], "?")
	for segment := range strings.SplitSeq(route, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return fmt.Errorf("an id or a name cannot be %q", segment)
		}
	}
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, &sent)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.Token)
	req.Header.Set("Content-Type", "application/json")
	res, err := httpClient.Do(req)
	if err != nil {
		return fmt.Errorf("%w\nis weir serve running, with its admin listener at --admin?", err)
	}
	defer res.Body.Close()

	if res.Header.Get(Mark) == "" {
		return fmt.Errorf("the answer, %s, is not from weir's admin listener: check --admin", res.Status)
	}
	answer := json.NewDecoder(io.LimitReader(res.Body, maxAnswer))
	if res.StatusCode/100 != 2 {
		var problem struct{ Detail string }
		if answer.Decode(&problem) != nil || problem.Detail == "" {
			problem.Detail = "Check the id, and that --admin has no path and runs this version of weir."
		}
		return fmt.Errorf("%s: %s", res.Status, problem.Detail)
	}
	if result != nil {
		if err := answer.Decode(result); err != nil {
			return fmt.Errorf("reading the answer: %w", err)
		}
	}
	return nil
}

// List calls item for everything in a paged list.
func List[T any](ctx context.Context, c Client, path string, query url.Values, item func(T)) error {
	for query.Set("limit", "1000"); ; {
		var page database.Page[T]
		if err := c.Do(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		for _, v := range page.Items {
			item(v)
		}
		if page.Next == "" {
			return nil
		}
		query.Set("after", page.Next)
	}
}
