package main

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"sync"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
)

// bareCommand makes this program one of the servers that do as little as they
// can, in a process of its own as weir is.
const bareCommand = "serve-bare"

func startBare(kind, other string) string {
	addr := freeAddr()
	return startServer(exec.Command(must(os.Executable()), bareCommand, kind, addr, other), addr)
}

func serveBare(kind, addr, other string) {
	var h http.Handler
	switch kind {
	case "grpc":
		s := grpc.NewServer(grpc.NumStreamWorkers(128))
		rls.RegisterRateLimitServiceServer(s, allowAll{})
		check(s.Serve(must(net.Listen("tcp", addr))))
	case "429":
		h = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) })
	case "chat":
		h = http.HandlerFunc(streamChat)
	case "copy":
		h = copyOfRefusal(other)
	case "proxy":
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: other})
		proxy.Transport, proxy.BufferPool = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}, new(buffers)
		h = proxy
	}
	check(http.ListenAndServe(addr, h))
}

// copyOfRefusal has weir refuse, and gives everyone those headers and that body.
func copyOfRefusal(weir string) http.HandlerFunc {
	for {
		status, header, body := get(weir)
		if header.Get("Retry-After") == "" {
			continue
		}
		header.Del("Date")
		header.Del("Content-Length")
		return func(w http.ResponseWriter, _ *http.Request) {
			maps.Copy(w.Header(), header)
			w.WriteHeader(status)
			_, _ = w.Write(body)
		}
	}
}

type allowAll struct{}

func (allowAll) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[32 << 10]byte)(buffer)) }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[32 << 10]byte); ok {
		return buffer[:]
	}
	return make([]byte, 32<<10)
}
