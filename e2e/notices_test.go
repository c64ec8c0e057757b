package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/weir/weir/internal/testenv"
	"github.com/weir/weir/internal/testenv/pgtest"
	"github.com/weir/weir/internal/testenv/redistest"
)

const hookSecret, hookPath = "whsec_dGhlIHNlY3JldCBvZiB0aGVzZSB0ZXN0cw==", "/a-secret-path"

// A receiver keeps the notices whose signatures are good.
type receiver struct {
	url    string
	status atomic.Int32 // what it answers, if not 200

	mu    sync.Mutex
	taken []receivedNotice
	ids   []string // of every attempt
}

type receivedNotice struct {
	Type, Text string
	Data       map[string]any
}

func newReceiver(t *testing.T) *receiver {
	r := new(receiver)
	verifier, _ := webhooks.NewWebhook(hookSecret)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var n receivedNotice
		body, _ := io.ReadAll(req.Body)
		if err := verifier.Verify(body, req.Header); err != nil || json.Unmarshal(body, &n) != nil || req.URL.Path != hookPath {
			t.Errorf("%s got %s: %v", req.URL, body, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ids = append(r.ids, req.Header.Get("Webhook-Id"))
		if status := r.status.Load(); status != 0 {
			http.Redirect(w, req, "/elsewhere", int(status))
			return
		}
		r.taken = append(r.taken, n)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + hookPath
	return r
}

func (r *receiver) env() []string { return []string{"HOOK_URL=" + r.url, "HOOK_SECRET=" + hookSecret} }

func (r *receiver) notices(kind string) []receivedNotice {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.taken), func(n receivedNotice) bool { return kind != "" && n.Type != kind })
}

func (r *receiver) await(t *testing.T, kind string) receivedNotice {
	t.Helper()
	testenv.Eventually(t, kind, func() bool { return len(r.notices(kind)) > 0 })
	return r.notices(kind)[0]
}

const notifying = `version: 1
identity: [{header: {application: X-App, person: X-User, tier: X-Tier, from: [127.0.0.1]}}]
categories: {default: {limit: 10/month, tiers: {verified: 10/month}}, flaky: {limit: unlimited}}
routes: [{match: /500, category: flaky, resource: flaky}]
resources: {flaky: {breaker: {failures: 1, min_principals: 1, cooldown: 8760h}}}
verification: {tier: verified}
notify: [{url_env: HOOK_URL, secret_env: HOOK_SECRET, tiers: verified}]
`

func TestAFleetSendsEachNoticeOnce(t *testing.T) {
	t.Parallel()
	awaitWholeDay()
	hook, args := newReceiver(t), []string{"--database", pgtest.Start(t).Database(), "--redis", redistest.Single(t).URL(), "--redis-timeout", testenv.Patience.String()}
	var fleet []*gateway
	for range 3 {
		fleet = append(fleet, start(t, setup{policy: notifying, args: args, env: hook.env(), upstream: http.HandlerFunc(answerWithPath)}))
	}
	const name = "<!channel> & co"
	send := func(requests int) {
		for i := range requests {
			fleet[i%3].get("/200", "X-App", name, "X-Tier", "verified")
		}
	}
	hour := time.Now().Hour()
	send(8)
	warning := hook.await(t, "quota.warning")
	if got := fmt.Sprint(warning.Data["budget"], warning.Data["parts"], warning.Data["used"]); got != "defaultmap[application:"+name+"] 8" || !strings.Contains(warning.Text, "&lt;!channel&gt; &amp; co") {
		t.Errorf("got %+v", warning)
	}
	send(8)
	for _, g := range fleet {
		g.get("/500")
	}
	fleet[0].register("maps", `{"owner":"u1"}`)
	wantStatus(t, fleet[1].send(http.MethodPost, fleet[1].url+ownersPath("maps"), "{}", "X-User", "u1"), http.StatusAccepted)
	wantStatus(t, fleet[2].api(http.MethodPost, "/v1/applications/maps/verification/approve", "{}"), http.StatusOK)

	kinds := []string{"quota.warning", "quota.spent", "caller.refused", "breaker.open", "verification.asked", "verification.decided"}
	for _, kind := range kinds {
		hook.await(t, kind)
	}
	// By the time that this has gone round, any twin of those would have too.
	for i := range 11 {
		fleet[i%3].get("/200", "X-App", "of-no-tier")
	}
	testenv.Eventually(t, "the second warning", func() bool { return len(hook.notices("quota.warning"))+len(hook.notices("quota.spent")) >= 4 })
	for _, g := range fleet {
		g.stop()
	}
	if got := hook.notices(""); len(got) != len(kinds)+2 && time.Now().Hour() == hour {
		t.Errorf("got %+v", got)
	}
}

func TestANoticeOutlastsItsReceiverAndItsNode(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t)
	hook.status.Store(http.StatusTemporaryRedirect)
	s := setup{policy: notifying, env: hook.env(), args: []string{"--database", t.TempDir() + "/weir.db"}, upstream: http.HandlerFunc(answerWithPath)}
	g := start(t, s)
	g.get("/500")
	var page string
	testenv.Eventually(t, "the dashboard to say so", func() bool {
		page = g.api(http.MethodGet, "/status", "").body
		return strings.Contains(page, "HOOK_URL is not taking its notices:</b> it answered 307")
	})
	g.stop()
	if shown := page + g.Output(); strings.Contains(shown, hookPath) || strings.Contains(shown, hookSecret[6:]) {
		t.Errorf("a secret is in %s", shown)
	}
	hook.status.Store(0)
	start(t, s)
	hook.await(t, "breaker.open")
	hook.mu.Lock()
	defer hook.mu.Unlock()
	if len(hook.ids) < 2 || len(slices.Compact(slices.Clone(hook.ids))) != 1 {
		t.Errorf("the attempts had the ids %v", hook.ids)
	}
}
