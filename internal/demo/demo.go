// Package demo runs a sample API behind the real gateway, and shows it
// refusing a caller. It also offers a synthetic week of traffic to calibrate.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/serve"
	"github.com/weir/weir/internal/serve/node"
)

//go:embed policy.yaml
var policy string

const freePort = "127.0.0.1:0"

// Options configure the demo.
type Options struct {
	// Listen and AdminListen are the addresses to prefer to free ports.
	Listen, AdminListen string
	Version             string
}

// Run starts the demo, writes a tour of it to out, and serves until ctx ends.
func Run(ctx context.Context, out io.Writer, opts Options) (err error) {
	socket, err := net.Listen("tcp", freePort)
	if err != nil {
		return err
	}
	api := &http.Server{Handler: sampleAPI(), ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = api.Serve(socket) }) // if it fails, the tour shows 502s
	defer serving.Wait()
	defer api.Close()

	file, err := config.Parse("policy.yaml", []byte(policy))
	if err != nil {
		return err
	}
	n, err := node.New(node.Options{Policy: file, Version: opts.Version})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	server, err := listen(n, "http://"+socket.Addr().String(), opts)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()
	if err := tour(ctx, out, "http://"+server.Addr(), "http://"+server.AdminAddr()); err != nil && ctx.Err() == nil {
		stop()
		return errors.Join(err, <-served)
	}
	return <-served
}

// listen takes as many of the preferred addresses as it can get.
func listen(n *node.Node, upstream string, opts Options) (*serve.Server, error) {
	target, err := config.ParseUpstream(upstream)
	if err != nil {
		return nil, err
	}
	for _, api := range []string{opts.Listen, freePort} {
		for _, admin := range []string{opts.AdminListen, freePort} {
			var server *serve.Server
			server, err = serve.Listen(n, serve.Options{Listen: api, AdminListen: admin, Upstream: target, DrainTimeout: time.Second})
			if err == nil {
				return server, nil
			}
		}
	}
	return nil, err
}
