package redisstore

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
)

// These tests only parse. Nothing is dialled.

func describe(t target) (s string) {
	switch {
	case t.single != nil:
		o := t.single
		s = fmt.Sprintf("%s %s %s:%s db %d", o.Network, o.Addr, o.Username, o.Password, o.DB)
	case t.sentinel != nil:
		o := t.sentinel
		s = fmt.Sprintf("sentinels %s %s:%s master %s %s:%s db %d", o.SentinelAddrs, o.SentinelUsername, o.SentinelPassword, o.MasterName, o.Username, o.Password, o.DB)
	case t.cluster != nil:
		s = fmt.Sprintf("cluster %s %s:%s", t.cluster.Addrs, t.cluster.Username, t.cluster.Password)
	}
	if t.secure {
		s += fmt.Sprintf(" TLS(%s,%s,%s)", t.caFile, t.certFile, t.keyFile)
	}
	return s
}

var goodURLs = map[string]string{
	"redis://a":                          "tcp a:6379 : db 0",
	"redis://u:p@a:7000/2?pool_size=5":   "tcp a:7000 u:p db 2",
	"redis://:p%2F%23%3F,@ss@redis_1/":   "tcp redis_1:6379 :p/#?,@ss db 0",
	"VALKEY://[2001:db8::1]":             "tcp [2001:db8::1]:6379 : db 0",
	"unix://u:p@/run/redis.sock?db=3":    "unix /run/redis.sock u:p db 3",
	"rediss://a?ca_file=/ca.pem":         "tcp a:6379 : db 0 TLS(/ca.pem,,)",
	"valkeys://a?cert_file=c&key_file=k": "tcp a:6379 : db 0 TLS(,c,k)",

	"redis+sentinel://a,b:1/main":                                           "sentinels [a:26379 b:1] : master main : db 0",
	"rediss-sentinel://u:p@a/main/4":                                        "sentinels [a:26379] : master main u:p db 4 TLS(,,)",
	"redis+sentinel://a?master_name=m&password=p":                           "sentinels [a:26379] : master m :p db 0",
	"redis+sentinel://u:p@a/m?sentinel_username=su&sentinel_password=s%26p": "sentinels [a:26379] su:s&p master m u:p db 0",

	"redis+cluster://a":                    "cluster [a:6379] :",
	"rediss+cluster://u:p@a:1,[::1]:2,c/0": "cluster [a:1 [::1]:2 c:6379] u:p TLS(,,)",
}

// No error may repeat the word "secret".
var badURLs = map[string]string{
	"":                       "not a Redis URL",
	"a:6379":                 "not a Redis URL",
	"http://:secret@a":       "not a Redis URL",
	"redis://":               "not a Redis URL",
	"redis://:6379":          "not a Redis URL",
	"redis://a:":             "not a Redis URL",
	"redis://a b":            "not a Redis URL",
	"redis://[1.2.3.4]":      "not a Redis URL",
	"redis://u:secret":       "not a Redis URL",
	"redis://u:secret%@a":    "not a Redis URL",
	"redis://u:1/secret@a":   "not a Redis URL",
	"redis://u:1?secret@a":   "not a Redis URL",
	"redis://u:1#secret@a":   "not a Redis URL",
	"redis+cluster://a,,b":   "not a Redis URL",
	"unix://:secret@":        "not a socket's URL",
	"redis://a:0":            "port",
	"redis://a:65536":        "port",
	"redis://:secret@a,b":    "several hosts",
	"redis://:secret@a/zero": "database",
	"redis+cluster://a/1":    "only database 0",
	"redis+sentinel://a,b":   "names no master",
	"redis://a?ca_file=ca":   "start it with rediss",
	"redis://a?pool_sise=1":  "pool_sise",

	"redis://a?pool_size=9999999999":                  "pool_size is not from 0",
	"unix:///s?min_idle_conns=9999999999":             "min_idle_conns is not from 0",
	"redis+sentinel://a/m?route_randomly=true":        "only a master",
	"redis+sentinel://a/m?sentinel_password=secret%":  "percent-encoded",
	"redis+sentinel://a/m?sentinel_password=a&secret": "percent-encoded",
}

func TestURLs(t *testing.T) {
	for text, want := range goodURLs {
		if got, err := parseURL(text); err != nil || describe(got) != want {
			t.Errorf("%s: got %q, %v; want %q", text, describe(got), err, want)
		}
	}
	for text, want := range badURLs {
		if _, err := parseURL(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got the error %v, want %q", text, err, want)
		}
	}
}

func FuzzURL(f *testing.F) {
	for _, urls := range []map[string]string{goodURLs, badURLs} {
		for text := range urls {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		// As a password, any text survives encoding.
		got, err := parseURL("redis+sentinel://" + url.UserPassword("u", text).String() + "@a,b/m?sentinel_password=" + url.QueryEscape(text))
		if err != nil || got.sentinel.Password != text || got.sentinel.SentinelPassword != text {
			t.Errorf("as a password: got %q, %v", describe(got), err)
		}

		// As a URL, it is an error or names somewhere to connect to.
		if got, err = parseURL(text); err != nil {
			return
		}
		var addrs []string
		switch {
		case got.sentinel != nil:
			addrs = got.sentinel.SentinelAddrs
		case got.cluster != nil:
			addrs = got.cluster.Addrs
		case got.single.Network == "unix":
			return
		default:
			addrs = []string{got.single.Addr}
		}
		for _, addr := range addrs {
			if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || port == "" {
				t.Errorf("the address is %q", addr)
			}
		}
		// The first host is one that was written, and never a default.
		if host, _, _ := net.SplitHostPort(addrs[0]); !strings.Contains(text, host) {
			t.Errorf("the host is %q", host)
		}
	})
}
