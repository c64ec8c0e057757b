//go:build unix

package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/weir/weir/internal/testenv/redistest"
)

// A proxy stands before a server. Commands always get through it, and its faults
// fall on the replies.
type proxy struct {
	*toxiproxy.Proxy
	t *testing.T
}

func newProxy(t *testing.T, server *redistest.Server) proxy {
	t.Helper()
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := toxiproxy.NewProxy(api, "redis", "127.0.0.1:0", server.Addr)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return proxy{p, t}
}

func (p proxy) url() string { return "redis://" + p.Listen }

func (p proxy) silence() { p.add(`{"type": "timeout"}`) }

func (p proxy) delay(d time.Duration) {
	p.add(fmt.Sprintf(`{"type": "latency", "attributes": {"latency": %d}}`, d.Milliseconds()))
}

// mend ends the faults. A connection that was silenced is closed.
func (p proxy) mend() { p.Toxics.ResetToxics(p.t.Context()) }

func (p proxy) add(toxic string) {
	if _, err := p.Toxics.AddToxicJson(strings.NewReader(toxic)); err != nil {
		p.t.Fatal(err)
	}
}
