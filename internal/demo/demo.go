// Package demo runs a sample API behind the real gateway, and shows it
// refusing a caller and taming a noisy neighbour.
// It also offers a synthetic week of traffic to calibrate.
package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/instance"
	"github.com/weir/weir/internal/serve"
	"github.com/weir/weir/internal/serve/gateway"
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
	api, stopAPI, err := serveLocally(sampleAPI())
	if err != nil {
		return err
	}
	defer stopAPI()

	file, err := config.Parse("policy.yaml", []byte(policy))
	if err != nil {
		return err
	}
	token := rand.Text()
	in, err := instance.New(ctx, instance.Options{
		Node:     node.Options{Policy: file, Name: "demo", Version: opts.Version},
		Database: database.Memory, History: 24 * time.Hour, AdminToken: token, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	if err := errors.Join(register(ctx, in.Registry), pastHour(ctx, in.History, file)); err != nil {
		return err
	}
	server, err := listen(in, api, opts)
	if err != nil {
		return err
	}

	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx) }()
	gateway := "http://" + server.Addr()
	sending.Go(func() { liveTraffic(ctx, gateway) })
	noisy, quiet := startFlood(ctx, gateway, batch, batchAtATime), startFlood(ctx, gateway, ordinary, 1)
	defer noisy.stop()
	defer quiet.stop()
	if err := tour(ctx, out, noisy, gateway, admin.SignInLink(server.AdminAddr(), token)); err != nil && ctx.Err() == nil {
		stop()
		return errors.Join(err, <-served)
	}
	return <-served
}

// listen takes as many of the preferred addresses as it can get.
func listen(in *instance.Instance, upstream string, opts Options) (*serve.Server, error) {
	target, err := config.ParseUpstream(upstream)
	if err != nil {
		return nil, err
	}
	for _, api := range []string{opts.Listen, freePort} {
		for _, dashboard := range []string{opts.AdminListen, freePort} {
			var server *serve.Server
			server, err = in.Listen(serve.Options{Listen: api, AdminListen: dashboard, Gateway: gateway.Options{Upstream: target}, DrainTimeout: time.Second})
			if err == nil {
				return server, nil
			}
		}
	}
	return nil, err
}
