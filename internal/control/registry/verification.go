package registry

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// A State is where an application's verification stands.
type State string

// The states.
const (
	None     State = "none"
	Pending  State = "pending"
	Approved State = "approved"
	Rejected State = "rejected"
	Revoked  State = "revoked"
)

// A Verification is the owner's latest request, and what became of it.
type Verification struct {
	State     State     `json:"state"`
	Note      string    `json:"note,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	AskedAt   time.Time `json:"asked_at,omitzero"`
	DecidedAt time.Time `json:"decided_at,omitzero"`
}

// ownerChanged drops a request that was the previous owner's word. An approval
// stands, but once revoked it takes the new owner's request to have another.
func (a *Application) ownerChanged() {
	if v := &a.Verification; v.State == Approved {
		v.Note, v.Reason, v.AskedAt = "", "", time.Time{}
	} else {
		*v = Verification{State: None}
	}
}

// tierChanged makes a tier that was set by hand outlast a revocation.
func (a *Application) tierChanged(c *change) {
	a.tierBefore = a.Tier
	if a.Tier == "" && a.Verification.State == Approved {
		a.decide(c, Revoked)
	}
}

func (a *Application) decide(c *change, to State) {
	a.Verification.State, a.Verification.Reason, a.Verification.DecidedAt = to, c.ForOwner, c.now
}

// alter applies step to an application, and saves it if step says so.
func (r *Registry) alter(ctx context.Context, why Cause, id, action string, step func(*change, *Application) (save bool, err error)) (a Application, err error) {
	err = r.change(ctx, why, func(ctx context.Context, c *change) error {
		if a, err = c.findAsSeen(ctx, id); err != nil {
			return err
		}
		before := a.Tier
		if save, err := step(c, &a); !save || err != nil {
			return err
		}
		detail := transition("tier", before, a.Tier)
		if c.ForOwner != "" && c.ForOwner != c.Reason {
			detail = strings.TrimPrefix(detail+", told the owner "+strconv.Quote(c.ForOwner), ", ")
		}
		return c.save(ctx, &a, action, detail)
	})
	return unless(err, a)
}

// Ask files owner's request, and reports whether it is new: one that is pending
// or approved stands. Anyone but the owner gets ErrNotFound.
func (r *Registry) Ask(ctx context.Context, id, owner, note string) (a Application, filed bool, err error) {
	if err := checkText("note", note, maxProse); err != nil {
		return a, false, err
	}
	a, err = r.alter(ctx, Cause{Actor: "owner " + owner, Reason: note}, id, "verification.request", func(c *change, a *Application) (bool, error) {
		if owner == "" || a.Owner != owner {
			return false, Faultf(ErrNotFound, "%q does not own %q", owner, id)
		}
		filed = a.Verification.State != Pending && a.Verification.State != Approved
		if filed {
			a.Verification = Verification{State: Pending, Note: note, AskedAt: c.now}
		}
		return filed, nil
	})
	return a, filed && err == nil, err
}

// Approve gives tier to an application whose owner has asked.
func (r *Registry) Approve(ctx context.Context, why Cause, id, tier string) (Application, error) {
	return r.alter(ctx, why, id, "verification.approve", func(c *change, a *Application) (bool, error) {
		switch {
		case a.Verification.State == Approved:
			return false, nil
		case a.Verification.AskedAt.IsZero():
			return false, Faultf(ErrConflict, "the owner of %q has not asked for verification; the admin can set its tier directly", id)
		}
		a.tierBefore, a.Tier = a.Tier, tier
		a.decide(c, Approved)
		return true, nil
	})
}

// Reject turns down a pending request. It needs a reason for the owner.
func (r *Registry) Reject(ctx context.Context, why Cause, id string) (Application, error) {
	if strings.TrimSpace(why.ForOwner) == "" {
		return Application{}, Faultf(ErrInvalid, "give a reason, which the owner will see")
	}
	return r.alter(ctx, why, id, "verification.reject", func(c *change, a *Application) (bool, error) {
		switch a.Verification.State {
		case Rejected:
			return false, nil
		case Pending:
			a.decide(c, Rejected)
			return true, nil
		}
		return false, Faultf(ErrConflict, "%q has no pending request: its verification is %s", id, a.Verification.State)
	})
}

// Verified reports whether a was approved, or has by other means the tier
// that approval gives.
func (a Application) Verified(tier string) bool {
	return a.Verification.State == Approved || tier != "" && a.Tier == tier
}

// TierIfRevoked returns the tier that a would be left with, given the one that approval gives.
func (a Application) TierIfRevoked(tier string) string {
	if a.tierBefore == tier {
		return ""
	}
	return a.tierBefore
}

// Revoke returns a verified application to the tier that it had before.
func (r *Registry) Revoke(ctx context.Context, why Cause, id, tier string) (Application, error) {
	return r.alter(ctx, why, id, "verification.revoke", func(c *change, a *Application) (bool, error) {
		switch {
		case a.Verified(tier):
			a.Tier = a.TierIfRevoked(tier)
			a.tierBefore = a.Tier
			a.decide(c, Revoked)
			return true, nil
		case a.Verification.State == Revoked:
			return false, nil
		}
		return false, Faultf(ErrConflict, "%q is not verified", id)
	})
}

// LatestVerdict returns the entry of the latest approval, rejection or revocation since
// a was registered, or nil. Clearing the tier after an approval is a revocation too.
func (r *Registry) LatestVerdict(ctx context.Context, a Application) (*Entry, error) {
	const since = `FROM weir_audit WHERE application = $1 AND at >= $2 AND `
	return database.One(ctx, r.db, scanEntry, `SELECT `+entryColumns+` `+since+`(
		action IN ('verification.approve', 'verification.reject', 'verification.revoke') OR
		action = 'application.update' AND detail LIKE '%tier "%" removed' AND id > (SELECT MAX(id) `+since+`action = 'verification.approve')
		) ORDER BY id DESC LIMIT 1`, a.ID, database.Millis(a.CreatedAt))
}

// Queue lists the applications with a pending request, longest waiting first.
func (r *Registry) Queue(ctx context.Context, p Paging) (database.Page[Application], error) {
	millis, id, _ := strings.Cut(cmp.Or(p.After, "0"), ".")
	askedAt, err := strconv.ParseInt(millis, 10, 64)
	if err != nil {
		return database.Page[Application]{}, errAfter
	}
	return list[Application]{
		columns: applicationColumns, table: `weir_applications`, order: `asked_at, id`,
		where: `verification = 'pending' AND (asked_at, id) > ($1, $2)`, args: []any{askedAt, id}, scan: scanApplication,
		position: func(a Application) string {
			return strconv.FormatInt(a.Verification.AskedAt.UnixMilli(), 10) + "." + a.ID
		},
	}.page(ctx, r.db, p)
}

// Waiting returns the length of the Queue.
func (r *Registry) Waiting(ctx context.Context) (n int, err error) {
	err = r.db.Each(ctx, database.Into(&n), `SELECT COUNT(*) FROM weir_applications WHERE verification = 'pending'`)
	return n, err
}
