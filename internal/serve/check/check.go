// Package check decides requests that weir does not carry: those that a proxy
// asks about by forward auth, and those that an application describes in JSON.
package check

import (
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/wire"
)

// Each kind of misconfiguration is logged at most once in a quietPeriod.
const quietPeriod = time.Minute

type handler struct {
	node *node.Node
	log  *slog.Logger

	mu     sync.Mutex
	warned map[string]time.Time // by message, of which there are a fixed few
}

// New returns the handler of the check listener, which serves only the
// policy's check_from. log may be nil.
func New(n *node.Node, log *slog.Logger) http.Handler {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &handler{node: n, log: log, warned: map[string]time.Time{}}
}

// A call is one request to the check listener.
type call struct {
	*handler
	snapshot *node.Snapshot
	peer     netip.Addr
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := call{h, h.node.Snapshot(), wire.Peer(r.RemoteAddr)}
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
		serve, stranger = c.decide, http.StatusForbidden
	default:
		fail(w, r, http.StatusNotFound, "This listener serves /check, /check/nginx and POST /v1/decide.")
		return
	}
	if !wire.Contains(c.snapshot.File.CheckFrom, c.peer) {
		c.warn("a caller is not in check_from", "if "+c.peer.String()+" is your proxy or application, add it to check_from")
		fail(w, r, stranger, "The caller of the rate limiter is not in the policy's check_from.")
		return
	}
	serve(w, r)
}

// warn logs a misconfiguration, unless it was logged a moment ago.
func (c call) warn(message, fix string) {
	c.mu.Lock()
	due := time.Since(c.warned[message]) >= quietPeriod
	if due {
		c.warned[message] = time.Now()
	}
	c.mu.Unlock()
	if due {
		c.log.Warn(message, "peer", c.peer.String(), "fix", fix)
	}
}

// fail answers a call that led to no decision. No page may read the answer.
func fail(w http.ResponseWriter, r *http.Request, status int, detail string) {
	wire.Problem(w, r, weir.CORS{Origins: []string{}}, nil, status, detail)
}
