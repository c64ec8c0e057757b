package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"time"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/periodic"
)

// followInterval leaves most of 2 seconds for loading a change. A look that
// finds none reads one row.
const followInterval = 400 * time.Millisecond

// A snapshot is what requests need of the registry. It never changes.
type snapshot struct {
	revision int64
	tiers    map[string]string            // by application, of those that have one
	holders  map[[sha256.Size]byte]string // by the hash of a key in force
}

// Tier returns an application's tier, or "".
func (r *Registry) Tier(application string) string {
	if s := r.snapshot.Load(); s != nil {
		return s.tiers[application]
	}
	return ""
}

// KeyHolder returns the application that holds an API key, or "".
func (r *Registry) KeyHolder(key string) string {
	if s := r.snapshot.Load(); s != nil {
		return s.holders[sha256.Sum256([]byte(key))]
	}
	return ""
}

// Loaded reports whether there has ever been a snapshot.
func (r *Registry) Loaded() bool { return r.snapshot.Load() != nil }

// Available reports whether the database answered when it was last asked, and takes writes.
func (r *Registry) Available() bool { return !r.failing.Load() }

// Follow keeps the snapshot current until ctx ends.
func (r *Registry) Follow(ctx context.Context) {
	for range periodic.Ticks(ctx, followInterval) {
		r.refresh(ctx)
		r.ApplyOverrides()
	}
}

func (r *Registry) refresh(ctx context.Context) {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	err := r.load(ctx)
	r.unread = err != nil
	if err == nil {
		err = r.db.CheckWrites(ctx)
	}
	if len(r.overrides) <= maxAppliedAtOnce {
		r.publishOverridesLocked()
	}
	switch {
	case ctx.Err() != nil:
	case err != nil && !r.failing.Swap(true):
		r.log.Error("database unavailable; tiers, keys and overrides stay as last loaded", "loaded", r.Loaded(), "error", err)
	case err == nil && r.failing.Swap(false):
		r.log.Info("database available")
	}
}

func (r *Registry) load(ctx context.Context) error {
	var revision, deletedIn int64
	// A connection that has gone silent must not hold up the next look for long.
	brief, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := r.db.Each(brief, database.Into(&revision, &deletedIn), `SELECT revision, deleted_in FROM weir_state`); err != nil {
		return err
	}
	old := r.snapshot.Load()
	// After an outage the database may be a restored backup.
	if old == nil || r.unread || revision < old.revision || deletedIn > old.revision {
		old = &snapshot{-1, map[string]string{}, map[[sha256.Size]byte]string{}}
	}
	if revision == old.revision {
		return nil
	}

	// Rows newer than revision may be read too. They are read again next time.
	tiers, holders := overlay[string]{m: old.tiers}, overlay[[sha256.Size]byte]{m: old.holders}
	err := r.db.Each(ctx, func(scan database.Scan) error {
		var id, tier string
		err := scan(&id, &tier)
		tiers.set(id, tier)
		return err
	}, `SELECT id, tier FROM weir_applications WHERE revision > $1`, old.revision)
	if err != nil {
		return err
	}
	err = r.db.Each(ctx, func(scan database.Scan) error {
		var text, holder string
		if err := scan(&text, &holder); err != nil {
			return err
		}
		var sum [sha256.Size]byte
		decoded, err := hex.DecodeString(text)
		copy(sum[:], decoded)
		holders.set(sum, holder)
		return err
	}, `SELECT hash, CASE WHEN revoked_at = 0 THEN application ELSE '' END FROM weir_keys WHERE revision > $1`, old.revision)
	if err == nil {
		err = r.loadOverridesLocked(ctx, old.revision)
	}
	if err == nil {
		r.snapshot.Store(&snapshot{revision, tiers.m, holders.m})
	}
	return err
}

// An overlay copies a map that others are reading before it first changes it.
type overlay[K comparable] struct {
	m      map[K]string
	copied bool
}

// set removes the key if value is empty.
func (o *overlay[K]) set(key K, value string) {
	if o.m[key] == value {
		return
	}
	if !o.copied {
		o.m, o.copied = maps.Clone(o.m), true
	}
	o.m[key] = value
	if value == "" {
		delete(o.m, key)
	}
}
