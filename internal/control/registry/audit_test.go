//go:build unix

package registry

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv/dbtest"
)

func theTrail(f fixture) {
	ctx, start := f.Context(), time.Now().Truncate(time.Millisecond)
	f.put(Edit{ID: "a", Owner: new("u1"), Name: new("Acme")})
	f.is("ask", f.ask("a", "u1", "our domain"), nil)
	must(f.Approve(ctx, Cause{Actor: "moderator m1", Reason: "checked"}, "a", "verified"))
	f.put(Edit{ID: "a", Owner: new("u2"), Name: new("")})
	must(f.AddModerator(ctx, admin, "m2", ""))
	f.is("failed act", f.Audited(ctx, admin, "budgets.reset", "a", "lost", func(context.Context, *database.Tx) error { return io.EOF }), io.EOF)
	f.is("act", f.Audited(ctx, admin, "budgets.reset", "a", "application=a", func(context.Context, *database.Tx) error { return nil }), nil)

	var got []string
	for _, e := range slices.Backward(f.trail("")) {
		got = append(got, fmt.Sprintf("%d|%s|%s|%s|%s|%s", e.ID, e.Actor, e.Action, e.Application, e.Detail, e.Reason))
		f.equal("time is wrong", e.Time.Before(start) || e.Time.After(time.Now()), false)
	}
	f.equal("trail", got, []string{
		`1|admin|application.create|a|name "Acme", owner "u1"|because`,
		`2|owner u1|verification.request|a||our domain`,
		`3|moderator m1|verification.approve|a|tier "verified"|checked`,
		`4|admin|application.update|a|name "Acme" removed, owner "u1" to "u2"|because`,
		`5|admin|moderator.add||"m2"|because`,
		`6|admin|budgets.reset|a|application=a|because`,
	})
}

func noChangeWithoutAnEntry(f fixture) {
	ctx := f.Context()
	f.put(Edit{ID: "pending", Owner: new("u1")}, Edit{ID: "verified", Owner: new("u1"), Tier: new("verified")})
	f.is("ask", f.ask("pending", "u1", ""), nil)
	k := must(f.IssueKey(ctx, admin, "verified", ""))
	must(f.AddModerator(ctx, admin, "m1", ""))
	state := func() []any {
		return []any{must(f.Applications(ctx, "", Paging{})), must(f.Keys(ctx, "verified", Paging{})), must(f.Moderators(ctx, Paging{}))}
	}
	before := state()

	// The next entry's id is taken, so writing it fails.
	dbtest.Exec(f, f.db, `INSERT INTO weir_audit SELECT revision + 1, 1, '', '', '', '', '' FROM weir_state`)
	for what, err := range map[string]error{
		"put":              errOf(f.Put(ctx, admin, Edit{ID: "new"})),
		"delete":           f.Delete(ctx, admin, "verified"),
		"ask":              f.ask("verified", "u1", ""),
		"approve":          errOf(f.Approve(ctx, admin, "pending", "verified")),
		"reject":           errOf(f.Reject(ctx, toOwner, "pending")),
		"revoke":           errOf(f.Revoke(ctx, admin, "verified", "verified")),
		"issue a key":      errOf(f.IssueKey(ctx, admin, "verified", "")),
		"revoke a key":     f.RevokeKey(ctx, admin, "verified", k.ID),
		"add a moderator":  errOf(f.AddModerator(ctx, admin, "m2", "")),
		"revoke moderator": f.RevokeModerator(ctx, admin, "m1"),
		"act":              f.Audited(ctx, admin, "budgets.reset", "", "", func(context.Context, *database.Tx) error { f.Error("it acted"); return nil }),
	} {
		f.equal(what+" failed", err != nil, true)
	}
	f.equal("state", state(), before)
}
