//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/testenv"
)

func TestKillLosesNoAcknowledgedApproval(t *testing.T) {
	t.Parallel()
	const applications, killAfter = 48, 16
	s := setup{policy: verifying, args: []string{"--database", filepath.Join(t.TempDir(), "weir.db")}}
	g := start(t, s)
	ids, list := make(chan string, applications), "id,owner\n"
	for i := range applications {
		list += fmt.Sprintf("app%d,u%d\n", i, i)
	}
	wantText(t, g.appAs(adminToken, list, "import", "-").stdout, fmt.Sprint(applications, " 0 0"))
	for i := range applications {
		id := fmt.Sprint("app", i)
		wantStatus(t, g.do(http.MethodPost, g.url, ownersPath(id), "X-User", fmt.Sprint("u", i)), http.StatusAccepted)
		ids <- id
	}
	close(ids)

	// The kill comes straight after an answer, with other approvals under way.
	var (
		moderators   sync.WaitGroup
		mu           sync.Mutex
		acknowledged []string
	)
	for range 4 {
		moderators.Go(func() {
			for id := range ids {
				r, _ := http.NewRequest(http.MethodPost, g.admin+"/v1/applications/"+id+"/verification/approve", nil)
				r.Header.Set("Authorization", "Bearer "+adminToken)
				res, err := g.client.Do(r)
				if err != nil {
					return
				}
				res.Body.Close()
				if res.StatusCode != http.StatusOK {
					t.Errorf("approving %s: %s", id, res.Status)
					return
				}
				mu.Lock()
				if acknowledged = append(acknowledged, id); len(acknowledged) == killAfter {
					g.Signal(syscall.SIGKILL)
				}
				mu.Unlock()
			}
		})
	}
	moderators.Wait()
	if n := len(acknowledged); n < killAfter || n == applications || g.Wait() == nil {
		t.Fatalf("%d of %d were acknowledged: the kill missed the stream", n, applications)
	}

	g = start(t, s)
	for i := range applications {
		id := fmt.Sprint("app", i)
		lifted := g.get("/", "X-App", id).number("X-RateLimit-Limit") == 600
		audited := slices.Contains(g.trail(id), "admin: verification.approve")
		if lifted != audited || !lifted && slices.Contains(acknowledged, id) {
			t.Errorf("%s: lifted %t, audited %t, acknowledged %t", id, lifted, audited, slices.Contains(acknowledged, id))
		}
	}
}

func TestRestartKeepsShadowHistory(t *testing.T) {
	t.Parallel()
	s := setup{policy: limited("3/hour", "mode: shadow", byPerson), args: []string{"--database", filepath.Join(t.TempDir(), "weir.db")}}
	spend := func(g *gateway, person string) {
		for range 5 {
			wantUntouched(t, g.get("/", "X-User", person))
		}
	}
	// The review adds up every minute, so it does not matter when one turns.
	review := func(g *gateway) string { return g.api(http.MethodGet, "/v1/shadow", "").body }

	g := start(t, s)
	spend(g, "before-stop")
	g.stop() // sooner than the next write is due

	g = start(t, s)
	wantText(t, review(g), `"requests":5,`, `"would_refuse":2,`, "before-stop")
	spend(g, "before-kill")
	testenv.Eventually(t, "a write in the background", func() bool {
		text := review(g)
		return strings.Contains(text, `"requests":10,`) && strings.Contains(text, "before-kill")
	})
	g.Signal(syscall.SIGKILL)
	_ = g.Wait()

	wantText(t, review(start(t, s)), `"requests":10,`, `"would_refuse":4,`, "before-stop", "before-kill")
}
