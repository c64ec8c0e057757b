package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// A Role is what a moderator's token may do.
type Role string

// The roles.
const (
	RoleModerator Role = "moderator" // may look, and review verification
	RoleOperator  Role = "operator"  // may also reset budgets, and add and remove overrides
)

// A Moderator has a token of their own, so that the audit trail names them.
type Moderator struct {
	Name      string    `json:"name"`
	Role      Role      `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	// Token is set only as it is made. Its hash is what is stored.
	Token string `json:"token,omitempty"`
	// Salt is a secret that lasts as long as the token, and is never shown.
	Salt string `json:"-"`
}

// Version tells a moderator from an earlier one of the same name.
func (m Moderator) Version() int64 { return m.CreatedAt.UnixMilli() }

const maxModerators = 1000

const moderatorColumns = `name, role, created_at, salt`

func scanModerator(scan database.Scan, m *Moderator) error {
	return scan(&m.Name, &m.Role, database.Time(&m.CreatedAt), &m.Salt)
}

func findModerator(ctx context.Context, q database.Querier, column, value string) (Moderator, error) {
	return findRow(ctx, q, scanModerator, `SELECT `+moderatorColumns+` FROM weir_moderators WHERE `+column+` = $1`, value, errNoModerator)
}

var errNoModerator = Faultf(ErrNotFound, "there is no such moderator")

// Moderator returns the moderator of that name, or ErrNotFound.
func (r *Registry) Moderator(ctx context.Context, name string) (Moderator, error) {
	return findModerator(ctx, r.db, "name", name)
}

// TokenHolder returns the moderator who has token, or ErrNotFound. The time
// that it takes depends on the token's hash alone.
func (r *Registry) TokenHolder(ctx context.Context, token string) (Moderator, error) {
	if !strings.HasPrefix(token, moderatorPrefix) {
		return Moderator{}, errNoModerator
	}
	return findModerator(ctx, r.db, "hash", hash(token))
}

// NewToken returns a moderator's token. With a Seed, it is the one that AddModerator makes.
func (c Cause) NewToken() string { return moderatorPrefix + c.random("token") }

// AddModerator makes a moderator, and their token. An empty role is RoleModerator.
func (r *Registry) AddModerator(ctx context.Context, why Cause, name string, role Role) (m Moderator, err error) {
	if err := checkID("name", name); err != nil {
		return m, err
	}
	role = cmp.Or(role, RoleModerator)
	if role != RoleModerator && role != RoleOperator {
		return m, Faultf(ErrInvalid, "the role is moderator or operator, and not %.40q", role)
	}
	err = r.change(ctx, why, func(ctx context.Context, c *change) error {
		var all, namesakes int
		err := c.Each(ctx, database.Into(&all, &namesakes), `SELECT COUNT(*), COUNT(*) FILTER (WHERE name = $1) FROM weir_moderators`, name)
		switch {
		case err != nil:
			return err
		case namesakes > 0:
			return Faultf(ErrConflict, "%q is a moderator already: revoke their token first", name)
		case all >= maxModerators:
			return Faultf(ErrConflict, "there are %d moderators, which is the most: revoke one", maxModerators)
		}
		m = Moderator{Name: name, Role: role, CreatedAt: c.now, Token: why.NewToken(), Salt: rand.Text()}
		detail := strconv.Quote(name)
		if role == RoleOperator {
			detail += ", as an operator"
		}
		if err := c.audit(ctx, "moderator.add", "", detail); err != nil {
			return err
		}
		return c.Exec(ctx, `INSERT INTO weir_moderators (name, role, hash, salt, created_at) VALUES ($1, $2, $3, $4, $5)`,
			name, string(role), hash(m.Token), m.Salt, database.Millis(c.now))
	})
	return unless(err, m)
}

// RevokeModerator ends a moderator's token and sessions, at once.
func (r *Registry) RevokeModerator(ctx context.Context, why Cause, name string) error {
	return r.change(ctx, why, func(ctx context.Context, c *change) error {
		m, err := findModerator(ctx, c, "name", name)
		if err != nil {
			return err
		}
		if c.Seen != 0 && c.Seen != m.Version() {
			return Faultf(ErrConflict, "%q has been given a new token since you saw the list", name)
		}
		if err := c.audit(ctx, "moderator.revoke", "", strconv.Quote(name)); err != nil {
			return err
		}
		return c.Exec(ctx, `DELETE FROM weir_moderators WHERE name = $1`, name)
	})
}

// Moderators lists the moderators by name.
func (r *Registry) Moderators(ctx context.Context, p Paging) (database.Page[Moderator], error) {
	return list[Moderator]{
		columns: moderatorColumns, table: `weir_moderators`, where: `name > $1`, args: []any{p.After}, order: `name`,
		scan: scanModerator, position: func(m Moderator) string { return m.Name },
	}.page(ctx, r.db, p)
}
