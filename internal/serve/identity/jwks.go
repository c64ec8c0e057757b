package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
)

const (
	jwksMinInterval = 10 * time.Second // between fetches, whatever asks for them
	jwksInterval    = 5 * time.Minute  // how long a withdrawn key may still be believed
	jwksTimeout     = 5 * time.Second
	jwksPatience    = 2 * time.Second // how long into a fetch requests wait for it
)

// A jwks keeps a source's keys in step with those a provider publishes. A fetch
// that fails leaves the keys as they were.
type jwks struct {
	*tokenSource
	url       string
	algorithm string
	keys      *atomic.Pointer[keySet]

	failing atomic.Bool // the latest fetch did

	mu      sync.Mutex
	started time.Time     // of the latest fetch
	done    chan struct{} // closed when the latest fetch ends
}

// poll fetches on schedule, and as often as allowed while fetches fail.
func (j *jwks) poll(ctx context.Context) {
	for {
		j.mu.Lock()
		if j.failing.Load() || time.Since(j.started) >= jwksInterval {
			j.fetchIfAllowedLocked()
		}
		j.mu.Unlock()
		select {
		case <-time.After(jwksMinInterval):
		case <-ctx.Done():
			return
		}
	}
}

// refresh is for a token that no known key signed. It starts a fetch if one is
// allowed, and waits a little for one in progress unless the last one failed.
func (j *jwks) refresh() {
	j.mu.Lock()
	j.fetchIfAllowedLocked()
	done, failing, patience := j.done, j.failing.Load(), jwksPatience-time.Since(j.started)
	j.mu.Unlock()
	if done == nil || failing || patience <= 0 {
		return
	}
	select {
	case <-done:
	case <-time.After(patience):
	}
}

func (j *jwks) fetchIfAllowedLocked() {
	if time.Since(j.started) < jwksMinInterval || j.provider.isPaused() {
		return
	}
	done := make(chan struct{})
	if j.start(func(ctx context.Context) {
		defer close(done)
		err := j.fetch(ctx)
		if ctx.Err() == nil {
			j.record(err)
		}
	}) {
		j.started, j.done = time.Now(), done
	}
}

func (j *jwks) record(err error) {
	wasFailing := j.failing.Swap(err != nil)
	switch {
	case err != nil:
		j.stats.ProviderErrors.Add(1)
		j.logger.Warn("cannot fetch the JWKS; keeping the keys already known",
			"url", loggable(j.url), "keys", len(j.keys.Load().keys), "error", err)
	case wasFailing:
		j.logger.Info("fetched the JWKS again", "url", loggable(j.url))
	}
}

func (j *jwks) fetch(ctx context.Context) error {
	j.stats.JWKSFetches.Add(1)
	ctx, cancel := context.WithTimeout(ctx, jwksTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, j.url, nil)
	if err != nil {
		return err
	}
	var document struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := j.provider.fetchJSON(req, maxKeyBytes, &document); err != nil {
		return err
	}
	set := parseJWKS(document.Keys, j.algorithm)
	if len(set.keys) == 0 {
		return errors.New("it has no usable signing key; check jwks_url and algorithm")
	}
	if set.origin != j.keys.Load().origin {
		j.keys.Store(set)
	}
	return nil
}

// parseJWKS skips the entries it cannot use, as RFC 7517 section 5 asks, and
// with them shared secrets, which anyone could have read at the same URL.
func parseJWKS(entries []json.RawMessage, algorithm string) *keySet {
	set := new(keySet)
	var used []string
	for _, entry := range entries {
		var m jwkset.JWKMarshal
		if json.Unmarshal(entry, &m) != nil || m.USE != "" && m.USE != jwkset.UseSig {
			continue
		}
		if algorithm != "" && m.ALG != "" && usualName(m.ALG.String()) != usualName(algorithm) {
			continue
		}
		// The key's own parameters are all that is needed. Validation would
		// drop good keys over their certificates and thumbprints.
		m.X5C = nil
		jwk, err := jwkset.NewJWKFromMarshal(m, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err != nil {
			continue
		}
		if k, err := newKey(m.KID, cmp.Or(algorithm, m.ALG.String()), jwk.Key()); err == nil {
			set.keys = append(set.keys, k)
			used = append(used, string(entry))
		}
	}
	slices.Sort(used)
	set.origin = strings.Join(used, "")
	return set
}
