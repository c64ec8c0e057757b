//go:build unix

package registry

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/internal/testenv/pgtest"
)

func TestRegistry(t *testing.T) {
	on := func(test func(fixture)) func(*testing.T, string) {
		return func(t *testing.T, name string) { test(open(t, name)) }
	}
	dbtest.Suite{
		Both: map[string]func(*testing.T, string){
			"put keeps omitted fields":   on(putKeepsOmittedFields),
			"put is all or nothing":      on(putIsAllOrNothing),
			"delete":                     on(deleteTakesKeys),
			"paging":                     on(paging),
			"search":                     on(searching),
			"odd text stays text":        on(oddTextStaysText),
			"bad text is refused":        on(badTextIsRefused),
			"verification timelines":     on(verificationTimelines),
			"only the owner asks":        on(onlyTheOwnerAsks),
			"asking at once":             on(askingAtOnce),
			"a form acts once":           on(aFormActsOnce),
			"only what was seen":         on(onlyWhatWasSeen),
			"keys":                       on(keys),
			"moderators":                 on(moderators),
			"limits on secrets":          on(limitsOnSecrets),
			"the trail":                  on(theTrail),
			"no change without an entry": on(noChangeWithoutAnEntry),
			"a follower sees each kind":  on(followerSeesEachKind),
			"a follower misses nothing":  on(followerMissesNothing),
			"ended overrides":            on(endedOverrides),
			"a restored backup":          on(restoredBackup),
		},
		Postgres: map[string]func(*testing.T, *pgtest.Server){"outage": outage},
	}.Run(t)
}

var (
	admin   = Cause{Actor: "admin", Reason: "because"}
	toOwner = Cause{Actor: "admin", ForOwner: "because"}
)

// A fixture is one node's Registry.
type fixture struct {
	*testing.T
	*Registry
	database string
}

func open(t *testing.T, name string) fixture {
	return fixture{t, New(t.Context(), dbtest.Open(t, name), slog.New(slog.DiscardHandler)), name}
}

// another returns a second node on the same database.
func (f fixture) another() fixture { return open(f.T, f.database) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func (f fixture) equal(what string, got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// is checks err's kind, or with nil that there is none.
func (f fixture) is(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Errorf("%s: got error %v, want %v", what, err, want)
	}
}

func (f fixture) put(edits ...Edit) Tally { return must(f.Put(f.Context(), admin, edits...)) }

func (f fixture) get(id string) Application { return must(f.Application(f.Context(), id)) }

func (f fixture) ask(id, owner, note string) error {
	_, _, err := f.Ask(f.Context(), id, owner, note)
	return err
}

func (f fixture) trail(id string) []Entry {
	return must(f.Audit(f.Context(), id, "", Paging{Limit: 1000})).Items
}

func (f fixture) count(from string, args ...any) int {
	return int(dbtest.Int(f, f.db, `SELECT COUNT(*) FROM `+from, args...))
}

func oddTextStaysText(f fixture) {
	ctx := f.Context()
	for _, s := range []string{
		`'; DROP TABLE weir_applications; --`, `"$1" ?1 :a`, `100%_!\`, `<script>alert(1)</script>`, "007", "1e3", "NULL", "a/b.c", strings.Repeat("𝒳", maxWord),
	} {
		f.put(Edit{s, &s, &s, &s})
		f.is("ask", f.ask(s, s, s+"\r\n\t"), nil)
		a, k := f.get(s), must(f.IssueKey(ctx, Cause{Actor: s, Reason: s}, s, s))
		m := must(f.TokenHolder(ctx, must(f.AddModerator(ctx, admin, s, "")).Token))
		f.equal("fields", []string{a.ID, a.Name, a.Owner, f.Tier(s), f.KeyHolder(k.Key), m.Name, f.trail(s)[0].Reason, a.Verification.Note},
			[]string{s, s, s, s, s, s, s, s + "\r\n\t"})
		f.equal("search", must(f.Applications(ctx, s, Paging{})).Items, []Application{a})
	}
}

// badTextIsRefused wants the caller's fault, where PostgreSQL would give its
// own error and SQLite would store the bytes.
func badTextIsRefused(f fixture) {
	ctx := f.Context()
	f.put(Edit{ID: "a", Owner: new("u1")})
	for _, s := range []string{"a\x00b", "a\xffb", "\x1b[31m", strings.Repeat("x", maxProse+1)} {
		after := Paging{After: s}
		for what, err := range map[string]error{
			"id":               errOf(f.Put(ctx, admin, Edit{ID: s})),
			"name":             errOf(f.Put(ctx, admin, Edit{ID: "a", Name: &s})),
			"owner":            errOf(f.Put(ctx, admin, Edit{ID: "a", Owner: &s})),
			"tier":             errOf(f.Put(ctx, admin, Edit{ID: "a", Tier: &s})),
			"reason":           f.Delete(ctx, Cause{Actor: "admin", Reason: s}, "a"),
			"for the owner":    errOf(f.Approve(ctx, Cause{ForOwner: s}, "a", "verified")),
			"note":             f.ask("a", "u1", s),
			"search":           errOf(f.Applications(ctx, s, Paging{})),
			"key's name":       errOf(f.IssueKey(ctx, admin, "a", s)),
			"key's id":         f.RevokeKey(ctx, admin, "a", s),
			"moderator":        errOf(f.AddModerator(ctx, admin, s, "")),
			"trail":            errOf(f.Audit(ctx, s, "", Paging{})),
			"after, list":      errOf(f.Applications(ctx, "", after)),
			"after, queue":     errOf(f.Queue(ctx, after)),
			"after, keys":      errOf(f.Keys(ctx, "a", after)),
			"after, trail":     errOf(f.Audit(ctx, "", "", after)),
			"after, moderator": errOf(f.Moderators(ctx, after)),
		} {
			f.is(what, err, ErrInvalid)
		}
		for what, err := range map[string]error{
			"get":       errOf(f.Application(ctx, s)),
			"delete":    f.Delete(ctx, admin, s),
			"ask":       f.ask(s, "u1", ""),
			"asker":     f.ask("a", s, ""),
			"approve":   errOf(f.Approve(ctx, admin, s, "verified")),
			"keys":      errOf(f.Keys(ctx, s, Paging{})),
			"issue":     errOf(f.IssueKey(ctx, admin, s, "")),
			"moderator": f.RevokeModerator(ctx, admin, s),
			"token":     errOf(f.TokenHolder(ctx, moderatorPrefix+s)),
		} {
			f.is(what, err, ErrNotFound)
		}
	}
	for _, id := range []string{"", ".", "..", "/", " a", "a\nb", strings.Repeat("x", maxWord+1)} {
		f.is("id "+id, errOf(f.Put(ctx, admin, Edit{ID: id})), ErrInvalid)
	}
	f.equal("entries", len(f.trail("")), 1)

	// A principal can have any name, and its reset is still recorded.
	name := "\x00\xff" + strings.Repeat("x", 100_000)
	f.is("reset", f.Audited(ctx, admin, "budgets.reset", name, name, func(context.Context, *database.Tx) error { return nil }), nil)
	if detail := f.trail("")[0].Detail; !strings.HasPrefix(detail, `"\x00\xffx`) || len(detail) > 2*maxProse {
		f.Errorf("recorded %d bytes: %.20q", len(detail), detail)
	}
}

func endedOverrides(f fixture) {
	add := func(person string, until time.Time) string {
		return must(f.AddOverride(f.Context(), admin, weir.Override{Person: person, Exempt: true, Until: until})).ID
	}
	now := time.Now()
	add("lasting", time.Time{})
	add("ending", now.Add(time.Hour))
	dbtest.Exec(f, f.db, `UPDATE weir_overrides SET ends_at = $1 WHERE id = $2`, now.Add(-time.Hour).UnixMilli(), add("ran out", time.Time{}))
	must(f.RemoveOverride(f.Context(), admin, add("removed", time.Time{})))
	for ago, want := range map[time.Duration][]string{2 * time.Hour: {"removed", "ran out"}, time.Minute: {"removed"}, -time.Hour: nil} {
		var got []string
		for _, o := range must(f.EndedOverrides(f.Context(), now.Add(-ago), 10, func(weir.Override) bool { return true })) {
			got = append(got, o.Person)
		}
		f.equal("since "+ago.String(), got, want)
	}
}
