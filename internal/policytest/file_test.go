package policytest

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir/internal/serve/check"
)

func TestARequestHasEveryFieldOfDecide(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.test.yml")
	if err := os.WriteFile(path, []byte("tests: [{request: {zzzzzzzz: 1}}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Load(path)
	_, listed, _ := strings.Cut(err.Error(), "the fields here are")
	listed, _, _ = strings.Cut(listed, "\n")
	for field := range reflect.TypeFor[check.Question]().Fields() {
		name := field.Tag.Get("json")
		if name == "identify" || name == "heartbeat" {
			continue // a test has no identity sources, and no connection
		}
		if !strings.Contains(listed+",", " "+name+",") {
			t.Errorf("%s is not among%s", name, listed)
		}
	}
}

func TestEveryExampleHasTestsThatPass(t *testing.T) {
	policies, _ := filepath.Glob("../../examples/*.yaml")
	if len(policies) == 0 {
		t.Fatal("no examples")
	}
	for _, policy := range policies {
		f, err := Load(strings.TrimSuffix(policy, ".yaml") + ".test.yml")
		if err != nil {
			t.Fatal(err)
		}
		if f.Policy.Path != policy {
			t.Errorf("the tests of %s are of %s", policy, f.Policy.Path)
		}
		for _, test := range f.Tests {
			if failure, err := test.Run(t.Context(), f.Policy.Policy); failure != nil || err != nil {
				t.Errorf("%s: %s: %+v, %v", policy, test.Name, failure, err)
			}
		}
	}
}
