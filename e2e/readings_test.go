package e2e

import (
	"net/http"
	"testing"
)

// Each path is exempt when cleaned, and unlimited in a second reading. Only a
// third reaches the enforced route.
func TestEveryReadingOfAPathCounts(t *testing.T) {
	t.Parallel()
	g := start(t, setup{policy: exportPolicy})
	for _, path := range []string{
		"/a/export/../../public/%2e%2e/health",
		"/public/%2e%2e/a/export/..;/..;/health",
	} {
		if a := g.get(path); a.status != http.StatusBadRequest {
			t.Errorf("%s got %v, want 400", path, a)
		}
	}
}
