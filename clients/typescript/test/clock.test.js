import assert from "node:assert/strict";
import { test } from "node:test";

import FakeTimers from "@sinonjs/fake-timers";

import { createFetch } from "../dist/index.js";

for (const step of [-3_600_000, 3_600_000]) {
  test(`the queue keeps time when the system clock steps by ${step} ms`, async (t) => {
    const clock = FakeTimers.install({ now: 1_800_000_000_000, toFake: ["Date", "performance", "setTimeout", "clearTimeout"] });
    t.after(() => clock.uninstall());
    const sent = [];
    const headers = { "X-RateLimit-Limit": "1", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "5" };
    const fetch = createFetch({ pace: true, fetch: async () => (sent.push(performance.now()), new Response(null, { headers })) });
    await fetch("http://api.example/");
    clock.setSystemTime(Date.now() + step);
    await Promise.all([fetch("http://api.example/"), clock.runAllAsync()]);
    assert.deepEqual(sent, [0, 5000]);
  });
}
