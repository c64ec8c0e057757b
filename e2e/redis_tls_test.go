//go:build unix

package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testenv/redistest"
)

// The servers announce 127.0.0.1, and their certificate has only the name in the URL.
func TestFleetOnRedisThatAnnouncesAddresses(t *testing.T) {
	t.Parallel()
	cert, key := redistest.Certificate(t, "localhost")
	files := url.Values{"ca_file": {cert}, "cert_file": {cert}, "key_file": {key}}
	for name, startRedis := range map[string]func(testing.TB, ...string) *redistest.Group{"Cluster": redistest.Cluster, "Sentinel": redistest.Sentinel} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			byName := strings.ReplaceAll(startRedis(t, redistest.TLS(cert, key)...).URL, "127.0.0.1", "localhost")
			s := setup{policy: limited("2/hour"), args: []string{"--redis", byName + "?" + files.Encode(), "--redis-timeout", "10s"}}
			one, other := start(t, s), start(t, s)
			wantAllowed(t, one.get("/"), 2, 1)
			wantAllowed(t, other.get("/"), 2, 0)
			wantRefused(t, one.get("/"), 2)
		})
	}
}
