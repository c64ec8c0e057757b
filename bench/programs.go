package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// scratch is a folder that main removes at the end.
var scratch = sync.OnceValue(func() string { return must(os.MkdirTemp("", "weir-bench-")) })

// weirBinary is the command, built from the module above this one.
var weirBinary = sync.OnceValue(func() string {
	path := filepath.Join(scratch(), "weir")
	run(exec.Command("go", "-C", "..", "build", "-o", path, "./cmd/weir"))
	return path
})

// run runs cmd to its end, and drops its standard output.
func run(cmd *exec.Cmd) {
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		panic(fmt.Sprint(cmd, ": ", err))
	}
}

// stops end what the suites have started.
var stops []func()

// freeAddr returns a loopback host:port on which nothing listens just now.
func freeAddr() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}

// startServer starts cmd, and returns addr once it listens there.
func startServer(cmd *exec.Cmd, addr string) string {
	cmd.Dir = cmp.Or(cmd.Dir, scratch())
	check(cmd.Start())
	stops = append(stops, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	await(fmt.Sprint(cmd, " to listen on ", addr), 30*time.Second, func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr
}

func await(what string, patience time.Duration, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting for " + what)
		}
	}
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

func get(addr string) (status int, body []byte) {
	res, err := http.Get("http://" + addr)
	check(err)
	defer res.Body.Close()
	return res.StatusCode, must(io.ReadAll(res.Body))
}

// awaitOK waits for a server that listens before it is ready.
func awaitOK(addr string, patience time.Duration) {
	await(addr+" to answer 200", patience, func() bool {
		status, _ := get(addr)
		return status == http.StatusOK
	})
}

// stopSince ends what has been started since stops had n.
func stopSince(n int) {
	for _, stop := range stops[n:] {
		stop()
	}
	stops = slices.Delete(stops, n, len(stops))
}
