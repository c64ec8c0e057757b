//go:build unix

package access

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/testenv/dbtest"
)

var (
	here  = netip.MustParseAddr("192.0.2.1")
	quiet = slog.New(slog.DiscardHandler)
)

func newGate(t testing.TB, token string, r *registry.Registry, log *slog.Logger) *Gate {
	t.Helper()
	g, err := New(token, r, log)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestThereIsAlwaysAToken(t *testing.T) {
	if _, err := New("", nil, quiet); err == nil {
		t.Error("a gate was made without a token")
	}
}

func TestGuessesAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		g := newGate(t, "right", nil, slog.New(slog.NewTextHandler(&log, nil)))
		try := func(token, from string, want error) {
			t.Helper()
			if _, err := g.Token(t.Context(), token, netip.MustParseAddr(from)); !errors.Is(err, want) {
				t.Fatalf("%s from %s: got %#v, want %#v", token, from, err, want)
			}
		}
		for i := range 20 { // one network is one address, and success earns no more guesses
			try("right", "2001:db8::1", nil)
			try("", "2001:db8::1", ErrNoToken)
			try(fmt.Sprint("guess", i), fmt.Sprint("2001:db8::", i+1), errWrongToken)
		}
		time.Sleep(59 * time.Second)
		try("another", "2001:db8::1", Throttled{time.Second})
		try("right", "2001:db8::1", Throttled{time.Second})
		try("right", "192.0.2.1", nil)
		time.Sleep(time.Second)
		try("right", "2001:db8::1", nil)

		// A script with a stale token is slowed, and locks nobody out.
		for range 30 {
			try("stale", "192.0.2.1", errWrongToken)
		}
		try("stale", "192.0.2.1", Throttled{time.Minute})
		try("right", "192.0.2.1", nil)

		if text := log.String(); strings.Count(text, "failed sign-in") != 21 || strings.Contains(text, "guess") || strings.Contains(text, "stale") {
			t.Errorf("want a line for each wrong token, and no token, in\n%s", text)
		}
	})
}

func TestSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := newGate(t, "right", nil, quiet).Session(User{})
		if _, err := newGate(t, "changed", nil, quiet).Resume(t.Context(), session); !errors.Is(err, errNoSession) {
			t.Errorf("under a new admin token: %v", err)
		}
		anotherNode := newGate(t, "right", nil, quiet)
		time.Sleep(SessionLength - time.Second)
		if u, err := anotherNode.Resume(t.Context(), session); err != nil || !u.Admin() {
			t.Errorf("in its last second: %v, %v", u, err)
		}
		time.Sleep(time.Second)
		if _, err := anotherNode.Resume(t.Context(), session); !errors.Is(err, errNoSession) {
			t.Errorf("at its end: %v", err)
		}
	})
}

func TestAModeratorsSession(t *testing.T) {
	ctx, why := t.Context(), registry.Cause{Actor: "admin"}
	r := registry.New(ctx, dbtest.Open(t, database.Memory), quiet)
	g := newGate(t, "right", r, quiet)
	signIn := func(name string) string {
		m, addErr := r.AddModerator(ctx, why, name, "")
		u, err := g.Token(ctx, m.Token, here)
		if err := errors.Join(addErr, err); err != nil {
			t.Fatal(err)
		}
		return g.Session(u)
	}
	refused := func(g *Gate, what, session string) {
		t.Helper()
		if u, err := g.Resume(ctx, session); !errors.Is(err, errNoSession) {
			t.Errorf("%s: got %v, %v", what, u, err)
		}
	}
	session := signIn("admin")
	if u, err := g.Resume(ctx, session); err != nil || u.Admin() || u.String() != "moderator admin" {
		t.Errorf("got %v, %v", u, err)
	}
	parts, other := strings.Split(session, "."), strings.Split(signIn("m.2"), ".")
	refused(g, "made the admin's", parts[0]+".."+parts[2])
	refused(g, "made another's", parts[0]+"."+other[1]+"."+parts[2])
	refused(g, "made longer", "9"+session)
	refused(newGate(t, "right", nil, quiet), "without a database", session)

	if err := r.RevokeModerator(ctx, why, "admin"); err != nil {
		t.Fatal(err)
	}
	refused(g, "revoked", session)
	signIn("admin")
	refused(g, "after the name was used again", session)
}

func FuzzResume(f *testing.F) {
	for _, seed := range []string{"", "..", "99999999999..", "99999999999999999999.!.x", "99999999999.bTE.x.y"} {
		f.Add(seed)
	}
	g := newGate(f, "right", nil, quiet)
	f.Fuzz(func(t *testing.T, session string) {
		if u, err := g.Resume(t.Context(), session); !errors.Is(err, errNoSession) {
			t.Errorf("%q gave %v, %v", session, u, err)
		}
	})
}
