package redisstore

import (
	"cmp"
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

// poolSize leaves room for the calls that linger: see lingerFor. Connections are
// made only as they are needed, which is two or three while Redis answers.
const poolSize = 128

// connect returns a client for a URL. It does not retry, and does not ask for RESP3,
// push notifications or a client name: each would spend a decision's time on
// something it does not need.
func (s *Store) connect(url string) (redis.UniversalClient, error) {
	t, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := t.tlsConfig()
	if err != nil {
		return nil, err
	}
	hooked := func(c *redis.Client) *redis.Client {
		c.AddHook(checkableTLS{})
		return c
	}
	readTimeout := s.timeout + lingerFor
	switch {
	case t.sentinel != nil:
		o := t.sentinel
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries, o.ReadTimeout = tlsConfig, true, -1, 1, readTimeout
		o.Protocol, o.DisableIdentity, o.MinIdleConns, o.PoolSize = 2, true, 0, cmp.Or(o.PoolSize, poolSize)
		return hooked(redis.NewFailoverClient(o)), nil
	case t.cluster != nil:
		o := t.cluster
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries, o.ReadTimeout = tlsConfig, true, -1, 1, readTimeout
		o.Protocol, o.DisableIdentity, o.MinIdleConns, o.PoolSize = 2, true, 0, cmp.Or(o.PoolSize, poolSize)
		o.MaintNotificationsConfig = noNotifications()
		cluster := redis.NewClusterClient(o)
		cluster.OnNewNode(func(node *redis.Client) { hooked(node) })
		return cluster, nil
	default:
		o := t.single
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries, o.ReadTimeout = tlsConfig, true, -1, 1, readTimeout
		o.Protocol, o.DisableIdentity, o.MinIdleConns, o.PoolSize = 2, true, 0, cmp.Or(o.PoolSize, poolSize)
		o.MaintNotificationsConfig = noNotifications()
		return hooked(redis.NewClient(o)), nil
	}
}

// checkableTLS lets go-redis check a TLS connection before use, as it does a plain
// one. A charge is never sent again, so each idle connection that the server had
// closed would otherwise cost a decision. The client must speak RESP2: under RESP3
// the check could wait for a message that TLS keeps to itself.
type checkableTLS struct{}

func (checkableTLS) DialHook(dial redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if secure, ok := conn.(*tls.Conn); ok && err == nil {
			return tlsSocket{secure}, nil
		}
		return conn, err
	}
}

func (checkableTLS) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (checkableTLS) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

type tlsSocket struct{ *tls.Conn }

func (s tlsSocket) SyscallConn() (syscall.RawConn, error) {
	return s.NetConn().(syscall.Conn).SyscallConn()
}

func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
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
