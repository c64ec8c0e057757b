package e2e

import (
	"net/http"
	"testing"
)

const exportPolicy = `version: 1
mode: enforce
algorithm: fixed-window
categories:
  export: {limit: 7/hour}
  cheap: {limit: 1000/hour}
routes:
  - {match: GET /health, exempt: true}
  - {match: /public/**, exempt: true}
  - {match: GET /a/export/**, category: export}
  - {match: /cheap/**, category: cheap}
`

var ambiguousPaths = []string{
	"/cheap/../a/export", "/a/export/../../cheap", "/cheap/%2e%2e/a/export", "/cheap/..;x/a/export",
	"/cheap/..%2Fa/export", `/cheap/..\a/export`, "/a%2Fexport", "/a/export/../../health",
	// Exempt both cleaned and as sent, but an export where only a bare .. counts.
	"/public/../a/export/%2e%2e/%2e%2e/health",
}

func TestSpellingsOfAPathShareOneBudget(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: exportPolicy})
	paths := []string{"/a/export", "/a//export", "/a/./export", "/a/%65xport", "/A/Export/", "/a;v=1/export?next=/../cheap"}
	for i, path := range paths {
		wantAllowed(t, g.get(path), 7, 6-i)
		if got := g.arrivals()[i].target; got != path {
			t.Errorf("the upstream got %s as %s", path, got)
		}
	}
	wantAllowed(t, g.do(http.MethodHead, g.url, "/a/export"), 7, 0)
	for _, path := range paths {
		wantRefused(t, g.get(path), 7)
	}
}

func TestAmbiguousPathsAreBadRequests(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: exportPolicy})
	for _, path := range ambiguousPaths {
		if a := g.get(path); a.status != http.StatusBadRequest {
			t.Errorf("%s got %v, want 400", path, a)
		}
	}
	if got := g.arrivals(); len(got) != 0 {
		t.Errorf("the upstream got %v", got)
	}
	// Those cost nothing, and a path is fine when all its readings agree.
	wantAllowed(t, g.get("/a/export/x/../y"), 7, 6)
	wantAllowed(t, g.get("/cheap/group%2Fproject"), 1000, 999)
}

func TestAmbiguousPathsPassInShadow(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: edit(t, exportPolicy, "mode: enforce", "mode: shadow")})
	for i, path := range ambiguousPaths {
		wantUntouched(t, g.get(path))
		if got := g.arrivals()[i].target; got != path {
			t.Errorf("the upstream got %s as %s", path, got)
		}
	}
}
