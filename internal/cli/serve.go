package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/control/admin"
	"github.com/weir/weir/internal/control/database"
	"github.com/weir/weir/internal/instance"
	"github.com/weir/weir/internal/linequeue"
	"github.com/weir/weir/internal/serve"
	"github.com/weir/weir/internal/serve/envoy"
	"github.com/weir/weir/internal/serve/node"
	"github.com/weir/weir/internal/traffic/calibrate"
)

type serveCmd struct {
	Policy        string        `group:"Limits" env:"WEIR_POLICY" placeholder:"FILE" help:"The policy. It is reloaded when it changes."`
	Limit         string        `group:"Limits" env:"WEIR_LIMIT" placeholder:"60/minute" help:"One limit per address, in place of a policy."`
	Learn         bool          `group:"Limits" env:"WEIR_LEARN" help:"Limit nothing, and measure reads and writes, for the Limits page to propose a policy."`
	Algorithm     string        `group:"Limits" env:"WEIR_ALGORITHM" placeholder:"NAME" help:"How --limit counts: sliding-window (default), sliding-window-counter, fixed-window, sliding-log or token-bucket."`
	Wait          time.Duration `group:"Limits" env:"WEIR_WAIT" placeholder:"5s" help:"Hold a request that --limit would refuse, if it can pass within this time."`
	MaxPrincipals int           `group:"Limits" env:"WEIR_MAX_PRINCIPALS" default:"1000000" help:"How many principals to keep in memory."`

	Upstream     string `group:"Network" env:"WEIR_UPSTREAM" placeholder:"URL" help:"The API: an http://, https:// or h2c:// URL with no path, or unix:PATH."`
	UpstreamHost bool   `group:"Network" env:"WEIR_UPSTREAM_HOST" help:"Send every upstream its own Host, in place of the caller's."`
	serve.Options

	CheckFrom         []string `group:"Envoy" env:"WEIR_CHECK_FROM" placeholder:"CIDR" help:"Who may use --check-listen and --grpc-listen, in place of the policy's check_from (default: loopback)."`
	EnvoyConfig       string   `group:"Envoy" env:"WEIR_ENVOY_CONFIG" placeholder:"PATH" help:"A file or a folder of envoyproxy/ratelimit's. It is reloaded when it changes."`
	EnvoyAllOrNothing bool     `group:"Envoy" env:"WEIR_ENVOY_ALL_OR_NOTHING" help:"Charge a refused call only to the descriptors that are over their limit."`
	EnvoyShadow       bool     `group:"Envoy" env:"WEIR_ENVOY_SHADOW" help:"Refuse no call by those files."`
	EnvoyHeaders      bool     `group:"Envoy" env:"WEIR_ENVOY_HEADERS" help:"Add RateLimit-Limit, -Remaining and -Reset to their answers."`
	EnvoyHeaderNames  []string `group:"Envoy" env:"WEIR_ENVOY_HEADER_NAMES" placeholder:"NAME" help:"Add those three under these names, in that order."`

	Redis        string        `group:"Fleet" env:"WEIR_REDIS" placeholder:"URL" help:"Share budgets through Redis or Valkey: redis://, rediss://, redis+sentinel:// or redis+cluster://."`
	RedisTimeout time.Duration `group:"Fleet" env:"WEIR_REDIS_TIMEOUT" default:"50ms" help:"How long Redis may be silent before on_store_failure decides."`
	RedisPrefix  string        `group:"Fleet" env:"WEIR_REDIS_PREFIX" default:"weir" help:"Starts every key. Give each API that shares a Redis its own."`
	Database     string        `group:"Fleet" env:"WEIR_DATABASE" default:"weir.db" help:"Where applications, history, the ledger and, without Redis, budgets are kept: a SQLite file, a postgres:// URL, or off."`
	LedgerDir    string        `group:"Fleet" env:"WEIR_LEDGER_DIR" placeholder:"FOLDER" help:"Where the ledger waits for the database (default: FILE-ledger beside a SQLite file, or else weir-ledger)."`
	HistoryDays  int           `group:"Fleet" env:"WEIR_HISTORY_DAYS" default:"30" help:"How many days of history to keep."`

	DecisionLog string     `group:"Logs" env:"WEIR_DECISION_LOG" placeholder:"FILE" help:"Append each decision as a line of JSON; - is standard output."`
	Node        string     `group:"Logs" env:"WEIR_NODE" placeholder:"NAME" help:"This node's name in the decision log and for its saved budgets (default: the host name)."`
	LogFormat   string     `group:"Logs" env:"WEIR_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
	LogLevel    slog.Level `group:"Logs" env:"WEIR_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
}

func (*serveCmd) Help() string {
	return `The admin token is WEIR_ADMIN_TOKEN. Without it, weir makes one and prints a sign-in link.

SIGHUP reloads the policy and the certificate, and reopens the decision log. SIGTERM drains.

Examples:

  weir serve --limit 60/minute --upstream http://127.0.0.1:3000
  weir serve --learn --upstream http://127.0.0.1:3000
  weir serve --policy policy.yaml --upstream http://127.0.0.1:3000 --decision-log decisions.jsonl
  weir serve --policy policy.yaml --check-listen 127.0.0.1:8081
  weir serve --envoy-config config --grpc-listen :8081 --check-from 10.0.0.0/8
  WEIR_POLICY=policy.yaml WEIR_UPSTREAM=http://127.0.0.1:3000 weir serve`
}

// maxQueuedLog, in bytes, is what waits for a standard error that nobody reads.
const maxQueuedLog = 1 << 20

func flushLog(queue *linequeue.Queue) { queue.Flush(time.After(time.Second)) }

func (c *serveCmd) Run(ctx context.Context, env *Env) (err error) {
	queue := linequeue.New(env.Stderr, maxQueuedLog)
	defer flushLog(queue)
	env.Stderr = queue // for the error that this returns, too
	// Left alone, a log whose reader has gone would end the process.
	signal.Ignore(syscall.SIGPIPE)
	log := c.logger(env.Stderr, c.LogLevel)
	nodeOptions, err := c.nodeOptions(env)
	nodeOptions.LogLinesDropped = queue.Dropped
	if err != nil {
		return usageError(err)
	}
	serveOptions, err := c.serveOptions()
	if err != nil {
		return usageError(err)
	}

	defer runtime.KeepAlive(ballast())

	// Left alone, a SIGHUP during start-up would end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	if c.Redis != "" {
		if nodeOptions.Store, err = c.openRedis(log); err != nil {
			return usageError(err)
		}
		defer nodeOptions.Store.Close()
	}
	options := instance.Options{Node: nodeOptions, History: time.Duration(c.HistoryDays) * 24 * time.Hour, Logger: log}
	if c.Database != "off" {
		options.Database, options.SavedAs = c.Database, strings.Join([]string{nodeOptions.Name, c.Listen, c.CheckListen, c.GRPCListen}, " ")
		options.LedgerFolder = c.ledgerFolder()
	}
	givenToken := adminToken()
	if givenToken != "" && len(givenToken) < 16 {
		log.Warn(adminTokenVariable+" is short enough to guess", "fix", "use the output of: openssl rand -hex 24")
	}
	options.AdminToken = cmp.Or(givenToken, rand.Text())
	in, err := instance.New(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	server, err := in.Listen(serveOptions)
	if err != nil {
		return err
	}
	c.logStorage(log)
	if givenToken == "" && server.AdminAddr() != "" {
		// Whatever --log-level says: there is no other way in.
		c.logger(env.Stderr, slog.LevelInfo).Info("sign in to the dashboard; set "+adminTokenVariable+" for a token that lasts",
			"link", admin.SignInLink(server.AdminAddr(), options.AdminToken))
	}

	served := make(chan error)
	go func() { served <- server.Serve(ctx) }()
	for {
		select {
		case <-hangups:
			server.Reload()
		case err := <-served:
			return err
		}
	}
}

func (c *serveCmd) ledgerFolder() string {
	switch {
	case c.LedgerDir != "" || c.Database == database.Memory:
		return c.LedgerDir
	case database.IsPostgres(c.Database):
		return "weir-ledger"
	default:
		return c.Database + "-ledger"
	}
}

func (c *serveCmd) logger(w io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// logStorage shows a node that was meant for a fleet, and lacks a variable.
func (c *serveCmd) logStorage(log *slog.Logger) {
	budgets, db := "memory", c.Database
	if c.Redis != "" {
		budgets = "redis"
	}
	if database.IsPostgres(db) {
		db = "postgres" // the URL may hold a password
	}
	log.Info("storage", "budgets", budgets, "database", db)
}

// meansOff are guesses at "off", each of which would name a SQLite file.
var meansOff = []string{"off", "none", "no", "false", "disabled"}

func (c *serveCmd) nodeOptions(env *Env) (node.Options, error) {
	o := node.Options{
		PolicyFile:    c.Policy,
		MaxPrincipals: c.MaxPrincipals,
		DecisionLog:   c.DecisionLog,
		Stdout:        env.Stdout,
		Name:          c.Node,
		Version:       version(),
		EnvoyConfig:   c.EnvoyConfig,
		EnvoyShadow:   c.EnvoyShadow,
	}
	for _, text := range c.CheckFrom {
		prefix, err := config.ParsePrefix(text)
		if err != nil {
			return o, fmt.Errorf("--check-from %q: want addresses or ranges, such as 10.0.0.0/8", text)
		}
		o.CheckFrom = append(o.CheckFrom, prefix)
	}
	if o.Name == "" {
		o.Name, _ = os.Hostname() // a node may go unnamed
	}
	var err error
	switch {
	case c.EnvoyConfig == "" && (c.EnvoyAllOrNothing || c.EnvoyShadow || c.EnvoyHeaders || len(c.EnvoyHeaderNames) > 0):
		err = errors.New("--envoy-all-or-nothing, --envoy-shadow, --envoy-headers and --envoy-header-names go with --envoy-config")
	case c.EnvoyConfig != "" && c.GRPCListen+c.CheckListen == "":
		err = errors.New("--envoy-config needs --grpc-listen, or --check-listen for /json")
	case c.Learn && c.Policy+c.Limit != "":
		err = errors.New("--learn is for an API with no limits yet; with --policy or --limit, weir measures the demand anyway")
	case c.Learn && c.Database == "off":
		err = errors.New("--learn keeps what it measures in the database, so it cannot go with --database off")
	case !c.Learn && c.Policy == "" && c.Limit == "" && (c.EnvoyConfig == "" || c.Upstream != ""):
		err = errors.New("give --policy FILE, one limit such as --limit 60/minute, or --learn to find out what the limits should be")
	case c.Policy != "" && c.Limit != "":
		err = errors.New("give either --policy (WEIR_POLICY) or --limit (WEIR_LIMIT), not both")
	case (c.Policy != "" || c.Learn) && c.Algorithm != "":
		err = errors.New("--algorithm goes with --limit; a policy sets its own")
	case c.Limit == "" && c.Wait != 0:
		err = errors.New("--wait goes with --limit; in a policy, give a category or a budget its wait")
	case c.MaxPrincipals < 1:
		err = errors.New("--max-principals must be at least 1")
	case c.HistoryDays < 1 || c.HistoryDays > 366:
		err = errors.New("--history-days is from 1 to 366")
	case c.Database == "":
		err = errors.New("--database (WEIR_DATABASE) is empty: give a file's name, a postgres:// URL or off")
	case c.Database != "off" && slices.Contains(meansOff, strings.ToLower(c.Database)):
		err = fmt.Errorf("--database %s: write off for no database, or ./%[1]s for a file of that name", c.Database)
	case c.Learn:
		o.Policy, err = config.ForLearning(calibrate.DefaultPolicy(nil))
	case c.Limit != "":
		o.Policy, err = config.FromLimit(c.Limit, weir.Algorithm(c.Algorithm), c.Wait)
	}
	return o, err
}

func (c *serveCmd) serveOptions() (serve.Options, error) {
	o := c.Options
	o.Gateway.UpstreamHost = c.UpstreamHost
	o.Envoy = envoy.Options{AllOrNothing: c.EnvoyAllOrNothing, Shadow: c.EnvoyShadow}
	switch names := c.EnvoyHeaderNames; {
	case len(names) == 3 && !slices.ContainsFunc(names, func(name string) bool { return !config.IsHeaderName(name) }):
		o.Envoy.Headers = names
	case len(names) > 0:
		return o, errors.New("--envoy-header-names takes three names, such as X-RateLimit-Limit,X-RateLimit-Remaining,X-RateLimit-Reset")
	case c.EnvoyHeaders:
		o.Envoy.Headers = []string{"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset"}
	}
	if o.AdminListen == "off" {
		o.AdminListen = ""
	}
	for _, l := range []struct{ flag, address, example string }{
		{"--listen", o.Listen, ":8080"},
		{"--admin-listen", o.AdminListen, "127.0.0.1:9090, or off"},
		{"--check-listen", o.CheckListen, "127.0.0.1:8081"},
		{"--grpc-listen", o.GRPCListen, "127.0.0.1:8082"},
	} {
		if _, unix := config.SocketPath(l.address); unix && l.flag == "--admin-listen" {
			return o, errors.New("--admin-listen is for browsers and probes, so it needs [HOST]:PORT")
		}
		if _, _, err := net.SplitHostPort(l.address); l.address != "" && err != nil {
			return o, fmt.Errorf("%s %q: want [HOST]:PORT, such as %s", l.flag, l.address, l.example)
		}
	}
	switch {
	case c.Upstream == "" && c.CheckListen == "" && c.GRPCListen == "":
		return o, errors.New("give the API's address, such as --upstream http://127.0.0.1:3000, or --check-listen or --grpc-listen for a proxy to ask on")
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return o, errors.New("--tls-cert and --tls-key go together")
	case (c.GRPCTLSCert == "") != (c.GRPCTLSKey == "") || c.GRPCClientCA != "" && c.GRPCTLSCert == "":
		return o, errors.New("--grpc-tls-cert and --grpc-tls-key go together, and --grpc-client-ca needs them")
	case c.MaxConnections < 1:
		return o, errors.New("--max-connections must be at least 1")
	case c.DrainDelay < 0 || c.DrainTimeout < 0 || c.GRPCMaxConnectionAge < 0:
		return o, errors.New("--grpc-max-connection-age, --drain-delay and --drain-timeout cannot be negative")
	}
	if c.Upstream == "" {
		return o, nil
	}
	o.Listen = cmp.Or(o.Listen, ":8080")
	var err error
	if o.Gateway.Upstream, err = config.ParseUpstream(c.Upstream); err != nil {
		return o, fmt.Errorf("--upstream: %w", err)
	}
	if reaches(o.Gateway.Upstream, o.Listen) {
		return o, fmt.Errorf("--upstream %s is where weir itself would listen (%s): give --listen another port", c.Upstream, o.Listen)
	}
	return o, nil
}

// reaches reports whether upstream is plainly the address listen, so that each
// request would go round in a loop. It resolves no name but localhost.
func reaches(upstream config.Upstream, listen string) bool {
	if path, ok := config.SocketPath(listen); ok || upstream.Socket != "" {
		return ok && filepath.Clean(path) == filepath.Clean(upstream.Socket)
	}
	to := url.URL{Host: upstream.Host}
	host, port, _ := net.SplitHostPort(listen) // the caller has checked it
	if port != cmp.Or(to.Port(), map[string]string{"http": "80", "https": "443"}[upstream.Scheme]) {
		return false
	}
	plain := strings.NewReplacer("localhost", "127.0.0.1")
	host, target := plain.Replace(cmp.Or(host, "::")), plain.Replace(to.Hostname())
	bound, _ := netip.ParseAddr(host) // a name is neither of the kinds below
	dialled, _ := netip.ParseAddr(target)
	return host == target || bound.IsUnspecified() && (dialled.IsLoopback() || dialled.IsUnspecified())
}
