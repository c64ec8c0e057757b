package redisstore

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// urlSyntax parts off the hosts, because net/url does not take a list of them.
var urlSyntax = regexp.MustCompile(`^(?i:(?:redis|valkey)(s?)(?:[+-](sentinel|cluster))?)://([^/?]*@)?([^/?@]+)([/?][^@]*|\?.*|/[^@]*\?.*)?$`)

// A URL can hold a password, so no error repeats one.
var errURL = errors.New("not a Redis URL: write redis://host:6379, redis+sentinel://host1,host2/master or redis+cluster://host1,host2, " +
	"with rediss for TLS and with any user:password@ percent-encoded")

// connect returns a client for a URL, tuned to fail quickly.
func connect(text string) (redis.UniversalClient, error) {
	if strings.HasPrefix(text, "unix://") {
		o, err := redis.ParseURL(text)
		if err != nil {
			return nil, errURL
		}
		return single(o), nil
	}
	m := urlSyntax.FindStringSubmatch(text)
	if m == nil {
		return nil, errURL
	}
	secure, topology, hosts := m[1] != "", strings.ToLower(m[2]), strings.Split(m[4], ",")
	u, err := url.Parse("redis://" + m[3] + "host" + m[5])
	if err != nil {
		return nil, errURL
	}
	query := u.Query()
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	tlsConfig, err := clientTLS(secure, take("ca_file"), take("cert_file"), take("key_file"))
	if err != nil {
		return nil, err
	}

	port := "6379"
	if topology == "sentinel" {
		port = "26379"
	}
	for i, host := range hosts {
		if _, _, err := net.SplitHostPort(host); err != nil {
			hosts[i] = net.JoinHostPort(strings.Trim(host, "[]"), port)
		}
		if _, err := url.Parse("redis://" + hosts[i]); err != nil || host == "" {
			return nil, errURL
		}
	}
	if topology == "" && len(hosts) > 1 {
		return nil, errors.New("the URL has several hosts: start it with redis+sentinel:// or redis+cluster://")
	}
	u.Host = hosts[0]
	if topology == "sentinel" {
		// go-redis takes the URL's user for the sentinels', and the master's
		// from the query.
		var master string
		master, u.Path, _ = strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
		if master = cmp.Or(master, query.Get("master_name")); master == "" {
			return nil, errors.New("the URL names no master: write redis+sentinel://host1,host2/master")
		}
		password, _ := u.User.Password()
		query.Set("master_name", master)
		query.Set("username", u.User.Username())
		query.Set("password", password)
		u.User = url.UserPassword(take("sentinel_username"), take("sentinel_password"))
	}
	for _, host := range hosts[1:] {
		query.Add("addr", host)
	}
	u.RawQuery = query.Encode()
	return newClient(topology, u.String(), tlsConfig)
}

// Clients do not retry, and do not ask for RESP3, push notifications or a
// client name: each would spend a decision's time on something it does not need.
func newClient(topology, url string, tlsConfig *tls.Config) (redis.UniversalClient, error) {
	switch topology {
	case "sentinel":
		o, err := redis.ParseFailoverURL(url)
		if err != nil {
			return nil, err
		}
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = tlsConfig, true, -1, 1
		o.Protocol, o.DisableIdentity = 2, true
		return redis.NewFailoverClient(o), nil
	case "cluster":
		o, err := redis.ParseClusterURL(url)
		if err != nil {
			return nil, err
		}
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = tlsConfig, true, -1, 1
		o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, noNotifications()
		return redis.NewClusterClient(o), nil
	default:
		o, err := redis.ParseURL(url)
		if err != nil {
			return nil, err
		}
		o.TLSConfig = tlsConfig
		return single(o), nil
	}
}

func single(o *redis.Options) *redis.Client {
	o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries = true, -1, 1
	o.Protocol, o.DisableIdentity, o.MaintNotificationsConfig = 2, true, noNotifications()
	return redis.NewClient(o)
}

func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// clientTLS leaves the server's name unset, so that each connection checks the
// host that it dials.
func clientTLS(secure bool, caFile, certFile, keyFile string) (*tls.Config, error) {
	if !secure {
		if caFile+certFile+keyFile != "" {
			return nil, errors.New("the URL names TLS files: start it with rediss")
		}
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", caFile)
		}
	}
	if certFile+keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
