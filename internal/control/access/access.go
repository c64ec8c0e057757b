// Package access decides who may use the admin listener: the admin, and
// moderators, by their tokens or by the sessions that those open.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/registry"
)

// A User is the admin, or a moderator.
type User struct {
	// Moderator is the moderator's name, and empty for the admin.
	Moderator string
	role      registry.Role
	salt      string
}

// Admin reports whether u may do everything.
func (u User) Admin() bool { return u.Moderator == "" }

// Operates reports whether u may reset budgets, and add and remove overrides.
func (u User) Operates() bool { return u.Admin() || u.role == registry.RoleOperator }

// String returns u as the audit trail names them.
func (u User) String() string {
	if u.Admin() {
		return "admin"
	}
	return string(u.role) + " " + u.Moderator
}

// An Unknown error means that the caller is nobody that the Gate knows.
type Unknown string

func (u Unknown) Error() string { return string(u) }

// The ways to be Unknown.
const (
	ErrNoToken    Unknown = "there is no token: give the admin's or a moderator's"
	errWrongToken Unknown = "the token is neither the admin's nor a moderator's"
	errNoSession  Unknown = "your session has ended"
)

// A Throttled error means that there were too many failures to try again yet.
type Throttled struct{ RetryAfter time.Duration }

func (Throttled) Error() string { return "too many failed sign-ins: wait a minute" }

// An address may try so many wrong tokens a minute, and repeat each so often.
// Repeats are counted apart so that a script with a stale token, which is no
// guess, does not lock out the people beside it.
const (
	maxGuesses = "20/minute"
	maxRepeats = "30/minute"
)

// A Gate is safe for concurrent use.
type Gate struct {
	admin    [sha256.Size]byte
	registry *registry.Registry // nil without a database
	failures *weir.Limiter
	log      *slog.Logger
}

// New returns a Gate. r may be nil, and then there are no moderators.
func New(adminToken string, r *registry.Registry, log *slog.Logger) (*Gate, error) {
	if adminToken == "" {
		return nil, errors.New("there is no admin token")
	}
	failures, err := weir.New(weir.Options{MaxPrincipals: 100_000, Policy: weir.Policy{
		Algorithm:  weir.FixedWindow,
		Categories: map[string]weir.Category{"guess": {Limit: maxGuesses}, "repeat": {Limit: maxRepeats}},
	}})
	return &Gate{sha256.Sum256([]byte(adminToken)), r, failures, log}, err
}

// Token returns whose token it is. The error is an Unknown, a Throttled, or
// the database's.
func (g *Gate) Token(ctx context.Context, token string, from netip.Addr) (User, error) {
	if token == "" {
		return User{}, ErrNoToken
	}
	// Neither call can fail in memory. A right token has to wait too, or its
	// answer would tell a guess from the others.
	guess := weir.Request{Category: "guess", Address: from}
	d, _ := g.failures.Peek(ctx, guess)
	if !d.Allowed {
		return User{}, Throttled{d.RetryAfter}
	}
	sum := sha256.Sum256([]byte(token))
	u, err := g.holder(ctx, token, sum)
	if !errors.Is(err, errWrongToken) {
		return u, err
	}

	d, _ = g.failures.Decide(ctx, weir.Request{Category: "repeat", Application: d.Principal.String(), Person: string(sum[:])})
	if d.Remaining == d.Limit.Count-1 {
		g.log.Warn("failed sign-in", "address", from.String())
		d, _ = g.failures.Decide(ctx, guess)
	}
	if !d.Allowed {
		return User{}, Throttled{d.RetryAfter}
	}
	return User{}, errWrongToken
}

func (g *Gate) holder(ctx context.Context, token string, sum [sha256.Size]byte) (User, error) {
	switch {
	case subtle.ConstantTimeCompare(sum[:], g.admin[:]) == 1:
		return User{}, nil
	case g.registry == nil:
		return User{}, errWrongToken
	}
	m, err := g.registry.TokenHolder(ctx, token)
	if errors.Is(err, registry.ErrNotFound) {
		err = errWrongToken
	}
	return User{m.Name, m.Role, m.Salt}, err
}
