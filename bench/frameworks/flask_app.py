"""A Flask application with the limiter that the environment names: weir, Flask-Limiter or none."""

import os

from flask import Flask
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address

import weir.flask

app = Flask(__name__)
if url := os.environ.get("WEIR_URL"):
    weir.flask.Weir(app, url, fail_closed=True)  # so that a request that was not limited is not counted
elif url := os.environ.get("REDIS_URL"):
    limiter = Limiter(
        get_remote_address,
        app=app,
        default_limits=[os.environ["LIMITS"]],
        storage_uri=url,
        headers_enabled="HEADERS" in os.environ,
    )


@app.get("/<path:path>")
def item(path):
    return "ok\n"
