"""Runs weir, and real servers with the middleware, as processes on loopback."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).parents[3]
SOURCE = ROOT / "clients/python/src"
APPS = Path(__file__).parent / "apps"
SECRET = "a-synthetic-secret-for-these-tests-only"
# Only a test that fails waits this many seconds.
PATIENCE = 120

_ports = itertools.count(os.getpid() * 100)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    """Returns one below those that the system hands out, so that it stays free while a server restarts."""
    while True:
        port = 30000 + next(_ports) % 2700
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def environment(**more):
    return {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")} | more


class Program:
    """A process that listens on a port while it is entered."""

    def __init__(self, command, port, folder, **variables):
        self.command, self.port, self.folder = [str(word) for word in command], port, folder
        self.url = f"http://127.0.0.1:{port}"
        self._variables = environment(**variables)
        self._log = folder / f"{port}.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                self.command, cwd=self.folder, env=self._variables, stdout=log, stderr=log, start_new_session=True
            )
        try:
            eventually(self._listens)
        except BaseException:
            self.stop()
            raise
        return self

    def _listens(self):
        assert self._process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self, how=signal.SIGKILL):
        if self._process.returncode is None:
            os.killpg(self._process.pid, how)  # its workers too
            self._process.wait()

    def log(self):
        return self._log.read_text()

    def send(self, path, headers=None, *, method="GET", body=None, source="127.0.0.1"):
        """Sends a request on a connection of its own, and returns that."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE, source_address=(source, 0))
        connection.request(method, path, body, headers or {})
        return connection

    def get(self, *arguments, **options):
        return answer(self.send(*arguments, **options))


def answer(connection):
    try:
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())
    finally:
        connection.close()


class Weir(Program):
    def __init__(self, binary, policy, folder):
        port, self.admin = free_port(), Program([], free_port(), folder)
        (folder / "policy.yaml").write_text(policy)
        command = [binary, "serve", "--policy", "policy.yaml", "--check-listen", f"127.0.0.1:{port}"]
        command += ["--admin-listen", f"127.0.0.1:{self.admin.port}"]
        super().__init__(command, port, folder, JWT_SECRET=SECRET, WEIR_ADMIN_TOKEN=SECRET)

    def _listens(self):
        with suppress(OSError):
            return super()._listens() and self.admin.get("/readyz").status == 200

    def app(self, *words):
        """Runs `weir app`, and returns what it prints."""
        variables = environment(WEIR_ADMIN_URL=self.admin.url, WEIR_ADMIN_TOKEN=SECRET)
        command = [self.command[0], "app", *words]
        return subprocess.run(command, env=variables, check=True, capture_output=True, text=True).stdout

    def would_allow(self, **question):
        reply = self.get("/v1/decide", method="POST", body=json.dumps({"peek": True, **question}))
        return json.loads(reply.body)["allowed"]

    def waiting(self):
        lines = self.admin.get("/metrics").body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("weir_waiting"))


def gunicorn(target, port, *options, python=sys.executable):
    return [python, "-m", "gunicorn", "--bind", f"127.0.0.1:{port}", "--timeout", PATIENCE, *options, target]


def uvicorn(target, port, python=sys.executable):
    return [python, "-m", "uvicorn", "--port", port, "--no-proxy-headers", target]


def application(framework, weir, folder, timeout=PATIENCE):
    port = free_port()
    command = {
        "flask": gunicorn("flask_app:app", port, "--preload", "--workers", 2, "--threads", 4),
        "django": gunicorn("django_app:app", port, "--preload", "--workers", 3),
        "fastapi": uvicorn("fastapi_app:app", port),
        "express": ["node", ROOT / "clients/typescript/test/express-app.js", port],
    }[framework]
    path = os.pathsep.join([str(SOURCE), str(APPS)])
    return Program(command, port, folder, PYTHONPATH=path, WEIR_URL=weir.url, WEIR_TIMEOUT=str(timeout))


def nginx(upstream, source, folder):
    """A proxy that reaches upstream from the address source."""
    port = free_port()
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; client_body_temp_path tmp; proxy_temp_path tmp;
            fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
            server {{
                listen 127.0.0.1:{port};
                location / {{
                    proxy_pass {upstream.url}; proxy_bind {source};
                    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                }}
            }}
        }}""")
    return Program(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port, folder)
