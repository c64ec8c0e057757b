// The middleware against a stand-in for weir that can misbehave. express-app.js is for the tests against weir itself.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { PassThrough } from "node:stream";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { limit, setCost } from "weir-client/server";

async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return Object.assign(server, { url: `http://127.0.0.1:${server.address().port}` });
}

const allow = (res) => res.end(JSON.stringify({ allowed: true, headers: { "Access-Control-Expose-Headers": "Retry-After" }, ticket: "t" }));

/** Starts the stand-in, which emits each "ending", and an application with the middleware. */
async function start(t, decide, options = {}, handler = (req, res) => res.end("hello")) {
  const lines = [];
  const questions = [];
  const weir = await listen(t, async (req, res) => {
    const body = await json(req);
    if (req.url === "/v1/finish") return res.writeHead(204).end(() => weir.emit("ending", body));
    questions.push({ ...body, port: req.socket.remotePort });
    decide(res);
  });
  const middleware = limit({ url: weir.url, timeout: 120_000, log: (line) => lines.push(line), ...options });
  const app = await listen(t, (req, res) => {
    res.setHeader("Access-Control-Expose-Headers", "ETag");
    middleware(req, res, (error) => (error ? res.writeHead(500).end(error.message) : handler(req, res)));
  });
  return { weir, app, lines, questions };
}

test("one connection carries every question", async (t) => {
  const decide = (res) => res.end('{"allowed":true,"headers":{"Access-Control-Expose-Headers":"Retry-After"}}');
  const { app, questions } = await start(t, decide, { category: "search", identify: () => ({ person: 7, tier: null }) });
  await fetch(app.url);
  const response = await fetch(`${app.url}/a%20b?c=d`);
  assert.equal(response.headers.get("Access-Control-Expose-Headers"), "ETag, Retry-After");
  const { port, path, person, tier, category } = questions[1];
  assert.deepEqual([port, path, person, tier, category], [questions[0].port, "/a%20b?c=d", "7", undefined, "search"]);
});

for (const [failClosed, status, effect] of [[false, 200, "pass unlimited"], [true, 503, "get 503"]]) {
  test(`when weir is silent, requests ${effect}`, async (t) => {
    const { weir, app, lines } = await start(t, () => {}, { timeout: 50, failClosed });
    assert.equal((await fetch(app.url)).status, status);
    assert.deepEqual(lines, [`weir at ${weir.url} is unavailable, so requests ${effect}: it was silent for 50 ms`]);
  });
}

for (const [told, status] of [[200, 500], [400, 500], [403, 500], [502, 200]]) {
  test(`a ${told} that is no decision gives ${status}, and is logged`, async (t) => {
    const { app, lines } = await start(t, (res) => res.writeHead(told).end("the\nreason"));
    assert.equal((await fetch(app.url)).status, status);
    assert.ok(lines[0].endsWith(`: ${told} the reason`), lines[0]);
  });
}

const afterHangUps = {
  "a handler that never ends is given up": [{ afterHangUp: 1 }, (req, res) => res.write("x"), { status: 200 }],
  "a piped stream ends at once": [{ afterHangUp: 2 ** 30 }, (req, res) => new PassThrough().pipe(res).write("x"), { status: 200 }],
  "a listener can set the cost": [{ afterHangUp: 2 ** 30 }, (req, res) => res.on("close", () => setCost(res.end().req, 9)).write("x"), { status: 200, cost: 9 }],
};
for (const [name, [options, handler, ending]] of Object.entries(afterHangUps)) {
  test(`after a hang-up, ${name}`, { timeout: 120_000 }, async (t) => {
    const { weir, app } = await start(t, allow, options, handler);
    await (await fetch(app.url)).body.cancel();
    assert.deepEqual(await once(weir, "ending"), [{ ticket: "t", ...ending }]);
  });
}

test("after a hang-up, a pipelined request is finished too", { timeout: 120_000 }, async (t) => {
  let handled = 0;
  const { weir, app } = await start(t, allow, { afterHangUp: 1 }, () => ++handled === 2 && socket.destroy());
  const socket = connect(app.address().port, "127.0.0.1");
  socket.write("GET / HTTP/1.1\r\nHost: api\r\n\r\n".repeat(2));
  let endings = 0;
  await new Promise((resolve) => weir.on("ending", () => ++endings === 2 && resolve()));
});

test("mistakes are named", async (t) => {
  assert.throws(() => limit({ url: "localhost:8081" }), /check-listen/);
  assert.throws(() => limit({ url: "http://127.0.0.1:8081", timeout: 0 }), /timeout/);
  for (const cost of [-1, 1.5, "3", 1e13]) assert.throws(() => setCost({}, cost), /whole number/);
  const { app } = await start(t, allow, { identify: () => ({ user: "u1" }) });
  assert.match(await (await fetch(app.url)).text(), /but not user/);
});

test("the client imports nothing of the server's or Node's", () => {
  const dist = new URL("../dist/", import.meta.url);
  const imports = readdirSync(dist)
    .filter((name) => name.endsWith(".js"))
    .flatMap((name) => [...readFileSync(new URL(name, dist), "utf8").matchAll(/(?:from|import)[ (]+"([^"]+)"/g)].map((m) => m[1]));
  assert.ok(imports.length > 0);
  assert.deepEqual(imports.filter((path) => !/^\.\/[\w-]+\.js$/.test(path)), []);
});
