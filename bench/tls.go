package main

import (
	"crypto/x509"
	"encoding/pem"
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
	proxies := func(title string, l legs) contest {
		return wrkContest(title, wrk("Traefik", startTraefik(l)), wrk("weir", startWeirProxy(l)))
	}
	withEveryPeer := func(title string, l legs) contest {
		c := proxies(title, l)
		c.peers = append(c.peers, wrk("Traefik, fast proxy", startTraefik(l, fastProxy)), wrk("nginx", startNginxProxy(l)))
		c.versus = []string{"Traefik", "Traefik, fast proxy", "nginx"}
		return c
	}
	// This upstream refuses whoever does not choose HTTP/2, which nginx and the fast proxy cannot.
	http2 := startNginxWith("ssl http2", `if ($http2 = "") { return 505; } `+answerOK, "")
	return []contest{
		withEveryPeer("Callers on TLS", legs{callersOnTLS: true, upstream: "http://" + startNginx(answerOK)}),
		withEveryPeer("The upstream on TLS", legs{upstream: "https://" + startNginxWith("ssl", answerOK, "")}),
		proxies("The upstream on HTTP/2 and TLS", legs{upstream: "https://" + http2}),
	}
}
