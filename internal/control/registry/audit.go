package registry

import (
	"cmp"
	"context"
	"fmt"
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
	// Registered is set if the registry has the Application now.
	Registered bool `json:"-"`
}

var actionWords = map[string]string{
	"application.create": "registered the application", "application.update": "changed the application", "application.delete": "removed the application",
	"verification.request": "asked for verification", "verification.approve": "approved the request",
	"verification.reject": "rejected the request", "verification.revoke": "revoked the verification",
	"key.issue": "issued a key", "key.revoke": "revoked a key", "moderator.add": "added a moderator", "moderator.revoke": "revoked a moderator",
	"override.add": "added an override", "override.remove": "removed an override", "budgets.reset": "reset what was spent",
	"rates.reset": "reset the rates, and left the quotas spent",
}

// Did returns the action and its detail as words that can follow the actor's name.
func (e Entry) Did() string {
	if e.Detail == "" {
		return cmp.Or(actionWords[e.Action], e.Action)
	}
	return cmp.Or(actionWords[e.Action], e.Action) + " (" + e.Detail + ")"
}

const entryColumns = `id, at, actor, action, application, detail, reason, EXISTS (SELECT 1 FROM weir_applications a WHERE a.id = application)`

func scanEntry(scan database.Scan, e *Entry) error {
	err := scan(&e.ID, database.Time(&e.Time), &e.Actor, &e.Action, &e.Application, &e.Detail, &e.Reason, &e.Registered)
	e.Detail = Readable(e.Detail)
	return err
}

// audit adds an entry, whose id is the revision of the rows written after it.
func (c *change) audit(ctx context.Context, action, application, detail string) error {
	c.revision++
	return c.Exec(ctx, `INSERT INTO weir_audit (id, at, actor, action, application, detail, reason) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		c.revision, database.Millis(c.now), c.Actor, action, application, detail, c.Reason)
}

// VerificationSteps returns the requests and verdicts since a time, of the entries after some id, and the latest id of all.
func (r *Registry) VerificationSteps(ctx context.Context, after int64, since time.Time) (steps []Entry, latest int64, err error) {
	if err := r.db.Each(ctx, database.Into(&latest), `SELECT revision FROM weir_state`); err != nil || latest == after {
		return nil, after, err
	}
	steps, err = database.All(ctx, r.db, scanEntry, `SELECT `+entryColumns+` FROM weir_audit
		WHERE id > $1 AND id <= $2 AND at >= $3 AND action LIKE 'verification.%' ORDER BY id`, after, latest, database.Millis(since))
	return steps, latest, err
}

// Audited runs act, which changes something outside the registry, and records
// it. If the entry cannot be written, act does not run.
func (r *Registry) Audited(ctx context.Context, why Cause, action, application, detail string, act func(context.Context, *database.Tx) error) error {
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
		return act(ctx, c.Tx)
	})
}

// auditText is what a search looks in: an entry, and the names of its application and its key.
// Older entries have "key ID" for their detail, without the key's name.
const auditText = `application || ' ' || COALESCE((SELECT name FROM weir_applications a WHERE a.id = application), '') || ' ' || actor || ' ' || action || ' ' ||
	detail || ' ' || COALESCE((SELECT name FROM weir_keys k WHERE action LIKE 'key.%' AND k.id = SUBSTR(detail, 5)), '') || ' ' || reason`

// Audit lists the trail of one application, or with "" of everything, newest first.
// With a search, it has only the entries that contain that.
func (r *Registry) Audit(ctx context.Context, application, search string, p Paging) (database.Page[Entry], error) {
	below, err := p.below()
	if err = cmp.Or(checkWord("application", application), err); err != nil {
		return database.Page[Entry]{}, err
	}
	l := list[Entry]{
		columns: entryColumns, table: `weir_audit`, where: `id < $1`, args: []any{below}, order: `id DESC`,
		search: search, searchIn: auditText, scan: scanEntry, position: func(e Entry) string { return strconv.FormatInt(e.ID, 10) },
	}
	if application != "" {
		l.where, l.args = `id < $1 AND application = $2`, []any{below, application}
	}
	return l.page(ctx, r.db, p)
}
