package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	// urlSyntax parts off the hosts, because net/url does not take a list of them.
	// A # anywhere, or an @ after them, is most likely in a password that was not encoded.
	urlSyntax  = regexp.MustCompile(`^(?i:(?:redis|valkey)(s?)(?:[+-](sentinel|cluster))?)://([^/?#]*@)?([^/?#@]+)([/?][^#@]*)?$`)
	hostSyntax = regexp.MustCompile(`^(?:([\w.-]+)|\[([[:xdigit:]:.]+)\])(?::(\d+))?$`)
	// sizeName matches go-redis's parameters that size a pool or a buffer.
	sizeName = regexp.MustCompile(`_(size|conns|dials)$`)
)

// maxSize is more than any pool or buffer needs. go-redis allocates what it is
// asked for, and panics past 32 bits.
const maxSize = 1 << 20

// A URL can hold a password, so no error repeats one.
var errURL = errors.New("not a Redis URL: write redis://host:6379, redis+sentinel://host1,host2/master or redis+cluster://host1,host2, " +
	"with rediss for TLS and with any user:password@ percent-encoded")

// A target is what a URL says. It has the options of one topology.
type target struct {
	single   *redis.Options
	sentinel *redis.FailoverOptions
	cluster  *redis.ClusterOptions

	addrs                     []string // each host and its port
	secure                    bool
	caFile, certFile, keyFile string
}

// parseURL touches neither files nor the network.
func parseURL(text string) (t target, err error) {
	if strings.HasPrefix(text, "unix://") {
		u, err := url.Parse(text)
		if err != nil {
			return t, errURL
		}
		if _, err := parseQuery(u); err != nil {
			return t, err
		}
		if t.single, err = redis.ParseURL(text); err != nil {
			return t, errors.New("not a socket's URL: write unix:///path/to/socket, with any user:password@ percent-encoded")
		}
		return t, nil
	}

	m := urlSyntax.FindStringSubmatch(text)
	if m == nil {
		return t, errURL
	}
	topology := strings.ToLower(m[2])
	u, err := url.Parse("redis://" + m[3] + "host" + m[5])
	if err != nil {
		return t, errURL
	}
	hosts, err := parseHosts(m[4], topology)
	if err != nil {
		return t, err
	}
	query, err := parseQuery(u)
	if err != nil {
		return t, err
	}
	t.addrs = slices.Concat(hosts, query["addr"])
	t.secure, t.caFile, t.certFile, t.keyFile = m[1] != "", take(query, "ca_file"), take(query, "cert_file"), take(query, "key_file")
	if !t.secure && t.caFile+t.certFile+t.keyFile != "" {
		return t, errors.New("the URL names TLS files: start it with rediss")
	}

	plain := func() string {
		for _, host := range hosts[1:] {
			query.Add("addr", host)
		}
		u.Host, u.RawQuery = hosts[0], query.Encode()
		return u.String()
	}
	switch topology {
	case "sentinel":
		if err := rewriteSentinel(u, query); err != nil {
			return t, err
		}
		// go-redis would name a parameter that is the rest of a password with an &.
		t.sentinel, err = redis.ParseFailoverURL(plain())
		if err != nil && strings.Contains(text, "password=") {
			err = errors.New("the URL has a wrong database or parameter, or a password that is not percent-encoded")
		}
	case "cluster":
		if database := strings.Trim(u.Path, "/"); database != "" && database != "0" {
			return t, errors.New("a Cluster has only database 0: end the URL after its hosts")
		}
		t.cluster, err = redis.ParseClusterURL(plain())
	default:
		t.single, err = redis.ParseURL(plain())
	}
	return t, err
}

// parseHosts returns each of a list's hosts with its port.
func parseHosts(list, topology string) ([]string, error) {
	usual := "6379"
	if topology == "sentinel" {
		usual = "26379"
	}
	hosts := strings.Split(list, ",")
	for i, host := range hosts {
		m := hostSyntax.FindStringSubmatch(host)
		if m == nil || m[2] != "" && (net.ParseIP(m[2]) == nil || !strings.Contains(m[2], ":")) {
			return nil, errURL
		}
		port := cmp.Or(m[3], usual)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, errors.New("the URL has a port that is not from 1 to 65535")
		}
		hosts[i] = net.JoinHostPort(m[1]+m[2], port)
	}
	if topology == "" && len(hosts) > 1 {
		return nil, errors.New("the URL has several hosts: start it with redis+sentinel:// or redis+cluster://")
	}
	return hosts, nil
}

// parseQuery rejects what go-redis would drop in silence, or panic over.
func parseQuery(u *url.URL) (url.Values, error) {
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("the URL's parameters are not percent-encoded")
	}
	for _, name := range []string{"route_by_latency", "route_randomly", "replica_only", "read_only"} {
		if query.Has(name) {
			return nil, fmt.Errorf("only a master can decide: take %s out of the URL", name)
		}
	}
	for name, values := range query {
		for _, value := range values {
			if n, err := strconv.Atoi(value); sizeName.MatchString(name) && err == nil && (n < 0 || n > maxSize) {
				return nil, fmt.Errorf("the URL's %s is not from 0 to %d", name, maxSize)
			}
		}
	}
	return query, nil
}

// rewriteSentinel puts a URL as go-redis takes it: with the sentinels' user
// before the hosts, and the master's name and user in the query.
func rewriteSentinel(u *url.URL, query url.Values) error {
	var master string
	master, u.Path, _ = strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	master = cmp.Or(master, query.Get("master_name"))
	if master == "" {
		return errors.New("the URL names no master: write redis+sentinel://host1,host2/master")
	}
	password, _ := u.User.Password()
	query.Set("master_name", master)
	query.Set("username", cmp.Or(u.User.Username(), query.Get("username")))
	query.Set("password", cmp.Or(password, query.Get("password")))
	u.User = url.UserPassword(take(query, "sentinel_username"), take(query, "sentinel_password"))
	return nil
}

func take(query url.Values, name string) string {
	defer query.Del(name)
	return query.Get(name)
}
