from common import OPTIONS, pass_gate, person_of
from fastapi import FastAPI, WebSocket
from fastapi.requests import HTTPConnection
from fastapi.responses import PlainTextResponse, StreamingResponse

import weir.asgi


async def identify(scope):
    return person_of(HTTPConnection(scope).headers.get("X-Session"))


app = FastAPI()
app.add_middleware(weir.asgi.Weir, identify=identify, **OPTIONS)


@app.get("/{category}/hello")
def hello(gate: str = ""):
    pass_gate(gate)
    weir.set_cost(30)
    return PlainTextResponse("hello")


@app.get("/{category}/stream")
async def stream(gate: str = "", broken: bool = False):
    def chunks():
        yield "first\n"
        pass_gate(gate)
        weir.set_cost(40)
        if broken:
            raise RuntimeError("on purpose")
        yield "second\n"

    return StreamingResponse(chunks())


@app.get("/{category}/fail")
async def fail():
    raise RuntimeError("on purpose")


@app.websocket("/{category}/socket")
async def socket(connection: WebSocket):
    await connection.accept()
    await connection.receive()
