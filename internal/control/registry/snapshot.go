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
	revision int64             // -1 for the empty one
	tiers    map[string]string // by application, of those that have one
	holders  map[string]string // by the hash of a key in force
}

var emptySnapshot = &snapshot{-1, map[string]string{}, map[string]string{}}

// Tier returns an application's tier, or "".
func (r *Registry) Tier(application string) string { return r.snapshot.Load().tiers[application] }

// KeyHolder returns the application that holds an API key, or "".
func (r *Registry) KeyHolder(key string) string {
	sum := sha256.Sum256([]byte(key))
	return r.snapshot.Load().holders[string(hex.AppendEncode(make([]byte, 0, 2*len(sum)), sum[:]))] // as hash, but with no allocation
}

// Loaded reports whether the database has ever been read.
func (r *Registry) Loaded() bool { return r.snapshot.Load() != emptySnapshot }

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
	if r.unread || revision < old.revision || deletedIn > old.revision {
		old = emptySnapshot
	}
	if revision == old.revision {
		return nil
	}

	// Rows newer than revision may be read too. They are read again next time.
	tiers, err := r.withChanges(ctx, old.tiers, `SELECT id, tier FROM weir_applications WHERE revision > $1`, old.revision)
	if err != nil {
		return err
	}
	holders, err := r.withChanges(ctx, old.holders, `SELECT hash, CASE WHEN revoked_at = 0 THEN application ELSE '' END FROM weir_keys WHERE revision > $1`, old.revision)
	if err == nil {
		err = r.loadOverridesLocked(ctx, old.revision)
	}
	if err == nil {
		r.snapshot.Store(&snapshot{revision, tiers, holders})
	}
	return err
}

// withChanges returns m with the keys and values that a query selects. An empty value
// removes its key. Others are reading m, so it is copied before the first change.
func (r *Registry) withChanges(ctx context.Context, m map[string]string, query string, since int64) (map[string]string, error) {
	copied := false
	err := r.db.Each(ctx, func(scan database.Scan) error {
		var key, value string
		if err := scan(&key, &value); err != nil || m[key] == value {
			return err
		}
		if !copied {
			m, copied = maps.Clone(m), true
		}
		m[key] = value
		if value == "" {
			delete(m, key)
		}
		return nil
	}, query, since)
	return m, err
}
