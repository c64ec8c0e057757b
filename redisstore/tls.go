package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// A dialer is go-redis's. Nil stands for its own.
type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// tlsDialer returns a dialer that takes a certificate for the host that it dials, or for
// any host of the URL. The nodes of a Cluster, and a master that sentinels name, are
// often announced by addresses that their certificate does not have.
func (t *target) tlsDialer(shared *tls.Config) dialer {
	if shared == nil {
		return nil
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		var hosts []string
		for _, hostPort := range append([]string{addr}, t.addrs...) {
			host, _, _ := net.SplitHostPort(hostPort) // one that has no port cannot be dialled
			hosts = append(hosts, host)
		}
		config := shared.Clone()
		// A server may choose its certificate by this name. An address is never sent as one.
		if i := slices.IndexFunc(hosts, func(host string) bool { return net.ParseIP(host) == nil }); i >= 0 {
			config.ServerName = hosts[i]
		}
		config.InsecureSkipVerify = true // crypto/tls can verify only one name, so verify takes its place
		config.VerifyConnection = func(state tls.ConnectionState) error { return verify(state.PeerCertificates, shared.RootCAs, hosts) }
		return redis.NewDialer(&redis.Options{TLSConfig: config})(ctx, network, addr) // ctx has the URL's dial_timeout
	}
}

// verify checks that a server's certificates lead to roots, and are for one of the hosts.
func verify(chain []*x509.Certificate, roots *x509.CertPool, hosts []string) error {
	own := chain[0] // crypto/tls refuses a server that sends none
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: hosts[0]}
	for _, certificate := range chain[1:] {
		opts.Intermediates.AddCert(certificate)
	}
	if i := slices.IndexFunc(hosts, func(host string) bool { return own.VerifyHostname(host) == nil }); i >= 0 {
		opts.DNSName = hosts[i]
	}
	if _, err := own.Verify(opts); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// tlsConfig reads the URL's files. It returns nil for a URL without TLS.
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
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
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
