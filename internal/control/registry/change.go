package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// A Cause is who makes a change, why, and on what conditions.
type Cause struct {
	// Reason is for the audit trail, and ForOwner is what the application's owner
	// is told of a verdict. No other text reaches them.
	Actor, Reason, ForOwner string
	// Seen, unless it is 0, is the Version that the actor saw of what they change.
	// If that has another by now, the change is an ErrConflict.
	Seen int64
	// Form, if set, names the form that was sent. It makes one change at most:
	// see [Registry.ChangeBy].
	Form string
	// Seed, if set, is the secret from which a new key or token is made.
	Seed string
}

// Absent is the Version of what does not exist.
const Absent = -1

// random returns 26 characters that cannot be guessed. With a Seed they are
// always the same for one purpose.
func (c Cause) random(purpose string) string {
	if c.Seed == "" {
		return rand.Text()
	}
	sum := sha256.Sum256([]byte(purpose + " " + c.Seed))
	return base32.StdEncoding.EncodeToString(sum[:])[:26]
}

// A change is one transaction, which holds the registry's lock.
type change struct {
	*database.Tx
	Cause
	now      time.Time
	revision int64
}

var errSentBefore = Faultf(ErrConflict, "this form was sent before")

// change runs apply in a transaction, and then brings the snapshot up to date,
// so that this node shows what it has acknowledged.
func (r *Registry) change(ctx context.Context, why Cause, apply func(context.Context, *change) error) error {
	if err := cmp.Or(checkText("reason", why.Reason, maxProse), checkText("the message", why.ForOwner, maxProse)); err != nil {
		return err
	}
	err := r.db.Write(ctx, func(ctx context.Context, tx *database.Tx) error {
		c := &change{Tx: tx, Cause: why}
		if err := tx.Each(ctx, database.Into(&c.revision), `UPDATE weir_state SET revision = revision RETURNING revision`); err != nil {
			return err
		}
		c.now = time.Now().UTC().Truncate(time.Millisecond)
		if err := c.once(ctx, apply); err != nil {
			return err
		}
		return tx.Exec(ctx, `UPDATE weir_state SET revision = $1`, c.revision)
	})
	if err == nil || errors.Is(err, errSentBefore) {
		r.refresh(ctx)
	}
	return err
}

// once runs apply, unless c's form has made a change already.
func (c *change) once(ctx context.Context, apply func(context.Context, *change) error) error {
	if c.Form == "" {
		return apply(ctx, c)
	}
	if err := c.Each(ctx, func(database.Scan) error { return errSentBefore }, `SELECT 1 FROM weir_forms WHERE id = $1`, c.Form); err != nil {
		return err
	}
	before := c.revision
	if err := apply(ctx, c); err != nil || c.revision == before {
		return err
	}
	return c.Exec(ctx, `INSERT INTO weir_forms (id, entry) VALUES ($1, $2)`, c.Form, c.revision)
}

// ChangeBy returns the audit entry of the change that a form has made, on any
// node, or nil if it has made none.
func (r *Registry) ChangeBy(ctx context.Context, form string) (*Entry, error) {
	return database.One(ctx, r.db, scanEntry, `SELECT `+entryColumns+` FROM weir_audit WHERE id = (SELECT entry FROM weir_forms WHERE id = $1)`, form)
}

// findRow returns the row that a query selects by an id, or else the error absent.
func findRow[T any](ctx context.Context, q database.Querier, read func(database.Scan, *T) error, query, id string, absent error) (T, error) {
	if checkID("id", id) != nil { // a database may reject such text
		return *new(T), absent
	}
	row, err := database.One(ctx, q, read, query, id)
	if row == nil {
		return *new(T), cmp.Or(err, absent)
	}
	return *row, nil
}

// unless keeps what a failed change had worked out from reaching the caller.
func unless[T any](err error, result T) (T, error) {
	if err != nil {
		return *new(T), err
	}
	return result, nil
}
