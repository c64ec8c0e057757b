package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// An Application is a registered caller of the API.
type Application struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	Owner        string       `json:"owner"`
	Tier         string       `json:"tier"`
	CreatedAt    time.Time    `json:"created_at"`
	Verification Verification `json:"verification"`
	// Version grows with each change. It is the id of that change's audit entry.
	Version int64 `json:"-"`

	tierBefore string // what revoking goes back to
}

// An Edit creates or changes an application. A nil field keeps its value.
type Edit struct {
	ID    string  `json:"id"`
	Name  *string `json:"name,omitempty"`
	Owner *string `json:"owner,omitempty"`
	Tier  *string `json:"tier,omitempty"`
}

// Check reports the first field that cannot be stored.
func (e Edit) Check() error {
	text := func(s *string) string { return *cmp.Or(s, new(string)) }
	return cmp.Or(checkID("id", e.ID), checkWord("name", text(e.Name)), checkWord("owner", text(e.Owner)), checkWord("tier", text(e.Tier)))
}

// A Tally counts what edits did.
type Tally struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
}

// MaxEdits keeps one Put's transaction short, since other changes wait for it.
const MaxEdits = 500

const applicationColumns = `id, name, owner, tier, created_at, verification, note, reason, asked_at, decided_at, tier_before, revision`

func scanApplication(scan database.Scan, a *Application) error {
	v := &a.Verification
	return scan(&a.ID, &a.Name, &a.Owner, &a.Tier, database.Time(&a.CreatedAt),
		&v.State, &v.Note, &v.Reason, database.Time(&v.AskedAt), database.Time(&v.DecidedAt), &a.tierBefore, &a.Version)
}

// Application returns one application, or ErrNotFound.
func (r *Registry) Application(ctx context.Context, id string) (Application, error) {
	return find(ctx, r.db, id)
}

func find(ctx context.Context, q database.Querier, id string) (Application, error) {
	return findRow(ctx, q, scanApplication, `SELECT `+applicationColumns+` FROM weir_applications WHERE id = $1`, id, Faultf(ErrNotFound, "there is no application %.100q", id))
}

// findAsSeen is find for an application that is to be changed. It fails if that
// is no longer as the actor saw it.
func (c *change) findAsSeen(ctx context.Context, id string) (Application, error) {
	a, err := find(ctx, c, id)
	switch {
	case errors.Is(err, ErrNotFound) && c.Seen > 0:
		return a, Faultf(ErrConflict, "%.100q has been removed since you saw it", id)
	case err != nil || c.Seen == 0 || c.Seen == a.Version:
		return a, err
	case c.Seen == Absent:
		return a, Faultf(ErrConflict, "%q is registered already", id)
	}
	var latest Entry
	err = c.Each(ctx, func(scan database.Scan) error { return scanEntry(scan, &latest) }, `SELECT `+entryColumns+` FROM weir_audit WHERE id = $1`, a.Version)
	return a, cmp.Or(err, Faultf(ErrConflict, "%q has changed since you saw it: %s %s", id, latest.Actor, latest.Did()))
}

// save writes a, with its audit entry.
func (c *change) save(ctx context.Context, a *Application, action, detail string) error {
	if err := c.audit(ctx, action, a.ID, detail); err != nil {
		return err
	}
	a.Version = c.revision
	v := &a.Verification
	return c.Exec(ctx, `INSERT INTO weir_applications (`+applicationColumns+`, search)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
		ON CONFLICT (id) DO UPDATE SET name = $2, owner = $3, tier = $4, verification = $6, note = $7, reason = $8,
			asked_at = $9, decided_at = $10, tier_before = $11, revision = $12, search = $13`,
		a.ID, a.Name, a.Owner, a.Tier, database.Millis(a.CreatedAt), string(v.State), v.Note, v.Reason,
		database.Millis(v.AskedAt), database.Millis(v.DecidedAt), a.tierBefore, a.Version, strings.ToLower(a.ID+"\n"+a.Name+"\n"+a.Owner))
}

// Put makes all of the edits or none. One that changes nothing leaves no trace.
func (r *Registry) Put(ctx context.Context, why Cause, edits ...Edit) (tally Tally, err error) {
	if len(edits) > MaxEdits {
		return tally, Faultf(ErrInvalid, "send at most %d applications at a time", MaxEdits)
	}
	for _, e := range edits {
		if err := e.Check(); err != nil {
			return tally, fmt.Errorf("application %.100q: %w", e.ID, err)
		}
	}
	err = r.change(ctx, why, func(ctx context.Context, c *change) error {
		for _, e := range edits {
			if err := c.put(ctx, e, &tally); err != nil {
				return err
			}
		}
		return nil
	})
	return unless(err, tally)
}

func (c *change) put(ctx context.Context, e Edit, tally *Tally) error {
	a, err := c.findAsSeen(ctx, e.ID)
	created := errors.Is(err, ErrNotFound)
	if created {
		a = Application{ID: e.ID, CreatedAt: c.now, Verification: Verification{State: None}}
	} else if err != nil {
		return err
	}

	var changes []string
	set := func(name string, field, to *string) bool {
		if to == nil || *to == *field {
			return false
		}
		changes, *field = append(changes, transition(name, *field, *to)), *to
		return true
	}
	set("name", &a.Name, e.Name)
	if set("owner", &a.Owner, e.Owner) {
		a.ownerChanged()
	}
	if set("tier", &a.Tier, e.Tier) {
		a.tierChanged(c)
	}

	switch {
	case created:
		tally.Created++
		return c.save(ctx, &a, "application.create", strings.Join(changes, ", "))
	case len(changes) > 0:
		tally.Updated++
		return c.save(ctx, &a, "application.update", strings.Join(changes, ", "))
	}
	tally.Unchanged++
	return nil
}

func transition(field, from, to string) string {
	switch {
	case from == to:
		return ""
	case from == "":
		return fmt.Sprintf("%s %q", field, to)
	case to == "":
		return fmt.Sprintf("%s %q removed", field, from)
	}
	return fmt.Sprintf("%s %q to %q", field, from, to)
}

// Delete removes an application and its keys. Its audit trail stays.
func (r *Registry) Delete(ctx context.Context, why Cause, id string) error {
	return r.change(ctx, why, func(ctx context.Context, c *change) error {
		a, err := find(ctx, c, id)
		if err != nil {
			return err
		}
		return cmp.Or(
			c.audit(ctx, "application.delete", id, fmt.Sprintf("name %q, owner %q, tier %q", a.Name, a.Owner, a.Tier)),
			c.Exec(ctx, `DELETE FROM weir_applications WHERE id = $1`, id),
			c.Exec(ctx, `DELETE FROM weir_keys WHERE application = $1`, id),
			c.Exec(ctx, `UPDATE weir_state SET deleted_in = $1`, c.revision))
	})
}

// Applications lists by id those whose id, name or owner contains search.
func (r *Registry) Applications(ctx context.Context, search string, p Paging) (database.Page[Application], error) {
	return list[Application]{
		columns: applicationColumns, table: `weir_applications`, where: `id > $1`, args: []any{p.After}, order: `id`,
		search: search, searchIn: `search`, scan: scanApplication, position: func(a Application) string { return a.ID },
	}.page(ctx, r.db, p)
}
