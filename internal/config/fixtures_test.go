package config_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/lint"
	"github.com/weir/weir/internal/config/yamldoc"
)

var update = flag.Bool("update", false, "rewrite the messages that end each fixture")

// runFixtures compares the messages for each policy in dir with the lines that
// end it, which start with "#> ".
func runFixtures(t *testing.T, dir string, messages func(*testing.T, []byte) []string) {
	paths, _ := filepath.Glob(filepath.Join("testdata", dir, "*.yaml"))
	if len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := readFile(t, path)
			policy, _, _ := strings.Cut(want, "#> ")
			got := policy + "#> " + strings.Join(messages(t, []byte(policy)), "\n#> ") + "\n"
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestErrors(t *testing.T) {
	runFixtures(t, "errors", func(t *testing.T, policy []byte) []string {
		f, err := config.Parse("p.yaml", policy)
		if f != nil || err == nil {
			t.Fatal("the policy loaded")
		}
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error repeats a secret: %v", err)
		}
		return strings.Split(err.Error(), "\n")
	})
}

func TestWarnings(t *testing.T) {
	runFixtures(t, "warnings", func(t *testing.T, policy []byte) (messages []string) {
		for _, w := range lint.Warnings(mustParse(t, string(policy))) {
			messages = append(messages, w.Error())
		}
		if len(messages) == 0 {
			t.Fatal("no warning")
		}
		return messages
	})
}

func FuzzParse(f *testing.F) {
	fixtures, _ := filepath.Glob("testdata/*/*.yaml")
	examples, _ := filepath.Glob("../../examples/*.yaml")
	for _, path := range append(fixtures, examples...) {
		f.Add([]byte(readFile(f, path)))
	}
	f.Add([]byte(everyField))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := config.Parse("p.yaml", data)
		if err != nil {
			if _, ok := errors.AsType[*yamldoc.Error](err); !ok || file != nil {
				t.Fatalf("got %v with the error %#v", file, err)
			}
			return
		}
		if err := file.Policy.Validate(); err != nil {
			t.Fatalf("loaded a policy that the engine refuses: %v", err)
		}
		for _, w := range lint.Warnings(file) {
			if w.Line < 1 {
				t.Errorf("no line in %v", w)
			}
		}
	})
}
