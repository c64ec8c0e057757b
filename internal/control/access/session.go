package access

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/registry"
)

// SessionLength is how long a sign-in lasts.
const SessionLength = 12 * time.Hour

var text = base64.RawURLEncoding

// Session returns a session for u: "expiry.moderator.signature". It is signed
// and not stored, so every node honours it, and the admin's needs no database.
// A new admin token ends all sessions, and revoking a moderator ends theirs.
func (g *Gate) Session(u User) string {
	claim := strconv.FormatInt(time.Now().Add(SessionLength).Unix(), 10) + "." + text.EncodeToString([]byte(u.Moderator))
	return claim + "." + g.sign(claim, u.salt)
}

// sign includes a salt that its moderator does not know, so that they cannot
// test guesses of the admin token against their own session.
func (g *Gate) sign(claim, salt string) string {
	mac := hmac.New(sha256.New, g.admin[:])
	mac.Write([]byte(claim + "." + salt))
	return text.EncodeToString(mac.Sum(nil))
}

// Derive returns a secret that depends on text and on u. Every node gives the
// same, and nobody can work it out without the admin token.
func (g *Gate) Derive(u User, text string) string { return g.sign("derived "+text, u.salt) }

// Resume returns whose session it is. The error is an Unknown or the database's.
func (g *Gate) Resume(ctx context.Context, session string) (u User, err error) {
	parts := strings.SplitN(session, ".", 3)
	if len(parts) < 3 {
		return u, errNoSession
	}
	expiry, _ := strconv.ParseInt(parts[0], 10, 64) // the signature covers both
	name, _ := text.DecodeString(parts[1])
	if time.Now().Unix() >= expiry || len(name) > 0 && g.registry == nil {
		return u, errNoSession
	}
	if len(name) > 0 {
		m, err := g.registry.Moderator(ctx, string(name))
		if errors.Is(err, registry.ErrNotFound) {
			return u, errNoSession
		} else if err != nil {
			return u, err
		}
		u = User{m.Name, m.Role, m.Salt}
	}
	if !hmac.Equal([]byte(parts[2]), []byte(g.sign(parts[0]+"."+parts[1], u.salt))) {
		return User{}, errNoSession
	}
	return u, nil
}
