// Package check decides requests that weir does not carry: those that a proxy
// asks about by forward auth, and those that an application describes in JSON.
package check

import (
	"io"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/respond"
)

type handler struct {
	node     *node.Node
	envoy    http.Handler
	draining *atomic.Bool
}

// New returns the handler of the check listener, which serves only the
// policy's check_from. envoy serves /json.
func New(n *node.Node, envoy http.Handler, draining *atomic.Bool) http.Handler {
	return handler{n, envoy, draining}
}

// A call is one request to the check listener.
type call struct {
	node     *node.Node
	snapshot *node.Snapshot
	peer     netip.Addr
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := call{h.node, h.node.Snapshot(), clientaddr.Peer(r.RemoteAddr)}
	// A proxy shows its client what it gets, and nginx takes a 403 for a
	// refusal. To that client, a proxy that is not believed is a server error.
	stranger := http.StatusInternalServerError
	var serve http.HandlerFunc
	switch r.URL.Path {
	case "/check":
		serve = c.check
	case "/check/nginx":
		serve = c.checkNginx
	case "/check/nginx/refusal":
		serve = c.nginxRefusal
	case "/v1/decide":
		serve, stranger = onlyPost(c.decide), http.StatusForbidden
	case "/v1/finish":
		serve, stranger = onlyPost(c.finish), http.StatusForbidden
	case "/json":
		serve, stranger = onlyPost(h.envoy.ServeHTTP), http.StatusForbidden
	case "/healthcheck": // for anyone, such as a kubelet
		if h.draining.Load() {
			http.Error(w, "draining", http.StatusInternalServerError) // as envoyproxy/ratelimit does
			return
		}
		_, _ = io.WriteString(w, "OK")
		return
	default:
		fail(w, r, http.StatusNotFound, "This listener serves /check, /check/nginx, /healthcheck, and POST to /v1/decide, /v1/finish and /json.")
		return
	}
	if !c.node.Believes(c.snapshot, c.peer) {
		fail(w, r, stranger, "The caller of the rate limiter is not in the policy's check_from.")
		return
	}
	serve(w, r)
}

func onlyPost(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			fail(w, r, http.StatusMethodNotAllowed, "Send a POST with a JSON object.")
			return
		}
		serve(w, r)
	}
}

func (c call) warn(message, fix string) { c.node.Misconfigured(c.peer, message, fix) }

// fail answers a call that led to no decision. No page may read the answer.
func fail(w http.ResponseWriter, r *http.Request, status int, detail string) {
	respond.Problem(w, r, weir.CORS{Origins: []string{}}, nil, status, detail)
}
