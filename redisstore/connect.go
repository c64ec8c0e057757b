package redisstore

import (
	"cmp"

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
		o.Dialer = t.tlsDialer(tlsConfig)
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries, o.ReadTimeout = tlsConfig, true, -1, 1, readTimeout
		o.Protocol, o.DisableIdentity, o.MinIdleConns, o.PoolSize = 2, true, 0, cmp.Or(o.PoolSize, poolSize)
		return hooked(redis.NewFailoverClient(o)), nil
	case t.cluster != nil:
		o := t.cluster
		o.Dialer = t.tlsDialer(tlsConfig)
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries, o.ReadTimeout = tlsConfig, true, -1, 1, readTimeout
		o.Protocol, o.DisableIdentity, o.MinIdleConns, o.PoolSize = 2, true, 0, cmp.Or(o.PoolSize, poolSize)
		o.MaintNotificationsConfig = noNotifications()
		cluster := redis.NewClusterClient(o)
		cluster.OnNewNode(func(node *redis.Client) { hooked(node) })
		return cluster, nil
	default:
		o := t.single
		o.Dialer = t.tlsDialer(tlsConfig)
		o.TLSConfig, o.ContextTimeoutEnabled, o.MaxRetries, o.DialerRetries, o.ReadTimeout = tlsConfig, true, -1, 1, readTimeout
		o.Protocol, o.DisableIdentity, o.MinIdleConns, o.PoolSize = 2, true, 0, cmp.Or(o.PoolSize, poolSize)
		o.MaintNotificationsConfig = noNotifications()
		return hooked(redis.NewClient(o)), nil
	}
}

func noNotifications() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}
