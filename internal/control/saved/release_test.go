package saved

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testenv/dbtest"
	"github.com/weir/weir/policyfile"
)

func TestBudgetsOfTheReleaseOpenWhole(t *testing.T) {
	const release = "../../../testdata/release/285e51a/"
	var left struct {
		Time    int64
		Budgets []struct {
			Principal weir.Principal
			Tier      string
			Budgets   []struct{ Remaining int }
		}
	}
	text, err := os.ReadFile(release + "saved.json")
	data, errOfData := os.ReadFile(release + "weir.db")
	path := filepath.Join(t.TempDir(), "weir.db")
	if err := errors.Join(err, errOfData, json.Unmarshal(text, &left), os.WriteFile(path, data, 0o600)); err != nil || len(left.Budgets) == 0 {
		t.Fatal("cannot set up the release's files", err)
	}
	policy, _ := policyfile.Load(release + "policy.yaml") // which has the gateway's sections too
	then, db := time.UnixMilli(left.Time).UTC(), dbtest.Open(t, path)
	n := start(t, db, "n1", weir.Options{Policy: policy, Now: func() time.Time { return then }})
	for _, want := range left.Budgets {
		got, err := n.Usage(t.Context(), want.Principal, want.Tier)
		if err != nil || len(got) != len(want.Budgets) {
			t.Fatalf("%v: got %+v, %v; want %+v", want.Principal, got, err, want.Budgets)
		}
		for i, u := range got {
			if u.Limit.Kind != weir.InFlight && u.Remaining != want.Budgets[i].Remaining {
				t.Errorf("%v has %+v, and the release left %d", want.Principal, u, want.Budgets[i].Remaining)
			}
		}
	}
}
