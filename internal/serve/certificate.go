package serve

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync/atomic"
)

// tlsConfig returns one with a key pair, and the authority of its clients if they need
// one. Reload renews both while they are in use. It returns nil if there is no certFile.
func (s *Server) tlsConfig(certFile, keyFile, clientCAFile string) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	var current atomic.Pointer[tls.Config]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return fmt.Errorf("TLS certificate %s with key %s: %w", certFile, keyFile, err)
		}
		config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
		if clientCAFile != "" {
			pem, err := os.ReadFile(clientCAFile)
			if err != nil {
				return fmt.Errorf("the clients' authority: %w", err)
			}
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
			if !config.ClientCAs.AppendCertsFromPEM(pem) {
				return fmt.Errorf("%s holds no PEM certificate", clientCAFile)
			}
		}
		current.Store(config)
		return nil
	}
	s.certLoaders = append(s.certLoaders, load)
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil }}, load()
}
