// Runs clients/cases.json, which the Go client is held to as well. Its fields
// are described in weirclient/cases_test.go.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import FakeTimers from "@sinonjs/fake-timers";

import { createFetch, RateLimited } from "../dist/index.js";

const cases = JSON.parse(readFileSync(new URL("../../cases.json", import.meta.url)));
const start = 1_800_000_000_000;
const now = () => Date.now() - start;
const delay = (ms) => new Promise((resolve) => (ms ? setTimeout(resolve, ms) : resolve()));

/** A fetch that gives the case's answers, and notes what it is sent. */
function server(c, seen) {
  return async (request, { signal }) => {
    const answer = c.answers[Math.min(seen.sent.length, c.answers.length - 1)];
    seen.sent.push(now());
    seen.order.push(Number(new URL(request.url).pathname.slice(1)));
    seen.bodies.push(request.text());
    await delay(c.latency);
    switch (answer.fail) {
      case "connect":
        throw new TypeError("fetch failed", { cause: { syscall: "connect", port: 80 } });
      case "reset":
        throw new TypeError("fetch failed", { cause: { syscall: "read" } });
      case "silent":
        return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
    }
    const response = new Response("answer", answer);
    seen.responses.push(response);
    return response;
  };
}

async function call(fetch, request, n) {
  const { method, headers, body, stream, hosts = ["api"], deadline, cancelAt } = request;
  await delay(n);
  const caller = new AbortController();
  if (cancelAt) setTimeout(() => caller.abort(), cancelAt - now());
  const init = { method, headers, body: stream ? new Response(body).body : body, duplex: "half", signal: caller.signal, deadline: deadline && start + deadline };
  let result, response;
  try {
    response = await fetch(`http://${hosts[n % hosts.length]}.example/${n}`, init);
    result = response.status;
  } catch (error) {
    result = { AbortError: "cancelled", TimeoutError: "timeout", TypeError: "error" }[error.name] ?? error;
    if (error instanceof RateLimited) {
      response = error.response;
      result = ["limited", Math.min(error.retryAfter, 1e9), error.limit, error.remaining, response?.status].join(" ").trim();
    }
  }
  const at = now();
  if (response) assert.equal(await response.text(), "answer");
  return { result: String(result), at };
}

for (const c of cases) {
  test(c.name, async (t) => {
    const clock = FakeTimers.install({ now: start, toFake: ["Date", "performance", "setTimeout", "clearTimeout"] });
    t.after(() => clock.uninstall());
    const seen = { sent: [], order: [], bodies: [], responses: [], paces: [] };
    const fetch = createFetch({ ...c.options, fetch: server(c, seen), onPace: (p) => seen.paces.push(`${p.limit} ${p.remaining} ${p.reset}`) });
    const calls = Promise.all(Array.from({ length: c.calls ?? 1 }, (_, n) => call(fetch, c.request ?? {}, n)));
    await clock.runAllAsync();

    // Each wait is a millisecond longer than it was told, never shorter.
    const within = (got, least, most = least) => got >= least && got < most + seen.sent.length;
    const results = await calls;
    assert.deepEqual(results.map((r) => r.result), c.results.map((r) => r.split("@")[0]));
    for (const [i, want] of c.results.entries()) {
      assert.ok(!want.includes("@") || within(results[i].at, Number(want.split("@")[1])), `call ${i} ended at ${results[i].at}`);
    }
    assert.ok(seen.sent.length === c.sent.length && c.sent.every((want, i) => within(seen.sent[i], ...want)), `sent at ${seen.sent}`);
    if (c.order) assert.deepEqual(seen.order, c.order);
    if (c.paces) assert.deepEqual(seen.paces, c.paces);
    for (const body of await Promise.all(seen.bodies)) assert.equal(body, c.request?.body ?? "");
    assert.ok(seen.responses.every((response) => response.bodyUsed), "a discarded body was left unread");
  });
}
