package main

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync"
)

// certificate is a file with the certificate and the key of net/http's test server.
// Every server presents it, and every proxy trusts it.
var certificate = sync.OnceValue(func() string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	pair := server.TLS.Certificates[0]
	_, file := configured("tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})))
	return file
})

func tlsSuite() []contest {
	const ok = `location / { return 200 "ok\n"; }`
	proxies := func(title string, l legs, peers ...entrant) contest {
		return contest{
			title: title + ", wrk -c64", unit: "requests a second", versus: []string{"Traefik"},
			ours:  []entrant{wrk("weir", startGateway(l), http.StatusOK)},
			peers: append([]entrant{wrk("Traefik", startTraefik(l), http.StatusOK)}, peers...),
		}
	}
	withEveryPeer := func(title string, l legs) contest {
		c := proxies(title, l, wrk("Traefik, fast proxy", startTraefik(l, fastProxy), http.StatusOK), wrk("nginx", startNginxProxy(l), http.StatusOK))
		c.versus = append(c.versus, "Traefik, fast proxy", "nginx")
		return c
	}
	// This upstream refuses whoever does not choose HTTP/2, which nginx and the fast proxy cannot.
	http2 := startNginxWith("ssl http2", `if ($http2 = "") { return 505; } `+ok, "")
	return []contest{
		withEveryPeer("Callers on TLS", legs{callersOnTLS: true, upstream: "http://" + startNginx(ok, "")}),
		withEveryPeer("The upstream on TLS", legs{upstream: "https://" + startNginxWith("ssl", ok, "")}),
		proxies("The upstream on HTTP/2 and TLS", legs{upstream: "https://" + http2}),
	}
}
