"""A small API behind the middleware: python3 app.py WEIR_URL PORT"""

import sys
from wsgiref.simple_server import make_server

from weir_wsgi import Weir

# Synthetic tokens, in place of your own authentication.
PEOPLE = {"Bearer token-1": "person-1", "Bearer token-2": "person-2"}


def who(environ):
    return {"person": PEOPLE.get(environ.get("HTTP_AUTHORIZATION"))}


def api(environ, start_response):
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"hello\n"]


if __name__ == "__main__":
    with make_server("127.0.0.1", int(sys.argv[2]), Weir(api, sys.argv[1], identify=who, timeout=5)) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
