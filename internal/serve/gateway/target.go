package gateway

import (
	"errors"
	"net/url"
)

// A Target is the address of an upstream.
type Target struct {
	scheme, host string
	h2c          bool
}

// ParseTarget reads a URL whose scheme is http, https or h2c (HTTP/2 without
// TLS). Its errors leave out the URL, which may hold a password.
func ParseTarget(s string) (Target, error) {
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c":
		return Target{}, errors.New("want a URL that starts with http://, https:// or h2c://, such as http://127.0.0.1:3000")
	case u.User != nil:
		return Target{}, errors.New("remove the user and password: the upstream gets each caller's own credentials")
	case u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return Target{}, errors.New("remove everything after the host and port: the upstream gets each path and query as they were sent")
	case u.Scheme == "h2c":
		return Target{scheme: "http", host: u.Host, h2c: true}, nil
	}
	return Target{scheme: u.Scheme, host: u.Host}, nil
}
