//go:build unix

package redisstore_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv/redistest"
	"github.com/weir/weir/policyfile"
	"github.com/weir/weir/redisstore"
)

func TestStateOfTheReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"f0a0e23/redis.json", "285e51a/redis.json", "285e51a/redis-slots.json"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stateOpensWhole(t, "../testdata/release/"+name)
		})
	}
}

func stateOpensWhole(t *testing.T, file string) {
	var saved struct {
		Time    int64
		Ticket  string
		Keys    map[string][]string // the type, and then the values in hex
		Budgets []struct {
			Principal weir.Principal
			Tier      string
			Budgets   []struct{ Remaining int }
		}
	}
	if data, err := os.ReadFile(file); err != nil || json.Unmarshal(data, &saved) != nil || len(saved.Budgets) == 0 {
		t.Fatal("cannot read the release's state", err)
	}
	server := redistest.Single(t)
	if strings.Contains(file, "slots") {
		server = redistest.Slotted(t)
	}
	for key, values := range saved.Keys {
		command := []any{map[string]string{"string": "set", "list": "rpush", "zset": "zadd"}[values[0]], key}
		for _, text := range values[1:] {
			value, _ := hex.DecodeString(text)
			command = append(command, value)
		}
		do(t, server, command...)
	}
	s := open(t, server.URL(), redisstore.Options{})
	newClock(s).Store(saved.Time)
	policy, err := policyfile.Load(path.Dir(file) + "/policy.yaml")
	if !errors.Is(err, policyfile.ErrGatewaySections) {
		t.Fatal(err)
	}
	var records []string
	l, err := weir.New(weir.Options{Policy: policy, Store: s, OnFinish: func(r *weir.Record) {
		line := r.LogLine()
		records = append(records, fmt.Sprint(line.Person, " ", line.Node, " ", line.Settled, " ", r.Budgets[0].Cost))
	}})
	if err != nil {
		t.Fatal(err)
	}
	awaitShared(t, l)
	for _, want := range saved.Budgets {
		got, err := l.Usage(t.Context(), want.Principal, want.Tier)
		if err != nil || len(got) != len(want.Budgets) {
			t.Fatalf("%v: got %+v, %v; want %+v", want.Principal, got, err, want.Budgets)
		}
		for i, u := range got {
			if u.Remaining != want.Budgets[i].Remaining {
				t.Errorf("%v has %+v, and the release left %d", want.Principal, u, want.Budgets[i].Remaining)
			}
		}
	}
	if saved.Ticket == "" {
		return
	}

	vip := func() (reserved, places int) {
		all, _ := l.Usage(t.Context(), weir.Principal{Person: "vip"}, "")
		return all[len(all)-2].Remaining, all[len(all)-1].Remaining
	}
	tokens, _ := vip()
	for range 2 {
		pending, err := l.Resume(saved.Ticket)
		if err = errors.Join(err, finish(t, pending, 30)); err != nil {
			t.Fatal(err)
		}
	}
	// The release has put the reserve of 100 in the totals, so the record has the difference.
	if after, places := vip(); after != tokens+70 || places != 5 || fmt.Sprint(records) != "[vip n1 map[tokens:30] -70]" {
		t.Errorf("its ticket gave back %d, left %d places, and made the records %q", after-tokens, places, records)
	}
}
