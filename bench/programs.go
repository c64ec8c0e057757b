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
func run(cmd *exec.Cmd) *os.ProcessState {
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		panic(fmt.Sprint(cmd, ": ", err))
	}
	return cmd.ProcessState
}

// stops end what the suites have started. main calls them.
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
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	stops = append(stops, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			_ = conn.Close()
			return addr
		}
	}
	panic(fmt.Sprint(cmd, " does not listen on ", addr))
}

func get(addr string) (status int, header http.Header, body []byte) {
	res, err := http.Get("http://" + addr)
	check(err)
	defer res.Body.Close()
	return res.StatusCode, res.Header, must(io.ReadAll(res.Body))
}

// awaitRoute waits for a proxy that listens before it has read its routes.
func awaitRoute(addr string) {
	for range 500 {
		if status, _, _ := get(addr); status == http.StatusOK {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
	panic(addr + " has no route")
}

func stopAll() {
	for _, stop := range stops {
		stop()
	}
	stops = nil
}
