package check

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/answer"
	"github.com/weir/weir/internal/wire/clientaddr"
	"github.com/weir/weir/internal/wire/inbound"
	"github.com/weir/weir/internal/wire/respond"
)

// HeaderLines is a header in a question: a string, or a list with one for each line.
type HeaderLines []string

// UnmarshalJSON reads either form.
func (l *HeaderLines) UnmarshalJSON(text []byte) error {
	var err error
	if text[0] == '[' {
		err = json.Unmarshal(text, (*[]string)(l))
	} else {
		*l = HeaderLines{""}
		err = json.Unmarshal(text, &(*l)[0])
	}
	if err != nil {
		return errors.New("each of headers must be a string or a list of strings")
	}
	return nil
}

// identify completes req as the gateway would, from the request's own headers and the
// address of whoever sent it to the application. It returns that peer.
func (c call) identify(req *weir.Request, address string) netip.Addr {
	// Some servers put whatever a forwarding header says here, so this is no fault of the question's.
	peer, ok := clientaddr.Parse(address)
	if !ok {
		c.warn("an application gives no IP address for a request, so such requests share one count", "have it send its peer's as address")
	}
	h := req.Header
	bodiless := cmp.Or(h.Get("Content-Length"), "0") == "0" && h["Transfer-Encoding"] == nil
	req.Address = c.node.ClientAddress(c.snapshot, peer, h)
	req.Host = cmp.Or(req.Host, h.Get("Host"))
	req.Preflight = req.Preflight || bodiless && inbound.Preflight(req.Method, h)
	return peer
}

// routable reports whether servers agree on the route of a path. They differ on where one with a # ends.
func routable(path string) bool {
	return path == "*" || strings.HasPrefix(path, "/") && !strings.Contains(path, "#")
}

// unroutableReply refuses a request whose path is not routable.
func unroutableReply(cors weir.CORS, origin string) reply {
	headers := maps.Collect(respond.Relayed(new(weir.Decision), cors, origin, nil)) // those of any error of weir's own
	return reply{
		Outcome: weir.Refused, By: weir.ByPath, Status: http.StatusBadRequest, Headers: headers,
		Body: answer.Problem(http.StatusBadRequest, "A path must start with a slash, and cannot hold a #. Send that as %23."),
	}
}
