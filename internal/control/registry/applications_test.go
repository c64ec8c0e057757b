//go:build unix

package registry

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv/dbtest"
)

func putKeepsOmittedFields(f fixture) {
	f.equal("create", f.put(Edit{"a", new("Acme"), new("u1"), new("partner")}), Tally{Created: 1})
	want := f.get("a")
	f.equal("stored", []any{want.Name, want.Owner, want.Tier, want.CreatedAt.IsZero()}, []any{"Acme", "u1", "partner", false})

	f.equal("rename", f.put(Edit{ID: "a", Name: new("Acme Maps")}), Tally{Updated: 1})
	want.Name, want.Version = "Acme Maps", want.Version+1
	f.equal("renamed", f.get("a"), want)

	f.equal("repeat", f.put(Edit{ID: "a"}, Edit{ID: "a", Tier: new("partner")}, Edit{ID: "A"}), Tally{Created: 1, Unchanged: 2})
	f.equal("entries", len(f.trail("a")), 2)

	f.put(Edit{ID: "a", Tier: new("")})
	f.equal("cleared", []string{f.get("a").Tier, f.Tier("a"), f.get("a").Owner}, []string{"", "", "u1"})
}

func putIsAllOrNothing(f fixture) {
	f.is("bad edit", errOf(f.Put(f.Context(), admin, Edit{ID: "a"}, Edit{})), ErrInvalid)
	f.is("too many", errOf(f.Put(f.Context(), admin, slices.Repeat([]Edit{{ID: "a"}}, MaxEdits+1)...)), ErrInvalid)

	dbtest.Exec(f, f.db, `CREATE UNIQUE INDEX fails_the_second ON weir_applications (name)`)
	tally, err := f.Put(f.Context(), admin, Edit{ID: "a"}, Edit{ID: "b"})
	f.equal("failed", []any{err != nil, tally}, []any{true, Tally{}})
	f.equal("rows", f.count("weir_applications")+f.count("weir_audit"), 0)
}

func deleteTakesKeys(f fixture) {
	ctx := f.Context()
	f.put(Edit{ID: "a", Tier: new("partner")}, Edit{ID: "b", Tier: new("partner")})
	gone, kept := must(f.IssueKey(ctx, admin, "a", "")), must(f.IssueKey(ctx, admin, "b", ""))
	f.is("delete", f.Delete(ctx, admin, "a"), nil)
	f.is("again", f.Delete(ctx, admin, "a"), ErrNotFound)
	f.put(Edit{ID: "a"})
	f.equal("snapshot", []string{f.Tier("a"), f.KeyHolder(gone.Key), f.Tier("b"), f.KeyHolder(kept.Key)}, []string{"", "", "partner", "b"})
	f.equal("keys and entries", []int{len(must(f.Keys(ctx, "a", Paging{})).Items), len(f.trail("a"))}, []int{0, 4})
}

// walk checks that pages of every size join up to want.
func walk[T any](f fixture, want []string, name func(T) string, list func(Paging) (database.Page[T], error)) {
	f.Helper()
	for _, limit := range []int{1, 2, len(want), 1000} {
		var got []string
		for p := (Paging{Limit: limit}); len(got) <= len(want); {
			page := must(list(p))
			f.equal("page's length", len(page.Items), min(limit, len(want)-len(got)))
			for _, item := range page.Items {
				got = append(got, name(item))
			}
			if p.After = page.Next; p.After == "" {
				break
			}
		}
		f.equal(fmt.Sprint("pages of ", limit), got, want)
	}
	f.is("limit", errOf(list(Paging{Limit: -1})), ErrInvalid)
	f.is("limit", errOf(list(Paging{Limit: 1001})), ErrInvalid)
}

func idOf(a Application) string { return a.ID }

func paging(f fixture) {
	ctx, ids := f.Context(), []string{"a", "a.1", "b", "c", "d"}
	var keys, entries []string
	for _, id := range ids {
		f.put(Edit{ID: id, Owner: new("u1")})
		f.is("ask", f.ask(id, "u1", ""), nil)
		keys = append(keys, must(f.IssueKey(ctx, admin, "a", "")).ID)
		must(f.AddModerator(ctx, admin, id, ""))
	}
	slices.Sort(keys)
	for id := 4 * len(ids); id > 0; id-- {
		entries = append(entries, strconv.Itoa(id))
	}
	dbtest.Exec(f, f.db, `UPDATE weir_applications SET asked_at = CASE id WHEN 'c' THEN 9 ELSE 10 END`)

	walk(f, ids, idOf, func(p Paging) (database.Page[Application], error) { return f.Applications(ctx, "", p) })
	walk(f, []string{"c", "a", "a.1", "b", "d"}, idOf, func(p Paging) (database.Page[Application], error) { return f.Queue(ctx, p) })
	walk(f, keys, func(k Key) string { return k.ID }, func(p Paging) (database.Page[Key], error) { return f.Keys(ctx, "a", p) })
	walk(f, ids, func(m Moderator) string { return m.Name }, func(p Paging) (database.Page[Moderator], error) { return f.Moderators(ctx, p) })
	walk(f, entries, func(e Entry) string { return fmt.Sprint(e.ID) }, func(p Paging) (database.Page[Entry], error) { return f.Audit(ctx, "", "", p) })
	f.is("after", errOf(f.Queue(ctx, Paging{After: "x"})), ErrInvalid)
	f.is("after", errOf(f.Audit(ctx, "", "", Paging{After: "x"})), ErrInvalid)
}

func searching(f fixture) {
	f.put(Edit{ID: "a", Name: new("Old")}, Edit{ID: "b_1", Name: new("100% Maps!")}, Edit{ID: "bx1", Owner: new(`Corp\U1`)})
	f.put(Edit{ID: "a", Name: new("École Maps")})
	for text, want := range map[string]string{
		"": "a b_1 bx1", "MAPS": "a b_1", "éCOLE": "a", `p\u1`: "bx1", "%": "b_1", "b_": "b_1", "!": "b_1", "old": "", "aé": "", "'": "",
		"ecole": "a", "máps": "a b_1",
	} {
		var got []string
		for _, a := range must(f.Applications(f.Context(), text, Paging{})).Items {
			got = append(got, a.ID)
		}
		f.equal("search for "+text, strings.Join(got, " "), want)
	}
}
