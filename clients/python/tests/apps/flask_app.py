from common import OPTIONS, pass_gate, person_of
from flask import Flask, g, request

import weir.flask

app = Flask(__name__)


@app.before_request
def authenticate():
    g.identity = person_of(request.headers.get("X-Session"))


weir.flask.Weir(app, identify=lambda: g.identity, **OPTIONS)


@app.get("/<category>/hello")
def hello(category):
    pass_gate(request.args.get("gate"))
    weir.set_cost(30)
    return "hello"


@app.get("/<category>/stream")
def stream(category):
    def chunks(gate, broken):
        yield "first\n"
        pass_gate(gate)
        weir.set_cost(40)
        if broken:
            raise RuntimeError("on purpose")
        yield "second\n"

    return chunks(request.args.get("gate"), "broken" in request.args)


@app.get("/<category>/fail")
def fail(category):
    raise RuntimeError("on purpose")
