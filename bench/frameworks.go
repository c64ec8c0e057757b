package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// frameworksSuite measures the middleware for Flask and Express beside each one's usual limiter.
// It installs their packages, and leaves those in place.
func frameworksSuite() []contest {
	const oneLimit, twoLimits = "100000000/minute", "1000000/second;100000000/minute"
	root := must(filepath.Abs(".."))
	apps, client := filepath.Join(root, "bench/frameworks"), filepath.Join(root, "clients/typescript")
	python := strings.TrimSpace(string(must(exec.Command(filepath.Join(root, "scripts/python-tools")).Output()))) + "/python"
	for _, dir := range []string{apps, client} {
		run(exec.Command("npm", "--prefix", dir, "ci", "--include=dev", "--ignore-scripts", "--loglevel=error"))
	}
	run(exec.Command("npm", "--prefix", client, "run", "build"))

	policy, redis := "categories: {default: {limit: "+twoLimits+"}}\n", "redis://"+startRedis()
	inMemory := "WEIR_URL=http://" + startNode("--check-listen", policy).addr
	onRedis := "WEIR_URL=http://" + startNode("--check-listen", policy, "--redis", redis).addr

	start := func(name, addr string, cmd *exec.Cmd, env []string) entrant {
		cmd.Dir, cmd.Env = apps, append([]string{"PATH=" + os.Getenv("PATH"), "NODE_ENV=production",
			"PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + filepath.Join(root, "clients/python/src")}, env...)
		awaitOK(startServer(cmd, addr)+"/ready", 10*time.Second)
		return wrk(name, addr)
	}
	flask := func(name string, env ...string) entrant {
		addr := freeAddr()
		return start(name, addr, exec.Command(python, "-m", "gunicorn", "--workers", "2", "--bind", addr, "flask_app:app"), env)
	}
	express := func(name string, env ...string) entrant {
		addr := freeAddr()
		return start(name, addr, exec.Command("node", "express-app.js", portOf(addr)), env)
	}

	return []contest{{
		title: "Flask with two limits, 2 gunicorn workers, wrk -c64", unit: "requests a second",
		ours: []entrant{flask("weir", inMemory), flask("weir, on Redis", onRedis)},
		peers: []entrant{
			flask("Flask-Limiter on Redis", "REDIS_URL="+redis, "LIMITS="+twoLimits),
			flask("Flask-Limiter on Redis, with headers", "REDIS_URL="+redis, "LIMITS="+twoLimits, "HEADERS=1"),
			flask("no limiter"),
		},
		versus: []string{"Flask-Limiter on Redis", "Flask-Limiter on Redis, with headers"},
	}, {
		title: "Express with two limits, wrk -c64", unit: "requests a second",
		ours: []entrant{express("weir", inMemory), express("weir, on Redis", onRedis)},
		peers: []entrant{
			express("express-rate-limit on Redis", "REDIS_URL="+redis, "LIMITS="+twoLimits),
			express("express-rate-limit on Redis, one limit", "REDIS_URL="+redis, "LIMITS="+oneLimit),
			express("no limiter"),
		},
		versus: []string{"express-rate-limit on Redis", "express-rate-limit on Redis, one limit"},
	}}
}
