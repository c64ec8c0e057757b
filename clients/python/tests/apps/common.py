"""What the applications share. clients/typescript/test/express-app.js has the same routes as they do."""

import os
import time
from pathlib import Path

OPTIONS = {"url": os.environ["WEIR_URL"], "timeout": float(os.environ["WEIR_TIMEOUT"])}


def person_of(session):
    """Stands in for an application's own authentication."""
    return {"person": session.removeprefix("session-of-")} if session else None


def pass_gate(gate):
    """Tells the test that the request has come this far, and waits until it may go on."""
    if gate:
        Path(gate, "reached").touch()
        while not Path(gate, "open").exists():
            time.sleep(0.01)
