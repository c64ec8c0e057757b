// An Express application with the limiter that the environment names: weir, express-rate-limit or none.
import express from "express";
import { rateLimit } from "express-rate-limit";
import { Redis } from "ioredis";
import { RedisStore } from "rate-limit-redis";
import { limit } from "../../clients/typescript/dist/server/index.js";

const { WEIR_URL, REDIS_URL, LIMITS } = process.env;
const windows = { second: 1000, minute: 60_000 };

const app = express();
if (WEIR_URL) {
  app.use(limit({ url: WEIR_URL, failClosed: true })); // so that a request that was not limited is not counted
} else if (REDIS_URL) {
  const redis = new Redis(REDIS_URL);
  for (const [count, period] of LIMITS.split(";").map((text) => text.split("/"))) {
    const store = new RedisStore({ prefix: `${period}:`, sendCommand: (...words) => redis.call(...words) });
    app.use(rateLimit({ limit: Number(count), windowMs: windows[period], store }));
  }
}
app.get("/*path", (req, res) => res.send("ok\n"));
app.listen(Number(process.argv[2]), "127.0.0.1");
