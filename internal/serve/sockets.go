package serve

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"

	"github.com/weir/weir/internal/config"
)

// A wanted socket is that of one listener.
type wanted struct{ name, flag, address string }

// openSockets returns a socket for each listener that has an address or is given
// one by systemd, or none at all.
func openSockets(listeners []wanted) (_ map[string]net.Listener, err error) {
	sockets := map[string]net.Listener{}
	defer func() {
		for _, socket := range sockets {
			if err != nil {
				_ = socket.Close()
			}
		}
	}()
	if err := inherit(sockets, listeners, activation.Files(true)); err != nil {
		return nil, err
	}
	for _, l := range listeners {
		if l.address == "" || sockets[l.name] != nil {
			continue
		}
		socket, err := bind(l.address)
		if err != nil {
			return nil, fmt.Errorf("%w; choose another address with %s", err, l.flag)
		}
		sockets[l.name] = socket
	}
	return sockets, nil
}

// bind opens a TCP or a Unix socket. Every user may connect to either, so it is a Unix
// socket's folder that says who can.
func bind(address string) (net.Listener, error) {
	path, ok := config.SocketPath(address)
	if !ok {
		return net.Listen("tcp", address)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // a process that was killed left it; if it stays, Listen says so
		}
	}
	socket, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil { //nolint:gosec // as above
		_ = socket.Close()
		return nil, err
	}
	return socket, nil
}

// inherit gives each of systemd's sockets to the listener that it is named for.
// Any other goes to the one whose flag has its port, or else to the first in use.
func inherit(sockets map[string]net.Listener, listeners []wanted, files []*os.File) error {
	type passed struct {
		net.Listener
		name string
	}
	var left []passed
	for _, file := range files {
		socket, err := net.FileListener(file)
		_ = file.Close()
		if err != nil {
			return fmt.Errorf("systemd's socket %s: %w; use ListenStream, with Accept=no", file.Name(), err)
		}
		left = append(left, passed{socket, file.Name()})
	}
	port := func(address string) string {
		_, port, _ := net.SplitHostPort(address)
		return port
	}
	named := func(s passed) bool {
		return slices.ContainsFunc(listeners, func(l wanted) bool { return l.name == s.name })
	}
	for _, suits := range []func(passed, wanted) bool{
		func(s passed, l wanted) bool { return s.name == l.name },
		func(s passed, l wanted) bool {
			return !named(s) && l.address != "" && port(l.address) == port(s.Addr().String())
		},
		func(s passed, l wanted) bool { return !named(s) && l.address != "" },
	} {
		for _, l := range listeners {
			if i := slices.IndexFunc(left, func(s passed) bool { return suits(s, l) }); i >= 0 && sockets[l.name] == nil {
				sockets[l.name] = left[i].Listener
				left = slices.Delete(left, i, i+1)
			}
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("no listener is left for systemd's socket %s: each takes one, by its FileDescriptorName of api, check, grpc or admin", left[0].Addr())
	}
	return nil
}
