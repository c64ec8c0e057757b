// Package serve runs a node's listeners, from binding them to draining them.
package serve

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/internal/serve/check"
	"github.com/weir/weir/internal/serve/envoy"
	"github.com/weir/weir/internal/serve/gateway"
	"github.com/weir/weir/internal/serve/node"
)

// Options configure a Server. Those with help are the flags of "weir serve", and have their defaults only there.
//
// An address is host:port, or unix:PATH. An empty one means no such listener. A socket from systemd takes the place of either.
type Options struct {
	Listen         string        `group:"Network" env:"WEIR_LISTEN" placeholder:"ADDR" help:"Where callers connect (default, with --upstream: :8080). Port 0 takes a free one."`
	AdminListen    string        `group:"Network" env:"WEIR_ADMIN_LISTEN" default:"127.0.0.1:9090" help:"Where the dashboard, the admin API, the probes and the metrics are, or off."`
	CheckListen    string        `group:"Network" env:"WEIR_CHECK_LISTEN" placeholder:"ADDR" help:"Where nginx, Traefik, Caddy and applications ask for decisions."`
	GRPCListen     string        `group:"Network" env:"WEIR_GRPC_LISTEN" name:"grpc-listen" placeholder:"ADDR" help:"Where Envoy asks for decisions."`
	TLSCert        string        `group:"Network" env:"WEIR_TLS_CERT" name:"tls-cert" placeholder:"FILE" help:"A PEM certificate chain, for TLS on --listen."`
	TLSKey         string        `group:"Network" env:"WEIR_TLS_KEY" name:"tls-key" placeholder:"FILE" help:"The certificate's PEM key."`
	MaxConnections int           `group:"Network" env:"WEIR_MAX_CONNECTIONS" default:"30000" help:"How many connections each listener keeps open."`
	DrainDelay     time.Duration `group:"Network" env:"WEIR_DRAIN_DELAY" default:"0s" help:"After SIGTERM, how long to take requests while /readyz fails."`
	DrainTimeout   time.Duration `group:"Network" env:"WEIR_DRAIN_TIMEOUT" default:"20s" help:"How long requests in flight then have to finish."`

	GRPCTLSCert          string        `group:"Envoy" env:"WEIR_GRPC_TLS_CERT" name:"grpc-tls-cert" placeholder:"FILE" help:"A PEM certificate chain, for TLS on --grpc-listen."`
	GRPCTLSKey           string        `group:"Envoy" env:"WEIR_GRPC_TLS_KEY" name:"grpc-tls-key" placeholder:"FILE" help:"The certificate's PEM key."`
	GRPCClientCA         string        `group:"Envoy" env:"WEIR_GRPC_CLIENT_CA" name:"grpc-client-ca" placeholder:"FILE" help:"The PEM authority that callers' certificates must come from."`
	GRPCMaxConnectionAge time.Duration `group:"Envoy" env:"WEIR_GRPC_MAX_CONNECTION_AGE" name:"grpc-max-connection-age" default:"24h" help:"When to ask a caller to connect again, so that new nodes get their share; 0 is never."`

	Gateway gateway.Options `kong:"-"`
	Envoy   envoy.Options   `kong:"-"`
	// Admin, if set, serves the admin listener's paths other than the probes
	// and the metrics.
	Admin http.Handler `kong:"-"`
	// HeaderTimeout is how long a caller has to send its headers. The default
	// is 10 seconds.
	HeaderTimeout time.Duration `kong:"-"`
	Logger        *slog.Logger  `kong:"-"` // default: log nothing
}

// A Server is the listeners of one node.
type Server struct {
	opts        Options
	log         *slog.Logger
	node        *node.Node
	gateway     *gateway.Gateway
	certLoaders []func() error
	draining    atomic.Bool

	// Each of these is nil if there is none.
	api, admin, check *listener
	grpc              *envoy.Server
	grpcSocket        *connections
}

// Listen binds every listener, or none. Connections wait until Serve is
// called, which must follow.
func Listen(n *node.Node, opts Options) (*Server, error) {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{opts: opts, log: opts.Logger, node: n}

	tlsConfig, err := s.tlsConfig(opts.TLSCert, opts.TLSKey, "")
	if err != nil {
		return nil, err
	}
	grpcTLS, err := s.tlsConfig(opts.GRPCTLSCert, opts.GRPCTLSKey, opts.GRPCClientCA)
	if err != nil {
		return nil, err
	}

	sockets, err := openSockets([]wanted{
		{"api", "--listen", opts.Listen}, {"check", "--check-listen", opts.CheckListen}, {"grpc", "--grpc-listen", opts.GRPCListen}, {"admin", "--admin-listen", opts.AdminListen},
	})
	if err != nil {
		return nil, err
	}
	service := envoy.NewService(n, opts.Envoy)
	if socket := sockets["api"]; socket != nil {
		opts.Gateway.TLS = tlsConfig != nil
		s.gateway = gateway.New(n, opts.Gateway, s.log)
		s.api = newListener(s.newConnections("api", socket, tlsConfig), s.gateway, opts)
		s.gateway.CutOff = s.api.cutOff
		s.api.server.DisableGeneralOptionsHandler = true // "OPTIONS *" is limited too
	}
	if socket := sockets["admin"]; socket != nil {
		s.admin = newListener(s.newConnections("admin", socket, nil), s.adminHandler(), opts)
	}
	if socket := sockets["check"]; socket != nil {
		s.check = newListener(s.newConnections("check", socket, nil), check.New(n, service, &s.draining), opts)
	}
	if names := n.Snapshot().NeedFinish; len(names) > 0 && (s.check != nil || sockets["grpc"] != nil) {
		s.log.Warn("forward auth and Envoy never see an answer, so through them limits in flight do not apply, and settled budgets keep their reserve",
			"budgets", strings.Join(names, ","), "fix", `use the gateway, the middleware, or /v1/decide with "begin": true and then /v1/finish; Envoy can add a cost with a settle entry`)
	}
	if names := n.Snapshot().Waiting; len(names) > 0 && (s.check != nil || sockets["grpc"] != nil) {
		s.log.Warn("forward auth and Envoy cannot hold a request, so they refuse one that would wait",
			"budgets", strings.Join(names, ","), "fix", `use the gateway, the middleware, or /v1/decide with "wait": true`)
	}
	if socket := sockets["grpc"]; socket != nil {
		s.grpc, s.grpcSocket = envoy.New(service, grpcTLS, opts.GRPCMaxConnectionAge), s.newConnections("grpc", socket, nil)
	}
	return s, nil
}

// Addr returns the address of the API listener, or "" if there is none.
func (s *Server) Addr() string { return s.api.addr() }

// AdminAddr returns the address of the admin listener, or "" if there is none.
func (s *Server) AdminAddr() string { return s.admin.addr() }

// Resources returns the status of each resource that this node guards, with up to so many of its keys.
func (s *Server) Resources(keys int) []gateway.ResourceStatus {
	if s.gateway == nil {
		return nil
	}
	return s.gateway.Resources(keys)
}

// Serve answers requests until ctx ends or a listener fails, and then drains.
// When it returns no request is running, and the node can be closed.
func (s *Server) Serve(ctx context.Context) error {
	failed := make(chan error, 4)
	doors := slices.DeleteFunc([]*listener{s.api, s.check}, func(l *listener) bool { return l == nil })
	for _, l := range doors {
		l.socket.start(l.server.Serve, failed)
	}
	if s.grpc != nil {
		s.grpcSocket.start(s.grpc.Serve, failed)
	}
	if s.admin != nil {
		s.admin.socket.start(s.admin.server.Serve, failed)
	}

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}

	s.draining.Store(true)
	s.log.Info("draining", "delay", s.opts.DrainDelay.String(), "timeout", s.opts.DrainTimeout.String())
	delay := s.opts.DrainDelay
	if err != nil {
		delay = 0
	}
	var draining sync.WaitGroup
	for _, l := range doors {
		draining.Go(func() { l.drain(delay, s.opts.DrainTimeout) })
	}
	if s.grpc != nil {
		s.grpc.Drain(delay)
		s.grpcSocket.serving.Wait()
	}
	draining.Wait()
	if s.gateway != nil {
		s.gateway.Close()
	}
	// The admin listener goes last, so that probes see the whole drain.
	if s.admin != nil {
		s.admin.stop(time.Second)
	}
	return err
}

// Reload does what SIGHUP asks: it reloads the node and the TLS certificates.
func (s *Server) Reload() {
	s.node.Reload()
	for _, load := range s.certLoaders {
		if err := load(); err != nil {
			s.log.Error("certificate not reloaded; the previous one stays in use", "error", err)
		}
	}
}

func (s *Server) adminHandler() http.Handler {
	mux := http.NewServeMux()
	if s.opts.Admin != nil {
		mux.Handle("/", s.opts.Admin)
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.node.Metrics(), promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case s.draining.Load():
			http.Error(w, "draining", http.StatusServiceUnavailable)
		case s.node.AwaitsRegistry():
			// Traffic is kept from a node that would give verified applications the ordinary limits.
			http.Error(w, "the registry has not been loaded: the database is unavailable", http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	return mux
}
