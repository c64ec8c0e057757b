//go:build unix && (release || lint)

package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testenv/redistest"
)

// A leftState is what remained of some callers' budgets at a time, and what Redis then held.
type leftState struct {
	Time    int64               `json:"time"`
	Budgets []json.RawMessage   `json:"budgets"`
	Ticket  string              `json:"ticket,omitempty"`
	Keys    map[string][]string `json:"keys,omitempty"` // the type, and then the values in hex
}

func (r *tour) state() leftState {
	state := leftState{Time: time.Now().UnixMilli()}
	for _, who := range []string{"application=acme&person=u2", "person=vip", "address=2001:db8::7"} {
		state.Budgets = append(state.Budgets, json.RawMessage(r.api("GET", "/v1/budgets?"+who, "").body))
	}
	return state
}

func keysIn(t *testing.T, server *redistest.Server) map[string][]string {
	keys, client := map[string][]string{}, server.Client()
	for _, key := range client.Keys(t.Context(), "*").Val() {
		kind := client.Type(t.Context(), key).Val()
		values := append(client.LRange(t.Context(), key, 0, -1).Val(), client.Get(t.Context(), key).Val())
		if kind != "string" {
			values = values[:len(values)-1]
		}
		for _, place := range client.ZRangeWithScores(t.Context(), key, 0, -1).Val() {
			values = append(values, fmt.Sprintf("%.0f", place.Score), place.Member.(string))
		}
		keys[key] = []string{kind}
		for _, v := range values {
			keys[key] = append(keys[key], hex.EncodeToString([]byte(v)))
		}
	}
	return keys
}

// TestWriteRelease writes the files that later commits are held to.
func TestWriteRelease(t *testing.T) {
	if os.Getenv("WEIR_WRITE_RELEASE") == "" {
		t.Skip("testdata/release/README.md says how to run this")
	}
	save := func(name string, data []byte, err error) {
		if err == nil {
			err = os.WriteFile(lastRelease.path(t, name), data, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	saveJSON := func(name string, v any) {
		data, err := json.MarshalIndent(v, "", " ")
		save(name, data, err)
	}
	for name, server := range map[string]*redistest.Server{"redis.json": redistest.Single(t), "redis-slots.json": redistest.Slotted(t)} {
		r := takeTour(t, lastRelease, lastRelease.build(t), "--redis", server.URL(), "--redis-timeout", "5s")
		state := r.state()
		state.Ticket, state.Keys = r.ticket, keysIn(t, server)
		saveJSON(name, state)
	}

	r := takeTour(t, lastRelease, lastRelease.build(t))
	saveJSON("saved.json", r.state())
	r.stop()
	saveJSON("secrets.json", r.secrets)
	for _, name := range []string{"weir.db", "decisions.jsonl"} {
		data, err := os.ReadFile(filepath.Join(r.dir, name))
		save(name, data, err)
	}
	save("interface.txt", []byte(strings.Join(slices.Sorted(maps.Keys(r.lines)), "\n")+"\n"), nil)
}
