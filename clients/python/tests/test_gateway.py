"""Each client against the weir binary. What it reports must match what reached the upstream."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import weir


@pytest.fixture
def upstream(serve):
    return serve(lambda handler: handler.answer(200))


@pytest.fixture
def gateway(binary, upstream, tmp_path):
    """Starts weir with a limit, and returns its URL."""
    with ExitStack() as stack:

        def start(limit):
            command = [binary, "serve", "--limit", limit, "--algorithm", "sliding-log", "--upstream", upstream.url]
            command += ["--listen", "127.0.0.1:0", "--admin-listen", "off", "--database", "off", "--log-format", "json"]
            environment = {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")}
            process = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            log = []
            for line in process.stderr:
                log.append(line)
                if '"listener":"api"' in line:
                    return "http://" + json.loads(line)["address"]
            pytest.fail(f"weir did not start: {log}")

        yield start


def post_all(client, url, calls):
    """Posts each number as a body, 8 at a time. It returns the bodies that passed, and the errors of the rest."""
    bodies = [b"%d" % n for n in range(calls)]
    with ThreadPoolExecutor(8) as pool:
        futures = {body: pool.submit(client.request, "POST", url, content=body) for body in bodies}
    errors = [future.exception() for future in futures.values() if future.exception()]
    passed = [body for body, future in futures.items() if not future.exception() and future.result().status_code == 200]
    return sorted(passed), errors


def served(upstream):
    return sorted(request.body for request in upstream.seen)


def test_refused_writes_are_each_served_once(connect, gateway, upstream):
    client = connect()
    passed, errors = post_all(client, gateway("4/second"), 8)
    assert errors == []
    assert len(passed) == 8
    assert passed == served(upstream)
    # Waiting as told is enough, so no call is refused twice.
    assert client.statuses().count(429) <= 4


def test_a_paced_batch_is_never_refused(connect, gateway, upstream):
    client = connect(pace=True)
    passed, errors = post_all(client, gateway("10/second"), 20)
    assert errors == []
    assert passed == served(upstream)
    assert client.statuses() == [200] * 20


@pytest.mark.parametrize("pace", [False, True])
def test_calls_past_an_hourly_limit_fail_at_once(connect, gateway, upstream, pace):
    paces = []
    client = connect(pace=pace, on_pace=paces.append)
    passed, errors = post_all(client, gateway("10/hour"), 25)
    assert len(passed) == 10
    assert passed == served(upstream)
    assert [(type(error), error.limit, error.remaining) for error in errors] == [(weir.RateLimited, 10, 0)] * 15
    assert all(3000 < error.retry_after <= 3601 for error in errors)
    refusals = [error.response.status_code for error in errors if error.response is not None]
    assert refusals == ([] if pace else [429] * 15)
    assert sorted(each.remaining for each in paces) == [0] * len(refusals) + list(range(10))
