//go:build unix

package database_test

import (
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/history"
	"github.com/weir/weir/internal/control/registry"
	"github.com/weir/weir/internal/testenv/dbtest"
)

// version1 guards the stored format: the tables, the hashes of secrets, the
// names of watches and the spelling of principals.
func version1(t *testing.T, name string) {
	dump, err := os.ReadFile("testdata/version1.sql")
	check(t, err)
	check(t, raw(t, name, string(dump)).Close())
	ctx, db, log, all := t.Context(), dbtest.Open(t, name), slog.New(slog.DiscardHandler), registry.Paging{}
	r, h := registry.New(ctx, db, log), history.New(db, time.Hour, log)

	// shows returns a check that a result's JSON has each of the parts.
	shows := func(result any, err error) func(parts ...string) {
		return func(parts ...string) {
			t.Helper()
			check(t, err)
			text, _ := json.Marshal(result)
			for _, part := range parts {
				if !strings.Contains(string(text), part) {
					t.Errorf("want %s in %s", part, text)
				}
			}
		}
	}
	shows([]string{r.Tier("acme"), r.Tier("bolt"), r.KeyHolder("weir_key_live_synthetic"), r.KeyHolder("weir_key_old_synthetic")}, nil)(
		`["verified","","acme",""]`)
	shows(r.Applications(ctx, "CAFÉ", all))(
		`"id":"acme","name":"Café d'Acme","owner":"u1","tier":"verified","created_at":"2026-03-02T08:00:00.415Z"`,
		`"state":"approved","note":"our domain","reason":"checked","asked_at":"2026-03-02T08:00:00.417Z","decided_at":"2026-03-02T08:00:00.418Z"`)
	shows(r.Queue(ctx, all))(`[{"id":"bolt"`, `"state":"pending","note":"please"`)
	shows(r.Keys(ctx, "acme", all))(`"id":"live","name":"live"`, `"revoked_at":"2026-03-02T08:00:00.421Z"`)
	m, err := r.TokenHolder(ctx, "weir_mod_synthetic")
	shows([]string{m.Name, m.Salt, string(m.Role)}, err)(`["m1","synthetic","moderator"]`)

	shows(r.Revoke(ctx, registry.Cause{Actor: "admin"}, "acme", "verified"))(`"tier":"partner"`)
	shows(r.Audit(ctx, "", "", all))(`[{"id":10,`, `{"id":1,`,
		`"actor":"moderator m1","action":"verification.approve","application":"acme","detail":"tier \"partner\" to \"verified\"","reason":"checked"`)

	l, err := weir.New(weir.Options{Policy: weir.Policy{Mode: weir.Shadow, Algorithm: weir.SlidingWindowCounter, Categories: map[string]weir.Category{
		"default": {Limit: "1/minute", Tiers: map[string]string{"verified": "600/minute"}},
	}}})
	check(t, err)
	shows(h.Earlier(ctx, history.Watches(&config.File{Policy: l.Policy(), Budgets: l.Budgets()})[0]))( // its conditions were not noted
		`"first":"2026-03-02T08:01:00Z"`, `"hours":1,"requests":5,"would_refuse":3,"principals":2`, `{"address":"203.0.113.7"}`,
		`{"application":"bolt","person":"u 2"},"category":"default","requests":2,"last":"2026-03-02T08:01:30Z"`)
	shows(h.Traffic(ctx, history.Last(time.Since(time.Unix(1.7e9, 0)))))(`"total":{"allowed":2,"refused":0,"would_refuse":3}`)
}
