package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/lint"
	"github.com/weir/weir/internal/traffic/logs"
)

// snippets calls check with each of the manual's fenced blocks in a language.
func snippets(t *testing.T, language string, check func(page, snippet string)) {
	pages, _ := filepath.Glob("../../docs/*/*.md")
	found := false
	for _, page := range append(pages, "../../README.md", "../../docs/architecture.md", "../../docs/performance.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			found = true
			check(strings.TrimPrefix(filepath.ToSlash(page), "../../"), m[1])
		}
	}
	if !found {
		t.Fatal("no snippets")
	}
}

func TestManualsCommandsParse(t *testing.T) {
	command := regexp.MustCompile(`(?m)(?:^|\| |=\S+ |run \./cmd/)weir ((?:'[^']*'|"[^"]*"|[^#|<>\n])+)`)
	word := regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	snippets(t, "sh", func(page, snippet string) {
		if strings.HasPrefix(page, "docs/recipes/") {
			return // e2e runs them
		}
		for _, m := range command.FindAllStringSubmatch(strings.ReplaceAll(snippet, "\\\n", ""), -1) {
			args := word.FindAllString(m[1], -1)
			for i := range args {
				args[i] = strings.Trim(args[i], `'"`)
			}
			if _, err := newParser().Parse(args); err != nil {
				t.Errorf("%s: weir %s: %v", page, m[1], err)
			}
		}
	})
}

func TestManualsPoliciesLoad(t *testing.T) {
	snippets(t, "yaml", func(page, snippet string) {
		if strings.HasPrefix(snippet, "domain:") {
			return // a file of envoyproxy/ratelimit's, which its recipe loads
		}
		if strings.HasPrefix(snippet, "policy:") {
			checkManualsTests(t, snippet)
			return
		}
		whole := strings.HasPrefix(snippet, "version:")
		if !whole {
			snippet = "version: 1\n" + snippet
		}
		if file, err := config.Parse(page, []byte(snippet)); err != nil {
			t.Error(err)
		} else if warnings := lint.Warnings(file); whole && len(warnings) > 0 {
			t.Errorf("%s: %v", page, warnings)
		}
	})
}

// checkManualsTests runs a test file on the policy of the README's first command.
func checkManualsTests(t *testing.T, tests string) {
	dir := t.TempDir()
	for name, text := range map[string]string{"policy.yaml": "version: 1\ncategories: {default: {limit: 60/minute}}", "policy.test.yml": tests} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := runTests(t.Context(), &Env{Stdout: t.Output()}, filepath.Join(dir, "policy.test.yml")); err != nil {
		t.Error(err)
	}
}

func TestManualListsEveryLogFormat(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/logs.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range logs.Formats() {
		if !regexp.MustCompile(`(?m)^\| [^|]*` + "`" + name + "`").Match(page) {
			t.Errorf("docs/reference/logs.md has no row for the format %s", name)
		}
	}
}
