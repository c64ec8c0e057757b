package registry

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// An Entry is one change in the audit trail.
type Entry struct {
	ID          int64     `json:"id"`
	Time        time.Time `json:"time"`
	Actor       string    `json:"actor"`
	Action      string    `json:"action"`
	Application string    `json:"application"`
	Detail      string    `json:"detail"`
	Reason      string    `json:"reason"`
}

// audit adds an entry, whose id is the revision of the rows written after it.
func (c *change) audit(ctx context.Context, action, application, detail string) error {
	c.revision++
	return c.Exec(ctx, `INSERT INTO weir_audit (id, at, actor, action, application, detail, reason) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		c.revision, database.Millis(c.now), c.Actor, action, application, detail, c.Reason)
}

// Audited runs act, which changes something outside the database, and records
// it. If the entry cannot be written, act does not run.
func (r *Registry) Audited(ctx context.Context, why Cause, action, application, detail string, act func() error) error {
	if checkWord("application", application) != nil {
		application = "" // it cannot be registered, and detail names it
	}
	if checkText("detail", detail, maxProse) != nil {
		detail = fmt.Sprintf("%.*q", maxProse, detail)
	}
	return r.change(ctx, why, func(ctx context.Context, c *change) error {
		if err := c.audit(ctx, action, application, detail); err != nil {
			return err
		}
		return act()
	})
}

// Audit lists the trail of one application, or with "" of everything, newest first.
func (r *Registry) Audit(ctx context.Context, application string, p Paging) (Page[Entry], error) {
	limit, err := p.check()
	if err == nil {
		err = checkWord("application", application)
	}
	if err != nil {
		return Page[Entry]{}, err
	}
	before := int64(math.MaxInt64)
	if p.After != "" {
		if before, err = strconv.ParseInt(p.After, 10, 64); err != nil {
			return Page[Entry]{}, errAfter
		}
	}
	where, args := "", []any{before, limit + 1}
	if application != "" {
		where, args = ` AND application = $3`, append(args, application)
	}
	entries, err := database.All(ctx, r.db, func(scan database.Scan, e *Entry) error {
		return scan(&e.ID, database.Time(&e.Time), &e.Actor, &e.Action, &e.Application, &e.Detail, &e.Reason)
	}, `SELECT id, at, actor, action, application, detail, reason FROM weir_audit WHERE id < $1`+where+` ORDER BY id DESC LIMIT $2`, args...)
	return pageOf(entries, limit, func(e Entry) string { return strconv.FormatInt(e.ID, 10) }), err
}

var errAfter = Faultf(ErrInvalid, "after must be the next of the page before")
