package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// connect returns a client for a URL, tuned to fail quickly. It does not retry,
// and does not ask for RESP3, push notifications or a client name: each would
// spend a decision's time on something it does not need.
func connect(url string) (redis.UniversalClient, error) {
	t, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := t.tlsConfig()
	if err != nil {
		return nil, err
	}
	switch {
	case t.sentinel != nil:
		o := t.sentinel
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = tlsConfig, true, -1, 1
		o.Protocol, o.DisableIdentity = 2, true
		return showSockets(redis.NewFailoverClient(o)), nil
	case t.cluster != nil:
		o := t.cluster
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = tlsConfig, true, -1, 1
		o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, noNotifications()
		cluster := redis.NewClusterClient(o)
		cluster.OnNewNode(func(node *redis.Client) { showSockets(node) })
		return cluster, nil
	default:
		o := t.single
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = tlsConfig, true, -1, 1
		o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, noNotifications()
		return showSockets(redis.NewClient(o)), nil
	}
}

func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// showSockets lets go-redis check c's TLS connections before use, as it does
// plain ones. A charge is never sent again, so each idle connection that the
// server had closed would otherwise cost a decision. c must speak RESP2: under
// RESP3 the check could wait for a message that TLS keeps to itself.
func showSockets(c *redis.Client) *redis.Client {
	c.AddHook(socketHook{})
	return c
}

type socketHook struct{}

func (socketHook) DialHook(dial redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if secure, ok := conn.(*tls.Conn); ok {
			conn = tlsConn{secure}
		}
		return conn, err
	}
}

func (socketHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (socketHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

type tlsConn struct{ *tls.Conn }

func (c tlsConn) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}

// tlsConfig leaves the server's name unset, so that each connection checks the
// host that it dials.
func (t *target) tlsConfig() (*tls.Config, error) {
	if !t.secure {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.caFile != "" {
		pem, err := os.ReadFile(t.caFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", t.caFile)
		}
	}
	if t.certFile+t.keyFile != "" {
		pair, err := tls.LoadX509KeyPair(t.certFile, t.keyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
