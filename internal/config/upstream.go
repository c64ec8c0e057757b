package config

import (
	"errors"
	"net/url"
	"strings"

	"github.com/weir/weir/internal/config/yamldoc"
)

// An Upstream is the address of a server behind the gateway. The zero Upstream is none.
type Upstream struct {
	Scheme, Host string
	H2C          bool
	Socket       string // the path of a Unix socket, whose Host is localhost
}

// ParseUpstream reads a URL whose scheme is http, https or h2c (HTTP/2 without
// TLS), or unix:PATH. Its errors leave out the URL, which may hold a password.
func ParseUpstream(s string) (Upstream, error) {
	if path, ok := SocketPath(s); ok {
		return Upstream{Scheme: "http", Host: "localhost", Socket: path}, nil
	}
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c":
		return Upstream{}, errors.New("want a URL that starts with http://, https:// or h2c://, such as http://127.0.0.1:3000, or unix:PATH")
	case u.User != nil:
		return Upstream{}, errors.New("remove the user and password: the upstream gets each caller's own credentials")
	case u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return Upstream{}, errors.New("remove everything after the host and port: the upstream gets each path and query as they were sent")
	case u.Scheme == "h2c":
		return Upstream{Scheme: "http", Host: u.Host, H2C: true}, nil
	}
	return Upstream{Scheme: u.Scheme, Host: u.Host}, nil
}

func (d *decoder) upstream(v *yamldoc.Value) Upstream {
	u, err := ParseUpstream(d.Text(v))
	if err != nil {
		d.Failf(v, "%v", err)
	}
	return u
}

// SocketPath returns the path in an address such as unix:/run/api.sock or unix:///run/api.sock.
func SocketPath(address string) (path string, ok bool) {
	path, ok = strings.CutPrefix(address, "unix:")
	path = strings.TrimPrefix(path, "//")
	return path, ok && path != ""
}
