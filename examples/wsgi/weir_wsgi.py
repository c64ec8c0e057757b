"""WSGI middleware that asks weir about each request. Copy it into your project.

    app.wsgi_app = Weir(app.wsgi_app, "http://127.0.0.1:8081", identify=who)

identify(environ) returns a dict with any of "person", "application" and "tier",
as strings that you have verified, or None to count the request by its address.
"""

import json
import logging
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

log = logging.getLogger("weir")


class Weir:
    def __init__(self, app, url, identify=lambda environ: None, timeout=1.0):
        self.app, self.identify, self.timeout = app, identify, timeout
        self.url = url.rstrip("/") + "/v1/decide"
        self.opener = build_opener(ProxyHandler({}))  # ignore http_proxy

    def __call__(self, environ, start_response):
        decision = self.decide(environ)
        if decision is None:
            return self.app(environ, start_response)
        headers = list(decision["headers"].items())
        if not decision["allowed"]:
            status, body = HTTPStatus(decision["status"]), decision["body"].encode()
            start_response(f"{status.value} {status.phrase}", headers + [("Content-Length", str(len(body)))])
            return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]
        return self.app(environ, lambda status, own, exc_info=None: start_response(status, own + headers, exc_info))

    def decide(self, environ):
        """Returns weir's decision, or None when weir is down."""
        path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
        preflight = (
            environ["REQUEST_METHOD"] == "OPTIONS"
            and "HTTP_ORIGIN" in environ
            and "HTTP_ACCESS_CONTROL_REQUEST_METHOD" in environ
        )
        question = {
            "method": environ["REQUEST_METHOD"],
            "host": environ.get("HTTP_HOST"),
            "path": quote(path or "/", safe="/:@!$&'()*+,;=", encoding="latin-1"),  # WSGI has decoded it
            "address": environ.get("REMOTE_ADDR"),
            "origin": environ.get("HTTP_ORIGIN"),
            "preflight": preflight,
            **(self.identify(environ) or {}),
        }
        request = Request(self.url, json.dumps(question).encode(), {"Content-Type": "application/json"})
        try:
            with self.opener.open(request, timeout=self.timeout) as response:
                return json.load(response)
        except HTTPError as error:
            # weir is up and rejects the question. Letting the request pass
            # would switch the limits off unnoticed.
            raise RuntimeError(f"weir answered {error.code}: {error.read().decode()}") from None
        except (OSError, HTTPException) as error:
            log.warning("weir is down, so the request passes unlimited: %s", error)
            return None
