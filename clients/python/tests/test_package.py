"""Installs the package away from the checkout, with no network, and uses it there."""

import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from programs import PATIENCE, Program, Weir, free_port, gunicorn, uvicorn

PACKAGE = Path(__file__).parents[1]
README_URL = "http://localhost:8080"
README_WEIR = '"http://127.0.0.1:8081"'
EXAMPLES = re.findall(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.DOTALL)


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def from_archive(clone):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "clients/python", cwd=clone)
    (archive,) = clone.glob("clients/python/dist/*.tar.gz")
    return archive.as_uri()


def from_git(clone):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Add the package"]):
        run(*git, *words, cwd=clone)
    return f"git+{clone.as_uri()}#subdirectory=clients/python"


@pytest.fixture(scope="module", params=[from_archive, from_git])
def installed(request, tmp_path_factory):
    """The folder of a virtual environment that has the package. It borrows pip and the libraries from this one."""
    clone, home = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("environment")
    shutil.copytree(PACKAGE, clone / "clients/python", ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    requirement = f"weir[django,fastapi,flask,httpx,requests] @ {request.param(clone)}"
    venv.create(home, system_site_packages=True, symlinks=True)
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    run(home / "bin/python", "-I", "-m", "pip", "install", *offline, requirement, cwd=home)
    shutil.rmtree(clone)
    return home


def test_the_readmes_servers_run(installed, binary, tmp_path):
    examples = [example for example in EXAMPLES if README_WEIR in example]
    python, ports = installed / "bin/python", [free_port() for _ in examples]
    commands = [
        gunicorn("example_0:app", ports[0], python=python),
        gunicorn("example_1:application", ports[1], python=python),
        uvicorn("example_2:app", ports[2], python=python),
    ]
    (tmp_path / "settings.py").write_text('ROOT_URLCONF = "settings"\nALLOWED_HOSTS = ["*"]\nurlpatterns = []\n')
    policy = "version: 1\ncategories: {default: {limit: 5/hour}, search: {limit: 9/hour}}"
    answers = []
    with Weir(binary, policy, tmp_path) as weir:
        for n, (example, command, port) in enumerate(zip(examples, commands, ports, strict=True)):
            (tmp_path / f"example_{n}.py").write_text(example.replace(README_WEIR, f'"{weir.url}", timeout={PATIENCE}'))
            with Program(command, port, tmp_path, PYTHONPATH="", DJANGO_SETTINGS_MODULE="settings") as server:
                response = server.get("/search")
                answers.append((response.status, response.headers["X-RateLimit-Remaining"]))
    assert answers == [(200, "8"), (404, "4"), (200, "3")]


def test_the_readmes_clients_run(installed, serve):
    examples = [example for example in EXAMPLES if README_WEIR not in example]
    assert len(examples) == 3
    assert all(README_URL in example for example in examples)

    def respond(handler):
        # Each example's first request is refused for a moment.
        status = 429 if len(handler.server.seen) == 1 else 200
        handler.answer(status, {"X-RateLimit-Limit": 6000, "X-RateLimit-Remaining": 5999, "Retry-After": "0.01"})

    outputs = []
    for example in examples:
        script = example.replace(README_URL, serve(respond).url)
        outputs.append(run(installed / "bin/python", "-I", "-c", script, cwd=installed))
    assert outputs == ["5999 of 6000 left\n" * 2 + "200\n", "[200, 200, 200]\n", "200\n"]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("weir", "aiohttp anyio flask httpx requests urllib3"),
        ("weir.asgi", "flask httpx starlette urllib3"),
        ("weir.httpx", "aiohttp requests urllib3"),
        ("weir.requests", "aiohttp anyio httpx"),
        ("weir.wsgi", "aiohttp flask httpx requests urllib3"),
    ],
)
def test_a_module_needs_only_its_own_extra(installed, module, absent):
    # An entry of None in sys.modules makes the import of that name fail.
    script = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); import {module}; print(weir.__file__)"
    folder = Path(run(installed / "bin/python", "-I", "-c", script, cwd=installed).strip()).parent
    assert folder.is_relative_to(installed)
    assert (folder / "py.typed").exists()
