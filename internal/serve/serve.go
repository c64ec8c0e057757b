// Package serve runs a node's listeners, from binding them to draining them.
package serve

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve/gateway"
	"github.com/weir/weir/internal/serve/node"
)

// Options configure a Server.
type Options struct {
	// Listen and AdminListen are host:port addresses. Port 0 takes a free one.
	// An empty AdminListen means no admin listener.
	Listen, AdminListen string
	Upstream            config.Upstream
	// TLSCert and TLSKey are PEM files. With them the API listener speaks TLS.
	TLSCert, TLSKey string
	// DrainDelay is how long new requests are still taken after /readyz has
	// begun to fail. DrainTimeout is how long those in flight then have.
	DrainDelay, DrainTimeout time.Duration
	// HeaderTimeout is how long a caller has to send its headers. The default
	// is 10 seconds.
	HeaderTimeout time.Duration
	Logger        *slog.Logger // default: log nothing
}

// A Server is the listeners of one node.
type Server struct {
	opts     Options
	log      *slog.Logger
	node     *node.Node
	gateway  *gateway.Gateway
	cert     *certificate // nil without TLS
	api      *listener
	admin    *listener // nil if there is none
	draining atomic.Bool
}

// Listen binds every listener, or none. Connections wait until Serve is
// called, which must follow.
func Listen(n *node.Node, opts Options) (*Server, error) {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{opts: opts, log: opts.Logger, node: n}

	var tlsConfig *tls.Config
	if opts.TLSCert != "" {
		s.cert = &certificate{certFile: opts.TLSCert, keyFile: opts.TLSKey}
		if err := s.cert.load(); err != nil {
			return nil, err
		}
		tlsConfig = &tls.Config{GetCertificate: s.cert.get, MinVersion: tls.VersionTLS12}
	}

	api, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	if opts.AdminListen != "" {
		admin, err := net.Listen("tcp", opts.AdminListen)
		if err != nil {
			_ = api.Close()
			return nil, fmt.Errorf("%w; choose another address with --admin-listen", err)
		}
		s.admin = newListener("admin", admin, s.adminHandler(), nil, opts)
	}
	s.gateway = gateway.New(n, opts.Upstream, s.log)
	s.api = newListener("api", api, s.gateway, tlsConfig, opts)
	return s, nil
}

// Addr returns the address of the API listener.
func (s *Server) Addr() string { return s.api.socket.Addr().String() }

// AdminAddr returns the address of the admin listener, or "" if there is none.
func (s *Server) AdminAddr() string {
	if s.admin == nil {
		return ""
	}
	return s.admin.socket.Addr().String()
}

// Serve answers requests until ctx ends or a listener fails, and then drains.
// When it returns no request is running, and the node can be closed.
func (s *Server) Serve(ctx context.Context) error {
	failed := make(chan error, 2)
	s.api.start(failed)
	if s.admin != nil {
		s.admin.start(failed)
	}

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}

	s.draining.Store(true)
	s.log.Info("draining", "delay", s.opts.DrainDelay.String(), "timeout", s.opts.DrainTimeout.String())
	if err == nil {
		// Callers that reconnect now can be sent to another node.
		s.api.server.SetKeepAlivesEnabled(s.opts.DrainDelay == 0)
		time.Sleep(s.opts.DrainDelay)
	}
	if cut := s.api.stop(s.opts.DrainTimeout); cut > 0 {
		s.log.Warn("requests cut off at the drain timeout", "requests", cut)
	}
	s.gateway.Close()
	// The admin listener goes last, so that probes see the whole drain.
	if s.admin != nil {
		s.admin.stop(time.Second)
	}
	return err
}

// Reload does what SIGHUP asks: it reloads the node and the TLS certificate.
func (s *Server) Reload() {
	s.node.Reload()
	if s.cert == nil {
		return
	}
	if err := s.cert.load(); err != nil {
		s.log.Error("certificate not reloaded; the previous one stays in use", "error", err)
	}
}

func (s *Server) adminHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.node.MetricsHandler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return mux
}
