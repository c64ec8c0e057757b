//go:build unix

package registry

import (
	"strings"

	"github.com/weir/weir/internal/testenv/dbtest"
)

// hidden checks that table and the trail have no trace of secret's random end.
func (f fixture) hidden(secret, table, columns string) {
	f.Helper()
	like := "%" + secret[strings.LastIndexByte(secret, '_')+1:] + "%"
	f.equal("rows with the secret", f.count(table+` WHERE `+columns+` LIKE $1`, like)+f.count(`weir_audit WHERE detail || reason LIKE $1`, like), 0)
	f.equal("rows with its hash", f.count(table+` WHERE hash = $1`, hash(secret)), 1)
}

func keys(f fixture) {
	ctx := f.Context()
	f.put(Edit{ID: "a"}, Edit{ID: "b"})
	first, second := must(f.IssueKey(ctx, admin, "a", "live")), must(f.IssueKey(ctx, admin, "a", ""))
	f.hidden(first.Key, "weir_keys", "id || name || hash")
	holders := func() []string { return []string{f.KeyHolder(first.Key), f.KeyHolder(second.Key)} }
	for _, guess := range []string{"", first.ID, hash(first.Key), first.Key + " "} {
		f.equal("holder of "+guess, f.KeyHolder(guess), "")
	}
	f.is("as a token", errOf(f.TokenHolder(ctx, first.Key)), ErrNotFound)
	f.is("another's key", f.RevokeKey(ctx, admin, "b", first.ID), ErrNotFound)
	f.equal("holders", holders(), []string{"a", "a"})

	f.is("revoke", f.RevokeKey(ctx, admin, "a", first.ID), nil)
	f.is("again", f.RevokeKey(ctx, admin, "a", first.ID), nil)
	f.equal("holders", holders(), []string{"", "a"})
	f.equal("entries", len(f.trail("a")), 4)
	listed := map[string][]any{}
	for _, k := range must(f.Keys(ctx, "a", Paging{})).Items {
		listed[k.ID] = []any{k.Name, k.Key, k.RevokedAt.IsZero()}
	}
	f.equal("list", listed, map[string][]any{first.ID: {"live", "", false}, second.ID: {"", "", true}})
}

func moderators(f fixture) {
	ctx, other := f.Context(), f.another()
	m := must(f.AddModerator(ctx, admin, "m1", ""))
	f.hidden(m.Token, "weir_moderators", "name || hash || salt")
	f.is("same name", errOf(f.AddModerator(ctx, admin, "m1", "")), ErrConflict)
	f.equal("holder", must(other.TokenHolder(ctx, m.Token)), Moderator{Name: "m1", Role: RoleModerator, CreatedAt: m.CreatedAt, Salt: m.Salt})
	f.equal("as a key", f.KeyHolder(m.Token), "")
	for _, guess := range []string{"", "m1", moderatorPrefix, hash(m.Token), moderatorPrefix + hash(m.Token)} {
		f.is("token "+guess, errOf(f.TokenHolder(ctx, guess)), ErrNotFound)
	}

	f.is("revoke", f.RevokeModerator(ctx, admin, "m1"), nil)
	f.is("revoked", errOf(other.Moderator(ctx, "m1")), ErrNotFound)
	f.equal("salt is reused", must(f.AddModerator(ctx, admin, "m1", "")).Salt == m.Salt, false)
	f.is("old token", errOf(other.TokenHolder(ctx, m.Token)), ErrNotFound)
}

func limitsOnSecrets(f fixture) {
	ctx := f.Context()
	f.put(Edit{ID: "a"}, Edit{ID: "b"})
	const allButOne = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < $1) `
	dbtest.Exec(f, f.db, allButOne+`INSERT INTO weir_keys SELECT 'k' || i, 'a', '', '00', 1, 0, 1 FROM n`, maxKeys)
	dbtest.Exec(f, f.db, allButOne+`INSERT INTO weir_moderators (name, hash, salt, created_at) SELECT 'm' || i, 'h' || i, '', 1 FROM n`, maxModerators)

	last := must(f.IssueKey(ctx, admin, "a", ""))
	k, err := f.IssueKey(ctx, admin, "a", "")
	f.is("one key too many", err, ErrConflict)
	f.equal("its key", k, Key{})
	f.is("another application", errOf(f.IssueKey(ctx, admin, "b", "")), nil)
	f.is("revoke", f.RevokeKey(ctx, admin, "a", last.ID), nil)
	f.is("in its place", errOf(f.IssueKey(ctx, admin, "a", "")), nil)

	must(f.AddModerator(ctx, admin, "last", ""))
	f.is("one moderator too many", errOf(f.AddModerator(ctx, admin, "more", "")), ErrConflict)
}
