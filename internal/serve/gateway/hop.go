package gateway

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// copyEndToEnd copies all but the hop-by-hop headers, which are about one connection.
func copyEndToEnd(to, from http.Header) {
	for name, values := range from {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		default:
			to[name] = values
		}
	}
	for _, line := range from["Connection"] {
		if strings.EqualFold(line, "keep-alive") {
			continue
		}
		for name := range strings.SplitSeq(line, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			if from[name] != nil {
				delete(to, name)
			}
		}
	}
}

// upgradeOf returns the protocol that h offers or switches to, if any.
func upgradeOf(h http.Header) string {
	if !httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade") {
		return ""
	}
	return h.Get("Upgrade")
}
