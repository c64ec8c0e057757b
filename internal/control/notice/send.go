package notice

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/database"
)

const (
	sendTimeout = 10 * time.Second
	// claimFor is how long other nodes leave a notice to the one that is sending it.
	claimFor = 3 * sendTimeout
	// The pause before each retry doubles, from a second up to longestPause.
	retryFor, longestPause = 24 * time.Hour, 15 * time.Minute
)

// It follows no redirect, which would take the notice somewhere that the policy does not name.
var client = &http.Client{Timeout: sendTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// A Status is how one receiver is doing, across the fleet.
type Status struct {
	// Receiver is its url_env.
	Receiver string `json:"receiver"`
	// Retried are waiting to be sent again, and GivenUp were not taken in a day.
	Retried int `json:"retried"`
	GivenUp int `json:"given_up"`
	// Error is why, for one of those.
	Error string `json:"error"`
}

// Statuses returns those of the receivers that are failing, or lately have.
func (o *Outbox) Statuses() []Status { return *o.statuses.Load() }

// round removes old notices, starts the senders that are needed, and notes how each receiver is doing.
func (o *Outbox) round(ctx context.Context, now time.Time) error {
	if now.Sub(o.expiredAt) > 10*time.Minute {
		if err := o.db.Exec(ctx, `DELETE FROM weir_notices WHERE keep_to < $1`, now.UnixMilli()); err != nil {
			return err
		}
		o.expiredAt = now
	}
	failing := []Status{}
	for _, r := range *o.receivers.Load() {
		status, due := Status{Receiver: r.URLEnv}, 0
		err := o.db.Each(ctx, database.Into(&due, &status.Retried, &status.GivenUp, &status.Error), `SELECT COUNT(CASE WHEN state = $2 AND due <= $4 THEN 1 END),
			COUNT(CASE WHEN state = $2 AND error <> '' THEN 1 END), COUNT(CASE WHEN state = $3 THEN 1 END), COALESCE(MAX(error), '')
			FROM weir_notices WHERE receiver = $1 AND state IN ($2, $3)`, r.URLEnv, waiting, givenUp, now.UnixMilli())
		if err != nil {
			return err
		}
		if status.Error != "" {
			failing = append(failing, status)
		}
		if due == 0 {
			continue
		}
		if _, isBusy := o.busy.LoadOrStore(r.URLEnv, true); !isBusy {
			o.senders.Go(func() {
				defer o.busy.Delete(r.URLEnv)
				for taken := true; taken && ctx.Err() == nil; {
					taken = o.sendNext(ctx, &r, time.Now())
				}
			})
		}
	}
	o.statuses.Store(&failing)
	return nil
}

// sendNext sends the notice that has been due longest, and reports whether one was taken.
// Where the database fails, the claim lapses, and the notice is sent again under its id.
func (o *Outbox) sendNext(ctx context.Context, r *config.Receiver, now time.Time) bool {
	var (
		name, kind, id, body string
		at                   time.Time
		more, attempts       int
	)
	err := o.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		return tx.Each(ctx, database.Into(&name, &kind, &id, &body, database.Time(&at), &more, &attempts), `UPDATE weir_notices SET due = $4, attempts = attempts + 1
			WHERE receiver = $1 AND state = $2 AND due <= $3
			AND name = (SELECT name FROM weir_notices WHERE receiver = $1 AND state = $2 AND due <= $3 ORDER BY due, type DESC LIMIT 1)
			RETURNING name, type, id, body, at, more, attempts`, r.URLEnv, waiting, now.UnixMilli(), now.Add(claimFor).UnixMilli())
	})
	if err != nil || name == "" {
		return false
	}
	if more > 0 {
		body = string(summary(kind, at, more))
	}
	// A stop gives one that is under way a moment, so that it need not be sent twice.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, cancel) })()

	state, fault := sent, post(sending, r, id, []byte(body))
	switch {
	case fault != "" && now.Sub(at) >= retryFor:
		state = givenUp
		o.log.Error("a notice was not taken in a day, and is given up", "receiver", r.URLEnv, "type", kind, "id", id, "error", fault)
	case fault != "":
		state = waiting
		if attempts == 1 {
			o.log.Warn("a notice was not taken, and will be sent again", "receiver", r.URLEnv, "type", kind, "id", id, "error", fault)
		}
	}
	due := now.Add(min(time.Second<<min(attempts-1, 20), longestPause))
	last, cancelLast := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancelLast()
	err = o.db.Exec(last, `UPDATE weir_notices SET state = $3, error = $4, due = $5 WHERE receiver = $1 AND name = $2`, r.URLEnv, name, state, fault, due.UnixMilli())
	return err == nil && fault == ""
}

// post returns why the receiver did not take a notice, or "". Its URL is a secret, and net/http's errors have that.
func post(ctx context.Context, r *config.Receiver, id string, body []byte) (fault string) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if err != nil {
		return "its URL is not valid"
	}
	now := time.Now()
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(webhooks.HeaderWebhookID, id)
	req.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if signer, err := webhooks.NewWebhookRaw(r.Secret); err == nil { // or it has no secret
		signature, _ := signer.Sign(id, now, body) // it never fails
		req.Header.Set(webhooks.HeaderWebhookSignature, signature)
	}
	res, err := client.Do(req)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprint("it did not answer in ", sendTimeout)
	case err != nil:
		return "it could not be reached, or its certificate is not trusted"
	}
	defer res.Body.Close()
	if res.StatusCode/100 != 2 {
		return fmt.Sprint("it answered ", res.StatusCode)
	}
	return ""
}
