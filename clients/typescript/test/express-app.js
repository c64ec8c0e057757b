// An application for clients/python/tests/test_servers.py, which holds every middleware to the same cases.
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { limit, setCost } from "weir-client/server";

/** Tells the test that the request has come this far, and waits until it may go on. */
async function passGate(gate) {
  if (!gate) return;
  writeFileSync(`${gate}/reached`, "");
  while (!existsSync(`${gate}/open`)) await sleep(10);
}

const app = express();
// Under a prefix, which Express takes off req.url.
app.use("/:category", limit({
  url: process.env.WEIR_URL,
  timeout: process.env.WEIR_TIMEOUT * 1000,
  afterHangUp: 600_000,
  identify: async (req) => ({ person: req.get("X-Session")?.replace("session-of-", "") }),
}));

app.get("/:category/hello", async (req, res) => {
  await passGate(req.query.gate);
  setCost(req, 30);
  res.send("hello");
});

app.get("/:category/stream", async (req, res) => {
  res.write("first\n");
  await passGate(req.query.gate);
  setCost(req, 40);
  if (req.query.broken) throw new Error("on purpose");
  res.end("second\n");
});

app.get("/:category/fail", () => {
  throw new Error("on purpose");
});

app.listen(Number(process.argv[2]), "127.0.0.1");
