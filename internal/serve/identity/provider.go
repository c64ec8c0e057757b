package identity

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"
)

// A provider is a server that a source asks. It is safe for concurrent use.
type provider struct {
	client *http.Client

	mu          sync.Mutex
	pausedUntil time.Time // when it has asked to be left alone until
}

// newProvider returns one whose redirects are not followed. They could carry
// a token or the client's secret to a host that the policy does not name.
func newProvider(transport http.RoundTripper) *provider {
	if transport == nil {
		transport = &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			ForceAttemptHTTP2:      true,
			MaxConnsPerHost:        maxInFlight,
			MaxIdleConnsPerHost:    maxInFlight,
			IdleConnTimeout:        90 * time.Second,
			TLSHandshakeTimeout:    10 * time.Second,
			MaxResponseHeaderBytes: 64 << 10,
		}
	}
	return &provider{client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// fetchJSON decodes a 200 answer of at most limit bytes into v.
func (p *provider) fetchJSON(req *http.Request, limit int, v any) error {
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "weir")
	resp, err := p.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL, whose query may hold a secret
	}
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(limit)+1))
	switch {
	case resp.StatusCode/100 == 3:
		return fmt.Errorf("status %d: redirects are not followed; put the final URL in the policy", resp.StatusCode)
	case resp.StatusCode == http.StatusTooManyRequests, resp.StatusCode == http.StatusServiceUnavailable:
		if wait := retryAfter(resp.Header); wait > 0 {
			p.pause(wait)
			return fmt.Errorf("status %d: not asking again for %v", resp.StatusCode, wait)
		}
		fallthrough
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("status %d", resp.StatusCode)
	case err != nil:
		return fmt.Errorf("reading the answer: %w", err)
	case len(body) > limit:
		return fmt.Errorf("the answer is over the limit of %d KiB", limit>>10)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return fmt.Errorf("the answer is not the JSON expected: %w", err)
	}
	return nil
}

// maxPause bounds how long one answer can keep weir from asking a provider.
const maxPause = 15 * time.Minute

// retryAfter reads seconds, or a date by the provider's own clock.
func retryAfter(h http.Header) time.Duration {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxPause.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(until.Sub(now), maxPause)
}

// pause starts or lengthens the time in which p is not to be asked.
func (p *provider) pause(wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if wait > time.Until(p.pausedUntil) {
		p.pausedUntil = time.Now().Add(wait)
	}
}

func (p *provider) isPaused() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.pausedUntil)
}

// loggable returns a provider's URL without the parts that may hold a secret.
func loggable(rawURL string) string {
	u, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
