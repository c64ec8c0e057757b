"""Follows the recipe for Flask-Limiter from its page, as e2e/recipes_test.go does the others."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from programs import PATIENCE, ROOT, SOURCE, Program, free_port

RECIPES = ROOT / "docs/recipes"


def test_an_app_on_weir_passes_what_its_twin_on_flask_limiter_does(binary, tmp_path):
    page = (RECIPES / "from-flask-limiter.md").read_text()
    for port in ("8000", "8001", "8081"):
        page = page.replace(f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}")
    page = page.replace("weir.flask.Weir(app, ", f"weir.flask.Weir(app, timeout={PATIENCE}, url=")  # for a busy machine
    for name, text in re.findall(r"save this as `(.+?)`:\s+```\w+\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    servers, requests = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    (shown,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    (send,) = re.findall(r"^send\(\) .*\n", (RECIPES / "README.md").read_text(), re.MULTILINE)

    path = os.pathsep.join([str(binary.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = {"PATH": path, "PYTHONPATH": str(SOURCE), "WEIR_ADMIN_LISTEN": "off"}
    with ExitStack() as stack:
        for line in servers.splitlines():
            port = int(re.search(r"127\.0\.0\.1:(\d+)", line)[1])
            stack.enter_context(Program(["bash", "-c", line.removesuffix("&")], port, tmp_path, **variables))
        printed = subprocess.run(["bash", "-c", send + requests], capture_output=True, text=True, check=True).stdout
    assert printed == shown
    assert len(set(shown.splitlines())) == 1
