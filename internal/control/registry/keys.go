package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/control/database"
)

// The prefixes tell people and secret scanners what a secret is for.
const (
	keyPrefix       = "weir_key_"
	moderatorPrefix = "weir_mod_"

	maxKeys = 100 // in force for one application
)

// A Key lets its bearer be counted as an application.
type Key struct {
	// ID is the start of the key, by which its holder can tell which it is.
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	// Key is set only as it is issued. Its hash is what is stored.
	Key string `json:"key,omitempty"`
}

// describe is for the audit trail, which outlasts the key.
func (k Key) describe() string {
	if k.Name == "" {
		return "key " + k.ID
	}
	return "key " + k.ID + " " + strconv.Quote(k.Name)
}

// hash needs no salt or stretching, because every secret has 130 random bits.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// NewKey returns the id and the whole of a key. With a Seed, it is the one that IssueKey makes.
func (c Cause) NewKey() (id, key string) {
	id = strings.ToLower(c.random("key id")[:12])
	return id, keyPrefix + id + "_" + c.random("key")
}

// IssueKey makes a key for an application. name is a label, and may be empty.
func (r *Registry) IssueKey(ctx context.Context, why Cause, application, name string) (k Key, err error) {
	if err := checkWord("name", name); err != nil {
		return k, err
	}
	k.Name = name
	k.ID, k.Key = why.NewKey()
	err = r.change(ctx, why, func(ctx context.Context, c *change) error {
		if _, err := c.findAsSeen(ctx, application); err != nil {
			return err
		}
		var held int
		if err := c.Each(ctx, database.Into(&held), `SELECT COUNT(*) FROM weir_keys WHERE application = $1 AND revoked_at = 0`, application); err != nil {
			return err
		}
		if held >= maxKeys {
			return Faultf(ErrConflict, "%q has %d keys, which is the most: revoke one", application, maxKeys)
		}
		k.CreatedAt = c.now
		if err := c.audit(ctx, "key.issue", application, k.describe()); err != nil {
			return err
		}
		return c.Exec(ctx, `INSERT INTO weir_keys (id, application, name, hash, created_at, revoked_at, revision) VALUES ($1, $2, $3, $4, $5, 0, $6)`,
			k.ID, application, name, hash(k.Key), database.Millis(c.now), c.revision)
	})
	return unless(err, k)
}

func scanKey(scan database.Scan, k *Key) error {
	return scan(&k.ID, &k.Name, database.Time(&k.CreatedAt), database.Time(&k.RevokedAt))
}

// Keys lists an application's keys by id, the revoked ones too.
func (r *Registry) Keys(ctx context.Context, application string, p Paging) (database.Page[Key], error) {
	if _, err := find(ctx, r.db, application); err != nil {
		return database.Page[Key]{}, err
	}
	return list[Key]{
		columns: `id, name, created_at, revoked_at`, table: `weir_keys`, where: `application = $1 AND id > $2`, args: []any{application, p.After}, order: `id`,
		scan: scanKey, position: func(k Key) string { return k.ID },
	}.page(ctx, r.db, p)
}

// RevokeKey ends a key.
func (r *Registry) RevokeKey(ctx context.Context, why Cause, application, id string) error {
	if err := cmp.Or(checkID("id", application), checkID("key", id)); err != nil {
		return err
	}
	return r.change(ctx, why, func(ctx context.Context, c *change) error {
		key, err := database.One(ctx, c, scanKey, `SELECT id, name, created_at, revoked_at FROM weir_keys WHERE application = $1 AND id = $2`, application, id)
		if key == nil {
			return cmp.Or(err, Faultf(ErrNotFound, "%q has no key with that id", application))
		}
		if !key.RevokedAt.IsZero() {
			return nil
		}
		if err := c.audit(ctx, "key.revoke", application, key.describe()); err != nil {
			return err
		}
		return c.Exec(ctx, `UPDATE weir_keys SET revoked_at = $1, revision = $2 WHERE id = $3`, database.Millis(c.now), c.revision, id)
	})
}
