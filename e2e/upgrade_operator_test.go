//go:build unix && (release || lint)

package e2e

import (
	"net/http"
	"path/filepath"
	"testing"
)

func TestReleasedNodeTakesAnOperatorForAModerator(t *testing.T) {
	t.Parallel()
	s := setup{policy: limited("1/hour"), args: []string{"--database", filepath.Join(t.TempDir(), "weir.db"), "--node", "new"}}
	current := start(t, s)
	operator := bearer(current.app("moderator", "add", "o1", "--role", "operator"))
	s.binary, s.args[3] = lastRelease.build(t), "old"
	old := start(t, s)
	const block = `{"person":"u1","block":true}`
	wantStatus(t, current.send(http.MethodPost, current.admin+"/v1/overrides", block, operator...), http.StatusCreated)
	wantStatus(t, old.send(http.MethodGet, old.admin+"/v1/overrides", "", operator...), http.StatusOK, "operator o1")
	wantStatus(t, old.send(http.MethodPost, old.admin+"/v1/overrides", block, operator...), http.StatusForbidden)

	// A name that the release gives to another is a moderator's.
	wantStatus(t, old.api(http.MethodDelete, "/v1/moderators/o1", ""), http.StatusNoContent)
	wantStatus(t, old.api(http.MethodPost, "/v1/moderators", `{"name":"o1"}`), http.StatusCreated)
	wantStatus(t, current.api(http.MethodGet, "/v1/moderators", ""), http.StatusOK, `"role":"moderator"`)
}
